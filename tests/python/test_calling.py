"""How arguments, results, globals and options reach a jitted function."""

import collections
import dataclasses
import functools
import threading
import types
import typing

import numpy as np
import pytest
from conformance import DTYPES, agree, sample

import tilestitch as ts

pytestmark = pytest.mark.usefixtures("interpreting")
X = sample(4, 3)


class Pair(typing.NamedTuple):
    tokens: np.ndarray
    scale: float


@dataclasses.dataclass(frozen=True, slots=True)
class Batch:
    tokens: np.ndarray
    heads: int = 2
    mask: np.ndarray | None = None

    @property
    def doubled(self):
        return self.tokens * 2


def compilations(f, *calls):
    """Checks each call against the plain function, and counts what has been compiled."""
    for args in calls:
        np.testing.assert_array_equal(f(*args), f.__wrapped__(*args), strict=True)
    return f.stats.compilations


def test_arguments_bind_as_in_python():
    def plain(a, /, b, c=3, *rest, d, e=X, **more):
        """Text."""
        return a + b * c + sum(rest) - d * e + more.get("f", 0)

    f = ts.jit(plain)
    assert (f.__wrapped__, f.__name__, f.__doc__) == (plain, "plain", "Text.")
    for args, kwargs in [
        ((X, 2), {"d": 1}),
        ((X,), {"b": X, "d": 2, "f": 5}),
        ((1,) * 5, {"d": X}),
    ]:
        np.testing.assert_array_equal(f(*args, **kwargs), plain(*args, **kwargs))
    with pytest.raises(TypeError, match="missing 1 required keyword-only argument: 'd'"):
        f(X, 2)


def test_methods_of_every_kind():
    class Base:
        def shift(self, x):
            return x + 1

    class Layer(Base):
        gain = 2

        def __init__(self, weight):
            self.weight = weight

        def shift(self, x):
            return super().shift(x) * 3

        @ts.jit(dynamic={"x": 0})
        def __call__(self, x):
            return self.shift(x) * self.weight + self.twice(x) + self.gained(x)

        @staticmethod
        @ts.jit
        def twice(x):
            return x * 2

        @classmethod
        @ts.jit
        def gained(cls, x):
            return x * cls.gain

    for layer in (Layer(X[0]), Layer(X[1])):
        np.testing.assert_array_equal(layer(X), (X + 1) * 3 * layer.weight + 4 * X)
        np.testing.assert_array_equal(layer.twice(X), layer.gained(X))
        np.testing.assert_array_equal(ts.jit(layer.shift)(X), (X + 1) * 3)


def test_many_instances_share_one_compilation():
    class Layer:
        def __init__(self, weight):
            self.__weight = weight

        def activate(self, x):
            return x

        @ts.jit
        def forward(self, x):
            return self.activate(x * self.__weight)

    for row in X:
        np.testing.assert_array_equal(Layer(row).forward(X), X * row)
    assert Layer.forward.stats.compilations == 1
    layer = Layer(X[0])
    layer.activate = np.abs
    np.testing.assert_array_equal(layer.forward(X), np.abs(X * X[0]))


