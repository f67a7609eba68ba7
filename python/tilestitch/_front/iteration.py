"""Iterables whose length is known only at run time."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tilestitch._core import ErrorKind
from tilestitch._front import forms, memory_order
from tilestitch._front.composed import arrays, heaps, sequences, tables
from tilestitch._front.growing import Growing, GrowingList
from tilestitch._front.session import current
from tilestitch._front.table import BoundMethod, Group, require
from tilestitch._front.traced import (
    Rows,
    RunTimeRange,
    RunTimeRows,
    Traced,
    is_array,
    is_unknown,
    wrap,
)


def has_run_time_length(obj: object) -> bool:
    if isinstance(obj, Traced):
        return obj.value.ndim > 0 and isinstance(obj.length(), Traced)
    return isinstance(obj, RunTimeRange | RunTimeRows | Growing | arrays.Flat)


def constant_length(obj: Any) -> int | None:
    """Of what a real loop could go through."""
    if isinstance(obj, Rows | range):
        return len((obj.left if isinstance(obj, Rows) else obj)[: 2**62])
    is_known = is_array(obj) and obj.value.ndim and not has_run_time_length(obj)
    return obj.length() if is_known else None


def checkpoint(obj: Any) -> Callable[[], None] | None:
    """Gives a function that makes it yield the same items again, if that can be done."""
    if isinstance(obj, Rows):
        return functools.partial(setattr, obj, "left", obj.left)
    return None if hasattr(obj, "__next__") else lambda: None


def rows_of(obj: Any) -> RunTimeRows:
    """For one loop over it."""
    if isinstance(obj, RunTimeRows):
        control = current().control
        control.check_change(obj)
        control.ownership.freeze(obj)
        return obj
    if isinstance(obj, Growing):
        return obj.rows()
    if isinstance(obj, arrays.Flat):
        return _elements(obj.array, lambda place: obj.array[place])
    if isinstance(obj, RunTimeRange):
        return RunTimeRows(obj.length, lambda i: obj.start + i * obj.step)
    if isinstance(obj, Rows):
        left, obj.left = obj.left, range(0)
        return RunTimeRows(lambda: len(left), lambda i: obj.row(left.start + i))
    if isinstance(obj, range):
        return RunTimeRows(lambda: len(obj), lambda i: obj.start + i * obj.step)
    if isinstance(obj, Traced):
        return RunTimeRows(obj.length, obj.__getitem__)
    call = current().call
    items = call(tuple, obj)
    return RunTimeRows(lambda: len(items), functools.partial(call, sequences.item_of, items))


def _made(count: Callable[[], Any], row: Callable[[Any], Any], may_change: bool) -> RunTimeRows:
    return current().control.ownership.made(RunTimeRows(count, row, may_change))


def _places(shape: Any, item: Callable[[Any], Any]) -> RunTimeRows:
    call = current().call
    return _made(
        lambda: call(math.prod, shape), lambda i: item(call(arrays.place_in, shape, i)), False
    )


def _elements(array: Traced, item: Callable[[Any], Any]) -> RunTimeRows:
    return _places(tuple(map(wrap, array.value.shape())), item)


@Group("Index arrays")("ndindex")
def _ndindex(*shape: Any) -> RunTimeRows:
    lengths = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    for length in lengths:
        current().control.check(
            length >= 0, ErrorKind.ValueError, ["ndindex: a length is negative"]
        )
    return _places(tuple(current().call(int, length) for length in lengths), lambda place: place)


@Group("Index arrays")("ndenumerate")
def _ndenumerate(arr: Any) -> RunTimeRows:
    array = current().call(np.asarray, arr)
    return _elements(array, lambda place: (place, array[place]))


@Group("Index arrays", also_constants=True)("nditer")
def _nditer(op: Any, *, order: str = "K") -> RunTimeRows:
    require("nditer", "order", order, "C", "F", "K")
    call, is_many = current().call, isinstance(op, list | tuple)
    operands = [call(np.asarray, x) for x in (op if is_many else [op])]
    for operand in operands if order == "K" else ():
        memory_order.require_rows_in_order(operand.value)
    shape = call(np.broadcast_shapes, *(tuple(map(wrap, x.value.shape())) for x in operands))
    views = [call(np.broadcast_to, x, shape) for x in operands]
    views = [call(np.transpose, view) for view in views] if order == "F" else views
    message = ["Iteration of zero-sized operands is not enabled"]
    current().control.check(wrap(views[0].value.size()) > 0, ErrorKind.ValueError, message)

    def item(place: Any) -> Any:
        elements = tuple(view[(*place, ...)] for view in views)
        return elements if len(elements) > 1 else elements[0]

    return _elements(views[0], item)


def zipped(iterables: tuple[Any, ...], *, strict: bool) -> RunTimeRows:
    """With `strict`, unequal lengths raise before the first item, and not after the last."""
    columns = list(map(rows_of, iterables))

    def count() -> Any:
        first, *others = (column.count() for column in columns)
        for position, other in enumerate(others if strict else (), 2):
            message = [f"zip() argument {position} has another length than argument 1"]
            current().control.check(other == first, ErrorKind.ValueError, message)
        return first if strict or not others else current().call(min, first, *others)

    may_change = any(column.may_change for column in columns)
    return _made(count, lambda i: tuple(column.row(i) for column in columns), may_change)


def enumerated(iterable: Any, start: Any) -> RunTimeRows:
    rows = rows_of(iterable)
    return _made(rows.count, lambda i: (start + i, rows.row(i)), rows.may_change)


def _mapped(function: Any, *iterables: Any) -> RunTimeRows:
    rows = zipped(iterables, strict=False)
    return _made(rows.count, lambda i: current().call(function, *rows.row(i)), rows.may_change)


def _crossed(*iterables: Any, repeat: int = 1) -> RunTimeRows:
    """Like `itertools.product`, it takes the items as they are now."""
    call = current().call
    factors = [
        rows_of(x if isinstance(x, range | RunTimeRange) else call(list, x)) for x in iterables
    ]
    factors *= repeat
    lengths = tuple(factor.count() for factor in factors)
    return _places(
        lengths, lambda place: tuple(f.row(i) for f, i in zip(factors, place, strict=True))
    )


def backwards(items: GrowingList) -> RunTimeRows:
    count = items.used()
    return _made(lambda: count, lambda i: items.get_at(items.position(count - 1 - i)), False)


def _join(items: Any, *, stacks: bool) -> Any:
    """`np.stack` or `np.concatenate`, along the first axis."""
    form, count = items.kind.items, items.used()
    current().control.check(count > 0, ErrorKind.ValueError, ["need at least one array to join"])
    if isinstance(form, forms.Array):
        return form.joined(items.columns(), count, stacks=stacks)
    array = items.as_array()
    return array if stacks else current().call(sequences.merge_leading_axes, array)


_JOIN = BoundMethod(_join, takes_objects=True)
_ALWAYS: dict[object, Callable[..., Any]] = {sorted: sequences.as_sorted, **heaps.FUNCTIONS}
_LAZY: dict[object, Callable[..., Any]] = {map: _mapped, itertools.product: _crossed}
_OVER_ANY: dict[object, Callable[..., Any]] = {
    list: sequences.as_list,
    set: tables.as_set,
    dict: tables.as_dict,
    math.prod: sequences.product,
    np.fromiter: sequences.from_iterable,
}
# An array has forms of these that are faster than a loop.
_OVER_ITEMS: dict[object, Callable[..., Any]] = {
    sum: sequences.total,
    any: sequences.any_holds,
    all: sequences.all_hold,
    min: sequences.least,
    max: sequences.greatest,
}
_OVER_LISTS: dict[object, Callable[..., Any]] = {
    np.stack: sequences.stack,
    np.concatenate: sequences.concatenate,
    np.hstack: sequences.hstack,
    np.vstack: sequences.vstack,
    np.column_stack: sequences.column_stack,
}


def composed_form(callee: Any, args: tuple[Any, ...]) -> Callable[..., Any] | None:
    """What to call instead, where a function would unroll its first argument and cannot."""
    first = args[0]
    if callee in _ALWAYS:
        return _ALWAYS[callee]
    if callee is set and is_unknown(first):
        return tables.as_set
    if callee in _LAZY and any(map(has_run_time_length, args)):
        return BoundMethod(_LAZY[callee], takes_objects=True)
    if not has_run_time_length(first) or (callee in (min, max) and len(args) > 1):
        return None
    if callee in _OVER_LISTS and isinstance(first, GrowingList):
        joined = functools.partial(current().call, _OVER_LISTS[callee], _JOIN)
        return BoundMethod(joined, takes_objects=True)
    return _OVER_ANY.get(callee) or (None if is_array(first) else _OVER_ITEMS.get(callee))
