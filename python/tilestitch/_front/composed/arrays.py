"""What NumPy spells with Python's syntax, and not as a function."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tilestitch._core import CompileError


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
