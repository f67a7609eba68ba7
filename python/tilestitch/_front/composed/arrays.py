"""What NumPy spells with Python's syntax, and not as a function."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tilestitch._core import CompileError
from tilestitch._front.table import Group

calling = Group("Functions of functions", also_constants=True)


def spaced(start: Any, stop: Any, count: Any, endpoint: Any, gives_step: Any, dtype: Any) -> Any:
    """`np.linspace` between arrays, or with its step."""
    intervals = count - 1 if endpoint else count
    gap = np.subtract(stop * 1.0, start)
    step = gap / intervals if intervals > 0 else gap * np.nan
    shares = np.arange(count, dtype=gap.dtype).reshape((count,) + (1,) * gap.ndim)
    points = shares * (gap / max(intervals, 1)) + start
    if endpoint and count > 1:
        points[-1] = stop
    if dtype is not None:
        points = (np.floor(points) if np.dtype(dtype).kind in "iu" else points).astype(dtype)
    return (points, step) if gives_step else points


@calling("apply_along_axis")
def apply_along_axis(func1d: Any, axis: Any, arr: Any, *args: Any, **kwargs: Any) -> Any:
    moved = np.moveaxis(arr, axis, -1)
    rows = moved.copy().reshape(-1, moved.shape[-1])
    if len(rows) == 0:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    first = np.asarray(func1d(rows[0], *args, **kwargs))
    results = np.empty((len(rows), *first.shape), first.dtype)
    results[0] = first
    for i in range(1, len(rows)):
        results[i] = func1d(rows[i], *args, **kwargs)
    whole, place = results.reshape(moved.shape[:-1] + first.shape), axis % moved.ndim
    return np.moveaxis(whole, list(range(-first.ndim, 0)), list(range(place, place + first.ndim)))


@calling("fromfunction")
def fromfunction(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    return function(*np.indices(shape, dtype=dtype), **kwargs)


@calling("piecewise")
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    masks = list(condlist) if isinstance(condlist, list | tuple) else [condlist]
    if len(funclist) == len(masks) + 1:
        masks = [*masks, ~np.any(np.array(masks), axis=0)]
    result = np.zeros_like(x)
    for mask, piece in zip(masks, funclist, strict=True):
        result[mask] = piece(x[mask], *args, **kw) if callable(piece) else piece
    return result


def each_element(function: Any, *args: Any) -> Any:
    """A function of numbers as a ufunc. Its dtype is that of a list, which may be empty."""
    if all(np.ndim(x) == 0 for x in args):
        return function(*args)
    arrays = np.broadcast_arrays(*args)
    columns, count = [x.ravel() for x in arrays], arrays[0].size
    sample = np.array([function(*[x[i] for x in columns]) for i in range(min(count, 1))])
    results = np.empty(count, sample.dtype)
    for i in range(count):
        results[i] = function(*[x[i] for x in columns])
    return results.reshape(arrays[0].shape)


def returning(dtype: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
    """What Python gets from a compiled function whose signature gives that number type."""
    return np.asarray(function(*args, **kwargs)).astype(dtype).item()


@Group("Polynomials")("polynomial.polyutils.as_series")
def as_series(alist: Any, trim: Any = True) -> Any:
    series = [np.atleast_1d(a) for a in alist]
    common = np.result_type(*[a.dtype if a.dtype.kind in "fc" else np.float64 for a in series])
    for a in series:
        if a.size == 0 or a.ndim != 1:
            raise ValueError("Coefficient array is empty, or is not 1-d")
    return [(np.polynomial.polyutils.trimseq(a) if trim else a).astype(common) for a in series]


def repeat_each(a: Any, counts: Any, axis: Any) -> Any:
    """`np.repeat` by an array."""
    x = np.asarray(a).flatten() if axis is None else np.asarray(a)
    counts = np.broadcast_to(counts, x.shape[axis or 0])
    if np.any(counts < 0):
        raise ValueError("repeat: a count is negative")
    if counts.sum(dtype=float) >= 2.0**62:
        raise ValueError("repeat: the result would be too big")
    counts = counts.astype(np.int64)
    return x.take(np.searchsorted(counts.cumsum(), np.arange(counts.sum()), "right"), axis or 0)


def _steps(part: slice) -> Any:
    """An imaginary step is a number of points."""
    start = 0 if part.start is None else part.start
    if isinstance(part.step, complex):
        return np.linspace(start, part.stop, int(abs(part.step)))
    return np.arange(start, part.stop, 1 if part.step is None else part.step)


def _pieces(key: Any) -> list[Any]:
    """Python's numbers take the dtype of the other pieces."""
    pieces = [
        _steps(x) if isinstance(x, slice) else x
        for x in (key if isinstance(key, tuple) else (key,))
    ]
    if any(isinstance(piece, str) for piece in pieces):
        raise CompileError("np.r_ and np.c_ take no string here; use np.concatenate")
    arrays = [x if isinstance(x, int | float | complex) else np.asarray(x) for x in pieces]
    return [np.asarray(x, np.result_type(*arrays)) for x in arrays]


def joined_rows(key: Any) -> Any:
    """`np.r_`."""
    return np.concatenate([np.atleast_1d(piece) for piece in _pieces(key)])


def joined_columns(key: Any) -> Any:
    """`np.c_`."""
    return np.concatenate([x if x.ndim > 1 else x.reshape(x.size, 1) for x in _pieces(key)], -1)


def open_grid(key: Any) -> Any:
    """`np.ogrid`."""
    return (
        np.meshgrid(*_pieces(key), indexing="ij", sparse=True)
        if isinstance(key, tuple)
        else _steps(key)
    )


def dense_grid(key: Any) -> Any:
    """`np.mgrid`."""
    return np.stack(np.broadcast_arrays(*open_grid(key))) if isinstance(key, tuple) else _steps(key)


def place_in(shape: Any, position: Any) -> tuple[int, ...]:
    """Of an element that exists."""
    place: list[int] = []
    for length in reversed(shape):
        place.insert(0, position % max(length, 1))
        position //= max(length, 1)
    return tuple(place)


@dataclass(frozen=True)
class Flat:
    """`array.flat`."""

    array: Any

    def __len__(self) -> int:
        return self.array.size  # type: ignore[no-any-return]

    def _place(self, key: Any) -> Any:
        positions = np.arange(self.array.size)[key]
        return place_in(self.array.shape, positions)

    def __getitem__(self, key: Any) -> Any:
        return self.array[self._place(key)]

    def __setitem__(self, key: Any, values: Any) -> None:
        if isinstance(key, int | np.integer):
            self.array[self._place(key)] = values
        else:
            np.put(self.array, np.arange(self.array.size)[key], values)

    def copy(self) -> Any:
        return self.array.flatten()
