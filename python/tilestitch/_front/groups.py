"""A `ts.dist.Group`, as a compiled function sees it."""

import functools
from typing import Any

from tilestitch import _core
from tilestitch._core import CompileError, Value
from tilestitch._front.control import printable
from tilestitch._front.table import BoundMethod, Entry, axis_of, invoke
from tilestitch._front.traced import optional_value, value_of, wrap
from tilestitch._ranks.group import Group, Op, checked_op

METHODS = (
    *("all_reduce", "all_gather", "reduce_scatter", "broadcast", "all_to_all"),
    *("put", "get", "signal", "wait_until"),
)


class TracedGroup:
    """The program takes the group as an argument, so one compilation serves every group."""

    __slots__ = ("_group",)

    def __init__(self, argument: Value) -> None:
        self._group = argument

    def __hash__(self) -> int:
        raise CompileError("a group cannot be a key in a compiled function; use its name as one")

    def attribute(self, name: str) -> Any:
        if not hasattr(Group, name):
            raise AttributeError(f"'Group' object has no attribute {name!r}")
        if name in ("rank", "size"):
            return wrap((_core.group_rank if name == "rank" else _core.group_size)(self._group))
        if name not in METHODS:
            raise CompileError(
                f"a group's .{name} cannot be used in a compiled function, which has .rank, .size, "
                f".{', .'.join(METHODS)}. Use it outside, and pass what it gives."
            )
        return BoundMethod(functools.partial(invoke, Entry(name, "", getattr(self, name), True)))

    def all_reduce(self, x: Any, op: Op = "sum") -> Value:
        return _core.all_reduce(self._group, value_of(x), _core.Combine[checked_op(op)])

    def all_gather(self, x: Any, axis: Any = 0) -> Value:
        return _core.all_gather(self._group, value_of(x), axis_of(axis))

    def reduce_scatter(self, x: Any, op: Op = "sum", axis: Any = 0) -> Value:
        combine = _core.Combine[checked_op(op)]
        return _core.reduce_scatter(self._group, value_of(x), combine, axis_of(axis))

    def broadcast(self, x: Any, root: Any = 0) -> Value:
        return _core.broadcast(self._group, value_of(x), value_of(root))

    def all_to_all(self, x: Any, counts: Any) -> tuple[Value, Value]:
        return _core.all_to_all(self._group, value_of(x), value_of(counts))

    def put(self, target: Any, source: Any, to: Any) -> None:
        _core.put(self._group, value_of(target), value_of(source), value_of(to))

    def get(self, source: Any, rank: Any) -> Value:
        return _core.get(self._group, value_of(source), value_of(rank))

    def signal(self, name: Any, to: Any, box: Any) -> None:
        _core.signal(self._group, _signal_name(name), value_of(to), value_of(box))

    def wait_until(self, name: Any, count: Any, box: Any, source: Any = None) -> None:
        _core.wait_until(
            self._group, _signal_name(name), value_of(count), value_of(box), optional_value(source)
        )


TracedGroup.__name__ = "group"  # For messages.


def _signal_name(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError("a signal's name must be a string that is known when compiling")
    return printable(name)
