"""Scalars whose type depends on the path taken.

After `best = 100` and `if v > best: best = v`, `best` is a Python int or a `uint8`, and `best * 3`
may be 300. So such a variable has both values, and a flag that says which it is. Most code needs
only the NumPy scalar, and the compiler drops the rest.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilestitch import _core
from tilestitch._core import Kind, Value
from tilestitch._front.traced import Traced, operate, value_of, values_of, wrap

_WIDE = (np.dtype(np.int64), np.dtype(np.float64))
_COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
_WRAPPING = (operator.add, operator.sub, operator.mul, operator.neg, operator.pos)
_DIVIDING = (operator.floordiv, operator.mod, operator.rshift)
_FAILING = (*_DIVIDING, operator.truediv, operator.pow, operator.lshift)


def is_python_number(obj: object) -> bool:
    if isinstance(obj, Traced):
        return obj.value.kind is Kind.Weak
    return isinstance(obj, int | float | complex) and not isinstance(obj, np.generic)


def _select(condition: Any, yes: Any, no: Any) -> Any:
    return wrap(_core.select(*values_of([condition, yes, no])))


def _is_held(number: Any, dtype: np.dtype[Any]) -> bool:
    """Whether it is a constant that the dtype holds exactly."""
    if isinstance(number, Traced):
        return False
    held = _core.wrapped_as(value_of(number), dtype).constant()
    is_same = number == np.asarray(held).item()
    return bool(is_same or (number != number and held != held))


class Either(Traced):
    """A Python `number` where `is_python`, and else a NumPy `scalar`.

    On the Python path, `scalar` is the number in that dtype, wrapped or rounded. `value` is the
    same, but using it is an OverflowError where that has lost the number.
    """

    __slots__ = ("is_python", "number", "scalar")
    precedence = 1

    def __init__(self, scalar: Value, number: Any, is_python: Any) -> None:
        self.scalar = scalar
        self.number = number
        self.is_python = is_python
        super().__init__(self.checked(is_python, scalar.dtype))

    def checked(self, condition: Any, dtype: np.dtype[Any]) -> Value:
        """`scalar`, whose use raises where `condition` holds and `dtype` cannot hold `number`."""
        return _core.standing_for(self.scalar, value_of(condition), value_of(self.number), dtype)

    @classmethod
    def of(cls, obj: Any, dtype: np.dtype[Any]) -> "Either":
        """Any scalar, promoted to `dtype`. It adds no statement to the program."""
        if dtype.kind == "c":  # A real number keeps its own type, and an operation promotes it.
            dtype = np.finfo(dtype).dtype
        if is_python_number(obj):
            return cls(_core.wrapped_as(value_of(obj), dtype), obj, True)
        if not isinstance(obj, Either):
            return cls(_core.wrapped_as(value_of(obj), dtype), 0, False)
        if obj.scalar.dtype == dtype:
            return obj
        scalar = _core.wrapped_as(obj.scalar, dtype)
        if not obj.is_plain:
            number = _core.wrapped_as(value_of(obj.number), dtype)
            scalar = _core.select(value_of(obj.is_python), number, scalar)
        return cls(scalar, obj.number, obj.is_python)

    @property
    def is_plain(self) -> bool:
        """Whether `scalar` is the number on both paths. An int32 is held in 64 bits."""
        return self.scalar.dtype == np.int32 or _is_held(self.number, self.scalar.dtype)

    def named(self, name: str) -> Traced:
        return Either(self.scalar.named(name), self.number, self.is_python)

    def exactly(self, dtype: np.dtype[Any] | None = None) -> Value:
        own = self.scalar.dtype
        if dtype is None and self.is_plain:
            return self.checked(self.is_python, _WIDE[own.kind not in "biu"])
        if dtype is None and own == np.uint64:
            scalar = _core.item(value_of(_select(self.is_python, 0, Traced(self.scalar))))
            return value_of(_select(self.is_python, self.number, wrap(scalar)))
        wanted = _WIDE[own.kind not in "biu"] if dtype is None else dtype
        if not np.can_cast(own, wanted):
            return self.value
        # NumPy too rounds a Python number that it stores in a float, even to infinity.
        converted = Either.of(self, wanted)
        return converted.value if dtype is None or wanted.kind in "biu" else converted.scalar

    def operate(self, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        if function in _COMPARISONS and self.scalar.dtype == np.uint64 and not self.is_plain:
            # No one dtype holds both of its values.
            sides = (self.number, Traced(self.scalar))
            results = (function(*(side if x is self else x for x in operands)) for side in sides)
            return _select(self.is_python, *results)
        if any(value.dtype.kind == "c" for value in values_of(operands)):
            return Traced.operate(self, function, operands)
        if not all(is_python_number(x) or _has_dtype(x, self.scalar.dtype) for x in operands):
            return operate(function, *_beside_numpy(function, operands))
        if function in _COMPARISONS:
            return _compare(function, operands)
        return _on_both_paths(function, operands, self.scalar.dtype)


def _has_dtype(obj: object, dtype: np.dtype[Any]) -> bool:
    return isinstance(obj, Either) and obj.scalar.dtype == dtype


def either(scalar: Value, number: Any, is_python: Any) -> Any:
    """The simplest object that stands for both."""
    if not isinstance(is_python, Traced):
        return number if is_python else Traced(scalar)
    return Either(scalar, number, is_python)


def _unread(objects: Sequence[Any]) -> list[Value]:
    """Unlike `values_of`, it adds no statement, so it serves where paths have ended."""
    return [obj.value if isinstance(obj, Traced) else value_of(obj) for obj in objects]


def mixed_dtype(objects: Sequence[Any]) -> np.dtype[Any] | None:
    """The promoted dtype of scalars, if a Python number among them may suffer from it."""
    values = _unread(objects)
    kinds = {value.kind for value in values}
    has_both = {Kind.Weak, Kind.Scalar} <= kinds or any(isinstance(x, Either) for x in objects)
    dtype = _core.result_type(values)
    is_narrow = dtype not in _WIDE and dtype.kind != "c"
    return dtype if has_both and Kind.Array not in kinds and is_narrow else None


def promoted(objects: Sequence[Any]) -> list[Value]:
    """The values, with each `Either` in the dtype that they all promote to."""
    values = _unread(objects)
    dtype = _core.result_type(values)
    return [
        Either.of(obj, dtype).value if isinstance(obj, Either) else value
        for obj, value in zip(objects, values, strict=True)
    ]


def _beside_numpy(function: Callable[..., Any], operands: Sequence[Any]) -> list[Any]:
    """Beside a NumPy operand, both paths compute in one dtype."""
    values = values_of(operands)
    dtype = _core.result_type(values)
    has_array = any(value.kind is Kind.Array for value in values)

    def convert(x: Either) -> Value:
        compares_ints = function in _COMPARISONS and dtype.kind in "iu"
        if compares_ints or (x.is_plain and not (has_array and dtype == np.int32)):
            return x.exactly()
        # NumPy too rounds a Python number to a narrow float, and refuses it for a narrow integer.
        return Either.of(x, dtype).value if dtype.kind in "biu" else Either.of(x, dtype).scalar

    return [Traced(convert(x)) if isinstance(x, Either) else x for x in operands]


def ufunc_operands(operands: Sequence[Any]) -> list[Value]:
    """Beside a NumPy float, a Python number is rounded to the common dtype, even to infinity."""
    values = values_of(operands)
    if not any(isinstance(x, Either) for x in operands):
        return values
    dtype = _core.result_type(values)
    if dtype.kind in "biu" or all(isinstance(x, Either) or is_python_number(x) for x in operands):
        return values
    return [
        Either.of(x, dtype).scalar if isinstance(x, Either) else value
        for x, value in zip(operands, values, strict=True)
    ]


def _parts(operands: Sequence[Any]) -> tuple[list[Any], list[Any], Any]:
    """The operands for NumPy, those for Python, and whether Python's apply."""
    is_python: Any = True
    for x in operands:
        if isinstance(x, Either):
            is_python = x.is_python if is_python is True else is_python & x.is_python
    scalars = [Traced(x.scalar) if isinstance(x, Either) else x for x in operands]
    return scalars, [x.number if isinstance(x, Either) else x for x in operands], is_python


