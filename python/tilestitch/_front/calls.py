"""Decides what a call is: an entry of the table, a helper to inline, or plain Python to run now."""

import functools
import math
import operator
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from tilestitch import _core
from tilestitch._front import (
    attributes,
    composed,
    composites,
    data,
    foreign,
    gradients,
    instances,
    iteration,
    numba_names,
    numpy_math,
    object_builtins,
    objects,
    packed,
    plain_calls,
    printing,
    python_builtins,
    streams,
)
from tilestitch._front.attributes import is_users, user_method
from tilestitch._front.composed import sequences
from tilestitch._front.groups import TracedGroup
from tilestitch._front.libraries import is_generated, is_key, is_library
from tilestitch._front.outside import Reference, is_bound_builtin
from tilestitch._front.session import NeedsConstantError, current
from tilestitch._front.table import FUNCTIONS, BoundMethod, Entry, invoke
from tilestitch._front.traced import UFUNC_OF_OPERATOR, Traced, contains_traced
from tilestitch._packed import Packed

del composed, numpy_math, object_builtins, packed, python_builtins  # Imported for their entries.

# Builtins that do nothing but call a special method of their first argument.
_SPECIAL_METHODS: dict[object, str] = {
    **{function: f"__{function.__name__}__" for function in (abs, divmod, reversed, round)},
    **{function: f"__{function.__name__}__" for function in (complex, float, int, operator.index)},
}
# Functions that are other spellings of Python's syntax.
_SYNTAX: dict[object, Callable[..., Any]] = {
    **{f: functools.partial(objects.operate, f) for f in (*UFUNC_OF_OPERATOR, operator.matmul)},
    operator.getitem: objects.item,
    operator.contains: objects.contains,
    operator.truth: objects.truth,
    operator.not_: objects.negate,
    operator.is_: objects.identical,
    operator.is_not: lambda a, b: objects.negate(objects.identical(a, b)),
    object.__init__: lambda _: None,
    object.__getattribute__: attributes.default_attribute,
    object.__setattr__: attributes.set_default_attribute,
    object.__new__: functools.partial(instances.allocate, object),
    tuple.__new__: functools.partial(instances.allocate, tuple),
    type.__call__: instances.construct,
}
_UNBOUND = types.MethodDescriptorType | types.WrapperDescriptorType


