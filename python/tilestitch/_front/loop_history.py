"""What each loop was found to carry, when the loop around it was last built.

A loop is built again until the types that it carries hold, and so are the loops inside it. If each
of those began afresh, the time would double with each level.
"""

import itertools
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from tilestitch._core import CompileError, Kind
from tilestitch._front.merge import Leaf, Merge, Variables
from tilestitch._front.ownership import Ownership


def _is_array(leaf: Leaf) -> bool:
    return any(value is not None and value.kind is Kind.Array for value in leaf.values)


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

    def begin(self, entry: Variables, ownership: Ownership) -> Merge:
        self._entry, self._examples = entry, []
        try:
            merge = self._merge(ownership)
            if not any(_is_array(leaf) and leaf.values[0] is None for leaf in merge.leaves):
                return merge
        except CompileError:
            pass  # Such as a function, of which each build makes a new one.
        self._earlier, self._carried = [], set()
        return self._merge(ownership)

    def attempt(self) -> None:
        self.visited.clear()

    def widen(self, following: Variables, ownership: Ownership) -> Merge:
        self._examples.append(following)
        return self._merge(ownership)

    def end(self, merge: Merge, is_carried: list[bool]) -> None:
        self._earlier += self._examples[:-1]  # The last one taught nothing.
        self._carried = {leaf.name for leaf in itertools.compress(merge.leaves, is_carried)}

    def _merge(self, ownership: Ownership) -> Merge:
        paths = [self._entry, *self._earlier, *self._examples]
        merge = Merge(paths, ownership, scalars_change=True)
        merge.leaves[:] = map(self._without_stale_values, merge.leaves)
        return merge

    def _without_stale_values(self, leaf: Leaf) -> Leaf:
        """Of an earlier build, only the types of carried scalars still mean anything."""
        is_carried, count = leaf.name in self._carried, len(self._earlier)
        values = list(leaf.values)
        if values[0] is not None and (_is_array(leaf) or not is_carried):
            values[1 : 1 + count] = values[:1] * count
        return replace(leaf, values=values, changes=leaf.changes or is_carried)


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

    @contextmanager
    def visit(self, place: str) -> Iterator[Visit]:
        outer, key = self._open[-1] if self._open else Visit(), (place, *self._steps)
        outer.visited[key] += 1
        self._open.append(outer.inner.setdefault((key, outer.visited[key]), Visit()))
        try:
            yield self._open[-1]
        finally:
            self._open.pop()
