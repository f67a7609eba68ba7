"""Python's rules for attributes and special methods, with a guard for all that they consult."""

import enum
import functools
import types
from collections.abc import Callable
from typing import Any

from tilestitch import _core
from tilestitch._core import CompileError
from tilestitch._front import numba_names, tensors, tree
from tilestitch._front.composed.arrays import Flat
from tilestitch._front.groups import TracedGroup
from tilestitch._front.growing import Growing
from tilestitch._front.libraries import ARRAY_PACKAGES, is_generated, is_library, package_of
from tilestitch._front.outside import MISSING, Reference, class_member, is_collection
from tilestitch._front.session import NeedsConstantError, current
from tilestitch._front.table import BoundMethod, StandIn
from tilestitch._front.traced import RunTimeRange, Traced, contains_traced

_FIXED_MODULES = {*ARRAY_PACKAGES, "tilestitch", "math", "cmath"}
_IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE


class Unavailable:
    """The value of a field that could not be made while compiling. It may not be read."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


def _available(value: Any) -> Any:
    if isinstance(value, Unavailable):
        raise CompileError(value.reason)
    return value


def is_users(function: object) -> bool:
    """Whether it is a function to inline."""
    if isinstance(function, _core.Dispatcher):
        return True
    return (
        isinstance(function, types.FunctionType)
        and not is_library(function)
        and not is_generated(function)
    )


def _subject(obj: object) -> Any:
    return obj.container if isinstance(obj, Reference) else obj


def _declared(obj: object, name: str) -> Any:
    kind = type(_subject(obj))
    if kind.__flags__ & _IMMUTABLE_TYPE:
        return class_member(kind, name)
    return current().outside.declared(kind, name)


def user_method(obj: object, name: str) -> Callable[..., Any] | None:
    """A special method that the user's class defines, ready to be inlined."""
    if isinstance(obj, Growing):
        return obj.method(name)
    kind = type(_subject(obj))
    if is_library(kind):
        return None
    member = _declared(obj, name)
    is_wrapped = isinstance(member, staticmethod | classmethod)
    if is_users(member) and isinstance(obj, enum.Enum | enum.EnumType):
        return functools.partial(_call_of_enum, member, obj)
    if is_users(member) or (is_wrapped and is_users(member.__func__)):
        return functools.partial(current().call, _bound(member, obj, kind))
    if isinstance(member, functools.partialmethod):
        return functools.partial(current().call, attribute(obj, name))
    return None


def _call_of_enum(function: Any, obj: object, /, *args: Any, **kwargs: Any) -> Any:
    """An enum is a constant, so Python can evaluate a special method that cannot be compiled."""
    session = current()
    inline = functools.partial(session.call, function, obj, *args, **kwargs)
    if contains_traced((args, kwargs)):
        return inline()
    result = session.control.attempt(inline, CompileError, MISSING)
    return session.repeated(function, obj, *args, **kwargs) if result is MISSING else result


def attribute(obj: Any, name: str) -> Any:
    """`obj.name`. Both `obj` and the result may be a `Reference`."""
    outside = current().outside
    if isinstance(obj, Traced):
        outside.look_at_class(obj, name)
        if name == "flat" and obj.is_array:
            return current().call(Flat, obj)
        return tensors.attribute(obj, name)
    if isinstance(obj, TracedGroup | Growing | StandIn):
        return obj.attribute(name)
    if numba_names.is_collection_class(obj):
        return numba_names.constructor(obj, name)
    if isinstance(obj, super):
        return _inherited(obj, name)
    if isinstance(obj, RunTimeRange) and name not in ("start", "stop", "step"):
        raise NeedsConstantError(f"a range whose bounds are known only at run time has no .{name}")
    if origin := obj if isinstance(obj, Reference) else outside.origin(obj):
        found = _of_container(origin, name) if not isinstance(obj, set) else getattr(obj, name)
    elif isinstance(obj, types.ModuleType):
        is_fixed = is_library(obj) and package_of(obj) in _FIXED_MODULES
        found = getattr(obj, name) if is_fixed else outside.attribute(obj, name)
    elif isinstance(obj, type):
        found = getattr(obj, name) if is_library(obj) else outside.attribute(obj, name)
    elif _is_made(obj):
        found = _of_made(obj, name)
    else:
        found = _of_outsider(obj, name)
    if found is MISSING:
        raise AttributeError(f"{type(_subject(obj)).__name__!r} object has no attribute {name!r}")
    return found


