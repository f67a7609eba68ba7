"""`ts.Packed`. Its methods are written in the language, so they also run inside `ts.jit`."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

PANEL = 16
"""Rows in a panel. `src/ir/panels.h` has the layout."""
GROUP = 32
"""Terms that share a scale."""


@dataclass(frozen=True, eq=False, repr=False)
class Packed:
    """Immutable weights that exist only in the layout that products read. `ts.pack` makes one."""

    _panels: Array  # [..., panels, words, PANEL, 4 bytes]
    _scales: Array | None  # [..., panels, groups, PANEL]
    # Ranges are compiled in, where ints would be run-time scalars.
    _rows: range
    _terms: range
    _sums_columns: bool  # Whether its terms run along the last axis but one.

    @property
    def shape(self) -> tuple[int, ...]:
        matrix = len(self._rows), len(self._terms)
        return self._panels.shape[:-4] + (matrix[::-1] if self._sums_columns else matrix)

    @property
    def ndim(self) -> int:
        return self._panels.ndim - 2

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of the array that it stands for."""
        return self._panels.dtype if self._scales is None else np.dtype(np.float32)

    @property
    def bits(self) -> int | None:
        return None if self._scales is None else 8 if self._panels.dtype == np.int8 else 4

    @property
    def nbytes(self) -> int:
        """What it holds, scales and padding included."""
        return self._panels.nbytes + (0 if self._scales is None else self._scales.nbytes)

    @property
    def mT(self) -> "Packed":
        return Packed(self._panels, self._scales, self._rows, self._terms, not self._sums_columns)

    @property
    def T(self) -> "Packed":
        if self.ndim > 2:
            raise ValueError("a stack of packed matrices has no .T; use .mT, or index it first")
        return self.mT

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"Packed(shape={self.shape}, dtype={self.dtype}, bits={self.bits})"

    def unpack(self) -> Array:
        """A new array of the values that it stands for."""
        rows = _rows_at(self, np.arange(self._rows.start, self._rows.stop))
        return np.ascontiguousarray(rows.mT if self._sums_columns else rows)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("packed weights cannot become an array without a copy")
        return self.unpack() if dtype is None else self.unpack().astype(dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if ufunc is np.matmul and method == "__call__" and not kwargs:
            return self @ inputs[1] if inputs[0] is self else self.__rmatmul__(inputs[0])
        if any(isinstance(x, Packed) for x in kwargs.get("out", inputs[: method == "at"])):
            raise TypeError("packed weights cannot be changed")
        arrays = (x.unpack() if isinstance(x, Packed) else x for x in inputs)
        return getattr(ufunc, method)(*arrays, **kwargs)

    def __getitem__(self, key: Any) -> Any:
        """Whole matrices, and constant slices of rows, stay packed. Anything else is an array."""
        first, *rest = key if isinstance(key, tuple) and key else (key,)
        is_integer = isinstance(first, int | np.integer) and not isinstance(first, bool)
        if is_integer and rest:
            return self[first][tuple(rest)]
        is_slice = isinstance(first, slice)
        is_array = isinstance(first, np.ndarray | list) and np.asarray(first).dtype.kind in "iu"
        if rest or not (is_integer or is_slice or is_array):
            return self.unpack()[key]
        if self.ndim > 2:
            panels = _dense_part(self._panels, first, is_integer)
            scales = None if self._scales is None else _dense_part(self._scales, first, is_integer)
            return Packed(panels, scales, self._rows, self._terms, self._sums_columns)
        if self._sums_columns:
            return self.unpack()[key]
        if is_slice and first.step is None and are_constants(first.start, first.stop):
            rows = self._rows[first.start : first.stop]
            rows = range(rows.start, rows.start + len(rows))
            return Packed(self._panels, self._scales, rows, self._terms, False)
        return _rows_at(self, np.arange(self._rows.start, self._rows.stop)[first])

    def __rmatmul__(self, x: Any) -> Array:
        if not self._sums_columns:
            return x @ self.unpack()  # type: ignore[no-any-return]
        return packed_product(x, self._panels, self._scales, self._rows, self._terms)

    def __matmul__(self, y: Any) -> Array:
        y = y.unpack() if isinstance(y, Packed) else np.asarray(y)
        if self._sums_columns:
            return self.unpack() @ y  # type: ignore[no-any-return]
        return y @ self.mT if y.ndim < 2 else np.ascontiguousarray((y.mT @ self.mT).mT)


def _dense_part(stack: Array, key: Any, is_integer: bool) -> Array:
    return stack[key] if is_integer else np.ascontiguousarray(stack[key])


def _rows_at(packed: Packed, rows: Any) -> Array:
    """[..., *rows.shape, terms]."""
    panel, lane, terms = rows // PANEL, rows % PANEL, len(packed._terms)
    groups = -(-terms // GROUP)
    values = packed._panels.swapaxes(-2, -3)[..., panel, lane, :, :]
    outer = values.shape[:-2]
    if packed.bits == 4:
        values = np.concatenate([values & 15, values >> 4], axis=-1).astype(np.int8) - 8
    if packed._scales is not None:
        scales = packed._scales.mT[..., panel, lane, :].astype(np.float32)
        values = values.reshape(*outer, groups, GROUP).astype(np.float32) * scales[..., None]
    return np.ascontiguousarray(values.reshape(*outer, groups * GROUP)[..., :terms])


# The front end has its own forms of these two.


def are_constants(*values: object) -> bool:
    return True


def packed_product(x: Any, panels: Array, scales: Array | None, rows: range, terms: range) -> Array:
    """x times the transposes of the matrices."""
    x = x if hasattr(x, "__dlpack__") else np.asarray(x)
    if x.ndim == 0 or x.shape[-1] != len(terms):
        raise ValueError(
            f"matmul: the inner sizes must match, but the packed weights have {len(terms)} and the "
            f"other operand has {x.shape[-1] if x.ndim else 'none'}"
        )
    return _compiled(panels.shape, panels.dtype, rows, terms)(x, panels, scales, rows, terms)


@functools.lru_cache(maxsize=256)
def _compiled(*_form: object) -> Callable[..., Array]:
    """One for each form of weight, so that none pushes out another's compilations."""
    from tilestitch._jit import jit  # The front end imports this module.

    return jit(lambda *arguments: packed_product(*arguments))
