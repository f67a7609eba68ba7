"""Whatever Python state a function reads, a call after it has changed gives the new result.

A case gives a function of one array, and then changes. Each must alter the plain result.
"""

import abc
import builtins
import collections
import dataclasses
import enum
import fractions
import functools
import gc
import itertools
import operator
import os
import types
import typing
import weakref

import numpy as np
import pytest
from conformance import flatten

import tilestitch as ts

pytestmark = pytest.mark.usefixtures("interpreting")
X = np.arange(1.0, 5)
CASES = []


def case(make):
    CASES.append(make)


def setting(obj, name, value):
    return lambda: setattr(obj, name, value)


def storing(container, key, value):
    return lambda: operator.setitem(container, key, value)


def state():
    """A number that a method can read, and a change to it."""
    cell = types.SimpleNamespace(k=2)
    return cell, setting(cell, "k", 3)


@case
def bound_methods_of_containers():
    table, numbers, members = {"a": 1.0}, [1, 2], {1}
    get, at, index, has, size = (
        table.get,
        table.__getitem__,
        numbers.index,
        members.__contains__,
        numbers.__len__,
    )
    return (
        lambda x: x * get("a") + get("b", 5) + at("a") + index(2) + 10 * has(2) + 100 * size(),
        storing(table, "a", 2.0),
        storing(table, "b", X),
        numbers.reverse,
        lambda: members.add(2),
        lambda: numbers.append(3),
    )


@case
def a_bound_method_of_an_array():
    w = np.ones(4)
    total = w.sum
    return lambda x: x * total(), lambda: w.fill(2)


@case
def the_environment():
    def f(x):
        k = float(os.environ.get("A_GAIN", "1")) + int(os.getenv("A_SHIFT", "0"))
        return x * k + (len(os.environ["A_GAIN"]) if "A_GAIN" in os.environ else 0)

    return (
        f,
        storing(os.environ, "A_GAIN", "2.5"),
        storing(os.environ, "A_SHIFT", "1"),
        lambda: (os.environ.pop("A_GAIN"), os.environ.pop("A_SHIFT")),
    )


@case
def a_deque():
    recent = collections.deque([X, X * 2], maxlen=3)
    return (
        lambda x: sum(recent) / len(recent) + recent[-1] + np.stack(recent).max(axis=0) + x,
        lambda: recent.append(X * 5),
        lambda: recent.append(X * 7),
    )


@case
def other_mappings():
    base = {"k": 1}
    chain, proxy = collections.ChainMap({}, base), types.MappingProxyType(base)
    counter, user = collections.Counter(), collections.UserDict(k=1)
    return (
        lambda x: (
            x * chain["k"] + sum(proxy.values()) + counter["n"] + user.get("k") + dict(**user)["k"]
        ),
        storing(chain, "k", 5),
        storing(base, "j", 5),
        lambda: counter.update("nn"),
        storing(user, "k", 4),
    )


@case
def subclasses_of_containers():
    class Weights(list):
        pass

    class Settings(dict):
        __getattr__ = dict.__getitem__

        def __getitem__(self, key):
            return super().__getitem__(key) * 2

    weights, settings = Weights([1, 2, 3, 4]), Settings(k=1, j=1)
    return (
        lambda x: x * weights + weights[1] + settings.k + settings["j"] + x[weights[:2]].sum(),
        storing(weights, 3, 9),
        storing(weights, 0, 0),
        storing(settings, "k", 3),
        storing(settings, "j", 3),
    )


@case
def equal_values_of_other_types():
    cell = types.SimpleNamespace(members={1}, table={(1,): 0}, span=range(0))
    return (
        lambda x: [*cell.members, *next(iter(cell.table)), cell.span.start],
        setting(cell, "members", {1.0}),
        setting(cell, "table", {(1.0,): 0}),
        setting(cell, "span", range(2, 2)),
    )