def call(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    session = current()
    if isinstance(callee, BoundMethod) and not callee.takes_objects:
        args, kwargs = data.all_as_data(args, kwargs)
    if type(callee).__module__.startswith("tilestitch._front"):
        if isinstance(callee, Traced):
            raise TypeError(f"{callee.label} is not callable")
        return callee(*args, **kwargs)
    if isinstance(callee, gradients.Transformed):
        return callee.lower(*args, **kwargs)
    if numba_names.is_numbas(callee):
        return call(numba_names.equivalent(callee), *args, **kwargs)
    if method := user_method(callee, "__call__"):
        return method(*args, **kwargs)
    if isinstance(callee, _core.Dispatcher):
        function = session.outside.held(callee.__wrapped__, callee.__name__)  # type: ignore[attr-defined]
        return call(function, *args, **kwargs)
    if isinstance(callee, types.MethodType) or type(callee).__module__ == "tilestitch._jit":
        return _call_method(callee, args, kwargs)
    if lower := _with_effects(callee):
        return lower(*map(session.outside.resolve, args), **kwargs)
    is_hashable = is_key(callee)
    entry = (FUNCTIONS.get(callee) if is_hashable else None) or composites.entry_of_scipy(callee)
    if not entry and is_users(callee):
        return session.inlined(callee)(*args, **kwargs)

    # Only a function that is inlined can leave its `self` unread.
    args = tuple(map(session.outside.resolve, args))
    if is_hashable and args and (instead := iteration.composed_form(callee, args)):
        return call(instead, *args, **kwargs)
    special = is_hashable and args and _SPECIAL_METHODS.get(callee)
    if special and (method := user_method(args[0], special)):
        return method(*args[1:], **kwargs)
    if callee is np.isscalar and len(args) == 1 and not isinstance(args[0], Traced):
        return np.isscalar(args[0])  # It looks only at the class.
    if callee is np.matmul and len(args) == 2 and not kwargs and Packed in map(type, args):
        return objects.operate(operator.matmul, *args)
    if entry and callee in (min, max) and "key" in kwargs and list(map(type, args)) == [range]:
        return _extreme_by_key(callee, entry, args, kwargs)
    if entry:
        return _call_entry(callee, entry, args, kwargs)
    if is_hashable and callee in _SYNTAX:
        return session.outside.resolve(_SYNTAX[callee](*args, **kwargs))
    if is_generated(callee):
        return instances.call_generated(callee, *args, **kwargs)
    if isinstance(callee, functools.partial):
        function, first, keywords = _parts_of(callee, "func", "args", "keywords")
        return call(function, *first, *args, **keywords | kwargs)
    if isinstance(callee, type) and not is_library(callee):
        return instances.construct(callee, *args, **kwargs)
    if is_bound_builtin(callee):
        return _call_builtin_method(callee, args, kwargs)
    if isinstance(callee, _UNBOUND) and args and isinstance(args[0], callee.__objclass__):
        return plain_calls.call_method(callee, args[0], args[1:], kwargs)
    return plain_calls.call_function(callee, args, kwargs)


def _with_effects(callee: Any) -> Callable[..., Any] | None:
    """What compiles a call that acts outside the program's arrays."""
    if callee is print:
        return printing.lower
    return foreign.lowering_of(callee) or streams.lowering_of(callee)


def _call_entry(callee: Any, entry: Entry, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if (
        entry.group not in ("Builtins", "Functions of functions")
        or callee is range
        or entry.name == "ts.unroll"
    ):
        if entry.group == "`math`" and not contains_traced(args):
            return plain_calls.call_function(callee, args, kwargs)
        args, kwargs = data.all_as_data(args, kwargs)
    if not entry.also_constants and not contains_traced((args, kwargs)):
        return plain_calls.call_function(callee, args, kwargs)
    if callee in (math.factorial, math.comb, math.perm):
        objects.keep_length_constant(args[0])
    if callee in (min, max):
        args, kwargs = plain_calls.for_ordering(args, kwargs)
    return current().control.ownership.made_if_mutable(invoke(entry, *args, **kwargs))


def _extreme_by_key(callee: Any, entry: Entry, args: Any, kwargs: dict[str, Any]) -> Any:
    """A constant if the keys are, and otherwise a loop."""
    roll_back = current().control.checkpoint()
    try:
        return _call_entry(callee, entry, args, kwargs)
    except NeedsConstantError:
        roll_back()
    return call(sequences.least if callee is min else sequences.greatest, *args, **kwargs)


def _parts_of(obj: object, *names: str, lazily: bool = False) -> list[Any]:
    """Of a method or a partial, which may be from outside."""
    session = current()
    is_ours = not session.outside.knows(obj) and (
        not isinstance(obj, functools.partial) or session.control.ownership.owns(obj)
    )
    if is_ours:
        return [getattr(obj, name) for name in names]
    parts = [session.outside.attribute(obj, name) for name in names]
    return parts if lazily else list(map(session.outside.resolve, parts))


def _call_method(method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    function, owner = _parts_of(method, "__func__", "__self__", lazily=True)
    if streams.is_generator(owner):
        owner = streams.stream_of(owner)
    if isinstance(owner, TracedGroup | streams.Stream):
        return call(owner.attribute(function.__name__), *args, **kwargs)
    if isinstance(function, types.FunctionType) and is_library(function):
        return plain_calls.call_method(function, current().outside.resolve(owner), args, kwargs)
    return call(function, owner, *args, **kwargs)


def _call_builtin_method(method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    (owner,) = _parts_of(method, "__self__", lazily=True)
    name = method.__name__
    if streams.is_generator(owner):
        return call(streams.stream_of(owner).attribute(name), *args, **kwargs)
    if isinstance(owner, Reference | Traced):
        return call(attributes.attribute(owner, name), *args, **kwargs)
    # Of the classes that have the name, the one whose method this is: `super()` may skip some.
    members = (vars(base).get(name) for base in type(owner).__mro__)
    function = next((m for m in members if isinstance(m, _UNBOUND)), None)
    if function is None:  # A method of the class, such as `dict.fromkeys`.
        return plain_calls.call_function(method, args, kwargs)
    if function in _SYNTAX:
        return call(function, owner, *args, **kwargs)
    return plain_calls.call_method(function, owner, args, kwargs)
