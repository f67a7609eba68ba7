"""NumPy's functions that rearrange and index."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tilestitch._front.table import Group

views = Group("Views")
indexing = Group("Index arrays")
creation = Group("Creation")


def along(axis: int, x: Any, item: Any) -> Any:
    """`x` indexed on one axis."""
    return x[(slice(None),) * normalize_axis_index(axis, x.ndim) + (item,)]


def _with_rank(x: Any, rank: int) -> Any:
    return np.asarray(x)[(None,) * (rank - np.ndim(x)) + (...,)]


def _python_int(n: Any) -> int:
    """Arithmetic on a narrow or unsigned scalar would wrap."""
    if np.result_type(n).kind not in "biu":
        raise TypeError("an offset or a count must be an integer")
    return int(n)


def _on_axis(vector: Any, axis: int, rank: int) -> Any:
    return vector[(None,) * axis + (...,) + (None,) * (rank - 1 - axis)]


@views("atleast_1d")
def atleast_1d(x: Any) -> Any:
    return _with_rank(x, 1)


@views("atleast_2d")
def atleast_2d(x: Any) -> Any:
    return _with_rank(x, 2)


@views("flipud")
def flipud(m: Any) -> Any:
    return m[::-1]


@views("fliplr")
def fliplr(m: Any) -> Any:
    return m[:, ::-1]


@indexing("ix_")
def ix(*args: Any) -> Any:
    lists = [np.flatnonzero(i) if i.dtype == bool else i for i in map(np.asarray, args)]
    return tuple(_on_axis(i, axis, len(args)) for axis, i in enumerate(lists))


@indexing("argwhere")
def argwhere(a: Any) -> Any:
    return np.stack(np.nonzero(a), axis=1)


@indexing("unravel_index")
def unravel_index(indices: Any, shape: Any) -> Any:
    rest = np.asarray(indices, np.int64)[()]
    parts: list[Any] = []
    if np.any(rest < 0):
        raise ValueError("unravel_index: an index is negative")
    for length in reversed(shape):
        parts.insert(0, rest % _python_int(length))
        rest = rest // _python_int(length)
    if np.any(rest != 0):
        raise ValueError(f"unravel_index: an index is out of bounds for the shape {shape}")
    return tuple(parts)


@indexing("put_along_axis")
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int) -> None:
    index = list(np.ix_(*[np.arange(length) for length in arr.shape]))
    index[axis] = indices
    arr[tuple(index)] = values


@indexing("fill_diagonal")
def fill_diagonal(a: Any, val: Any) -> None:
    a[(np.arange(min(a.shape)),) * a.ndim] = val


def diagonal_matrix(v: Any, k: Any) -> Any:
    """`np.diag` of a vector."""
    v, k = np.asarray(v), _python_int(k)
    i, n = np.arange(len(v)), len(v) + abs(k)
    result = np.zeros((n, n), v.dtype)
    result[i + max(-k, 0), i + max(k, 0)] = v
    return result


@creation("tri")
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    return np.tril(np.ones((N, N if M is None else M), dtype), k)


@creation("roll")
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return roll(a.flatten(), shift, 0).reshape(a.shape)
    axes = axis if isinstance(axis, tuple | list) else (axis,)
    shifts = shift if isinstance(shift, tuple | list) else (shift,) * len(axes)
    for by, one in zip(shifts, axes * (len(shifts) if len(axes) == 1 else 1), strict=True):
        n = a.shape[one]
        cut = n - int(by) % max(n, 1)
        result = np.empty_like(a)
        along(one, result, slice(n - cut))[...] = along(one, a, slice(cut, n))
        along(one, result, slice(n - cut, n))[...] = along(one, a, slice(cut))
        a = result
    return a if axes else np.copy(a)


@creation("tile")
def tile(A: Any, reps: Any) -> Any:
    counts = tuple(_python_int(n) for n in (reps if isinstance(reps, tuple | list) else (reps,)))
    x = _with_rank(A, len(counts))
    pairs = list(zip((1,) * (x.ndim - len(counts)) + counts, x.shape, strict=True))
    spread = np.broadcast_to(x[(None, slice(None)) * x.ndim], [n for pair in pairs for n in pair])
    return spread.copy().reshape([count * length for count, length in pairs])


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


@creation("append")
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return np.concatenate([arr, values], axis)


@creation("column_stack")
def column_stack(tup: Any) -> Any:
    return np.concatenate([x if np.ndim(x) > 1 else _with_rank(x, 2).T for x in tup], axis=1)


@creation("meshgrid")
def meshgrid(*xi: Any, indexing: str = "xy") -> Any:
    if {"xy": True, "ij": False}[indexing] and len(xi) > 1:
        return tuple(grid.swapaxes(0, 1).copy() for grid in meshgrid(*xi, indexing="ij"))
    vectors = [np.asarray(x).flatten() for x in xi]
    shape = [len(x) for x in vectors]
    return tuple(
        np.broadcast_to(_on_axis(x, k, len(xi)), shape).copy() for k, x in enumerate(vectors)
    )