@case
def the_code_of_a_function():
    def helper(x):
        return x + 1

    def f(x):
        return helper(x)

    def other(x):
        return x + 2

    def another(x):
        return helper(x) * 2

    return f, setting(helper, "__code__", other.__code__), setting(f, "__code__", another.__code__)


@case
def closures_of_one_code():
    def scaling(k, j=1):
        return lambda x, j=j: x * k + j + X

    cell = types.SimpleNamespace(step=scaling(1))
    last = scaling(3, 2)
    moved = types.FunctionType(last.__code__, {"X": 9}, None, (2,), last.__closure__)
    steps = (scaling(2), scaling(X), scaling(X, 2), last, moved)
    return lambda x: cell.step(x), *(setting(cell, "step", step) for step in steps)


@case
def the_defaults_of_the_jitted_function():
    def f(x, k=1, *, j=1):
        return x * k + j

    return f, setting(f, "__defaults__", (2,)), storing(f.__kwdefaults__, "j", 5)


@case
def a_name_in_builtins():
    builtins.A_GAIN = 2
    return lambda x: x * A_GAIN, setting(builtins, "A_GAIN", X)  # noqa: F821


@case
def members_of_a_class():
    class Base:
        def shift(self, x):
            return x + 1

    class Middle(Base):
        pass

    class Layer(Middle):
        gain = 2

        @property
        def twice(self):
            return self.gain * 2

        @staticmethod
        def one():
            return 1

        def shift(self, x):
            return super().shift(x) * self.twice + self.one()

    class Other(Layer):
        gain = 11

    layer = Layer()
    return (
        lambda x: layer.shift(x) + Layer().shift(x),
        setting(Layer, "gain", 3),
        setting(layer, "gain", 4),
        setting(Layer, "twice", property(lambda self: self.gain * 5)),
        setting(Layer, "one", staticmethod(lambda: 7)),
        setting(Middle, "shift", lambda self, x: x - 1),
        lambda: delattr(layer, "gain"),
        setting(layer, "__class__", Other),
        setting(Layer, "__init__", lambda self: object.__setattr__(self, "gain", 6)),
    )


@case
def special_methods_that_come_and_go():
    class Thing:
        def __add__(self, x):
            return x + 1

    thing = Thing()

    def f(x):
        total = thing
        total += x
        return total * (2 if thing else 3)

    return (
        f,
        setting(Thing, "__add__", lambda self, x: x + 2),
        setting(Thing, "__iadd__", lambda self, x: x + 3),
        setting(Thing, "__len__", lambda self: 0),
        setting(Thing, "__bool__", lambda self: True),
    )


@case
def the_instance_of_a_bound_method():
    @dataclasses.dataclass
    class Layer:
        w: np.ndarray

        def forward(self, x, k=1):
            return x * self.w * k

        doubled = functools.partialmethod(forward, k=2)

    class Point(typing.NamedTuple):
        w: np.ndarray

        def forward(self, x):
            return x * self.w

    layer = Layer(X.copy())
    cell = types.SimpleNamespace(step=layer.forward)
    return (
        lambda x: cell.step(x) + layer.doubled(x),
        setting(layer, "w", X * 2),
        setting(cell, "step", Layer(X * 3).forward),
        setting(cell, "step", Point(X * 4).forward),
    )


@case
def a_partial():
    table = {"k": 1}
    step = functools.partial(lambda given, x, j: x * given["k"] + j, table, j=1)
    return lambda x: step(x), storing(table, "k", 2), storing(step.keywords, "j", 2)


@case
def a_cached_function():
    cell, change = state()

    @functools.lru_cache
    def table(n):
        return np.arange(n) * cell.k

    return (
        lambda x: x + table(len(x)),
        lambda: (change(), table.cache_clear()),
        lambda: table(4).fill(1),
    )