def test_partials_and_decorated_functions():
    def doubling(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return function(*args, **kwargs) * 2

        return wrapper

    assert compilations(ts.jit(doubling(lambda x: x + 1)), [X]) == 1
    assert compilations(ts.jit(functools.partial(lambda x, y: x - y, y=X[0])), [X]) == 1


def test_compile_does_not_run():
    @ts.jit
    def fill(x):
        x[...] = 1

    x = np.zeros(3)
    program = fill.compile(x)
    assert isinstance(program, ts.Program)
    assert not x.any()
    program(x)
    assert x.all()
    with pytest.raises(TypeError, match="differ from those that the program was compiled for"):
        program(X)


@pytest.mark.parametrize("dynamic", [{"x": 0}, {"x": (0, -1)}, True])
def test_a_dynamic_axis_needs_one_compilation(dynamic):
    f = ts.jit(lambda x: x.sum(axis=0) + len(x), dynamic=dynamic)
    assert compilations(f, *[[sample(n, 3)] for n in (1, 0, 5, 2)]) == 1


def test_an_axis_that_changes_becomes_dynamic():
    f = ts.jit(lambda x: x * 2)
    assert compilations(f, *[[sample(n, 3)] for n in range(6)]) == 2


def test_a_changed_axis_stays_constant_where_the_function_needs_that():
    f = ts.jit(lambda x: sum(row * i for i, row in enumerate(x)))
    assert compilations(f, *[[sample(n, 3)] for n in (2, 3, 4, 2)]) == 3


@pytest.mark.parametrize("name", ["batch", "batch.tokens"])
def test_dynamic_and_static_take_paths(name):
    f = ts.jit(
        lambda batch: np.stack([batch.doubled for _ in range(batch.heads)]),
        dynamic={name: 0},
        static=["batch.heads"],
    )
    assert compilations(f, [Batch(X)], [Batch(X[:1])], [Batch(X, 3)]) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dynamic": {"y": 0}}, "names 'y', but the parameters are batch"),
        ({"static": "y"}, "names 'y', but the parameters are batch"),
        ({"dynamic": {"batch.text": 0}}, "'batch.text', but the argument batch has no such part"),
        ({"dynamic": {"batch.tokens": 2}}, "axis 2 of batch.tokens, which has 2 axes"),
        ({"static": "batch.tokens"}, "which is an array"),
        ({"dynamic": ["batch"]}, "dynamic must be True or a dict"),
    ],
)
def test_a_wrong_name_or_axis(options, message):
    with pytest.raises(TypeError, match=message):
        ts.jit(lambda batch: batch.tokens, **options)(Batch(X))


def test_numbers_are_run_time_values_and_the_rest_are_constants():
    f = ts.jit(lambda x, k: x * k)
    assert compilations(f, [X, 1], [X, 2], [X, 0.5], [X, 1.5]) == 2
    assert compilations(f, [X, np.float64(1)], [X, np.float64(2)]) == 3
    assert compilations(f, [X, True], [X, False]) == 5
    g = ts.jit(lambda x, dtype: x if dtype is None else x.astype(dtype))
    assert (
        compilations(g, *[[X, dtype] for dtype in (None, "int8", np.int8, np.dtype(int))] * 2) == 4
    )


def test_static_numbers_are_told_apart_by_type_and_sign():
    f = ts.jit(lambda x, k: np.arctan2(k, x) * k, static="k")
    assert compilations(f, *[[X, k] for k in (0, 0.0, -0.0, np.float64(0), np.nan, np.nan)]) == 5


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_each_dtype_passes_as_an_array_and_as_a_scalar(dtype):
    agree(lambda x, k: (x * k, x[1], k, x[2, ...]), np.arange(3).astype(dtype), dtype.type(1))


def test_a_scalar_that_exports_dlpack_is_still_a_scalar():
    class Exporting(np.float64):
        def __dlpack__(self, **options):
            return np.asarray(self).__dlpack__(**options)

    assert ts.jit(lambda k: np.isscalar(k))(Exporting(2))


def test_containers_go_in_and_come_out():
    def f(pair, batch, table):
        layers = [layer["w"] * pair.scale for layer in table["layers"]]
        result = dataclasses.replace(batch, tokens=batch.tokens + pair.tokens)
        return {"pair": Pair(layers[0], 2.0), "rest": (result, layers[1:], None, len(pair.tokens))}

    agree(f, Pair(X, 0.5), Batch(X), collections.OrderedDict(layers=[{"w": X}, {"w": X[0]}]))


def test_a_container_that_changes_form_is_compiled_again():
    f = ts.jit(lambda parts: sum(parts.values() if isinstance(parts, dict) else parts))
    calls = [[X, X + 1]], [(X, X + 1)], [[X]], [{"a": X}], [{"b": X}], [[X + 2]]
    assert compilations(f, *calls) == 5


def test_results_alias_as_in_numpy():
    def f(x):
        y = x + 1
        return x, x[::-1].T, y, y[1], y

    x = X.copy()
    same, view, new, row, again = ts.jit(f)(x)
    assert same is x
    view[0, 0] = row[0] = 99
    assert x[-1, 0] == new[1, 0] == again[1, 0] == 99


def test_a_view_of_a_read_only_array_is_read_only():
    assert not ts.jit(lambda x: x[1:])(ts.constant(X)).flags.writeable
    assert not ts.jit(lambda x: np.broadcast_to(x, (2, 4, 3)))(X).flags.writeable


