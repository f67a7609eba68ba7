"""Entries for Python's builtins on objects and iterators."""

import builtins
import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

from tilestitch import dist
from tilestitch._front import objects, tree
from tilestitch._front.groups import TracedGroup
from tilestitch._front.outside import MISSING
from tilestitch._front.session import current
from tilestitch._front.table import Group
from tilestitch._front.traced import Rows, RunTimeRange, Traced, is_array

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
    objects.require_transparent(sequence)
    return reversed(sequence)


def _rows_of(items: Any) -> Rows | None:
    if isinstance(items, range):
        return Rows(range(len(items)), lambda i: items.start + i * items.step)
    if is_array(items) and isinstance(items.length(), int):
        return Rows(range(items.length()), items.__getitem__)
    return None


def _iterator(items: Any) -> Iterator[Any]:
    """Fails now, and not at the first item, if the items cannot be unrolled."""
    if isinstance(items, Traced | RunTimeRange):
        iter(items)
    return objects.iterate(items)


def _zip(*iterables: Any, strict: bool = False) -> Iterator[Any]:
    columns = [rows for rows in map(_rows_of, iterables) if rows]
    lengths = {len(rows.left) for rows in columns}
    if not columns or len(columns) < len(iterables) or (strict and len(lengths) > 1):
        return zip(*map(_iterator, iterables), strict=strict)
    return Rows(range(min(lengths)), lambda i: tuple(rows.row(i) for rows in columns))


def _enumerate(iterable: Any, start: Any = 0) -> Iterator[Any]:
    rows = iterable if isinstance(iterable, Rows) else _rows_of(iterable)
    if rows is None or rows.left.start:
        return ((start + i, item) for i, item in enumerate(_iterator(iterable)))
    return Rows(rows.left, lambda i: (start + i, rows.row(i)))


def _len(obj: Any) -> Any:
    if isinstance(obj, Traced | RunTimeRange):
        return obj.length()
    if method := objects.user_method(obj, "__len__"):
        return method()
    objects.require_transparent(obj)
    return len(obj)


def _folding(method: str, combine: Callable[[Any, Any], Any], start: bool) -> Callable[[Any], Any]:
    def lower(items: Any) -> Any:
        if is_vector(items):
            return objects.truth(objects.attribute(items, method)())
        return functools.reduce(combine, map(objects.truth, objects.iterate(items)), start)

    return lower


def _type(obj: Any) -> type:
    if isinstance(obj, Traced):
        return obj.python_type()
    if isinstance(obj, TracedGroup):
        return dist.Group
    return range if isinstance(obj, RunTimeRange) else type(obj)


def _getattr(obj: Any, name: str, default: Any = MISSING) -> Any:
    try:
        return current().outside.resolve(objects.attribute(obj, name))
    except AttributeError:
        if default is MISSING:
            raise
        return default


def _hasattr(obj: Any, name: str) -> bool:
    if isinstance(obj, Traced):
        return hasattr(obj.python_type(), name)
    return _getattr(obj, name, _hasattr) is not _hasattr


def _replace(obj: Any, /, **changes: Any) -> Any:
    given = {
        field.name: _getattr(obj, field.name) for field in dataclasses.fields(obj) if field.init
    }
    return construct(type(obj), **given | changes)


def construct(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    """An instance of one of the user's classes."""
    ownership = current().control.ownership
    obj = ownership.made(object.__new__(kind))
    if initialise := objects.user_method(obj, "__init__"):
        initialise(*args, **kwargs)
    elif tree.is_dataclass_instance(obj) and hasattr(kind, "__post_init__"):
        # The generated `__init__` would run `__post_init__` as plain Python.
        quiet = type(kind.__name__, (kind,), {"__post_init__": lambda *_: None})
        for name, value in tree.children(quiet(*args, **kwargs)).items():
            object.__setattr__(obj, name, value)
        current().inlined(kind.__post_init__)(obj)
    else:
        obj.__init__(*args, **kwargs)
    return obj


_ENTRIES: dict[str, Callable[..., Any]] = {
    "reversed": _reversed,
    "zip": _zip,
    "enumerate": _enumerate,
    "len": _len,
    "any": _folding("any", operator.or_, False),
    "all": _folding("all", operator.and_, True),
    "bool": lambda x=False: objects.truth(x),
    "type": _type,
    "isinstance": lambda obj, kinds: issubclass(_type(obj), kinds),
    "getattr": _getattr,
    "hasattr": _hasattr,
}
for _name, _lower in _ENTRIES.items():
    always.add(_name, getattr(builtins, _name), _lower)
always.add("dataclasses.replace", dataclasses.replace, _replace)