@case
def a_cached_property():
    @dataclasses.dataclass
    class Layer:
        w: np.ndarray

        @functools.cached_property
        def total(self):
            return self.w.sum()

    layer = Layer(X.copy())

    def made_inside(x):
        made = Layer(x + 1)
        before = made.total
        made.w[0] = 100
        return made.total - before

    return lambda x: x * layer.total + made_inside(x), setting(layer, "total", 2.0)


@case
def a_wrapper_that_poses_as_numpy():
    cell, change = state()

    @functools.wraps(np.sqrt)
    def root(a):
        return a * cell.k

    root.__module__ = "numpy"
    return lambda x: x * root(4.0), change


@case
def single_dispatch():
    @functools.singledispatch
    def scale(x):
        return x * 2

    return lambda x: x * scale(3), lambda: scale.register(int, lambda k: k * 5)


@case
def methods_of_an_enum():
    cell, change = state()

    class Mode(enum.Enum):
        FAST = (1,)

        def __mul__(self, other):
            return other * cell.k

        @classmethod
        def _missing_(cls, value):
            return cls.FAST

    return lambda x: Mode(7) * x + Mode["FAST"].value[0] + len(Mode), change


@case
def a_number_with_attributes():
    class Length(float):
        pass

    first, second = Length(2), Length(2)
    first.unit, second.unit = 1, 1000
    cell = types.SimpleNamespace(length=first)
    return lambda x: x * cell.length * cell.length.unit, setting(cell, "length", second)


def ranked():
    cell = types.SimpleNamespace(sign=1)

    class Item:
        def __init__(self, k):
            self.k = k

        def __lt__(self, other):
            return self.k * cell.sign < other.k * cell.sign

        def __eq__(self, other):
            return self.k * cell.sign == other

        def __repr__(self):
            return "item" * (2 + cell.sign)

        def __index__(self):
            return 2 + cell.sign

        def __float__(self):
            return float(cell.sign)

    return [Item(1), Item(2)], setting(cell, "sign", -1)


USES = [
    lambda items: sorted(items)[0].k,
    lambda items: min(items).k,
    lambda items: max(item for item in items).k,
    lambda items: max([0, 1], key=items.__getitem__),
    lambda items: sorted(items, key=functools.cmp_to_key(lambda a, b: (b < a) - (a < b)))[0].k,
    lambda items: (0, items[0]) < (0, items[1]),
    lambda items: items.count(1),
    lambda items: 1 in items,
    lambda items: items == [1, 2],
    lambda items: items[0] != 1,
    lambda items: {"a": items[0]} == {"a": 1},
    lambda items: len(str(items)),
    lambda items: len(f"{items}"),
    lambda items: len("%r" % (items[0],)),  # noqa: UP031
    lambda items: len(", ".join(map(repr, items))),
    lambda items: len(range(items[0])),
    lambda items: (5, 6, 7, 8)[items[0]],
    lambda items: X[items[0]],
    lambda items: float(items[0]),
    lambda items: operator.lt(*items),
    lambda items: len(list(filter(lambda item: item == 1, items))),
]


@case
def constructors_that_python_calls():
    cell, change = state()

    class Gain:
        def __init__(self, k):
            self.k = k * cell.k

    return lambda x: x * sum(gain.k for gain in map(Gain, [1, 2])), change


@case
def the_constructor_of_a_named_tuple():
    cell, change = state()
    default = np.ones(4)

    class Pair(collections.namedtuple("Pair", "a b", defaults=[default])):
        def __new__(cls, a):
            return super().__new__(cls, a * cell.k)

    return lambda x: Pair(x).a + Pair(x).b, change, lambda: default.fill(2)


@case
def the_constructor_of_a_dataclass():
    cell, change = state()

    @dataclasses.dataclass(frozen=True, slots=True)
    class Step:
        x: np.ndarray
        extra: dataclasses.InitVar[int] = 1
        k: int = dataclasses.field(default_factory=lambda: cell.k)
        y: np.ndarray = dataclasses.field(init=False)

        def __post_init__(self, extra):
            object.__setattr__(self, "y", self.x * self.k + extra)

        def __call__(self):
            return self.y

    return lambda x: Step(x)() + Step(x, 5).y, change