def test_a_constant_cannot_be_made_writable():
    weights = ts.constant(X.T)
    np.testing.assert_array_equal(weights, X.T, strict=True)
    with pytest.raises(ValueError, match="WRITEABLE"):
        weights.flags.writeable = True


def shifted_add(a, b):
    for i in range(1, len(a)):
        a[i] += b[i - 1]
    return a + b


@pytest.mark.parametrize(
    "views", [lambda x: (x, x), lambda x: (x[:], x[:]), lambda x: (x[::2], x[1::2])]
)
def test_arguments_that_are_the_same_or_share_no_element(views):
    agree(shifted_add, make_args=lambda: views(np.arange(8)))


def test_aliasing_selects_the_variant():
    f = ts.jit(shifted_add)
    for same in (False, True, False):
        x, y = np.arange(4), np.arange(4)
        want = shifted_add(y, y if same else y.copy())
        np.testing.assert_array_equal(f(x, x if same else x.copy()), want)


def test_partly_overlapping_arguments_are_refused_before_any_write():
    x = np.arange(8)
    with pytest.raises(ValueError, match=r"\ba\b.*\bb\b"):
        ts.jit(shifted_add)(x[1:], x[:-1])
    assert x.tolist() == list(range(8))
    agree(lambda a, b: a - b, make_args=lambda: (x[1:], x[:-1]))


def test_a_misaligned_array_is_read_and_written():
    def unaligned():
        x = np.zeros(33, np.uint8)[1:].view(np.float64)
        x[...] = 1
        return x, x

    agree(shifted_add, make_args=unaligned)


def test_a_view_of_a_misaligned_array_aliases_it():
    x = np.zeros(33, np.uint8)[1:].view(np.float64)
    ts.jit(lambda x: x[::-2])(x)[...] = 1
    assert x.tolist() == [0, 1, 0, 1]


SCALE = 2.0
SETTINGS = types.SimpleNamespace(shift=1, table={"bias": [X[0].copy()]})


def helper(x, power=1):
    return x**power * SCALE + SETTINGS.shift + SETTINGS.table["bias"][0]


def test_whatever_a_helper_reads_is_checked_at_each_call(monkeypatch):
    f = ts.jit(lambda x: helper(x))
    changes = [
        lambda: None,
        lambda: monkeypatch.setitem(globals(), "SCALE", 3.0),
        lambda: monkeypatch.setattr(SETTINGS, "shift", 5),
        lambda: monkeypatch.setitem(SETTINGS.table, "bias", [7]),
        lambda: monkeypatch.setattr(helper, "__defaults__", (2,)),
        lambda: monkeypatch.setitem(globals(), "helper", np.negative),
    ]
    for count, change in enumerate(changes, 1):
        change()
        assert compilations(f, [X], [X]) == count


def test_a_builtin_that_is_shadowed_later_is_noticed(monkeypatch):
    f = ts.jit(lambda x: abs(x))
    compilations(f, [X])
    monkeypatch.setitem(globals(), "abs", np.square)
    assert compilations(f, [X]) == 2


def test_a_captured_array_is_passed_by_reference():
    counts = np.zeros(3)

    @ts.jit
    def count(i):
        counts[i] += 1
        return counts.sum()

    counts[0] = 10
    assert [count(1), count(2)] == [11, 12]
    old, counts = counts, np.ones(3)
    assert count(0) == 4
    assert (old.tolist(), count.stats.compilations) == ([10, 1, 1], 1)


def test_an_array_made_from_constants_is_new_at_each_call():
    f = ts.jit(lambda: np.array([1, 2]))
    f()[0] = 9
    assert f().tolist() == [1, 2]


def test_options_nest_and_belong_to_their_thread():
    f, x, tasks = ts.jit(lambda x: x + 1), sample(64, 64), []

    def count():
        f(x)
        tasks.append(f.stats.tasks)

    with ts.options(interpret=False, grain=1):
        with ts.options(interpret=True):
            count()
        thread = threading.Thread(target=count)
        thread.start()
        thread.join()
        count()
    assert tasks[:2] == [0, 1]
    assert tasks[2] > 1


@pytest.mark.parametrize(
    ("options", "error"),
    [({"threads": 0}, ValueError), ({"grain": 1.5}, TypeError), ({"speed": 1}, TypeError)],
)
def test_a_wrong_option_is_named(options, error):
    with pytest.raises(error, match=next(iter(options))):
        ts.options(**options)
