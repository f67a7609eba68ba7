"""Decides what a call is: an entry of the table, a helper to inline, or plain Python to run now."""

import enum
import functools
import types
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from tilestitch import _core
from tilestitch._core import CompileError
from tilestitch._front import composed, numpy_math, object_builtins, objects, python_builtins, tree
from tilestitch._front.session import current
from tilestitch._front.table import FUNCTIONS, invoke
from tilestitch._front.traced import contains_traced
from tilestitch._ranks.group import Group

del composed, numpy_math, python_builtins  # Imported for their entries.

# What may run while compiling, because its result depends on its arguments alone.
_PURE_PACKAGES = {"math", "cmath", "_operator", "itertools", "functools", "_functools"}
_ARRAY_PACKAGES = {"numpy", "ml_dtypes"}
_PURE_NAMES = {
    "builtins": "abs bin callable chr dict divmod filter float format frozenset hex int "
    "issubclass iter list map next ord pow repr round set slice sorted str tuple",
    "collections": "OrderedDict",
    "typing": "cast",
}
_IMPURE_NAMES = {
    "numpy": "load loadtxt genfromtxt fromfile memmap save savez savez_compressed savetxt seterr "
    "set_printoptions",
    "_operator": "setitem delitem iadd iconcat isub imul ior iand ixor is_ is_not",
    "operator": "attrgetter methodcaller",
}
_CHANGING_METHODS = (
    "append extend insert pop remove clear sort reverse update setdefault popitem move_to_end add "
    "discard difference_update intersection_update symmetric_difference_update __setitem__ "
    "__delitem__ __iadd__"
)


def call(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    session = current()
    entry = FUNCTIONS.get(callee) if isinstance(callee, Hashable) else None
    if entry and (entry.also_constants or contains_traced((args, kwargs))):
        if "key" in kwargs:
            kwargs["key"] = _for_plain_python(kwargs["key"])
        return session.control.ownership.made_if_mutable(invoke(entry, *args, **kwargs))
    if getattr(callee, "__objclass__", None) is object and callee.__name__ == "__init__":
        return None  # Where `super().__init__()` ends.
    if type(callee).__module__.startswith("tilestitch._front"):
        return callee(*args, **kwargs)
    if isinstance(callee, types.MethodType) and isinstance(callee.__self__, Group):
        group = session.outside.attribute(callee, "__self__")
        return group.attribute(callee.__name__)(*args, **kwargs)
    if isinstance(callee, types.FunctionType) and not objects.is_library(callee):
        return session.inlined(callee)(*args, **kwargs)
    if isinstance(callee, types.MethodType) and not objects.is_library(callee.__func__):
        return call(callee.__func__, callee.__self__, *args, **kwargs)
    if isinstance(callee, _core.Dispatcher) or type(callee).__module__ == "tilestitch._jit":
        return call(callee.__wrapped__, *args, **kwargs)
    if isinstance(callee, functools.partial):
        function, first, keywords = _parts_of(callee)
        return call(function, *first, *args, **keywords | kwargs)
    if isinstance(callee, type) and not objects.is_library(callee):
        if issubclass(callee, tuple | enum.Enum):
            return callee(*args, **kwargs)
        return object_builtins.construct(callee, *args, **kwargs)
    if method := objects.user_method(callee, "__call__"):
        return method(*args, **kwargs)
    return _run_now(callee, args, kwargs)


def _parts_of(partial: functools.partial[Any]) -> list[Any]:
    session = current()
    if session.control.ownership.owns(partial):
        return [partial.func, partial.args, partial.keywords]
    parts = (session.outside.attribute(partial, name) for name in ("func", "args", "keywords"))
    return [session.outside.resolve(part) for part in parts]


def name_of(callee: Any) -> str:
    owner = getattr(callee, "__self__", None)
    if isinstance(owner, np.ufunc):
        return f"np.{owner.__name__}.{callee.__name__}"
    module = getattr(callee, "__module__", None) or type(owner).__module__
    name = getattr(callee, "__name__", type(callee).__name__)
    return f"{module}.{name}".removeprefix("builtins.").replace("numpy.", "np.", 1)


def _is_pure(callee: Any) -> bool:
    name, owner = getattr(callee, "__name__", ""), getattr(callee, "__self__", None)
    if owner is not None and not isinstance(owner, types.ModuleType):
        if name in _CHANGING_METHODS.split() and isinstance(owner, list | dict | set):
            current().control.check_change(owner)
        if isinstance(owner, type):
            return owner in (dict, int, float, str) or issubclass(owner, tuple)
        return objects.is_transparent(owner)
    package = "numpy" if isinstance(callee, np.ufunc) else objects.package_of(callee)
    if name in _IMPURE_NAMES.get(package, "").split() or name_of(callee).startswith("np.random"):
        return False
    whole = package in _PURE_PACKAGES | _ARRAY_PACKAGES | {"operator"}
    return whole or name in _PURE_NAMES.get(package, "").split()


def _run_now(callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    session, name = current(), name_of(callee)
    if not callable(callee):
        raise TypeError(f"{type(callee).__name__!r} object is not callable")
    if not _is_pure(callee):
        raise CompileError(
            f"{name} cannot be compiled: it would run once, at compile time, and not at each call. "
            "Call it outside the function, and pass or return what it needs."
        )
    owner = getattr(callee, "__self__", None)
    makes_arrays = (
        objects.package_of(callee) in _ARRAY_PACKAGES
        or isinstance(callee, np.ufunc)
        or isinstance(owner, np.ufunc | np.generic)
    )
    needs_numbers = makes_arrays or (name.startswith("math.") and name != "math.prod")
    if needs_numbers and contains_traced((args, kwargs)):
        raise CompileError(
            f"{name} is not supported on run-time values. Compose it from the functions in "
            "docs/language.md, or call it outside the compiled function."
        )
    if callee is functools.partial:
        return session.control.ownership.made(functools.partial(args[0], *args[1:], **kwargs))
    if not isinstance(owner, list | dict | set) or callee.__name__ in ("extend", "update", "sort"):
        args = tuple(map(_for_plain_python, args))
        kwargs = {
            key: _for_plain_python(arg) if key == "key" else arg for key, arg in kwargs.items()
        }
    result = callee(*args, **kwargs)
    return (
        _with_arrays_traced(result)
        if makes_arrays
        else session.control.ownership.made_if_mutable(result)
    )


def _for_plain_python(arg: Any) -> Any:
    """An argument of a function that runs now. If that calls back, the call is compiled too."""
    if isinstance(arg, Iterator):
        current().control.check_change(arg)
    if callable(arg) and not isinstance(arg, type):
        return functools.partial(call, arg)
    if objects.user_method(arg, "__iter__"):
        return list(objects.iterate(arg))
    objects.require_transparent(arg)
    return arg


def _with_arrays_traced(result: Any) -> Any:
    if isinstance(result, np.ndarray):
        return current().outside.constant_array(result)
    if tree.has_items(result):
        parts = [_with_arrays_traced(part) for part in tree.children(result).values()]
        result = tree.rebuilder(result)(parts)
    return current().control.ownership.made_if_mutable(result)