@case
def a_metaclass():
    cell, change = state()

    class Scaling(type):
        def __call__(cls, x):
            return super().__call__(x * cell.k)

        def __instancecheck__(cls, obj):
            return cell.k == 2

    class Box(metaclass=Scaling):
        def __init__(self, x):
            self.x = x

    return lambda x: Box(x).x + 100 * isinstance(1, Box), change


@case
def an_abstract_class():
    class Scaling(abc.ABC):  # noqa: B024
        pass

    class Layer:
        pass

    layer = Layer()
    return lambda x: x * isinstance(layer, Scaling), lambda: Scaling.register(Layer)


@case
def hooks_of_an_instance_that_is_made_inside():
    cell, change = state()

    class Scaled:
        def __get__(self, obj, kind):
            return obj.raw * cell.k

        def __set__(self, obj, value):
            obj.raw = value + cell.k

    class Box:
        value = Scaled()

        def __setattr__(self, name, value):
            super().__setattr__(name, value * cell.k)

        def __getattr__(self, name):
            if name != "other":
                raise AttributeError(name)
            return cell.k

    def f(x):
        box = Box()
        box.value = x
        return box.value + box.other + getattr(box, "absent", 5) + hasattr(box, "raw")

    return f, change


@case
def an_iterator_of_the_users():
    cell, change = state()

    class Countdown:
        def __init__(self):
            self.left = 4

        def __iter__(self):
            return self

        def __next__(self):
            if self.left <= 0:
                raise StopIteration
            self.left -= cell.k
            return self.left

    return lambda x: x * sum(Countdown()), change


@case
def identity():
    class Key:
        pass

    first, second, table = Key(), Key(), {"k": 1}
    cell = types.SimpleNamespace(a=first, b=first, table=table)
    first.k, second.k, scales = 1, 1, {first: 2, second: 3}
    return (
        lambda x: (
            x * scales[cell.a] + 10 * (cell.a is cell.b) + cell.b.k + 100 * (cell.table is table)
        ),
        setting(cell, "b", second),
        setting(cell, "a", second),
        setting(cell, "b", first),
        setting(first, "k", 50),
        setting(cell, "table", dict(table)),
    )


@case
def a_dataclass_as_a_key():
    @dataclasses.dataclass(eq=False)
    class Key:
        k: int = 1

    first, second = Key(), Key()
    cell, scales = types.SimpleNamespace(key=first), {first: 2, second: 3}
    return lambda x: x * scales[cell.key] + (cell.key == first), setting(cell, "key", second)


@case
def numbers_of_other_libraries():
    cell = types.SimpleNamespace(ratio=fractions.Fraction(1, 2))
    return (
        lambda x: x * float(cell.ratio * 3) + cell.ratio.denominator,
        setting(cell, "ratio", fractions.Fraction(1, 4)),
    )


def assert_follows(f, *changes):
    compiled, results = ts.jit(f), []
    for change in (lambda: None, *changes):
        change()
        got, want = (repr(flatten(g(X.copy()))) for g in (compiled, f))
        assert got == want
        count = compiled.stats.compilations
        compiled(X.copy())
        assert compiled.stats.compilations == count
        results.append(want)
    assert all(itertools.starmap(operator.ne, itertools.pairwise(results)))


@pytest.mark.parametrize("make", CASES)
def test_a_change_is_followed(make, monkeypatch):
    monkeypatch.setattr(builtins, "A_GAIN", None, raising=False)
    assert_follows(*make())


@pytest.mark.parametrize("use", USES)
def test_special_methods_that_python_itself_would_call(use):
    items, change = ranked()
    assert_follows(lambda x: x * use(items), change)


