"""Containers, taken apart and put together again."""

import contextlib
import dataclasses
import functools
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator
from types import MemberDescriptorType, ModuleType
from typing import Any

_DICTS = (dict, OrderedDict, defaultdict)


class Composite:
    """A container that the front end makes, to stand for one of Python's."""

    def __init__(self, parts: list[Any]) -> None:
        self.parts = parts

    def rebuilder(self) -> Callable[[list[Any]], Any]:
        raise NotImplementedError


def is_named_tuple(obj: object) -> bool:
    return isinstance(obj, tuple) and hasattr(type(obj), "_fields")


def is_dataclass_instance(obj: object) -> bool:
    return dataclasses.is_dataclass(type(obj))


def has_items(obj: object) -> bool:
    return type(obj) in (tuple, list, *_DICTS) or is_named_tuple(obj)


def is_container(obj: object) -> bool:
    return has_items(obj) or is_dataclass_instance(obj) or isinstance(obj, Composite)


def children(obj: Any) -> dict[Any, Any]:
    """The items of a container or a set, or the attributes of any other object."""
    if isinstance(obj, Composite):
        return dict(enumerate(obj.parts))
    if has_items(obj) or type(obj) is set:
        return dict(obj.items() if isinstance(obj, dict) else enumerate(obj))
    fields = dataclasses.fields(obj) if is_dataclass_instance(obj) else ()
    declared = {f.name: getattr(obj, f.name) for f in fields if hasattr(obj, f.name)}
    return declared | _slots(obj) | (vars(obj) if type(obj).__dictoffset__ else {})


def _slots(obj: object) -> dict[str, Any]:
    filled = {}
    for base in type(obj).__mro__:
        for name, member in vars(base).items() if "__slots__" in vars(base) else ():
            if isinstance(member, MemberDescriptorType):
                with contextlib.suppress(AttributeError):
                    filled[name] = member.__get__(obj)
    return filled


def rebuilder(like: Any) -> Callable[[list[Any]], Any]:
    """Makes an object of the type and keys of `like` from its children, in order."""
    kind = type(like)
    if isinstance(like, Composite):
        return like.rebuilder()
    if is_named_tuple(like):
        return functools.partial(tuple.__new__, kind)
    if kind in (tuple, list, set):
        return kind
    keys = list(children(like))
    if isinstance(like, dict):
        first = (like.default_factory,) if isinstance(like, defaultdict) else ()
        return lambda parts: kind(*first, zip(keys, parts, strict=True))

    def rebuild(parts: list[Any]) -> Any:
        obj = object.__new__(kind)
        for key, part in zip(keys, parts, strict=True):
            object.__setattr__(obj, key, part)
        return obj

    return rebuild


def child_name(name: str, container: object, key: object) -> str:
    """How the user would write that child."""
    if is_named_tuple(container):
        return f"{name}.{container._fields[key]}"  # type: ignore[attr-defined]
    return f"{name}[{key!r}]" if has_items(container) else f"{name}.{key}"


def leaves(obj: object) -> Iterator[object]:
    if is_container(obj):
        for child in children(obj).values():
            yield from leaves(child)
    else:
        yield obj


def parts(obj: object) -> Iterator[object]:
    """The object, and all that it holds or has as attributes."""
    seen, pending = set(), [obj]
    while pending:
        part = pending.pop()
        if id(part) not in seen:
            seen.add(id(part))
            yield part
            pending += [] if isinstance(part, type | ModuleType) else children(part).values()
