"""Random integers, orders and choices, as NumPy draws them. `distributions.py` explains `bits`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tilestitch._core import CompileError


def shape_of(size: Any) -> tuple[Any, ...]:
    if size is None:
        return ()
    return tuple(size) if isinstance(size, tuple | list) else (size,)


def filled(draw: Callable[..., Any], size: Any, dtype: Any, *parameters: Any) -> Any:
    """An array of draws, for parameters that broadcast; or else one Python number."""
    arrays = [x for x in parameters if np.ndim(x)]
    if size is None and not arrays:
        return np.dtype(dtype).type(draw(*parameters)).item()
    shape = np.broadcast_arrays(*arrays)[0].shape if size is None else shape_of(size)
    lines = [np.broadcast_to(x, shape).flatten() if np.ndim(x) else x for x in parameters]
    result = np.empty(math.prod(shape), dtype)
    for i in range(len(result)):
        result[i] = draw(*[x[i] if np.ndim(x) else x for x in lines])
    return result.reshape(shape)


def _up_to(bits: Any, span: Any, is_masked: bool) -> Any:
    """A uint64 from 0 to `span`, by rejecting masked bits or else by Lemire's method."""
    if is_masked:
        return bits.draw("interval", np.uint64, span)
    return bits.draw("bounded_uint64", np.uint64, np.uint64(0), span, np.uint64(0), False)


def _place(bits: Any, last: Any, is_masked: bool) -> int:
    return int(_up_to(bits, bits.unsigned(last), is_masked).astype(np.int64))


def integers(
    bits: Any,
    low: Any,
    high: Any = None,
    size: Any = None,
    dtype: Any = np.int64,
    endpoint: Any = False,
    *,
    is_masked: bool = False,
) -> Any:
    kind = np.dtype(dtype)
    if kind.kind not in "biu":
        raise TypeError("the dtype of random integers must be an integer's")
    first, end = (0, low) if high is None else (low, high)
    first, end = (int(x) if np.ndim(x) == 0 else np.asarray(x) for x in (first, end))
    last = end if endpoint else end - 1
    least, most = (0, 1) if kind.kind == "b" else (np.iinfo(kind).min, np.iinfo(kind).max)
    if size is None or math.prod(shape_of(size)) > 0:
        if np.any(first > last):
            raise ValueError("low >= high")
        if np.any(first < least) or np.any(last > most):
            raise ValueError(f"the bounds are out of range for {kind.name}")
    start = bits.unsigned(first)
    span = np.subtract(bits.unsigned(last), start)
    if kind.itemsize < 4:  # Several share one draw.
        if np.ndim(span):
            raise CompileError(f"random integers of {kind.name} need bounds that are numbers")
        narrow = np.dtype(np.bool if kind.kind == "b" else f"uint{8 * kind.itemsize}")
        found = np.empty(shape_of(size), kind)
        ends = (start.astype(narrow).astype(np.uint32), span.astype(np.uint32))
        bits.draw(f"bounded_{narrow.name}_fill", None, *ends, found.size, is_masked, found)
    elif size is None and np.ndim(span) == 0:
        found = np.add(start, _up_to(bits, span, is_masked)).astype(kind)
    else:
        found = (
            start + filled(lambda most: _up_to(bits, most, is_masked), size, np.uint64, span)
        ).astype(kind)
    if size is not None or found.ndim:
        return found
    return found.item() if dtype is int or dtype is bool else found[()]


def old_integers(bits: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
    return integers(bits, low, high, size, dtype, is_masked=True)


def _shuffle_down_to(bits: Any, x: Any, first: Any, is_masked: bool) -> None:
    for i in range(len(x) - 1, first - 1, -1):
        j = _place(bits, i, is_masked)
        held = x[j].copy()
        x[j] = x[i]
        x[i] = held


def shuffle(bits: Any, x: Any, axis: Any = 0) -> None:
    if not isinstance(x, np.ndarray):
        raise CompileError("shuffle takes an array")
    _shuffle_down_to(bits, np.swapaxes(x, 0, axis), 1, True)


def permutation(bits: Any, x: Any, axis: Any = 0) -> Any:
    if np.ndim(x) == 0:
        order = np.arange(x)
        shuffle(bits, order)
        return order
    return np.take(x, permutation(bits, np.shape(x)[axis]), axis)


def _distinct(bits: Any, population: Any, count: Any, shuffles: Any) -> Any:
    """Many are the end of a shuffle, and few are found by Floyd's method."""
    places = np.empty(count, np.int64)
    if population > 10000 and count > population // (50 if shuffles else 20):
        order = np.arange(population)
        _shuffle_down_to(bits, order, max(population - count, 1), False)
        places[:] = order[population - count :]
        return places
    table = np.full(2 * count + 1, -1)
    for i in range(count):
        last = population - count + i
        place = _place(bits, last, False)
        if not _add_new(table, place):
            place = last
            _add_new(table, place)
        places[i] = place
    if shuffles:
        _shuffle_down_to(bits, places, 1, False)
    return places


def _add_new(table: Any, number: Any) -> bool:
    slot = number % len(table)
    while table[slot] not in (-1, number):
        slot = (slot + 1) % len(table)
    is_new = bool(table[slot] == -1)
    table[slot] = number
    return is_new


def _weighted(bits: Any, p: Any, count: Any) -> Any:
    ends = np.cumsum(p)
    return np.searchsorted(ends / ends[-1], filled(bits.uniform, count, np.float64), "right")


def _weighted_distinct(bits: Any, p: Any, count: Any) -> Any:
    if np.count_nonzero(p > 0) < count:
        raise ValueError("Fewer non-zero entries in p than size")
    places, left, found = np.empty(count, np.int64), p.copy(), 0
    while found < count:
        for place in _weighted(bits, left, count - found):
            if left[place] > 0:
                left[place] = 0
                places[found] = place
                found += 1
    return places


def _chances(p: Any, population: Any) -> Any:
    chances = np.asarray(p, np.float64)
    if chances.ndim != 1 or len(chances) != population:
        raise ValueError("p must be a vector of the size of a")
    tolerance = 3.5e-4 if np.asarray(p).dtype == np.float32 else 1.5e-8
    if np.any(chances < 0) or not abs(chances.sum() - 1.0) <= tolerance:
        raise ValueError("probabilities must not be negative, and must sum to 1")
    return chances


def choice(
    bits: Any,
    a: Any,
    size: Any = None,
    replace: Any = True,
    p: Any = None,
    axis: Any = 0,
    shuffle: Any = True,
    *,
    is_old: bool = False,
) -> Any:
    population = np.shape(a)[axis] if np.ndim(a) else int(a)
    count = math.prod(shape_of(size))
    if population <= 0 and count > 0:
        raise ValueError("a cannot be empty unless no samples are taken")
    if not replace and count > population:
        raise ValueError("Cannot take a larger sample than population when replace is False")
    if p is not None:
        places = (_weighted if replace else _weighted_distinct)(
            bits, _chances(p, population), count
        )
    elif replace:
        places = integers(bits, 0, population, count, is_masked=is_old)
    elif is_old:
        places = permutation(bits, population)[:count].copy()
    else:
        places = _distinct(bits, population, count, shuffle)
    chosen = int(places[0]) if size is None else places.reshape(shape_of(size))
    return np.take(a, chosen, axis) if np.ndim(a) else chosen


def old_choice(bits: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
    if np.ndim(a) > 1:
        raise ValueError("a must be 1-dimensional")
    return choice(bits, a, size, replace, p, is_old=True)
