"""What the items of a list, dict or set have in common, and how they lie in columns.

A column is a reservation: an array of one axis that takes memory only as far as it is written.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilestitch import _core
from tilestitch._core import CompileError, ErrorKind, Kind
from tilestitch._front import tree
from tilestitch._front.either import Either
from tilestitch._front.session import NeedsConstantError, current
from tilestitch._front.traced import Number, Traced, is_array, value_of, values_of, wrap

Columns = Iterator[Traced]
INDEX = np.dtype(np.int64)


class UnlikeError(NeedsConstantError):
    """Items that no columns can hold."""


def new_column(dtype: np.dtype[Any]) -> Traced:
    length = _core.RESERVED_BYTES // dtype.itemsize
    return Traced(_core.empty(current().flow, values_of([length]), dtype).named("a list"))


def number_at(column: Traced, position: Any) -> Any:
    """As a Python number."""
    return wrap(_core.item(column[position].value))


def _check_room(end: Any, room: int) -> None:
    message = [f"a list, dict or set would pass {_core.RESERVED_BYTES} bytes"]
    current().control.check(end <= room, ErrorKind.MemoryError, message)


def fresh_copy(source: Traced, shape: Any) -> Traced:
    """Its lengths are not those of a slice, so they broadcast."""
    result = Traced(_core.empty(current().flow, values_of(shape), source.value.dtype))
    result[...] = Traced(_core.reshape(source.value, result.value.shape()))
    return result


def _shift(column: Traced, ends: Traced, to: Any) -> None:
    """Moves the elements between the first and the last of `ends`, and `ends` with them."""
    first, last = number_at(ends, 0), number_at(ends, -1)

    def move() -> None:
        _check_room(to + last - first, column.length())
        column[to : to + last - first] = fresh_copy(column[first:last], [last - first])
        ends[...] = ends + (to - first)

    current().control.choose(first != to, move, lambda: None)


@dataclass(frozen=True)
class Scalar:
    dtype: np.dtype[Any]
    is_weak: bool

    def join(self, other: "Scalar") -> "Scalar":
        """As `np.array` would promote them."""
        dtypes = (np.dtype(np.float32) if d.kind == "V" else d for d in (self.dtype, other.dtype))
        dtype = self.dtype if self.dtype == other.dtype else np.result_type(*dtypes)
        return Scalar(dtype, self.is_weak and other.is_weak)

    def columns(self) -> list[Traced]:
        return [new_column(self.dtype)]

    def put(self, columns: Columns, position: Any, item: Any, later: Any) -> None:
        column = next(columns)
        _check_room(position + 1, column.length())
        column[position] = item

    def get(self, columns: Columns, position: Any) -> Any:
        column = next(columns)
        return number_at(column, position) if self.is_weak else column[position]

    def as_array(self, columns: Columns, count: Any) -> Traced:
        return fresh_copy(next(columns)[:count], [count])

    def exported(self, columns: Columns, count: Any) -> list[Traced]:
        return [self.as_array(columns, count)]

    def imported(self, arrays: Iterator[Any]) -> list[Any]:
        array = next(arrays)
        return array.tolist() if self.is_weak else list(np.asarray(array))


@dataclass(frozen=True)
class Array:
    """Its elements lie end to end. If a length is None, columns of ends and of lengths follow."""

    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]
    items: "Form | None" = None
    """If it stands for a list, what that holds."""

    @property
    def is_ragged(self) -> bool:
        return None in self.shape

    def join(self, other: "Array") -> "Array":
        if len(self.shape) != len(other.shape) or (self.items is None) != (other.items is None):
            raise UnlikeError("its arrays have different numbers of axes")
        if self.items is None and self.dtype != other.dtype:
            raise UnlikeError(f"its arrays are of {self.dtype} and of {other.dtype}")
        shape = tuple(a if a == b else None for a, b in zip(self.shape, other.shape, strict=True))
        dtype = Scalar(self.dtype, False).join(Scalar(other.dtype, False)).dtype
        return Array(dtype, shape, join(self.items, other.items))

    def columns(self) -> list[Traced]:
        lengths = [new_column(INDEX) for _ in range(self.is_ragged + self.shape.count(None))]
        if lengths:
            lengths[0][0] = 0
        return [new_column(self.dtype), *lengths]

    def _rows(self, column: Traced) -> Traced:
        size = math.prod(self.shape)  # type: ignore[arg-type]
        count = column.length() // max(size, 1)
        return Traced(_core.reshape(column[: count * size].value, values_of([count, *self.shape])))

    def put(self, columns: Columns, position: Any, item: Any, later: Any) -> None:
        """`later` items follow it, which may have to move."""
        for part in tree.leaves(item):
            if is_array(part):
                _core.forbid_changes(part.value, f"{part.label}, in a list,")  # type: ignore[attr-defined]
        array, column = current().call(np.asarray, item), next(columns)
        if not self.is_ragged:
            _check_room(position + 1, self._rows(column).length())
            self._rows(column)[position] = array
            return
        ends = next(columns)
        start = number_at(ends, position)
        stop = start + wrap(array.value.size())
        _check_room(stop, column.length())
        _check_room(position + 2, ends.length())
        if isinstance(later, Traced) or later:
            _shift(column, ends[position + 1 : position + later + 2], stop)
        ends[position + 1] = stop
        for known, length in zip(self.shape, array.value.shape(), strict=True):
            if known is None:
                next(columns)[position] = wrap(length)
        column[start:stop] = Traced(_core.ravel(_core.copy(array.value)))

    def get(self, columns: Columns, position: Any) -> Any:
        column = next(columns)
        if self.is_ragged:
            ends = next(columns)
            shape = [number_at(next(columns), position) if n is None else n for n in self.shape]
            elements = column[number_at(ends, position) : number_at(ends, position + 1)]
        else:
            elements, shape = self._rows(column)[position], list(self.shape)
        item: Any = fresh_copy(elements, shape)
        if self.items is not None:
            item = current().growth.list_of(item, self.items)
        for part in tree.leaves(item):
            _core.forbid_changes(part.value, "an item of a list")  # type: ignore[attr-defined]
        return item

    def joined(self, columns: Columns, count: Any, *, stacks: bool) -> Traced:
        """Along a new first axis, or else along their own."""
        column = next(columns)
        if not self.is_ragged:
            first, *rest = self.shape if self.shape else (1,)
            lead = [count, *self.shape[:1]] if stacks else [count * first]
            return fresh_copy(self._rows(column)[:count], [*lead, *rest])
        call, ends, shape = current().call, next(columns), [count] * stacks
        for axis, known in enumerate(self.shape):
            lengths = next(columns)[:count] if known is None else None
            if axis == 0 and not stacks:
                shape.append(count * known if lengths is None else call(int, call(np.sum, lengths)))
            elif lengths is None:
                shape.append(known)
            else:
                shape.append(call(int, call(np.max, lengths, initial=0)))
                message = [f"the arrays of a list differ in length along axis {axis}"]
                is_even = call(np.all, lengths == shape[-1])
                current().control.check(is_even, ErrorKind.ValueError, message)
        return fresh_copy(column[: number_at(ends, count)], shape)

    def as_array(self, columns: Columns, count: Any) -> Traced:
        return self.joined(columns, count, stacks=True)

    def exported(self, columns: Columns, count: Any) -> list[Traced]:
        if not self.is_ragged:
            return [self.as_array(columns, count)]
        column, ends = next(columns), next(columns)
        total = number_at(ends, count)
        lengths = [fresh_copy(next(columns)[:count], [count]) for n in self.shape if n is None]
        return [fresh_copy(column[:total], [total]), *lengths]

    def imported(self, arrays: Iterator[Any]) -> list[Any]:
        elements = next(arrays)
        if self.is_ragged:
            lengths = [next(arrays).tolist() if n is None else n for n in self.shape]
            count = next(len(n) for n in lengths if isinstance(n, list))
            shapes = [[n[i] if isinstance(n, list) else n for n in lengths] for i in range(count)]
            ends = np.cumsum([0, *map(math.prod, shapes)]).tolist()
            found = [elements[ends[i] : ends[i + 1]].reshape(shapes[i]) for i in range(count)]
        else:
            found = [elements[i, ...] for i in range(len(elements))]
        return found if self.items is None else [_listed(array, self.items) for array in found]


def _listed(array: Any, items: "Form") -> list[Any]:
    if isinstance(items, Array) and items.items is not None:
        return [_listed(row, items.items) for row in array]
    return items.imported(iter([array]))


@dataclass(frozen=True)
class Record:
    """A tuple or a named tuple, or a list of a few items that never changes."""

    python_type: Any
    parts: tuple["Form", ...]

    def join(self, other: "Record") -> "Record":
        if self.python_type is not other.python_type or len(self.parts) != len(other.parts):
            raise UnlikeError("its tuples have different lengths or classes")
        return Record(self.python_type, tuple(map(join, self.parts, other.parts)))  # type: ignore[arg-type]

    def columns(self) -> list[Traced]:
        return [column for part in self.parts for column in part.columns()]

    def _make(self, parts: Any) -> Any:
        return list(parts) if self.python_type is list else tuple.__new__(self.python_type, parts)

    def put(self, columns: Columns, position: Any, item: Any, later: Any) -> None:
        if self.python_type is list:
            current().control.ownership.freeze(item)
        for part, value in zip(self.parts, item, strict=True):
            part.put(columns, position, value, later)

    def get(self, columns: Columns, position: Any) -> Any:
        item = self._make([part.get(columns, position) for part in self.parts])
        if self.python_type is list:
            current().control.ownership.freeze(item)
        return item

    def as_array(self, columns: Columns, count: Any) -> Traced:
        return Traced(_core.stack([part.as_array(columns, count).value for part in self.parts], 1))

    def exported(self, columns: Columns, count: Any) -> list[Traced]:
        return [array for part in self.parts for array in part.exported(columns, count)]

    def imported(self, arrays: Iterator[Any]) -> list[Any]:
        parts = [part.imported(arrays) for part in self.parts]
        return list(map(self._make, zip(*parts, strict=True)))


Form = Scalar | Array | Record
UNKNOWN = Scalar(np.dtype(float), True)
"""Stands in for the form of a list that has had no item yet, as `np.array([])` does."""


def join(a: Form | None, b: Form | None) -> Form | None:
    if a is None or b is None:
        return a or b
    if type(a) is not type(b):
        raise UnlikeError("it mixes numbers, tuples and arrays")
    return a.join(b)  # type: ignore[arg-type]


def form_of(item: Any) -> Form:
    if isinstance(item, Either):
        return form_of(item.number).join(Scalar(item.scalar.dtype, False))  # type: ignore[arg-type]
    if isinstance(item, Number) or (isinstance(item, Traced) and not item.is_array):
        value = item.value if isinstance(item, Traced) else value_of(item)
        return Scalar(value.dtype, value.kind is Kind.Weak)
    if isinstance(item, Traced):
        lengths = (length.constant() for length in item.value.shape())
        return Array(item.value.dtype, tuple(lengths))  # type: ignore[arg-type]
    if (type(item) in (tuple, list) or tree.is_named_tuple(item)) and item:
        return Record(type(item), tuple(map(form_of, item)))
    if hasattr(item, "form_as_item"):
        return item.form_as_item()  # type: ignore[no-any-return]
    raise UnlikeError(f"it holds a {type(item).__name__}, and not numbers, tuples or arrays")


def list_form(items: Form) -> Array:
    """That of a list whose length is known only at run time, as the item of another."""
    if isinstance(items, Record):
        raise CompileError("a list of lists that change at run time cannot hold tuples; use arrays")
    return Array(items.dtype, (None, *getattr(items, "shape", ())), items)