def attribute_or_missing(obj: Any, name: str) -> Any:
    return current().control.attempt(lambda: attribute(obj, name), AttributeError, MISSING)


def _is_made(obj: object) -> bool:
    """Whether its own state is fixed by this compilation."""
    session = current()
    if session.outside.knows(obj):
        return False
    is_value = is_library(type(obj)) and not type(obj).__dictoffset__
    return is_value or isinstance(obj, tuple) or session.control.ownership.owns(obj)


def _of_container(reference: Reference, name: str) -> Any:
    outside, container = current().outside, reference.container
    if tree.is_named_tuple(container):
        if type(_declared(reference, name)).__name__ == "_tuplegetter":
            return outside.child(reference, container._fields.index(name), getattr(container, name))
    elif tree.has_items(container):
        if name == "get" and isinstance(container, dict):
            return BoundMethod(functools.partial(_get, reference), takes_objects=True)
        if name == "default_factory":
            return outside.attribute(reference, name)
        return getattr(outside.resolve(reference), name, MISSING)
    elif name in tree.children(container):
        return outside.child(reference, name, getattr(container, name))
    member = class_member(type(container), name)
    if isinstance(member, types.MethodDescriptorType | types.WrapperDescriptorType):
        return _of_made(outside.resolve(reference), name)
    return _of_outsider(reference, name)


def _get(reference: Reference, key: object, default: object = None, /) -> Any:
    """`dict.get`, which guards one item only."""
    session = current()
    if type(key) not in (str, int):
        return session.call(session.outside.resolve(reference).get, key, default)
    found = session.outside.child(reference, key, reference.container.get(key, MISSING))
    return default if found is MISSING else session.outside.resolve(found)


def _is_inlined(member: object) -> bool:
    return is_users(member.fget if isinstance(member, property) else member)


def _of_outsider(obj: Any, name: str) -> Any:
    """Methods and properties are inlined. All else is looked up again by Python at each call."""
    outside, subject = current().outside, _subject(obj)
    kind = type(subject)
    member = class_member(kind, name)
    is_own = bool(kind.__dictoffset__) and name in vars(subject)
    is_intercepted = isinstance(class_member(kind, "__getattribute__"), types.FunctionType)
    if is_intercepted or member is MISSING or (is_own and not isinstance(member, property)):
        return outside.attribute(obj, name)
    if isinstance(member, property) and _is_inlined(member):
        return _bound(_declared(obj, name), obj, kind)
    is_method = isinstance(member, types.FunctionType | _core.Dispatcher)
    is_builtin = isinstance(member, types.MethodDescriptorType | types.WrapperDescriptorType)
    # A saved program asks only for the fields of a dataclass, and not for its class's attributes.
    is_shared = isinstance(obj, Reference) and (
        isinstance(member, staticmethod | classmethod) or not hasattr(type(member), "__get__")
    )
    if is_method or is_shared or (is_builtin and is_collection(subject)):
        outside.keep_unshadowed(obj, name)
        return _bound(_declared(obj, name), obj, kind)
    return outside.attribute(obj, name)


def _of_made(obj: Any, name: str) -> Any:
    if is_library(type(obj)):
        return getattr(obj, name, MISSING)
    intercept = user_method(obj, "__getattribute__") or functools.partial(default_attribute, obj)
    if fall_back := user_method(obj, "__getattr__"):
        found = current().control.attempt(lambda: intercept(name), AttributeError, MISSING)
        return fall_back(name) if found is MISSING else found
    return intercept(name)


