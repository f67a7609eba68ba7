"""Lines up the variables of paths that meet, leaf by leaf, for the builder to merge."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilestitch import _core
from tilestitch._core import CompileError, Value
from tilestitch._front import tree
from tilestitch._front.either import (
    Either,
    MaybeArray,
    either,
    is_python_number,
    mixed_dtype,
    promoted,
)
from tilestitch._front.ownership import Ownership
from tilestitch._front.session import current
from tilestitch._front.traced import Number, Traced, is_array

Variables = dict[str, Any]
"""What one path brings. A variable that is unbound there is missing."""
Build = Callable[[Sequence[Any]], Any]
"""Makes one object from the merged leaves, in which None stands for a leaf that is unchanged."""

_ABSENT = object()


@dataclass(frozen=True)
class MaybeBound:
    """A variable that only some paths have assigned."""

    value: Any
    is_bound: Any


@dataclass(frozen=True)
class Leaf:
    name: str
    values: list[Value | None]
    changes: bool


def _is_same_constant(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, np.generic):
        return bool(a.tobytes() == b.tobytes())
    if isinstance(a, float | complex):
        return struct.pack("dd", a.real, a.imag) == struct.pack("dd", b.real, b.imag)
    return isinstance(a, int | str | bytes | range | np.dtype) and a == b


def _describe(obj: object) -> str:
    if isinstance(obj, Traced):
        return "an array" if obj.is_array else "a scalar"
    if tree.is_container(obj):
        keys = list(tree.children(obj))
        return f"a {type(obj).__name__} of {len(keys) if isinstance(obj, Sequence) else keys}"
    return repr(obj) if obj is None or isinstance(obj, str | Number) else f"a {type(obj).__name__}"


def _at_present(objects: list[Any], items: list[Any], otherwise: object = None) -> list[Any]:
    """The items, in the places of the objects that are not absent."""
    left = iter(items)
    return [otherwise if obj is _ABSENT else next(left) for obj in objects]


def _arrays_behind(obj: object) -> list[Value]:
    if isinstance(obj, MaybeArray):
        return obj.arrays
    return [obj.value] if isinstance(obj, Traced) and obj.is_array else []


def _without_early_guesses(attempts: list[Any], numbers: list[Any]) -> list[Any]:
    """An attempt at a loop that carried only a Python number cannot tell whether that changes."""
    return [
        _ABSENT if i and isinstance(n, Traced) and all(map(is_python_number, attempts[:i])) else n
        for i, n in enumerate(numbers)
    ]


class Merge:
    """The leaves that may differ between paths, and how to rebuild the variables around them."""

    def __init__(
        self,
        paths: list[Variables],
        ownership: Ownership,
        *,
        scalars_change: bool = False,
        always_rebuild: bool = False,
    ) -> None:
        self.leaves: list[Leaf] = []
        self._ownership = ownership
        self._scalars_change = scalars_change
        self._always_rebuild = always_rebuild
        names = sorted({name for path in paths for name in path})
        self.builders = {
            name: self._variable(name, [path.get(name, _ABSENT) for path in paths])
            for name in names
        }

    def variables(self, *, any_shape: bool = False) -> list[_core.Variable]:
        return [
            _core.Variable(leaf.name, leaf.values, leaf.changes, any_shape) for leaf in self.leaves
        ]

    def build(self, merged: Sequence[Any]) -> Variables:
        return {name: build(merged) for name, build in self.builders.items()}

    def _variable(self, name: str, objects: list[Any]) -> Build:
        flags = [o.is_bound if isinstance(o, MaybeBound) else o is not _ABSENT for o in objects]
        values = [o.value if isinstance(o, MaybeBound) else o for o in objects]
        value = self._object(name, values, self._scalars_change)
        if all(flag is True for flag in flags):
            return value
        is_bound = self._object(f"whether {name} is bound", flags)
        return lambda merged: MaybeBound(value(merged), is_bound(merged))

    def _object(self, name: str, objects: list[Any], scalar_changes: bool = False) -> Build:
        present = [obj for obj in objects if obj is not _ABSENT]
        first = present[0]
        if self._always_rebuild and len({obj is None for obj in present}) == 2:
            return self._optional(name, objects)
        if all(isinstance(obj, Traced | Number) for obj in present):
            changes = scalar_changes and not is_array(first)
            if changes or any(
                isinstance(obj, Traced) or not _is_same_constant(obj, first) for obj in present
            ):
                return self._numeric(name, objects, present, changes)
        if tree.is_container(first) or self._ownership.is_record(first):
            current().growth.before_merge(present)
            return self._container(name, objects, present)
        if all(isinstance(obj, slice) for obj in present):
            return self._slice(name, objects)
        for other in present:
            if not _is_same_constant(other, first):
                raise self._mismatch(name, first, other)
        return lambda _: first

    def _optional(self, name: str, objects: list[Any]) -> Build:
        """A result that is None on some paths."""
        flags = [obj if obj is _ABSENT else obj is None for obj in objects]
        is_none = self._object(f"whether {name} is None", flags)
        value = self._object(name, [_ABSENT if obj is None else obj for obj in objects])

        def build(merged: Sequence[Any]) -> Any:
            if not isinstance(flag := is_none(merged), bool):
                raise TypeError(f"whether {name} is None is known only at run time")
            return None if flag else value(merged)

        return build

    def _numeric(self, name: str, objects: list[Any], present: list[Any], changes: bool) -> Build:
        dtype = mixed_dtype(present)
        if dtype is not None:
            return self._mixed(name, objects, dtype, changes)
        build = self._leaf(name, _at_present(objects, promoted(present)), present[0], changes)
        arrays = [array for obj in present for array in _arrays_behind(obj)]
        if not arrays or self._always_rebuild or all(map(is_array, present)):
            return build

        def watched(merged: Sequence[Any]) -> Any:
            scalar = build(merged)
            return scalar if scalar is present[0] else MaybeArray(scalar.value, arrays)

        return watched

    def _mixed(self, name: str, objects: list[Any], dtype: np.dtype[Any], changes: bool) -> Build:
        """Python numbers and narrow NumPy scalars."""
        sides = [Either.of(obj, dtype) for obj in objects if obj is not _ABSENT]
        if self._always_rebuild:
            return self._leaf(name, _at_present(objects, [x.value for x in sides]), None, changes)
        scalars = _at_present(objects, [x.scalar for x in sides])
        scalar = self._leaf(name, scalars, Traced(sides[0].scalar), changes)
        flags = _at_present(objects, [x.is_python for x in sides], _ABSENT)
        is_python = self._object(f"whether {name} is a Python number", flags, changes)
        numbers = [
            side.number if side is not None and side.is_python is not False else _ABSENT
            for side in _at_present(objects, sides)
        ]
        if self._scalars_change:
            numbers = _without_early_guesses(objects, numbers)
        number = self._object(f"{name} as a Python number", numbers)
        return lambda merged: either(scalar(merged).value, number(merged), is_python(merged))

    def _leaf(self, name: str, values: list[Value | None], first: object, changes: bool) -> Build:
        position = len(self.leaves)
        self.leaves.append(Leaf(name, values, changes))
        if self._always_rebuild:
            return lambda merged: merged[position]
        return lambda merged: first if merged[position] is None else merged[position]

    def _slice(self, name: str, objects: list[Any]) -> Build:
        parts = [
            self._object(f"{name}.{part}", [getattr(obj, part, _ABSENT) for obj in objects])
            for part in ("start", "stop", "step")
        ]
        return lambda merged: slice(*(part(merged) for part in parts))

    def _container(self, name: str, objects: list[Any], present: list[Any]) -> Build:
        first = present[0]
        originals = tree.children(first)
        for other in present:
            if type(other) is not type(first) or list(tree.children(other)) != list(originals):
                raise self._mismatch(name, first, other)
        contents = [{} if obj is _ABSENT else tree.children(obj) for obj in objects]
        parts = [
            self._object(tree.child_name(name, first, key), [c.get(key, _ABSENT) for c in contents])
            for key in originals
        ]
        rebuild = tree.rebuilder(first)
        if self._always_rebuild:
            return lambda merged: rebuild([part(merged) for part in parts])

        def build(merged: Sequence[Any]) -> Any:
            children = [part(merged) for part in parts]
            unchanged = all(a is b for a, b in zip(children, originals.values(), strict=True))
            if unchanged and all(obj is first for obj in present):
                return first
            # The result is a snapshot, which would not see a later change to its sources.
            result = rebuild(children)
            for obj in (result, *present):
                self._ownership.freeze(obj)
            return result

        return build

    @staticmethod
    def _mismatch(name: str, first: object, other: object) -> CompileError:
        return CompileError(
            f"{name} is {_describe(first)} on one path and {_describe(other)} on another. Only "
            "the contents of arrays and numbers may depend on run-time control: give it the same "
            "structure on every path."
        )
