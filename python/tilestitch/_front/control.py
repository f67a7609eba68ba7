"""Branches, loops and early exits that are decided at run time, in terms of callbacks."""

import builtins
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any, NoReturn

from numpy.linalg import LinAlgError

from tilestitch import _core
from tilestitch._core import CompileError, ErrorKind, Value
from tilestitch._front import tree
from tilestitch._front.loop_history import LoopHistory
from tilestitch._front.merge import Merge, Variables
from tilestitch._front.ownership import Ownership
from tilestitch._front.session import MAX_NESTING, current
from tilestitch._front.traced import Traced, value_of, wrap

# An operation that is certain to raise one of these raises it only if a run gets there.
_DEFERRED = {
    IndexError: ErrorKind.IndexError,
    LinAlgError: ErrorKind.LinAlgError,
    ValueError: ErrorKind.ValueError,
    ZeroDivisionError: ErrorKind.ZeroDivisionError,
    OverflowError: ErrorKind.OverflowError,
    UnboundLocalError: ErrorKind.ValueError,
}


class PathEnded(Exception):
    """Unwinds the interpreter: the code that follows is not reached on this path."""


@dataclass
class Meeting:
    """The end of an open construct, and what the paths that have got there brought."""

    level: int
    depth: int = 0
    """How many run-time loops and branches it is in."""
    paths: list[Variables] = field(default_factory=list)
    last_decision: int = 0
    """When this construct last made the code that follows conditional; 0 if it has not."""


def printable(text: str) -> str:
    """Escapes what the core's UTF-8 text cannot hold."""
    return text.replace("\0", r"\x00").encode(errors="backslashreplace").decode()


def _wrap_all(values: Sequence[Value | None]) -> list[Any]:
    return [None if value is None else wrap(value) for value in values]


