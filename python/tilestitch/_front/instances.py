"""Makes instances of the user's classes, and stands in for the methods that Python generates."""

import dataclasses
import enum
import inspect
import types
from typing import Any

from tilestitch._core import CompileError
from tilestitch._front import attributes, data, objects
from tilestitch._front.libraries import is_generated, name_of
from tilestitch._front.session import current

_HARMLESS_TO_SKIP = ("collections.", "datetime.", "_thread.", "threading.", "time.", "uuid.")


def construct(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`type.__call__`."""
    session = current()
    if issubclass(kind, enum.Enum):
        if attributes.is_users(kind._missing_.__func__):
            return data.repeated(kind, *args, **kwargs)
        return data.run(kind, *args, **kwargs)
    new = session.outside.declared(kind, "__new__")
    if isinstance(new, staticmethod):
        obj = session.call(new.__func__, kind, *args, **kwargs)
    else:
        obj = allocate(new.__self__, kind, *args[: issubclass(kind, tuple)])
    if not isinstance(obj, kind):
        return obj
    initialise = session.outside.declared(type(obj), "__init__")
    if initialise is object.__init__:
        if (args or kwargs) and new is object.__new__:
            raise TypeError(f"{kind.__name__}() takes no arguments")
    elif attributes.is_users(initialise) or is_generated(initialise):
        session.call(initialise, obj, *args, **kwargs)
    elif initialise.__module__ != "typing":  # That of a Protocol does nothing.
        raise _unsupported(kind)
    return obj


def _unsupported(kind: type) -> CompileError:
    return CompileError(
        f"a {kind.__name__} cannot be made in a compiled function, because of its base class; make "
        "it outside, or use a dataclass or a named tuple"
    )


def allocate(base: type, kind: Any, /, *args: Any) -> Any:
    """`base.__new__(kind, *args)`."""
    ownership = current().control.ownership
    if base is tuple:
        return ownership.made(tuple.__new__(kind, *map(objects.iterate, args)))
    if base is not object:
        raise _unsupported(kind)
    return ownership.made(object.__new__(kind, *args))


def call_generated(function: types.FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    if function.__name__ not in ("__new__", "__init__"):
        return data.run(function, *args, **kwargs)
    try:
        given = inspect.signature(function).bind(*args, **kwargs).arguments
    except TypeError as error:
        raise TypeError(f"{function.__qualname__}(): {error}") from None
    first = given.pop(next(iter(given)))
    if function.__name__ == "__init__":
        return _initialise(first, function, given)
    outside, names = current().outside, first._fields
    if len(given) < len(names):
        defaults = outside.resolve(outside.attribute(function, "__defaults__"))
        given = dict(zip(reversed(names), reversed(defaults), strict=False)) | given
    return allocate(tuple, first, [given[name] for name in names])


def _from_factory(factory: Any, name: str) -> Any:
    """A clock, a lock or a deque cannot be compiled, which matters only if the field is used."""
    try:
        return current().call(factory)
    except CompileError as error:
        if not name_of(factory).startswith(_HARMLESS_TO_SKIP):
            raise
        return attributes.Unavailable(f".{name} comes from a default factory, and {error}")


def _initialise(obj: Any, function: types.FunctionType, given: dict[str, Any]) -> None:
    """The `__init__` of a dataclass."""
    session = current()
    kind: Any = next(base for base in type(obj).__mro__ if vars(base).get("__init__") is function)

    def value_of(field: dataclasses.Field[Any]) -> Any:
        if field.name in given:
            return given[field.name]
        has_factory = field.default_factory is not dataclasses.MISSING
        default = field.default_factory if has_factory else field.default
        found = session.outside.resolve(session.outside.held(default, field.name))
        return _from_factory(found, field.name) if has_factory else found

    is_frozen = kind.__dataclass_params__.frozen
    store = attributes.set_default_attribute if is_frozen else attributes.set_attribute
    fields = dataclasses.fields(kind)
    for field in fields:
        has_slot = "__slots__" in vars(kind) and field.default is not dataclasses.MISSING
        if field.init or has_slot or field.default_factory is not dataclasses.MISSING:
            store(obj, field.name, value_of(field))
    if hasattr(kind, "__post_init__"):
        only_passed = inspect.signature(function).parameters.keys() - {f.name for f in fields}
        passed = [f for name, f in kind.__dataclass_fields__.items() if name in only_passed]
        session.call(attributes.attribute(obj, "__post_init__"), *map(value_of, passed))
