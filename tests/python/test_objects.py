"""The user's classes behave as in Python, and each call makes its own results."""

import collections
import dataclasses
import functools

import numpy as np
import pytest
from conformance import agree

import tilestitch as ts

pytestmark = pytest.mark.usefixtures("interpreting")
X = np.arange(1.0, 5)


class Vector:
    __array_ufunc__ = None

    def __init__(self, v):
        self.v = v

    def __add__(self, other):
        return Vector(self.v + other.v) if isinstance(other, Vector) else NotImplemented

    def __rmul__(self, other):
        return Vector(self.v * other + 1)

    def __gt__(self, other):
        return self.v.sum() > other

    def __eq__(self, other):
        return self.v.sum() == other

    def __getitem__(self, index):
        return self.v[index].copy()

    def __setitem__(self, index, value):
        self.v[index] = value

    @property
    def clipped(self):
        return self.v

    @clipped.setter
    def clipped(self, value):
        self.v[...] = np.minimum(value, 5)


class Shift(Vector):
    def __radd__(self, other):
        return Vector(other.v - self.v)


class Offset:
    def __radd__(self, other):
        return other.v + 100


@pytest.mark.parametrize(
    "f",
    [
        lambda x: Vector(x) + Offset(),
        lambda x: (Vector(x) + Shift(x * 3)).v,
        lambda x: (x * Vector(x)).v,
        lambda x: (x[0] * Vector(x)).v,
        lambda x: 3 < Vector(x),  # noqa: SIM300
        lambda x: bool(Vector(x) != 10),
        lambda x: bool(10 == Vector(x)),  # noqa: SIM300
    ],
)
def test_operators_are_chosen_as_in_python(f):
    agree(f, X)


def test_an_operator_that_numpy_would_apply_to_each_element_is_refused():
    with pytest.raises(ts.CompileError, match="set `__array_ufunc__ = None`"):
        ts.jit(lambda x: x + Offset())(X)


def test_an_augmented_assignment_calls_the_setter():
    def f(x):
        vector = Vector(x)
        vector[1:3] += 1
        vector.clipped *= 2

    agree(f, X)


def test_a_setter_may_store_the_array_that_is_there():
    class Holder:
        def __init__(self):
            self._w, self._table = X.copy(), {"w": X.copy()}

        @property
        def w(self):
            return self._w

        @w.setter
        def w(self, value):
            self._w = value

        def __getitem__(self, key):
            return self._table[key]

        def __setitem__(self, key, value):
            self._table[key] = value

    @ts.jit
    def f(holder):
        holder.w += 1
        holder["w"] += 2

    f(holder := Holder())
    assert (holder.w[0], holder["w"][0]) == (2, 3)


def test_a_number_with_its_own_operators_keeps_them():
    class Decibels(float):
        def __mul__(self, other):
            return other * 10 ** (float(self) / 10)

    agree(lambda x, gain: gain * x, X, Decibels(20))


@pytest.mark.parametrize("f", [np.sum, np.asarray, lambda c: X + c, lambda c: np.stack([c, X])])
def test_a_sequence_with_a_say_in_numpy_is_refused(f):
    class Column(list):
        def sum(self, **_):
            return 0

    with pytest.raises(TypeError, match="column is a Column"):
        ts.jit(lambda column: f(column))(Column([1, 2, 3, 4]))


def test_is_of_a_container_that_depends_on_the_path_is_refused():
    def f(x):
        a, b = [x], [-x]
        return (a if x[0] > 0 else b) is a

    with pytest.raises(ts.CompileError, match="`is` cannot tell"):
        ts.jit(f)(X)


def test_results_share_nothing_that_can_change():
    @dataclasses.dataclass(slots=True)
    class State:
        y: np.ndarray
        counts: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(4))
        log: list = dataclasses.field(default_factory=list)

    class Pair:
        __slots__ = ("__dict__", "y")

        def __init__(self, y):
            self.y, self.names = y, {"a"}

    f = ts.jit(lambda x: (State(x + 1), Pair(x + 2)))
    state, pair = f(X)
    state.counts += 1
    state.log.append(1)
    pair.names.add("b")
    state, pair = f(X)
    assert (state.counts.sum(), state.log, pair.names, pair.y[0]) == (0, [], {"a"}, 3)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: {"a": x}.values(),
        lambda x: x.sum,
        lambda x: [x].append,
        lambda x: functools.partial(np.add, x),
        lambda x: Vector(lambda: x),
        lambda x: Vector(x).__add__,
        lambda x: range(int(x[0])),
    ],
)
def test_a_result_that_would_hold_a_stand_in_is_refused(f):
    with pytest.raises(ts.CompileError, match="the result may hold"):
        ts.jit(f)(X)


def test_a_result_may_hold_objects_from_outside():
    f = ts.jit(lambda thing: (thing, np.sum, len, np.float32, Vector))
    for thing in (Offset(), Offset()):
        assert f(thing) == (thing, np.sum, len, np.float32, Vector)


def test_a_returned_container_keeps_its_class_and_attributes():
    @dataclasses.dataclass
    class Config:
        k: int = 1

    f, extended = ts.jit(lambda obj: obj), Config()
    extended.note = "more"
    assert f(Config()) == Config()
    assert f(extended).note == "more"
    assert f(collections.defaultdict(list, a=1))["b"] == []
