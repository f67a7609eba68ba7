"""What each loop was found to carry, when the loop around it was last built.

A loop is built again until the types that it carries hold, and so are the loops inside it. If each
of those began afresh, the time would double with each level.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from tilestitch import _core
from tilestitch._core import CompileError, Kind, Value
from tilestitch._front import tree
from tilestitch._front.merge import Leaf, Merge, Variables
from tilestitch._front.ownership import Ownership
from tilestitch._front.traced import Number, Traced


def _is_array(leaf: Leaf) -> bool:
    return any(value is not None and value.kind is Kind.Array for value in leaf.values)


def _has_lengths(array: Value, like: Value) -> bool:
    return all(map(_core.identical, array.shape(), like.shape()))


def _renewed(old: Any, new: Any) -> Any:
    """`old`, with the parts of `new` that are not numeric: each build makes its own functions."""
    if not tree.is_container(old) or type(old) is not type(new):
        return old if isinstance(old, Traced | Number) else new
    fresh = tree.children(new)
    parts = [_renewed(part, fresh.get(key, part)) for key, part in tree.children(old).items()]
    return tree.rebuilder(old)(parts)


class Visit:
    """One loop, at one point of the loop around it."""

    def __init__(self) -> None:
        self.inner: dict[object, Visit] = {}
        self.visited: Counter[object] = Counter()
        self._entry: Variables = {}
        # The variables at the end of the body: in earlier builds of the outer loop, and in this.
        self._earlier: list[Variables] = []
        self._examples: list[Variables] = []
        self._carried: set[str] = set()
        self._resized: set[str] = set()

    def begin(self, entry: Variables, ownership: Ownership) -> Merge:
        self._entry, self._examples = entry, []
        self._earlier = [_renewed(example, entry) for example in self._earlier]
        try:
            merge = self._merge(ownership)
            if not any(_is_array(leaf) and leaf.values[0] is None for leaf in merge.leaves):
                return merge
        except CompileError:
            pass  # The variables have another structure now.
        self._earlier, self._carried = [], set()
        return self._merge(ownership)

    def attempt(self) -> None:
        self.visited.clear()

    def widen(self, following: Variables, ownership: Ownership) -> Merge:
        self._examples.append(following)
        return self._merge(ownership)

    def end(self, merge: Merge, head: list[Any]) -> None:
        """`head` has what each leaf is when an iteration starts, or None if it is not carried."""
        self._earlier += self._examples[:-1]  # The last one taught nothing.
        pairs = [pair for pair in zip(merge.leaves, head, strict=True) if pair[1] is not None]
        self._carried = {leaf.name for leaf, _ in pairs}
        self._resized = {
            leaf.name
            for leaf, held in pairs
            if _is_array(leaf) and leaf.values[0] and not _has_lengths(held.value, leaf.values[0])
        }

    def _merge(self, ownership: Ownership) -> Merge:
        paths = [self._entry, *self._earlier, *self._examples]
        merge = Merge(paths, ownership, scalars_change=True)
        merge.leaves[:] = map(self._without_stale_values, merge.leaves)
        return merge

    def _without_stale_values(self, leaf: Leaf) -> Leaf:
        first, *others = leaf.values
        is_carried = leaf.name in self._carried
        for position, old in enumerate(others[: len(self._earlier)]):
            if first and not (is_carried and old and self._still_tells(leaf.name, old, first)):
                others[position] = first
        return replace(leaf, values=[first, *others], changes=leaf.changes or is_carried)

    def _still_tells(self, name: str, old: Value, first: Value) -> bool:
        """Whether a value of an earlier build shows what is carried: a type, layout or length."""
        if Kind.Array not in (old.kind, first.kind):
            return True
        if (old.kind, old.dtype, old.ndim) != (first.kind, first.dtype, first.ndim):
            return False
        return name in self._resized or _has_lengths(old, first)


class LoopHistory:
    def __init__(self) -> None:
        self._open: list[Visit] = []
        self._steps: list[object] = []

    @contextmanager
    def within(self, step: object) -> Iterator[None]:
        self._steps.append(step)
        try:
            yield
        finally:
            self._steps.pop()

    def steps(self) -> tuple[object, ...]:
        return tuple(self._steps)

    @contextmanager
    def visit(self, place: str) -> Iterator[Visit]:
        outer, key = self._open[-1] if self._open else Visit(), (place, *self._steps)
        outer.visited[key] += 1
        self._open.append(outer.inner.setdefault((key, outer.visited[key]), Visit()))
        try:
            yield self._open[-1]
        finally:
            self._open.pop()