def default_attribute(obj: Any, name: str) -> Any:
    """`object.__getattribute__`, of an object that the function has made."""
    member, kind = _declared(obj, name), type(obj)
    if name == "__dict__" and kind.__dictoffset__ and _is_made(obj):
        for value in vars(obj).values():
            _available(value)
        return current().control.ownership.attributes_of(obj)
    overrides = hasattr(type(member), "__set__") or hasattr(type(member), "__delete__")
    if not overrides and kind.__dictoffset__ and name in vars(obj):
        return _available(vars(obj)[name])
    if member is MISSING:
        raise AttributeError(f"{kind.__name__!r} object has no attribute {name!r}")
    if not isinstance(member, functools.cached_property):
        return _available(_bound(member, obj, kind))
    current().control.ownership.made(obj)  # A named tuple may not have been noted yet.
    value = current().call(member.func, obj)
    # Under run-time control it cannot be kept, which is harmless for a constant.
    if contains_traced(value) or current().control.may_change(obj):
        current().control.check_change(obj)
        vars(obj)[name] = value
    return value


def _bound(member: Any, obj: Any, kind: type) -> Any:
    """What a member of a class is, as an attribute of `obj`; or of the class, if that is None."""
    session = current()
    if isinstance(member, staticmethod):
        return member.__func__
    if isinstance(member, classmethod):
        return types.MethodType(member.__func__, kind)
    if get := user_method(member, "__get__"):
        return get(obj, kind)
    if obj is None or class_member(type(member), "__get__") is MISSING:
        return member
    if isinstance(member, types.FunctionType | _core.Dispatcher):
        return types.MethodType(member, obj)
    if isinstance(member, property) and member.fget:
        return session.call(member.fget, obj)
    if isinstance(member, functools.partialmethod):
        parts = (session.outside.attribute(member, name) for name in ("func", "args", "keywords"))
        function, args, keywords = map(session.outside.resolve, parts)
        partial = functools.partial(function, session.outside.resolve(obj), *args, **keywords)
        return session.control.ownership.made(partial)
    if not is_library(type(member)) or isinstance(member, functools.singledispatchmethod):
        raise CompileError(f"a {type(member).__name__} cannot be compiled; use a plain method")
    return member.__get__(session.outside.resolve(obj), kind)


def _inherited(proxy: Any, name: str) -> Any:
    """`super().name`."""
    obj, kind = proxy.__self__, proxy.__self_class__
    for base in kind.__mro__[kind.__mro__.index(proxy.__thisclass__) + 1 :]:
        member = current().outside.declared(base, name)
        if name in vars(base):
            return _bound(member, None if obj is kind else obj, kind)
    raise AttributeError(f"'super' object has no attribute {name!r}")


def setter_of(obj: object, name: str) -> Callable[[Any], Any] | None:
    """The user's code that `obj.name = value` runs, if there is any."""
    if intercept := user_method(obj, "__setattr__"):
        return functools.partial(intercept, name)
    return _descriptor_setter(obj, name)


def _descriptor_setter(obj: object, name: str) -> Callable[[Any], Any] | None:
    member = MISSING if is_library(type(obj)) else _declared(obj, name)
    if isinstance(member, property) and member.fset:
        return functools.partial(current().call, member.fset, obj)
    method = user_method(member, "__set__")
    return method and functools.partial(method, obj)


def set_attribute(obj: Any, name: str, value: object) -> None:
    if isinstance(obj, Traced) and obj.is_array and name in ("real", "imag"):
        attribute(obj, name)[...] = value
        return
    if isinstance(obj, Traced):
        raise CompileError(f"cannot assign to .{name} of an array; make a new view instead")
    if setter := setter_of(obj, name):
        setter(value)
    else:
        _store(setattr, obj, name, value)


def set_default_attribute(obj: Any, name: str, value: object) -> None:
    """`object.__setattr__`."""
    if setter := _descriptor_setter(obj, name):
        setter(value)
    else:
        _store(object.__setattr__, obj, name, value)


def is_same_array(a: object, b: object) -> bool:
    both = isinstance(a, Traced) and isinstance(b, Traced) and a.is_array
    return both and _core.identical(a.value, b.value)  # type: ignore[attr-defined]


def _store(store: Callable[[Any, str, Any], None], obj: Any, name: str, value: object) -> None:
    # `self.w += 1` has changed the array, and then puts it where it already is.
    is_there = isinstance(value, Traced) and name in tree.children(obj)
    if not (is_there and is_same_array(attribute(obj, name), value)):
        current().control.check_change(obj)
        store(obj, name, value)
