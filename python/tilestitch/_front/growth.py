"""Decides which lists, dicts and sets exist at run time.

Each starts as Python's own. When one is changed under run-time control, the place that made it is
noted, with what it holds, and the function is read again from the top. That place then makes a
`Growing`. The same happens whenever an item needs a wider form.
"""

import ast
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tilestitch import _core
from tilestitch._core import CompileError
from tilestitch._front import forms, recursion, tree
from tilestitch._front.composed import sequences
from tilestitch._front.forms import Form, UnlikeError
from tilestitch._front.growing import Finished, Growing, GrowingList, GrowingTable, Kind
from tilestitch._front.iteration import has_run_time_length
from tilestitch._front.session import MAX_UNROLL, current
from tilestitch._front.source import Definition
from tilestitch._front.traced import Traced, is_array, is_unknown

Site = tuple[object, ...]

_SHORT_LOOP = 8
"""A constant loop of so few iterations is unrolled if it changes a list."""
_MOST_UNROLLED = 256
"""Items of a comprehension and of those around it, beyond which it is a real loop if it can be."""
_ADDERS: dict[type, str] = {list: "append", set: "add", dict: "__setitem__"}
_ADDS = {"append": 0, "add": 0, "insert": 1, "__setitem__": 1}
"""The argument of each method that is a new item."""


class Retrace(BaseException):
    """Something has been learnt that changes what came before. No error handler may catch it."""


class Lessons:
    """What the earlier readings of a function have shown."""

    def __init__(self) -> None:
        self.kinds: dict[Site, Kind] = {}
        self.loops: set[ast.expr] = set()
        """The comprehensions that are real loops when they are long."""
        self.recursive: set[ast.AST] = set()
        """The functions whose calls of themselves do not end on constants."""
        self.first_error: Exception | None = None
        """That with real loops and growing lists. After it, all that can be unrolled is."""
        self.has_chosen = False

    def try_without(self, error: Exception) -> bool:
        """Whether to read the function again, because unrolling may avoid the error."""
        if self.first_error or not self.has_chosen:
            return False
        self.first_error, self.kinds = error, {}
        return True


def _items_of(obj: Any) -> list[Any]:
    return list(obj.items() if isinstance(obj, dict) else obj)


