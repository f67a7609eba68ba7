"""Lists, dicts and sets that change under run-time control.

All their state is in arrays, so every name for one sees each change, and paths merge them like any
container. What needs a loop is written in the language, in `composed`.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tilestitch import _core
from tilestitch._core import CompileError, ErrorKind
from tilestitch._front import forms, tree
from tilestitch._front.composed import sequences, tables
from tilestitch._front.forms import Form, number_at
from tilestitch._front.session import NeedsConstantError, current
from tilestitch._front.table import BoundMethod
from tilestitch._front.traced import RunTimeRows, Traced, exact_value, wrap


@dataclass(eq=False)
class Kind:
    """What is known of the objects that some places in the source make. A dict holds pairs."""

    python_type: type
    form: Form | None = None

    @property
    def items(self) -> Form:
        pair = forms.Record(tuple, (forms.UNKNOWN, forms.UNKNOWN))
        return self.form or (pair if self.python_type is dict else forms.UNKNOWN)


def _cell(value: int = 0) -> Traced:
    return current().call(np.full, (), value, forms.INDEX)  # type: ignore[no-any-return]


class Growing(tree.Composite):
    """Its parts are the number of entries, `OWN_PARTS - 1` more of its own, and the columns."""

    OWN_PARTS: ClassVar[int] = 1
    DIRECT: ClassVar[frozenset[str]] = frozenset(["used", "set_used", "get_at", "put_at", "admit"])
    """The methods of this class that code in the language may call."""

    def __init__(self, kind: Kind, parts: list[Any]) -> None:
        super().__init__(parts)
        self.kind = kind

    def rebuilder(self) -> Callable[[list[Any]], Any]:
        return functools.partial(type(self), self.kind)

    @property
    def python_type(self) -> type:
        return self.kind.python_type

    def _composed(self) -> dict[str, Callable[..., Any]]:
        raise NotImplementedError

    def method(self, name: str) -> Callable[..., Any] | None:
        if name in self.DIRECT:
            return getattr(self, name)  # type: ignore[no-any-return]
        function = self._composed().get(name)
        return function and functools.partial(current().call, function, self)

    def attribute(self, name: str) -> Any:
        if method := self.method(name):
            return BoundMethod(method, takes_objects=True)
        if not hasattr(self.python_type, name):
            raise AttributeError(f"{self.python_type.__name__!r} has no attribute {name!r}")
        raise NeedsConstantError(f".{name} is not supported for {self}")

    def __str__(self) -> str:
        return f"a {self.python_type.__name__} that changes at run time"

    def needs_length(self) -> NeedsConstantError:
        return NeedsConstantError(
            f"cannot unroll over {self}; use it in a `for` statement or a comprehension"
        )

    def columns(self) -> forms.Columns:
        return iter(self.parts[self.OWN_PARTS :])

    def used(self) -> Any:
        return number_at(self.parts[0], ())

    def set_used(self, count: Any) -> None:
        self.parts[0][...] = count

    def admit(self, item: Any) -> None:
        current().growth.learn(self.kind, forms.form_of(item))

    def get_at(self, position: Any) -> Any:
        return self.kind.items.get(self.columns(), position)

    def put_at(self, position: Any, item: Any, later: Any = 0) -> None:
        self.admit(item)
        self.kind.items.put(self.columns(), position, item, later)

    def as_array(self) -> Traced:
        raise TypeError(f"expected an array or a number, not a {self.python_type.__name__}")

    def rows(self) -> RunTimeRows:
        raise NotImplementedError


class GrowingList(Growing):
    DIRECT = Growing.DIRECT | {"append", "pop_last", "position", "overwrite"}

    @classmethod
    def new(cls, kind: Kind) -> "GrowingList":
        return cls(kind, [_cell(), *kind.items.columns()])

    def _composed(self) -> dict[str, Callable[..., Any]]:
        return sequences.LIST_METHODS

    def append(self, item: Any) -> None:
        count = self.used()
        self.put_at(count, item)
        self.set_used(count + 1)

    def pop_last(self) -> Any:
        count = self.used()
        current().control.check(count > 0, ErrorKind.IndexError, ["pop from empty list"])
        self.set_used(count - 1)
        return self.get_at(count - 1)

    def position(self, index: Any) -> Any:
        value = exact_value(index)
        if value.ndim or value.dtype.kind not in "biu":
            raise TypeError(f"list indices must be integers or slices, not {value.dtype}")
        index, count = wrap(_core.to_int(value)), self.used()
        message: list[Any] = [
            "list index ",
            exact_value(index),
            " is out of range for ",
            count.value,
            " items",
        ]
        current().control.check((index >= -count) & (index < count), ErrorKind.IndexError, message)
        return current().control.choose(index < 0, lambda: index + count, lambda: index)

    def overwrite(self, position: Any, item: Any) -> None:
        self.put_at(position, item, self.used() - position - 1)

    def as_array(self) -> Traced:
        return self.kind.items.as_array(self.columns(), self.used())

    def form_as_item(self) -> Form:
        return forms.list_form(self.kind.items)

    def rows(self) -> RunTimeRows:
        return RunTimeRows(self.used, self.get_at, may_change=True)


_OF_TABLES = Growing.DIRECT | {"state", "key_at", "has_integer_keys", "is_dict"}


class GrowingTable(Growing):
    """A dict or a set. Its entries are in the order of insertion, and an open table indexes them.

    Its own parts also hold how many entries are alive, the size of the table, the table, and the
    hash of each entry, which is -1 once that has been removed.
    """

    OWN_PARTS = 5
    DIRECT = _OF_TABLES | {"keys", "values", "items"}

    @classmethod
    def new(cls, kind: Kind) -> "GrowingTable":
        table, hashes = forms.new_column(forms.INDEX), forms.new_column(forms.INDEX)
        table[: tables.FIRST_SIZE] = -1
        own = [_cell(), _cell(), _cell(tables.FIRST_SIZE), table, hashes]
        return cls(kind, [*own, *kind.items.columns()])

    def _composed(self) -> dict[str, Callable[..., Any]]:
        return tables.DICT_METHODS if self.is_dict() else tables.SET_METHODS

    def is_dict(self) -> bool:
        return self.kind.python_type is dict

    def state(self) -> tuple[Traced, ...]:
        return tuple(self.parts[1 : self.OWN_PARTS])

    def admit(self, item: Any) -> None:
        if any(isinstance(leaf, Traced) and leaf.is_array for leaf in tree.leaves(item)):
            raise CompileError(f"{self} may hold only numbers and tuples of them")
        super().admit(item)

    def _keys(self) -> Any:
        return self.kind.items.parts[0] if self.is_dict() else self.kind.items  # type: ignore[union-attr]

    def key_at(self, position: Any) -> Any:
        return self._keys().get(self.columns(), position)

    def has_integer_keys(self) -> Any:
        """A bool, or tuples of them like the keys. None before there has been a key."""

        def of(form: Any) -> Any:
            is_record = isinstance(form, forms.Record)
            return tuple(map(of, form.parts)) if is_record else form.dtype.kind in "biu"

        return self.kind.form and of(self._keys())

    def keys(self) -> "Keys":
        return Keys(self.kind, self.parts)

    def values(self) -> "Values":
        return Values(self.kind, self.parts)

    def items(self) -> "Items":
        return Items(self.kind, self.parts)

    def _member_at(self, position: Any) -> Any:
        return self.key_at(position)

    def rows(self) -> RunTimeRows:
        call = current().call
        count = call(tables.compact, self)
        checked = functools.partial(call, tables.unchanged_count, self, count)
        return RunTimeRows(checked, self._member_at, may_change=True)


class View(GrowingTable):
    """Of a dict, whose parts it shares."""

    DIRECT = _OF_TABLES

    def _composed(self) -> dict[str, Callable[..., Any]]:
        return tables.VIEW_METHODS


class Keys(View):
    python_type: type = type({}.keys())

    def _composed(self) -> dict[str, Callable[..., Any]]:
        return tables.KEYS_METHODS


class Values(View):
    python_type: type = type({}.values())

    def _member_at(self, position: Any) -> Any:
        return self.get_at(position)[1]


class Items(View):
    python_type: type = type({}.items())

    def _member_at(self, position: Any) -> Any:
        return self.get_at(position)


class Finished(tree.Composite):
    """One that the function returns: arrays of what it holds, of which each call makes it anew."""

    def __init__(self, source: Growing) -> None:
        if isinstance(source, View):
            raise CompileError(f"{source} cannot be returned; make a list of it")
        self.kind = source.kind
        if isinstance(source, GrowingTable):
            current().call(tables.reindex, source)
        super().__init__(self.kind.items.exported(source.columns(), source.used()))

    def rebuilder(self) -> Callable[[list[Any]], Any]:
        python_type, form = self.kind.python_type, self.kind.items

        def rebuild(arrays: list[Any]) -> Any:
            if not hasattr(arrays[0], "shape"):
                raise TypeError(f"a {python_type.__name__} has a length known only at run time")
            return python_type(form.imported(iter(arrays)))

        return rebuild
