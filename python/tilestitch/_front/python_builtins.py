"""Entries for Python's builtins and its `math` module."""

import builtins
import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

from tilestitch import _core, _extras, dist
from tilestitch._core import Ufunc, Value
from tilestitch._front import objects, tree
from tilestitch._front.composed.scalars import builtin_extreme, builtin_sum
from tilestitch._front.groups import TracedGroup
from tilestitch._front.outside import MISSING
from tilestitch._front.session import current
from tilestitch._front.table import Group
from tilestitch._front.traced import Rows, RunTimeRange, Traced, is_array, value_of, values_of, wrap

on_values = Group("Builtins")
always = Group("Builtins", also_constants=True)
on_scalars = Group("`math`")


def _range(*bounds: Any) -> range | RunTimeRange:
    if not 1 <= len(bounds) <= 3 or not any(isinstance(bound, Traced) for bound in bounds):
        return range(*bounds)
    for bound in bounds:
        if value_of(bound).dtype.kind not in "biu":
            raise TypeError(f"range takes integers, not {value_of(bound).dtype}")
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    return RunTimeRange(*(wrap(_core.to_int(value_of(n))) for n in (start, stop, step)))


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


def _is_vector(obj: Any) -> bool:
    return is_array(obj) and obj.value.ndim == 1


def _extreme(plain: Callable[..., Any], pick: Callable[[Value, Value], Value]) -> Any:
    def lower(*args: Any, **options: Any) -> Any:
        if len(args) == 1 and _is_vector(args[0]) and not options:
            return current().inlined(builtin_extreme)(args[0], plain is max)
        items = list(objects.iterate(args[0])) if len(args) == 1 else args
        if "key" in options or not any(isinstance(item, Traced) for item in items):
            return plain(items, **options)
        return functools.reduce(pick, values_of(items))

    return lower


def _folding(method: str, combine: Callable[[Any, Any], Any], start: bool) -> Callable[[Any], Any]:
    def lower(items: Any) -> Any:
        if _is_vector(items):
            return objects.truth(objects.attribute(items, method)())
        return functools.reduce(combine, map(objects.truth, objects.iterate(items)), start)

    return lower


def _sum(items: Any, /, start: Any = 0) -> Any:
    if is_array(items):
        return current().inlined(builtin_sum)(items, start)
    add = functools.partial(objects.operate, operator.add)
    return functools.reduce(add, objects.iterate(items), start)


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


def _round(number: Any) -> Value:
    x = value_of(number)
    return _core.to_int(_core.call(Ufunc.rint, [x], None, None) if x.dtype.kind in "fV" else x)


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


_ALWAYS: dict[str, Callable[..., Any]] = {
    "range": _range,
    "reversed": _reversed,
    "zip": _zip,
    "enumerate": _enumerate,
    "len": _len,
    "sum": _sum,
    "min": _extreme(min, _core.lesser_of),
    "max": _extreme(max, _core.greater_of),
    "any": _folding("any", operator.or_, False),
    "all": _folding("all", operator.and_, True),
    "bool": lambda x=False: objects.truth(x),
    "type": _type,
    "isinstance": lambda obj, kinds: issubclass(_type(obj), kinds),
    "getattr": _getattr,
    "hasattr": _hasattr,
}
_ON_VALUES: dict[str, Callable[..., Any]] = {
    "abs": lambda x: objects.operate(operator.abs, x),
    "int": lambda x: _core.to_int(value_of(x)),
    "float": lambda x: _core.to_float(value_of(x)),
    "divmod": lambda a, b: tuple(
        objects.operate(f, a, b) for f in (operator.floordiv, operator.mod)
    ),
    "pow": lambda base, exp: objects.operate(operator.pow, base, exp),
    "round": _round,
}
for _group, _entries in ((always, _ALWAYS), (on_values, _ON_VALUES)):
    for _name, _lower in _entries.items():
        _group.add(_name, getattr(builtins, _name), _lower)
always.add("dataclasses.replace", dataclasses.replace, _replace)
always.add("ts.unroll", _extras.unroll, lambda *bounds: tuple(objects.iterate(range(*bounds))))


def _math(ufunc: Ufunc) -> Callable[..., Any]:
    return lambda *x: wrap(_core.call_math(ufunc, values_of(x)))


def _log(x: Any, base: Any = None) -> Any:
    natural = _math(Ufunc.log)
    return natural(x) if base is None else natural(x) / natural(base)


_SAME_NAME = (
    "sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan sinh cosh tanh erf erfc gamma lgamma "
    "floor ceil trunc fabs fmod copysign isnan isinf isfinite"
)
_INVERTED = "sin cos tan tan2 sinh cosh tanh"
_MATH = {
    **{name: _math(Ufunc[name]) for name in _SAME_NAME.split()},
    **{f"a{name}": _math(Ufunc[f"arc{name}"]) for name in _INVERTED.split()},
    "log": _log,
    "pow": _math(Ufunc.power),
    "hypot": lambda *x: functools.reduce(_math(Ufunc.hypot), x[1:], _math(Ufunc.fabs)(x[0])),
}
for _name, _lower in _MATH.items():
    on_scalars.add(f"math.{_name}", getattr(math, _name), _lower)
