"""`ts.constant`."""

import contextlib
import math
import mmap
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tilestitch import _core

_HUGE_PAGE = 2 << 20
_SMALLEST_KEPT = 1 << 14
"""Bytes. Packing less costs a product little."""


class _Memory(mmap.mmap):
    keeper: _core.Keeper


class Draft:
    """Zeros to be filled and then frozen. If large, they are on huge pages of all NUMA nodes."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        unit = _core.CONSTANT_ALIGNMENT if size >= _SMALLEST_KEPT else mmap.PAGESIZE
        alignment = _HUGE_PAGE if size >= _HUGE_PAGE else unit
        self._memory = _Memory(-1, size + -size % unit + alignment, flags=mmap.MAP_PRIVATE)
        address = np.frombuffer(self._memory, np.uint8).ctypes.data
        if alignment == _HUGE_PAGE:
            _core.spread_pages(address, len(self._memory))
            with contextlib.suppress(OSError):  # The kernel may be built without huge pages.
                self._memory.madvise(mmap.MADV_HUGEPAGE)
        self._offset = -address % alignment
        self.array: NDArray[Any] = np.ndarray(shape, dtype, self._memory, self._offset)

    def keep_packed_forms(self) -> None:
        if self.array.nbytes >= _SMALLEST_KEPT:
            self._memory.keeper = _core.Keeper(self.array.ctypes.data, self.array.nbytes)

    def freeze(self) -> NDArray[Any]:
        # NumPy refuses to make an array over a read-only buffer writable again.
        memory = memoryview(self._memory).toreadonly()
        frozen = np.frombuffer(memory, self.array.dtype, self.array.size, self._offset)
        return frozen.reshape(self.array.shape)


def constant(array: ArrayLike, *, stream: bool = False) -> NDArray[Any]:
    """An immutable C-ordered copy, which products of many rows pack once, at its first use.

    Args:
        array: What to copy, such as a model's weights.
        stream: Has no effect.
    """
    source = np.asarray(array)
    if not _core.is_supported(source.dtype):
        raise TypeError(f"ts.constant takes an array of numbers, not of {source.dtype}")
    draft = Draft(source.shape, source.dtype)
    draft.array[...] = source
    draft.keep_packed_forms()
    return draft.freeze()
