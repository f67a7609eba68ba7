"""Run-time arrays and scalars, as the interpreted function sees them."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from tilestitch import _core
from tilestitch._core import Kind, Ufunc, Value
from tilestitch._front import tree
from tilestitch._front.session import NeedsConstantError, current

Number = int | float | complex | np.generic

UFUNC_OF_OPERATOR: dict[Callable[..., Any], Ufunc] = {
    operator.add: Ufunc.add,
    operator.sub: Ufunc.subtract,
    operator.mul: Ufunc.multiply,
    operator.truediv: Ufunc.divide,
    operator.floordiv: Ufunc.floor_divide,
    operator.mod: Ufunc.remainder,
    operator.pow: Ufunc.power,
    operator.and_: Ufunc.bitwise_and,
    operator.or_: Ufunc.bitwise_or,
    operator.xor: Ufunc.bitwise_xor,
    operator.lshift: Ufunc.left_shift,
    operator.rshift: Ufunc.right_shift,
    operator.eq: Ufunc.equal,
    operator.ne: Ufunc.not_equal,
    operator.lt: Ufunc.less,
    operator.le: Ufunc.less_equal,
    operator.gt: Ufunc.greater,
    operator.ge: Ufunc.greater_equal,
    operator.neg: Ufunc.negative,
    operator.pos: Ufunc.positive,
    operator.invert: Ufunc.invert,
    operator.abs: Ufunc.absolute,
}


class Traced:
    """A builder value. It has Python's operators, so that `sum` and the like work on it.

    Whatever would need its contents now raises, so that nothing is computed from a stand-in.
    """

    __slots__ = ("value",)
    __array_ufunc__ = None
    precedence = 0
    """Of two operands, the one with the higher carries an operator out."""

    def __init__(self, value: Value) -> None:
        self.value = value

    @property
    def is_array(self) -> bool:
        return self.value.kind is Kind.Array

    @property
    def label(self) -> str:
        return self.value.name or "this value"

    def python_type(self) -> type:
        """The type that it has when the plain function runs."""
        if self.is_array:
            return np.ndarray
        scalar_type: type = self.value.dtype.type
        return type(scalar_type().item()) if self.value.kind is Kind.Weak else scalar_type

    def named(self, name: str) -> "Traced":
        return Traced(self.value.named(name))

    def use(self) -> Value:
        """The value, for an operation that reads it now."""
        return self.value

    def exactly(self, dtype: np.dtype[Any] | None = None) -> Value:
        """The same, where only the number counts, or where it is about to become a `dtype`."""
        return self.use()

    def operate(self, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        return wrap(_core.operate(UFUNC_OF_OPERATOR[function], values_of(operands)))

    def before_update(self) -> None:
        """Called when it is the target of an augmented assignment."""

    def length(self) -> Any:
        if self.value.ndim == 0:
            raise TypeError(f"{self.label} has no axes, so it has no length")
        return wrap(self.value.shape()[0])

    def __getitem__(self, index: object) -> Any:
        return wrap(_core.subscript(self.value, index_of(index)))

    def __setitem__(self, index: object, value: object) -> None:
        _core.assign(self.value, index_of(index), value_as(value, self.value.dtype))

    def __iter__(self) -> Iterator[Any]:
        length = self.length()
        if isinstance(length, Traced):
            raise NeedsConstantError(
                f"cannot unroll over {self.label}, whose length is known only at run time; write "
                "`for i in range(len(...))` and index it"
            )
        return (self[i] for i in range(length))

    def __reversed__(self) -> Iterator[Any]:
        backwards: Traced = self[::-1]
        return iter(backwards)

    def _constant(self) -> Any:
        number = self.value.constant()
        if number is None:
            raise NeedsConstantError(
                f"{self.label} is known only at run time, but a constant is needed here. Loop "
                "with `ts.unroll(n)` to index a list or tuple, name a scalar argument in "
                "`static`, or leave an axis out of `dynamic`."
            )
        return number

    def __bool__(self) -> bool:
        return bool(self._constant())

    def __index__(self) -> int:
        return operator.index(self._constant())

    def __float__(self) -> float:
        return float(self._constant())

    def __hash__(self) -> int:
        return hash(self._constant())

    def __repr__(self) -> str:
        return str(self._constant())

    def __format__(self, specification: str) -> str:
        return format(self._constant(), specification)


def _add_operators() -> None:
    for function in (*UFUNC_OF_OPERATOR, operator.matmul):
        name = function.__name__.rstrip("_")
        setattr(Traced, f"__{name}__", lambda *operands, f=function: operate(f, *operands))
        if hasattr(np.ndarray, f"__r{name}__"):
            setattr(Traced, f"__r{name}__", lambda a, b, f=function: operate(f, b, a))


_add_operators()


@dataclass(frozen=True)
class RunTimeRange:
    """A `range` whose bounds are known only at run time."""

    start: Any
    stop: Any
    step: Any

    def length(self) -> Any:
        return wrap(
            _core.greater_of(value_of(-((self.start - self.stop) // self.step)), value_of(0))
        )

    def __getitem__(self, index: object) -> Any:
        raise _core.CompileError("a run-time range cannot be indexed; give it other bounds")

    def __iter__(self) -> NoReturn:
        raise NeedsConstantError(
            "cannot unroll over a range whose bounds are known only at run time; use it directly "
            "in a `for` statement, or make its bounds constant with `static`"
        )


class Rows:
    """A `zip` or `enumerate` of arrays and ranges, which can also give any item by position."""

    def __init__(self, positions: range, row: Callable[[Any], Any]) -> None:
        self.left = positions
        self.row = row

    def __iter__(self) -> "Rows":
        return self

    def __next__(self) -> Any:
        if not self.left:
            raise StopIteration
        position, self.left = self.left[0], self.left[1:]
        return self.row(position)


@dataclass(eq=False)
class RunTimeRows:
    """An iterator whose length is known only at run time. Only one real loop can go through it."""

    count: Callable[[], Any]
    row: Callable[[Any], Any]
    may_change: bool = False
    """Whether the loop may change the count, as by appending to the list."""


def wrap(value: Value) -> Any:
    """A Python number where the value is a known one, else a `Traced`."""
    number = value.constant() if value.kind is Kind.Weak else None
    return Traced(value) if number is None else number


def named(obj: object, name: str) -> object:
    """The same object, under the name that error messages will use."""
    return obj.named(name) if isinstance(obj, Traced) else obj


def is_array(obj: object) -> bool:
    return isinstance(obj, Traced) and obj.is_array


def contains_traced(obj: object) -> bool:
    return any(isinstance(leaf, Traced) for leaf in tree.leaves(obj))


def is_unknown(obj: object) -> bool:
    """Whether it holds a value that is known only at run time."""
    leaves = tree.leaves(obj)
    return any(isinstance(leaf, Traced) and leaf.value.constant() is None for leaf in leaves)


def value_of(obj: object) -> Value:
    """The builder value of anything that NumPy would take as an array."""
    if isinstance(obj, Traced):
        return obj.use()
    if isinstance(obj, Number):
        return current().flow.adopt(_core.literal(obj, not isinstance(obj, np.generic)))
    if isinstance(obj, list | tuple) and contains_traced(obj):
        return _core.stack(values_of(obj), 0)
    if isinstance(obj, list | tuple | range):
        return current().outside.constant_array(np.asarray(obj)).value
    raise TypeError(f"expected an array or a number, not {type(obj).__name__}")


def value_as(obj: object, dtype: np.dtype[Any]) -> Value:
    """The same for what is about to become a `dtype`. The numbers of a list go straight to it."""
    if not isinstance(obj, list | tuple | range):
        return obj.exactly(dtype) if isinstance(obj, Traced) else value_of(obj)
    if not contains_traced(obj):
        return current().outside.constant_array(np.asarray(obj, dtype)).value
    parts = []
    for item in obj:
        given = value_as(item, dtype)
        parts.append(_core.empty(current().flow, given.shape(), dtype))
        _core.assign(parts[-1], [_core.Dots()], given)
    return _core.stack(parts, 0)


def exact_value(obj: object) -> Value:
    """The same where only the number counts, and not its type, as in an index."""
    return obj.exactly() if isinstance(obj, Traced) else value_of(obj)


def values_of(objects: Any) -> list[Value]:
    return [value_of(obj) for obj in objects]


def optional_value(obj: object) -> Value | None:
    return None if obj is None else value_of(obj)


def index_of(index: object) -> list[Value | _core.Slice | _core.NewAxis | _core.Dots]:
    return [_index_item(item) for item in (index if isinstance(index, tuple) else [index])]


def is_basic_index(index: object) -> bool:
    """Whether NumPy gives a view for it, and not a copy."""
    items = index if isinstance(index, tuple) else [index]
    kinds = (item.python_type() if isinstance(item, Traced) else type(item) for item in items)
    return not any(
        issubclass(kind, np.ndarray | list | tuple | range | bool | np.bool) for kind in kinds
    )


def _index_item(item: object) -> Value | _core.Slice | _core.NewAxis | _core.Dots:
    if item is None:
        return _core.NewAxis()
    if item is Ellipsis:
        return _core.Dots()
    if isinstance(item, slice):
        bounds = (item.start, item.stop, item.step)
        return _core.Slice(*(None if bound is None else exact_value(bound) for bound in bounds))
    if isinstance(item, list | tuple) and not item:
        return _core.empty(current().flow, [value_of(0)], np.dtype(np.int64))
    return exact_value(item)


def operate(function: Callable[..., Any], *operands: object) -> Any:
    """One of Python's operators, where an operand is traced."""
    if function is operator.matmul:
        first, second = values_of(operands)
        return wrap(_core.matmul(first, second, None))
    scalars = [operand for operand in operands if isinstance(operand, Traced)]
    if any(isinstance(operand, list | tuple) for operand in operands) and not any(
        scalar.is_array for scalar in scalars
    ):
        raise NeedsConstantError(
            "a list or tuple cannot be combined with a run-time scalar; make it an array with "
            "`np.array` or `np.full`"
        )
    first_to_act = max(scalars, key=lambda x: x.precedence)
    return first_to_act.operate(function, operands)


def operate_in_place(function: Callable[..., Any], target: Traced, operand: object) -> None:
    given = operand.exactly(target.value.dtype) if isinstance(operand, Traced) else None
    operands = [target.value, given or value_of(operand)]
    if function is operator.matmul:
        _core.assign_result(target.value, _core.matmul(operands[0], operands[1], None))
    else:
        _core.call(UFUNC_OF_OPERATOR[function], operands, target.value, None)
