"""Tells the other ranks of a call that failed before it reached them.

Otherwise they would time out, or take this rank's next call for the one that failed.
"""

import functools
import types
from collections.abc import Iterator

from tilestitch import _interop
from tilestitch._front import tree
from tilestitch._front.groups import METHODS
from tilestitch._front.objects import is_library
from tilestitch._ranks import group


def share(function: object, arguments: object, error: BaseException) -> None:
    """Every failure of a call comes here. `function` is None for a program that was loaded."""
    # Once a program has begun, the runtime shares its errors.
    if not group.live or [each for each in list(group.live) if each._native.take_failure()]:
        return
    found = list(_reachable(function, arguments))
    groups = [part for part in found if isinstance(part, group.Group)]
    if groups and (function is None or any(map(_names_communication, found))):
        group.report(groups, error)


def _names_communication(part: object) -> bool:
    if isinstance(part, types.MethodType):
        return isinstance(part.__self__, group.Group)
    if isinstance(part, types.FunctionType) and not is_library(part):
        return not set(_names_in(part.__code__)).isdisjoint(METHODS)
    return False


def _reachable(*roots: object) -> Iterator[object]:
    seen: dict[int, object] = {}
    pending = list(roots)
    while pending:
        part = pending.pop()
        if id(part) not in seen:
            seen[id(part)] = part
            yield part
            pending += _next_to(part)


def _next_to(part: object) -> list[object]:
    if isinstance(part, type):
        return [] if is_library(part) else [*vars(part).values(), *part.__bases__]
    if isinstance(part, types.FunctionType):
        return [] if is_library(part) else _read_by(part)
    if isinstance(part, types.MethodType):
        return [part.__func__, part.__self__]
    if isinstance(part, staticmethod | classmethod):
        return [part.__func__]
    if isinstance(part, property):
        return [part.fget]
    if isinstance(part, functools.partial):
        return [part.func, part.args, part.keywords]
    if isinstance(part, group.Group | types.ModuleType) or _interop.is_array(part):
        return []
    return [type(part), *tree.children(part).values()]


def _read_by(function: types.FunctionType) -> list[object]:
    """Of a module, only the attributes that the function names."""
    names = set(_names_in(function.__code__))
    read = [*map(function.__globals__.get, names), *map(_contents, function.__closure__ or ())]
    modules = set()
    for part in read:
        if isinstance(part, types.ModuleType) and part not in modules and not is_library(part):
            modules.add(part)
            read += map(vars(part).get, names)
    return [*read, function.__defaults__, function.__kwdefaults__]


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _contents(cell: types.CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return None
