"""The table from NumPy's and Tilestitch's functions to calls of the builder.

Each entry has the signature of its callee, as far as that is supported. Types and shapes are the
builder's business.
"""

import cmath
import functools
import inspect
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import ml_dtypes
import numpy as np

from tilestitch import _core
from tilestitch._core import CompileError, Value
from tilestitch._front.session import current
from tilestitch._front.traced import Traced, value_of, values_of, wrap

F = TypeVar("F", bound=Callable[..., Any])

_OTHER_COMPOSED_MODULES = ("tilestitch._packed", "tilestitch._rounding")


@dataclass(frozen=True)
class Entry:
    name: str
    group: str
    lower: Callable[..., Any]
    also_constants: bool
    """Otherwise a call on constants alone is left to the callee itself, while compiling."""


FUNCTIONS: dict[object, Entry] = {}
METHODS: dict[str, Entry] = {}


class Group:
    """Registers entries under one heading of the manual."""

    def __init__(self, title: str, *, also_constants: bool = False) -> None:
        self._title = title
        self._also_constants = also_constants

    def add(self, name: str, callee: object, lower: Callable[..., Any]) -> None:
        FUNCTIONS[callee] = Entry(name, self._title, lower, self._also_constants)

    def __call__(self, *names: str) -> Callable[[F], F]:
        """Each name is that of a function of NumPy or `math`, or a dot and that of a method."""

        def register(function: F) -> F:
            lower = _inlining(function) if is_composed(function) else function
            for name in names:
                if name.startswith("."):
                    METHODS[name[1:]] = Entry(name, self._title, lower, also_constants=True)
                elif name.startswith(("math.", "cmath.")):
                    module, _, own = name.partition(".")
                    self.add(name, getattr(math if module == "math" else cmath, own), lower)
                else:
                    self.add(f"np.{name}", operator.attrgetter(name)(np), lower)
            return function

        return register


def is_composed(function: object) -> bool:
    """Whether it is one of Tilestitch's that are written in the language itself."""
    return is_composed_module(str(getattr(function, "__module__", "")))


def is_composed_module(name: str) -> bool:
    return name.startswith("tilestitch._front.composed.") or name in _OTHER_COMPOSED_MODULES


def _inlining(function: Any) -> Callable[..., Any]:
    return functools.wraps(function)(lambda *a, **k: current().inlined(function)(*a, **k))


_signature_of = functools.cache(inspect.signature)


def invoke(entry: Entry, /, *args: Any, **kwargs: Any) -> Any:
    signature = _signature_of(entry.lower)
    if entry.group == "Creation" and kwargs.get("device", "") in (None, "cpu"):
        del kwargs["device"]  # NumPy has only that one.
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        supported = ", ".join(signature.parameters)
        raise CompileError(f"{entry.name}: {error}; it supports {supported}") from None
    return _wrap_result(entry.lower(*args, **kwargs))


def _wrap_result(result: Any) -> Any:
    if isinstance(result, Value):
        return wrap(result)
    if type(result) in (list, tuple):
        return type(result)(map(_wrap_result, result))
    return result


ATTRIBUTES: dict[str, Callable[[Value], Any]] = {
    "shape": lambda x: tuple(x.shape()),
    "ndim": lambda x: x.ndim,
    "size": lambda x: x.size(),
    "dtype": lambda x: x.dtype,
    "itemsize": lambda x: x.dtype.itemsize,
    "nbytes": lambda x: wrap(x.size()) * x.dtype.itemsize,
    "real": lambda x: _core.call_named(current().flow, "np.real", [x], {}),
    "imag": lambda x: _core.call_named(current().flow, "np.imag", [x], {}),
    "device": lambda x: "cpu",
    "strides": lambda x: tuple(_core.strides_of(x)),
    "T": lambda x: _core.transpose(x, None),
    "mT": lambda x: _core.swapaxes(x, -1, -2),
}


def array_attribute(x: Traced, name: str) -> Any:
    if not hasattr(x.python_type(), name):
        raise AttributeError(f"{x.label}, of type {x.python_type().__name__}, has no .{name}")
    if name in ATTRIBUTES:
        return _wrap_result(ATTRIBUTES[name](x.value))
    if name in METHODS:
        return BoundMethod(functools.partial(invoke, METHODS[name], x))
    raise CompileError(f".{name} of an array or scalar is not supported; see docs/language.md")


class StandIn:
    """An object that only the front end makes, such as a stream of random numbers."""

    def attribute(self, name: str) -> Any:
        raise NotImplementedError


class BoundMethod:
    """A method of a traced value, or another that the front end stands in for."""

    def __init__(self, call: Callable[..., Any], *, takes_objects: bool = False) -> None:
        self._call = call
        self.takes_objects = takes_objects

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)


# Converters for the arguments of entries.

DTYPES = [
    np.dtype(name)
    for name in (
        *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
        *("float16", ml_dtypes.bfloat16, "float32", "float64", "complex64", "complex128"),
    )
]


def dtype_of(given: Any) -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.dtype(given)
    if not _core.is_supported(dtype):
        raise CompileError(f"the dtype {dtype} is not supported; use {', '.join(map(str, DTYPES))}")
    return dtype


def optional_dtype(given: Any) -> np.dtype[Any] | None:
    return None if given is None else dtype_of(given)


def axis_of(given: Any) -> int:
    axis = operator.index(given)
    if abs(axis) >= 2**31:
        raise ValueError(f"axis {axis} is out of range")
    return axis


def optional_axis(given: Any) -> int | None:
    return None if given is None else axis_of(given)


def axes_of(given: Any) -> list[int]:
    return [axis_of(axis) for axis in (given if isinstance(given, Sequence) else [given])]


def optional_axes(given: Any) -> list[int] | None:
    return None if given is None else axes_of(given)


def shape_of(given: Any) -> list[Value]:
    is_sequence = isinstance(given, list | tuple) or (
        isinstance(given, Traced) and given.value.ndim
    )
    return values_of(given if is_sequence else [given])


def values_as(operands: Any, dtype: Any) -> list[Value]:
    """The operands of a function that has a `dtype` parameter."""
    values = values_of(operands)
    if dtype is None:
        return values
    for value in values:
        if not np.can_cast(value.dtype, dtype, "same_kind"):
            raise TypeError(f"cannot cast {value.name} from {value.dtype} to {np.dtype(dtype)}")
    return [_core.astype(value, dtype_of(dtype)) for value in values]


def deliver(result: Value, out: Any) -> Any:
    """What a function with an `out` parameter returns."""
    if out is None:
        return result
    _core.assign_result(value_of(out), result)
    return out


def require(function: str, parameter: str, given: object, *supported: object) -> None:
    if given not in supported:
        choices = " or ".join(map(repr, supported))
        raise CompileError(f"{function}: {parameter}={given!r} is not supported; use {choices}")
