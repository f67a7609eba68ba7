"""Entries for Python's builtins on numbers, and its `math` module."""

import builtins
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tilestitch import _core, _extras
from tilestitch._core import Ufunc, Value
from tilestitch._front import objects
from tilestitch._front.composed.scalars import builtin_extreme, builtin_round, builtin_sum
from tilestitch._front.either import extreme
from tilestitch._front.object_builtins import is_vector
from tilestitch._front.session import current
from tilestitch._front.table import Group
from tilestitch._front.traced import RunTimeRange, Traced, exact_value, is_array, value_of, wrap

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
    return RunTimeRange(*(wrap(_core.to_int(exact_value(n))) for n in (start, stop, step)))


def _extreme(plain: Callable[..., Any], pick: Callable[[Value, Value], Value]) -> Any:
    beats = operator.gt if plain is max else operator.lt

    def of_two(a: Any, b: Any) -> Any:
        has_traced = isinstance(a, Traced) or isinstance(b, Traced)
        return extreme(pick, beats, a, b) if has_traced else plain(a, b)

    def lower(*args: Any, **options: Any) -> Any:
        if len(args) == 1 and is_vector(args[0]) and not options:
            return current().inlined(builtin_extreme)(args[0], plain is max)
        items = list(objects.iterate(args[0])) if len(args) == 1 else args
        if "key" in options or not any(isinstance(item, Traced) for item in items):
            return plain(items, **options)
        return functools.reduce(of_two, items)

    return lower


def _sum(items: Any, /, start: Any = 0) -> Any:
    if is_array(items):
        return current().inlined(builtin_sum)(items, start)
    add = functools.partial(objects.operate, operator.add)
    return functools.reduce(add, objects.iterate(items), start)


def _round(number: Any, ndigits: Any = None) -> Any:
    x = exact_value(number)
    if ndigits is not None and x.kind is not _core.Kind.Weak:
        return current().call(np.round, number, ndigits)
    if ndigits is not None:
        return current().inlined(builtin_round)(number, ndigits)
    return _core.to_int(_core.call(Ufunc.rint, [x], None, None) if x.dtype.kind in "fV" else x)


def _complex(real: Any = 0, imag: Any = None) -> Any:
    def weak(x: Any) -> Value:
        value = exact_value(x)
        return _core.item(value) if value.dtype.kind == "c" else _core.to_float(value)

    first, second = weak(real), weak(0.0 if imag is None else imag)
    if first.dtype.kind != "c" and second.dtype.kind != "c":
        return _core.complex_of(first, second)
    return first if imag is None else wrap(first) + wrap(second) * 1j


_ALWAYS: dict[str, Callable[..., Any]] = {
    "range": _range,
    "sum": _sum,
    "min": _extreme(min, _core.lesser_of),
    "max": _extreme(max, _core.greater_of),
}
_ON_VALUES: dict[str, Callable[..., Any]] = {
    "abs": lambda x: objects.operate(operator.abs, x),
    "int": lambda x: _core.to_int(exact_value(x)),
    "float": lambda x: _core.to_float(exact_value(x)),
    "complex": _complex,
    "divmod": lambda a, b: tuple(
        objects.operate(f, a, b) for f in (operator.floordiv, operator.mod)
    ),
    "pow": lambda base, exp: objects.operate(operator.pow, base, exp),
    "round": _round,
}
for _group, _entries in ((always, _ALWAYS), (on_values, _ON_VALUES)):
    for _name, _lower in _entries.items():
        _group.add(_name, getattr(builtins, _name), _lower)
always.add("ts.unroll", _extras.unroll, lambda *bounds: tuple(objects.iterate(range(*bounds))))


def _math(ufunc: Ufunc) -> Callable[..., Any]:
    return lambda *x: wrap(_core.call_math(ufunc, list(map(exact_value, x))))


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