class Growth:
    def __init__(self, lessons: Lessons) -> None:
        self._lessons = lessons
        self._sites: dict[int, Site] = {}
        self._unrolled = 1
        self._long: frozenset[ast.expr] = frozenset()
        """The comprehensions that are being unrolled, and had better not be."""
        self._short_loops: list[int] = []
        """When each of the open loops began that had better be unrolled than make a list grow."""

    def born(self, obj: Any, node: ast.expr) -> Any:
        """What stands for a list, dict or set that this expression has just given."""
        if id(obj) in self._sites:
            return obj
        site = self._sites[id(obj)] = (node, *current().control.steps())
        kind = self._lessons.kinds.get(site)
        if kind is None or kind.python_type is not type(obj):
            return obj
        growing: Growing = (GrowingList if type(obj) is list else GrowingTable).new(kind)
        add: Any = growing.method(_ADDERS[type(obj)])
        for item in _items_of(obj):
            add(*item) if type(obj) is dict else add(item)
        return growing

    def list_of(self, array: Traced, items: Form) -> GrowingList:
        """The list that an array in another list stands for."""
        result = GrowingList.new(Kind(list, items))
        current().call(sequences.refill, result, array, getattr(items, "is_weak", False))
        return result

    def before_change(self, obj: Any, method: str, args: tuple[Any, ...]) -> None:
        """Returns only if the object can, or must, stay Python's own."""
        control = current().control
        if id(obj) not in self._sites:
            return
        is_keyed = type(obj) is not list or method in (
            "__setitem__",
            "__delitem__",
            "pop",
            "insert",
        )
        is_fed = method in ("extend", "__iadd__", "update") and any(map(has_run_time_length, args))
        if control.may_change(obj) and not is_fed and not (is_keyed and is_unknown(args[:1])):
            return
        if self._is_outside_short_loop(obj) and not is_fed:
            return
        new = [args[_ADDS[method]]] if method in _ADDS and len(args) > _ADDS[method] else []
        if type(obj) is dict:
            new = [args] if method in ("__setitem__", "setdefault") and len(args) == 2 else []
        elif isinstance(args[0] if args else None, slice):
            return
        self._unite([obj], new)

    def grow(self, obj: Any) -> None:
        """Returns only if the object must stay Python's own."""
        if id(obj) in self._sites:
            self._unite([obj], [])

    def before_merge(self, objects: list[Any]) -> None:
        """The containers that one variable holds on the paths that meet."""
        kinds = {id(getattr(obj, "kind", obj)): obj for obj in objects}
        if len(kinds) == 1:
            return
        is_growing = [isinstance(obj, Growing | Finished) for obj in objects]
        pairs = zip(objects, is_growing, strict=True)
        if not all(grows or id(obj) in self._sites for obj, grows in pairs):
            return
        if any(is_growing) or len({_layout(obj) for obj in objects}) > 1:
            self._unite(objects, [])

    def learn(self, kind: Kind, form: Form) -> None:
        try:
            wider = forms.join(kind.form, form)
        except UnlikeError as error:
            name = kind.python_type.__name__
            raise UnlikeError(f"a {name} changes under run-time control, but {error}") from None
        if wider != kind.form:
            kind.form = wider
            raise Retrace

    def _unite(self, objects: list[Any], new_items: list[Any]) -> None:
        """Gives the places that made them one kind, if columns can hold their items."""
        old = [obj.kind for obj in objects if isinstance(obj, Growing | Finished)]
        plain = [obj for obj in objects if not isinstance(obj, Growing | Finished)]
        types = {kind.python_type for kind in old} | set(map(type, plain))
        if len(types) > 1 or not self._may_grow():
            return
        united = Kind(types.pop())
        try:
            items = [*new_items, *(item for obj in plain for item in _items_of(obj))]
            for form in (*(kind.form for kind in old), *map(forms.form_of, items)):
                united.form = forms.join(united.form, form)
        except CompileError:
            return
        kinds = self._lessons.kinds
        kinds.update({site: united for site, kind in kinds.items() if kind in old})
        kinds.update({self._sites[id(obj)]: united for obj in plain})
        self._lessons.has_chosen = True
        raise Retrace

    def _is_outside_short_loop(self, obj: object) -> bool:
        ownership = current().control.ownership
        return any(not ownership.is_new(obj, began) for began in self._short_loops)

    def _may_grow(self) -> bool:
        return self._lessons.first_error is None

    def finished(self, result: Any) -> Any:
        """What the function returns, with no reservation in it."""
        if isinstance(result, Growing):
            return Finished(result)
        if not any(isinstance(part, Growing) for part in tree.parts(result)):
            return result
        parts = [self.finished(part) for part in tree.children(result).values()]
        return current().control.ownership.made(tree.rebuilder(result)(parts))

    def definition_for(self, node: Definition) -> Definition:
        return recursion.as_loop(node) if node in self._lessons.recursive else node

    def loop_instead_of_recursing(self, calls: tuple[Definition, ...]) -> None:
        """Returns only if none of the functions that are being inlined has called itself."""
        for node, inner in itertools.pairwise(calls):
            if node is inner and recursion.calls_itself(node):
                self._lessons.recursive.add(node)
                raise Retrace

    def should_unroll(self, node: ast.expr, length: int | None) -> bool:
        """Of a comprehension. `length` is None where its items are Python's objects."""
        if not self._is_long(length):
            return True
        if node not in self._lessons.loops and (length or 0) <= MAX_UNROLL:
            return True
        self._lessons.has_chosen = True
        return False

    def _is_long(self, length: int | None) -> bool:
        is_long = length is not None and length * self._unrolled > _MOST_UNROLLED
        return is_long and self._may_grow() and not _is_on_gpu()

    @contextmanager
    def unrolling(self, node: ast.expr, length: int | None) -> Iterator[None]:
        outer, long = self._unrolled, self._long
        self._long = long | {node} if self._is_long(length) else long
        self._unrolled *= max(length or 1, 1)
        try:
            yield
        finally:
            self._unrolled, self._long = outer, long

    def unrolled(self, node: ast.expr, element: ast.expr, item: Any) -> Any:
        """A long comprehension stays unrolled if its items are constants or views, as a loop's
        would be 64 bits wide, or copies."""
        is_view = is_array(item) and isinstance(element, ast.Name | ast.Subscript | ast.Attribute)
        if node in self._long and not is_view and is_unknown(item):
            self._lessons.loops.add(node)
            raise Retrace
        return item

    @contextmanager
    def in_loop_of(self, span: range) -> Iterator[None]:
        """Around a real loop over a constant range."""
        before = self._short_loops
        if len(span[: _SHORT_LOOP + 1]) <= _SHORT_LOOP:
            self._short_loops = [*before, current().control.ownership.count()]
        try:
            yield
        finally:
            self._short_loops = before


def _is_on_gpu() -> bool:
    return current().outside.gpu() is not None or _core.get_settings().compile.device is not None


def _layout(obj: Any) -> object:
    return len(obj) if type(obj) is list else tuple(obj) if type(obj) is dict else frozenset(obj)
