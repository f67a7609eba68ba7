"""Entries for Python's builtins on objects and iterators."""

import abc
import builtins
import dataclasses
import operator
import types
from collections.abc import Callable, Iterator
from typing import Any

from tilestitch import _core, dist
from tilestitch._front import attributes, data, iteration, objects, tensors
from tilestitch._front.groups import TracedGroup
from tilestitch._front.growing import Growing, GrowingList
from tilestitch._front.libraries import is_library
from tilestitch._front.outside import MISSING
from tilestitch._front.session import current
from tilestitch._front.table import Group
from tilestitch._front.traced import Rows, RunTimeRange, RunTimeRows, Traced, is_array, wrap

always = Group("Builtins", also_constants=True)


def is_vector(obj: Any) -> bool:
    return is_array(obj) and obj.value.ndim == 1


def _reversed(sequence: Any) -> Any:
    if isinstance(sequence, RunTimeRange):
        start, step = sequence.start, sequence.step
        by_one = isinstance(step, int) and step == 1
        last = sequence.stop - 1 if by_one else start + (sequence.length() - 1) * step
        return RunTimeRange(last, start - step, -step)
    if isinstance(sequence, range) or is_array(sequence):
        return sequence[::-1]
    if isinstance(sequence, GrowingList):
        return iteration.backwards(sequence)
    return reversed(data.contents(sequence))


def _rows_of(items: Any) -> Rows | None:
    if isinstance(items, range):
        return Rows(range(len(items)), lambda i: items.start + i * items.step)
    if is_array(items) and isinstance(items.length(), int):
        return Rows(range(items.length()), items.__getitem__)
    return None


def _zip(*iterables: Any, strict: bool = False) -> Iterator[Any] | RunTimeRows:
    if any(map(iteration.has_run_time_length, iterables)):
        return iteration.zipped(iterables, strict=strict)
    columns = [rows for rows in map(_rows_of, iterables) if rows]
    lengths = {len(rows.left) for rows in columns}
    if not columns or len(columns) < len(iterables) or (strict and len(lengths) > 1):
        return zip(*map(objects.iterate, iterables), strict=strict)
    return Rows(range(min(lengths)), lambda i: tuple(rows.row(i) for rows in columns))


def _as_int(number: Any) -> Any:
    """`operator.index`."""
    if not isinstance(number, Traced):
        return operator.index(number)
    if number.value.dtype.kind not in "biu":
        raise TypeError(f"{number.label} must be an integer, not {number.value.dtype}")
    return wrap(_core.to_int(number.exactly()))


def _enumerate(iterable: Any, start: Any = 0) -> Iterator[Any] | RunTimeRows:
    start = _as_int(data.as_data(start))
    if iteration.has_run_time_length(iterable):
        return iteration.enumerated(iterable, start)
    rows = iterable if isinstance(iterable, Rows) else _rows_of(iterable)
    if rows is None or rows.left.start:
        return ((start + i, item) for i, item in enumerate(objects.iterate(iterable)))
    if rows is iterable:  # Its items will be taken by position, which does not advance it.
        current().control.check_change(rows)
        current().control.ownership.freeze(rows)
    return Rows(rows.left, lambda i: (start + i, rows.row(i)))


def _any(items: Any, /) -> Any:
    if is_vector(items):
        return objects.truth(attributes.attribute(items, "any")())
    conditions = map(objects.truth, objects.iterate(items))
    return objects.any_of(conditions, lazily=isinstance(items, Iterator))


def _all(items: Any, /) -> Any:
    if is_vector(items):
        return objects.truth(attributes.attribute(items, "all")())
    failures = map(objects.negate, objects.iterate(items))
    return objects.negate(objects.any_of(failures, lazily=isinstance(items, Iterator)))


def _class_of(obj: Any) -> type:
    if isinstance(obj, Traced):
        current().outside.look_at_class(obj)
        return obj.python_type()
    if isinstance(obj, TracedGroup):
        return dist.Group
    if isinstance(obj, Growing):
        return obj.python_type
    return range if isinstance(obj, RunTimeRange) else type(obj)


def _type(obj: Any) -> type:
    tensors.check_type(obj)
    return _class_of(obj)


def _is_instance_of(obj: Any, kinds: Any) -> Any:
    if isinstance(kinds, tuple | types.UnionType):
        each = kinds if isinstance(kinds, tuple) else kinds.__args__
        return objects.any_of((_is_instance_of(obj, kind) for kind in each), lazily=False)
    if type(obj) is kinds:
        return True
    if check := attributes.user_method(kinds, "__instancecheck__"):
        return objects.truth(check(obj))
    # A protocol asks for attributes, and an abstract class may be given subclasses at any time.
    outside = current().outside
    is_abstract = isinstance(kinds, abc.ABCMeta) and not is_library(kinds)
    if is_abstract and outside.knows(obj) and not outside.origin(obj):
        return data.observed(obj, lambda found: isinstance(found, kinds), ".__class__")
    return _is_subclass(_class_of(obj), kinds)


def _is_subclass(kind: Any, kinds: Any, /) -> Any:
    if isinstance(kinds, tuple):
        return any(_is_subclass(kind, each) for each in kinds)
    if isinstance(kinds, abc.ABCMeta) and not (is_library(kind) and is_library(kinds)):
        return data.repeated(issubclass, kind, kinds)
    return issubclass(kind, kinds)


def _isinstance(obj: Any, kinds: Any, /) -> Any:
    tensors.check_class_test(obj, kinds)
    return _is_instance_of(obj, kinds)


def _getattr(obj: Any, name: str, default: Any = MISSING) -> Any:
    if default is MISSING:
        return current().outside.resolve(attributes.attribute(obj, name))
    tensors.check_attribute_test(obj, name)
    found = attributes.attribute_or_missing(obj, name)
    return default if found is MISSING else current().outside.resolve(found)


def _hasattr(obj: Any, name: str) -> bool:
    if isinstance(obj, Traced):
        tensors.check_attribute_test(obj, name)
        return hasattr(_class_of(obj), name)
    return attributes.attribute_or_missing(obj, name) is not MISSING


def _vars(obj: Any, /) -> Any:
    return _getattr(obj, "__dict__")


def _callable(obj: Any, /) -> bool:
    if isinstance(obj, Traced):
        return False
    return current().outside.declared(type(obj), "__call__") is not MISSING


def _replace(obj: Any, /, **changes: Any) -> Any:
    given = {
        field.name: _getattr(obj, field.name) for field in dataclasses.fields(obj) if field.init
    }
    return current().call(type(obj), **given | changes)


_ENTRIES: dict[str, Callable[..., Any]] = {
    "reversed": _reversed,
    "zip": _zip,
    "enumerate": _enumerate,
    "len": objects.length,
    "any": _any,
    "all": _all,
    "bool": lambda x=False: objects.truth(x),
    "type": _type,
    "isinstance": _isinstance,
    "getattr": _getattr,
    "hasattr": _hasattr,
    "setattr": attributes.set_attribute,
    "vars": _vars,
    "callable": _callable,
    "issubclass": _is_subclass,
}
for _name, _lower in _ENTRIES.items():
    always.add(_name, getattr(builtins, _name), _lower)
always.add("dataclasses.replace", dataclasses.replace, _replace)
