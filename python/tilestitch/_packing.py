"""`ts.pack`."""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tilestitch import _constant
from tilestitch._jit import jit
from tilestitch._options import options
from tilestitch._packed import GROUP, PANEL, Array, Packed
from tilestitch._rounding import round_to_bytes, round_to_nibbles

Bits = Literal[4, 8] | None

_KEPT_AS_THEY_ARE = tuple(map(np.dtype, (np.float32, np.float16, ml_dtypes.bfloat16)))
_PIECE = 1 << 20
"""Elements are packed so many at a time, which bounds the temporaries."""


def pack(array: ArrayLike, *, bits: Bits = None, axis: int = -1) -> Packed:
    """Weights in the layout that products read, and in no other.

    Args:
        array: A matrix of floats, or a stack of them.
        bits: 8 or 4 rounds them to integers, with a scale for each 32 along `axis`.
        axis: The one that products will sum over: -1 for `x @ w.T` and `w @ x`, -2 for `x @ w`.
    """
    source = np.asarray(array)
    if source.ndim < 2:
        raise ValueError(f"ts.pack takes a matrix or a stack of them, not the shape {source.shape}")
    if axis not in (-1, -2, source.ndim - 1, source.ndim - 2):
        raise ValueError(f"axis must be one of the last two, not {axis!r}")
    is_last = axis in (-1, source.ndim - 1)
    source = source if is_last else source.mT
    packer = Packer(source.shape, source.dtype, bits)
    step = max(1, _PIECE // max(1, source.shape[-1]))
    for matrix in np.ndindex(source.shape[:-2]):
        for first in range(0, source.shape[-2], step):
            packer.put(matrix, first, source[matrix][first : first + step])
    return packer.finish() if is_last else packer.finish().mT


class Packer:
    """Packs [..., rows, terms] a few rows at a time, so that they never exist whole unpacked."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, bits: Bits) -> None:
        dtype = np.dtype(dtype)
        if bits not in (None, 4, 8):
            raise ValueError(f"bits must be 8, 4 or None, not {bits!r}")
        if dtype not in _KEPT_AS_THEY_ARE and not (bits and dtype == np.float64):
            raise TypeError(
                f"ts.pack takes float32, float16 or bfloat16, and float64 if it is given bits, but "
                f"not {dtype}; convert it with `.astype(np.float32)`"
            )
        *stack, self._rows, self._terms = shape
        self._bits, self._groups = bits, math.ceil(self._terms / GROUP)
        stored = dtype if bits is None else np.dtype(np.int8 if bits == 8 else np.uint8)
        lead = (*stack, math.ceil(self._rows / PANEL))
        words = self._groups * (bits or 8 * stored.itemsize)
        self._panels = _constant.Draft((*lead, words, PANEL, 4 // stored.itemsize), stored)
        self._scales = bits and _constant.Draft((*lead, self._groups, PANEL), ml_dtypes.bfloat16)

    def put(self, matrix: tuple[int, ...], first: int, rows: Array) -> None:
        if rows.size == 0:
            return
        place = np.divmod(np.arange(first, first + len(rows)), PANEL)
        dtype = np.float32 if self._bits else self._panels.array.dtype
        values = np.zeros((len(rows), self._groups * GROUP), dtype)
        with np.errstate(over="ignore"):
            values[:, : self._terms] = rows
        if self._scales:
            if not np.isfinite(values).all():
                raise ValueError("weights must be finite float32s to be rounded to integers")
            with options(device="cpu"):
                values, scales = _rounder(self._bits)(values.reshape(-1, GROUP))
            self._scales.array[matrix].mT[place] = scales.reshape(len(rows), -1)
        words = self._panels.array[matrix].view(np.uint32)[..., 0]
        words.mT[place] = values.reshape(len(rows), -1).view(np.uint32)

    def finish(self) -> Packed:
        scales = self._scales.freeze() if self._scales else None
        return Packed(self._panels.freeze(), scales, range(self._rows), range(self._terms), False)


@functools.cache
def _rounder(bits: int) -> Callable[[Array], Any]:
    return jit(round_to_bytes if bits == 8 else round_to_nibbles, dynamic={"groups": 0})