def _compare(function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    scalars, numbers, is_python = _parts(operands)
    if _core.result_type(values_of(operands)).kind in "biu":
        wide = [Traced(x.exactly()) if isinstance(x, Either) else x for x in operands]
        return operate(function, *wide)
    if all(x.is_plain for x in operands if isinstance(x, Either)):
        return operate(function, *scalars)
    return _select(is_python, function(*numbers), operate(function, *scalars))


def _in_python(function: Callable[..., Any], numbers: list[Any], is_python: Any) -> Any:
    """The result on Python's path, which fails on no other."""
    last = numbers[-1]
    is_safe = not isinstance(last, Traced) and last > 0 and function is not operator.pow
    if not any(isinstance(x, Traced) for x in numbers) and (function not in _FAILING or is_safe):
        result = function(*numbers) if function is not operator.lshift or last < 64 else 2**64
        if isinstance(result, float) or abs(result) < 2**63:
            return result
        numbers = [_select(is_python, x, 1) for x in numbers]
    elif function in _FAILING and not is_safe:
        keeps_last = function is operator.pow and not isinstance(last, Traced)
        numbers = [
            _select(is_python, numbers[0], 1),
            last if keeps_last else _select(is_python, last, 1),
        ]
    return _select(is_python, function(*numbers), False)


def _on_both_paths(
    function: Callable[..., Any], operands: Sequence[Any], dtype: np.dtype[Any]
) -> Any:
    scalars, numbers, is_python = _parts(operands)
    own = [x for x in operands if isinstance(x, Either)]
    starts_plainly = dtype == np.float32 and all(_is_held(x.number, np.dtype(bool)) for x in own)
    if starts_plainly and any(isinstance(x, Traced) for x in numbers):
        return operate(function, *scalars)  # As `total / n`, which need not track `total = 0.0`.
    if len(own) == 2 and dtype.kind in "iu" and dtype != np.int32:
        # Where only one is a Python int, NumPy refuses it unless it fits.
        scalars = [Traced(x.checked(x.is_python ^ is_python, dtype)) for x in own]
    is_refused = [
        dtype.kind in "iu"
        and type(x) is int
        and not np.iinfo(dtype).min <= x <= np.iinfo(dtype).max
        for x in scalars
    ]
    scalars = [
        _select(is_python, 1, x) if refused else x
        for x, refused in zip(scalars, is_refused, strict=True)
    ]
    scalar = value_of(operate(function, *scalars))
    number = _in_python(function, numbers, is_python)
    if any(is_refused) or not _agrees_by_itself(function, own, scalar.dtype):
        held = _core.wrapped_as(value_of(number), scalar.dtype)
        scalar = _core.select(value_of(is_python), held, scalar)
    result = Either(scalar, number, is_python)
    return Traced(result.value) if scalar.dtype in _WIDE else result


def _agrees_by_itself(
    function: Callable[..., Any], own: list[Either], dtype: np.dtype[Any]
) -> bool:
    """Whether NumPy's operation also gives Python's result, wrapped or rounded to `dtype`."""
    keeps_dtype = all(x.scalar.dtype == dtype for x in own)
    if dtype.kind in "iu" and keeps_dtype and function in _WRAPPING:
        return True
    if dtype == np.int32:
        return function in _DIVIDING
    return dtype.kind != "b" and all(x.is_plain for x in own)


def _clamped(
    pick: Callable[[Value, Value], Value], beats: Callable[..., Any], scalar: Value, bound: Any
) -> Value:
    """`min` or `max` with a Python int, which is not compared in 64 bits for each scalar."""
    limits = np.iinfo(scalar.dtype)
    ends = (limits.min, min(limits.max, 2**63 - 1))
    near, far = ends if beats is operator.lt else ends[::-1]
    held = _core.wrapped_as(value_of(bound), scalar.dtype)
    within = _select(beats(far, bound), Traced(scalar), Traced(pick(scalar, held)))
    return value_of(_select(beats(bound, near), Traced(held), within))


def extreme(
    pick: Callable[[Value, Value], Value], beats: Callable[..., Any], a: Any, b: Any
) -> Any:
    """Python's `min(a, b)` or `max(a, b)`, which is `b` if `beats(b, a)`."""
    dtype = mixed_dtype([a, b])
    if dtype is None:
        return wrap(pick(*promoted([a, b])))
    first, second = Either.of(a, dtype), Either.of(b, dtype)
    takes_second = wrap(_core.to_bool(value_of(operate(beats, b, a))))
    if first.is_plain and second.is_plain and dtype.kind in "iu":
        scalar = pick(first.scalar, second.scalar)
    elif dtype.kind in "iu" and not (isinstance(a, Either) or isinstance(b, Either)):
        python, numpy = (first, second) if first.is_python else (second, first)
        scalar = _clamped(pick, beats, numpy.scalar, python.number)
    else:
        scalar = _core.select(value_of(takes_second), second.scalar, first.scalar)
    if first.is_python is False or second.is_python is False:
        number = second.number if first.is_python is False else first.number
    else:
        number = _select(takes_second, second.number, first.number)
    return either(scalar, number, _select(takes_second, second.is_python, first.is_python))


class MaybeArray(Traced):
    """A scalar that is one of `arrays`, of rank 0, on some paths.

    It holds the element that they had when the paths met, so a program is refused if it could tell.
    """

    __slots__ = ("_watcher", "arrays")

    def __init__(self, value: Value, arrays: list[Value], watcher: Value | None = None) -> None:
        super().__init__(value)
        self.arrays = arrays
        self._watcher = watcher or self._new_watcher()

    def _new_watcher(self) -> Value:
        what = f"{self.label}, an array on one path and a scalar on another,"
        return _core.watcher_of(self.arrays, what)

    def named(self, name: str) -> Traced:
        return MaybeArray(self.value.named(name), self.arrays, self._watcher)

    def use(self) -> Value:
        _core.copy(self._watcher)
        return self.value

    def before_update(self) -> None:
        _core.assign(self._new_watcher(), [], value_of(0))