def test_an_item_that_is_not_read_causes_no_compilation():
    table = {"gain": 2, "step": 0}
    get = table.get
    f = ts.jit(lambda x: x * table.get("gain") * get("gain"))
    for table["step"] in range(3):
        f(X)
    assert f.stats.compilations == 1


ITERATOR, MEMBERS, RECENT = iter(range(9)), {1}, collections.deque([1])
DEFAULTS = collections.defaultdict(list)


@pytest.mark.parametrize(
    "f",
    [
        lambda: next(ITERATOR),
        lambda: (lambda items: next(items))(ITERATOR),
        lambda: next([ITERATOR][0]),
        lambda: ITERATOR.__next__(),
        lambda: MEMBERS.add(2),
        lambda: set.add(MEMBERS, 2),
        lambda: RECENT.append(1),
        lambda: RECENT.rotate(),
        lambda: operator.methodcaller("append", 1)(RECENT),
        lambda: DEFAULTS["a"],
        lambda: np.datetime64("now").astype(int),
        lambda: np.random.get_state(),
        lambda: os.getpid(),
        lambda: np.ma.masked_array([1, 2], [0, 1]).sum(),
    ],
)
def test_what_changes_state_or_cannot_be_guarded_is_refused(f):
    with pytest.raises(ts.CompileError, match=f"test_outside_state.py:{f.__code__.co_firstlineno}"):
        ts.jit(f)()
    assert (ITERATOR.__length_hint__(), MEMBERS, len(RECENT), DEFAULTS) == (9, {1}, 1, {})


def test_instances_share_a_compilation_and_are_not_kept_alive():
    class Base:
        def scale(self, x):
            return x * 2

    class Layer:
        __slots__ = ("__weakref__", "w")

        def __call__(self, x):
            return x * self.w

    def apply(model, x):
        return model.step(x)

    class Model(Base):
        gain = 3

        def __init__(self, w):
            self.layers = [Layer()]
            self.layers[0].w = w
            self.step = self.layers[0].__call__
            self.shift = lambda x: x * self.gain

        @property
        def first(self):
            return self.layers[0]

        @ts.jit
        def scale(self, x):
            return super().scale(self.first(x)) * self.gain + apply(self, x) + self.shift(x)

    parts = []
    for k in range(3):
        model = Model(X + k)
        np.testing.assert_array_equal(model.scale(X), X * (X + k) * 7 + X * 3)
        parts += map(weakref.ref, (model, model.first, model.first.w))
    del model
    gc.collect()
    assert [part() for part in parts] == [None] * 9
    assert Model.scale.stats.compilations == 1


def test_a_read_that_never_repeats_is_refused():
    class Clock:
        ticks = itertools.count()

        def __getattr__(self, name):
            return next(self.ticks)

    f = lambda clock: clock.now  # noqa: E731
    place = f"test_outside_state.py:{f.__code__.co_firstlineno}"
    with pytest.raises(ts.CompileError, match=f"^{place}: .*clock.now, which is different each"):
        ts.jit(f)(Clock())


def test_a_saved_program_holds_what_was_read_and_refuses_what_it_cannot_check(tmp_path):
    @dataclasses.dataclass
    class Config:
        k: int
        table = X * 2

    @functools.cache
    def ramp(n):
        return np.arange(n)

    recent, default, path = collections.deque([X * 3]), Config(1), tmp_path / "f.tsp"

    def f(x, config):
        return x * config.k + config.table + recent[0] + ramp(4), config

    with ts.options(interpret=False):
        ts.jit(f).compile(X, default).save(path)
        np.testing.assert_array_equal(ts.load(path)(X, Config(5))[0], f(X, Config(5))[0])
    for g, given in ((lambda c: c is default, default), (lambda d: d[0], recent)):
        with pytest.raises(TypeError, match="a loaded program could not recognise"):
            ts.jit(g).compile(given).save(path)
