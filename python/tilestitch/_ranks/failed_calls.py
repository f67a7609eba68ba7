"""Tells the other ranks of a call that failed before it reached them.

Otherwise they would time out, or take this rank's next call for the one that failed.
"""

import types
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar

from tilestitch._front import tree
from tilestitch._front.groups import METHODS
from tilestitch._ranks import group

P = ParamSpec("P")
R = TypeVar("R")


def share(function: object, arguments: object, error: Exception) -> None:
    if group.live and (groups := _groups_of(function, arguments)):
        group.report(groups, error)


def sharing(bind: Callable[P, R], function: object) -> Callable[P, R]:
    """`bind`, which comes before each call of `function`, but with its errors shared."""

    def shared(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return bind(*args, **kwargs)
        except Exception as error:
            share(function, (args, kwargs), error)
            raise

    return shared


def run(call: Callable[..., R], function: object, args: Any, kwargs: Any) -> R:
    """Makes the call. Once it has begun on a group, the runtime shares its errors."""
    if not group.live:
        return call(args, kwargs)
    epochs = {each: each._native.epoch for each in group.live}
    try:
        return call(args, kwargs)
    except Exception as error:
        groups = _groups_of(function, (args, kwargs))
        if groups and all(each._native.epoch == epochs.get(each) for each in groups):
            group.report(groups, error)
        raise


def _groups_of(function: object, arguments: object) -> list[group.Group]:
    """All that the call can reach, unless there is a function and it names no communication."""
    found = list(_reachable(function, arguments))
    names = {name for part in found if isinstance(part, types.CodeType) for name in part.co_names}
    names |= {part.__name__ for part in found if isinstance(part, types.MethodType)}
    if function is not None and names.isdisjoint(METHODS):
        return []
    return [part for part in found if isinstance(part, group.Group)]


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
    if isinstance(part, group.Group | type | types.ModuleType):
        return []
    if isinstance(part, types.MethodType):
        return [part.__func__, part.__self__]
    if not isinstance(part, types.FunctionType):
        return [getattr(part, "__wrapped__", None), *tree.children(part).values()]
    codes = list(_codes_in(part.__code__))
    named = [part.__globals__.get(name) for code in codes for name in code.co_names]
    return [*codes, *named, *map(_contents, part.__closure__ or ()), part.__defaults__]


def _codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes_in(constant)


def _contents(cell: types.CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return None