class Control:
    def __init__(self, flow: _core.Flow, ownership: Ownership) -> None:
        self.ownership = ownership
        self.function = Meeting(0)
        self.place = ""
        self.line = ("", 0)
        """The place, with its whole path."""
        self.is_composing = False
        """Whether the code is Tilestitch's own, and not the user's."""
        self.raised: BaseException | None = None
        """The last exception from a `raise` statement that is certain to be reached."""
        self._caller = ""
        self._loops = LoopHistory()
        self._flow = flow
        self._open = [self.function]

    def set_place(self, place: str) -> None:
        if place != self.place:
            self.place = place
            self._flow.set_place(printable(place))

    def set_caller(self, place: str) -> str:
        """Says where the function that is being inlined was called. Gives what it replaces."""
        self._flow.set_caller(printable(place))
        place, self._caller = self._caller, place
        return place

    def check(self, holds: object, kind: ErrorKind, message: Sequence[str | Value]) -> None:
        """Raises at run time unless the condition holds."""
        pieces = [printable(piece) if isinstance(piece, str) else piece for piece in message]
        self._flow.check(value_of(holds), kind, pieces)

    def check_change(self, obj: object) -> None:
        """Raises unless the function may change this Python object here."""
        self.ownership.check_change(obj, self._decision_for(obj))

    def may_change(self, obj: object) -> bool:
        """Of an object that the function has made."""
        return not self.ownership.is_older(obj, self._decision_for(obj))

    def _decision_for(self, obj: object) -> int:
        # Paths that have returned from the whole function see only what they returned.
        whole = self.ownership.whole
        returned = any(whole(part) is whole(obj) for part in tree.parts(self.function.paths))
        meetings = self._open if returned else self._open[1:]
        return max((meeting.last_decision for meeting in meetings), default=0)

    def consume(self, iterator: Iterator[Any]) -> Iterator[Any]:
        """Its items. After a run-time `break` it is not known how many are left for others."""
        self.check_change(iterator)

        def items() -> Iterator[Any]:
            is_ours, end = False, object()
            while True:
                if not is_ours and self.ownership.is_frozen(iterator):
                    self.check_change(iterator)
                decision = max((meeting.last_decision for meeting in self._open[1:]), default=0)
                if self.ownership.is_older(iterator, decision):
                    self.ownership.freeze(iterator)
                    is_ours = True
                if (item := next(iterator, end)) is end:
                    return
                yield item

        return items()

    def attempt(self, body: Callable[[], Any], kind: type[Exception], otherwise: object) -> Any:
        """`body()`, or `otherwise` if that raises such an exception while compiling."""
        place, roll_back = self.place, self.checkpoint()
        try:
            return body()
        except kind:
            roll_back()
            self.set_place(place)
            return otherwise

    def has_decided_since(self, tick: int) -> bool:
        """Whether this code is reached only under a run-time condition that was met since then."""
        return self._last_decision() > tick

    def _last_decision(self) -> int:
        return max(meeting.last_decision for meeting in self._open)

    def leave(self, meeting: Meeting, variables: Variables) -> NoReturn:
        """Takes the present path to the end of a construct."""
        if meeting is self.function:
            variables = {name: current().growth.finished(x) for name, x in variables.items()}
        self._flow.leave(meeting.level)
        meeting.paths.append(variables)
        meeting.last_decision = self.ownership.tick()
        raise PathEnded

    def fail(self, kind: Any, message: Sequence[str | Value]) -> NoReturn:
        """Ends the present path with an exception of that type."""
        is_certain = not self._last_decision() and all(isinstance(part, str) for part in message)
        if is_certain or kind is CompileError:
            self.raised = kind("".join(map(str, message)))
            raise self.raised
        name = getattr(kind, "__name__", "")
        if name not in ErrorKind.__members__ or kind is not getattr(builtins, name, LinAlgError):
            raise CompileError(
                f"{name or kind} cannot be raised at run time; raise one of "
                f"{', '.join(ErrorKind.__members__)}"
            )
        self.check(False, ErrorKind[name], message)
        raise PathEnded

    def follow(self, body: Callable[[], Variables]) -> Variables | None:
        """Builds one path, and gives its variables if it gets to the end of `body`."""
        try:
            return body()
        except PathEnded:
            return None
        except tuple(_DEFERRED) as error:
            if not self._last_decision():
                raise
            kind = next(kind for base, kind in _DEFERRED.items() if isinstance(error, base))
            self.check(False, kind, [str(error).removeprefix(f"{self.place}: ")])
            return None

    def follow_to(self, meeting: Meeting, body: Callable[[], Variables]) -> None:
        self.follow(lambda: self.leave(meeting, body()))

    def scope(self, body: Callable[[Meeting], Variables], *, is_value: bool = False) -> Variables:
        """Builds a stretch that paths may leave early, and merges them after it.

        A value may have another shape on each path, even inside a loop.
        """
        place = self.place
        meeting = self._push(self._flow.open_scope())
        self.follow_to(meeting, lambda: body(meeting))
        return self._close(place, is_value)

    def branch(
        self,
        condition: Traced,
        yes: Callable[[], Variables],
        no: Callable[[], Variables],
        *,
        is_value: bool = False,
    ) -> Variables:
        place = self.place
        meeting = self._push(self._flow.open_if(condition.value), decides=True)
        self.follow_to(meeting, yes)
        self._flow.open_else()
        self.follow_to(meeting, no)
        return self._close(place, is_value)

    def choose(self, condition: object, yes: Callable[[], Any], no: Callable[[], Any]) -> Any:
        """`yes() if condition else no()`, for a bool or a traced one."""
        if not isinstance(condition, Traced):
            return yes() if condition else no()
        name = "the value of the expression"
        return self.branch(condition, lambda: {name: yes()}, lambda: {name: no()}, is_value=True)[
            name
        ]

    def loop(
        self,
        bounds: _core.Range | None,
        entry: Variables,
        body: Callable[[Variables, Any], Variables],
    ) -> Variables:
        """Builds `body(variables, index)`, again and again until the types that it carries hold."""
        place, roll_back = self.place, self.checkpoint()
        with self._loops.visit(place) as history:
            merge = history.begin(entry, self.ownership)
            while True:
                history.attempt()
                with self._merging(place):
                    head = _wrap_all(self._flow.open_loop(bounds, merge.variables()))
                self._push(level=-1, decides=True)
                index = head.pop() if bounds else None
                following = self.follow(lambda: body(merge.build(head), index))  # noqa: B023
                self._open.pop()
                with self._merging(place):
                    if following is None:
                        after = self._flow.close_loop(None)
                    else:
                        wider = history.widen(following, self.ownership)
                        after = self._close_loop(merge, wider)
                        merge = wider if after is None else merge
                if after is not None:
                    history.end(merge, head)
                    return merge.build(_wrap_all(after))
                roll_back()

    def within(self, step: object) -> AbstractContextManager[None]:
        """Tells apart the loops of two calls of a helper, or of two unrolled iterations."""
        return self._loops.within(step)

    def steps(self) -> tuple[object, ...]:
        """The calls and the unrolled iterations that lead here."""
        return self._loops.steps()

    def depth(self) -> int:
        """How many run-time loops and branches this is in."""
        return self._open[-1].depth

    def _close_loop(self, assumed: Merge, found: Merge) -> list[Value | None] | None:
        if [leaf.name for leaf in assumed.leaves] != [leaf.name for leaf in found.leaves]:
            return None
        return self._flow.close_loop([leaf.values[-1] for leaf in found.leaves])

    def checkpoint(self) -> Callable[[], None]:
        """Gives a function that drops all that has been built since."""
        mark = self._flow.mark()
        saved = [(len(meeting.paths), meeting.last_decision) for meeting in self._open]

        def roll_back() -> None:
            self._flow.roll_back(mark)
            del self._open[len(saved) :]
            for meeting, (paths, last_decision) in zip(self._open, saved, strict=True):
                del meeting.paths[paths:]
                meeting.last_decision = last_decision

        return roll_back

    def _push(self, level: int, *, decides: bool = False) -> Meeting:
        depth = self._open[-1].depth + decides
        if depth > MAX_NESTING:
            raise CompileError(
                f"loops and branches are nested more than {MAX_NESTING} deep; replace a long chain "
                "of `elif` by a table"
            )
        self._open.append(
            Meeting(level, depth, last_decision=self.ownership.tick() if decides else 0)
        )
        return self._open[-1]

    def _close(self, place: str, is_value: bool) -> Variables:
        paths = self._open.pop().paths
        in_loop = any(meeting.level < 0 for meeting in self._open)
        with self._merging(place):
            merge = Merge(paths, self.ownership)
            merged = self._flow.close(merge.variables(any_shape=is_value or not in_loop))
        if not paths:
            raise PathEnded
        return merge.build(_wrap_all(merged))

    @contextmanager
    def _merging(self, place: str) -> Iterator[None]:
        """A number that its promoted type cannot hold belongs to no one path, so it is refused."""
        self.set_place(place)
        try:
            yield
        except OverflowError as error:
            raise CompileError(f"{error}; give the variable its dtype from the start") from None
