"""What Numba's names mean here. They are known by their modules, so Numba is never imported."""

import functools
import re
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from tilestitch._core import CompileError
from tilestitch._front.composed import arrays, sequences
from tilestitch._front.session import current
from tilestitch._front.table import BoundMethod

OPTIONS = frozenset(
    [
        "nopython",
        "parallel",
        "fastmath",
        "cache",
        "nogil",
        "error_model",
        "boundscheck",
        "inline",
        "forceinline",
        "locals",
        "looplift",
        "forceobj",
        "debug",
        "no_rewrites",
        "no_cpython_wrapper",
        "no_cfunc_wrapper",
    ]
)
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "prange": range,
    "literal_unroll": sequences.itself,
    "literally": sequences.itself,
    "List": sequences.typed_list,
    "Dict": sequences.typed_dict,
}
_EMPTY: dict[tuple[str, str], Callable[..., Any]] = {
    ("List", "empty_list"): sequences.empty_list,
    ("Dict", "empty"): sequences.empty_dict,
}


def is_numbas(obj: object) -> bool:
    named = obj if isinstance(obj, type | types.FunctionType) else type(obj)
    return str(named.__module__).startswith("numba.")


def is_type(obj: object) -> bool:
    return type(obj).__module__.startswith("numba.core.types.")


def is_collection_class(obj: object) -> bool:
    return isinstance(obj, type) and obj.__module__.startswith("numba.typed.")


def is_signature(obj: object) -> bool:
    """Such as "float64(float64[:])", `float64(float64[:])`, or a list of those."""
    if isinstance(obj, str):
        return re.fullmatch(r".*[(,].*", obj, re.DOTALL) is not None
    if isinstance(obj, list | tuple):
        return all(is_signature(part) or is_type(part) for part in obj)
    return is_numbas(obj) and type(obj).__name__ == "Signature"


def plain_function(function: Any) -> Any:
    """That which `numba.jit` was given, if it has made this one."""
    return getattr(function, "py_func", function) if is_numbas(function) else function


def dtype_of(numba_type: Any) -> Any:
    """NumPy's scalar type of the same name."""
    name = str(current().outside.pin(numba_type))
    if not re.fullmatch(r"bool|(u?int|float|complex)\d+", name):
        raise CompileError(f"Numba's type {name} is not that of a number, so it is no dtype")
    return np.dtype(name).type


def constructor(kind: type, name: str) -> Callable[..., Any]:
    if (kind.__name__, name) not in _EMPTY:
        raise CompileError(f"numba.typed.{kind.__name__}.{name} is not supported")
    return _EMPTY[kind.__name__, name]


def _declared_result(helper: Any) -> Any:
    """The integer type to which its signatures convert its result, and so perhaps wrap it."""
    if getattr(helper, "_can_compile", True):
        return None
    name, *others = {str(signature.return_type) for signature in helper.nopython_signatures}
    return np.dtype(name) if not others and re.fullmatch(r"u?int(8|16|32)", name) else None


def _with(function: Any, *first: Any) -> Callable[..., Any]:
    return BoundMethod(functools.partial(current().call, function, *first), takes_objects=True)


def is_object_mode(obj: object) -> bool:
    return type(obj).__name__ == "_ObjModeContextType" and is_numbas(obj)


def equivalent(callee: Any) -> Callable[..., Any]:
    """What a call of one of Numba's objects is a call of."""
    outside = current().outside
    if hasattr(callee, "py_func"):
        function = outside.resolve(outside.attribute(callee, "py_func"))
        if (dtype := _declared_result(callee)) is None:
            return function  # type: ignore[no-any-return]
        outside.pin(callee)
        return _with(arrays.returning, dtype, function)
    if type(callee).__name__ == "DUFunc":
        return _with(arrays.each_element, outside.resolve(outside.attribute(callee, "__wrapped__")))
    if is_type(callee):
        return dtype_of(callee)  # type: ignore[no-any-return]
    name = getattr(outside.pin(callee), "__name__", type(callee).__name__)
    if name not in _FUNCTIONS:
        raise CompileError(f"Numba's {name} is not supported; see docs/numba.md")
    return _FUNCTIONS[name]
