"""Tells the other ranks of a call that failed to compile, and so never reached them."""

import types
from collections.abc import Iterator

from tilestitch._front import tree
from tilestitch._ranks import group

_COMMUNICATES = frozenset(
    ("all_reduce", "all_gather", "reduce_scatter", "broadcast", "all_to_all", "wait_until")
)


def share(function: object, arguments: tuple[object, ...], error: Exception) -> None:
    """There is no program to name the groups, so it takes all that the function can reach."""
    if not group.live:
        return
    found = list(_reachable(function, arguments))
    groups = [part for part in found if isinstance(part, group.Group)]
    names = {name for part in found if isinstance(part, types.CodeType) for name in part.co_names}
    if groups and names & _COMMUNICATES:
        group.report(groups, error)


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
