"""Random numbers come from NumPy's stream, and leave it where NumPy would."""

import random
import threading

import numpy as np
import pytest
from conformance import assert_equal, flatten, source_of

import tilestitch as ts

X = np.linspace(0.5, 3, 6)


def shuffled(rng, x):
    rows = np.outer(x, x)
    rng.shuffle(rows)
    rng.shuffle(rows[0])
    return rows


def walk(rng, x):
    place, path = 0.0, []
    while abs(place) < 9:
        place += rng.normal(0, x[1]) if rng.random() < 0.7 else rng.uniform(-1, 1)
        path.append(place)
    return np.array(path)


OF_BOTH = [
    shuffled,
    walk,
    lambda r, x: (r.random(), r.random(3), r.random((2, 0)), r.uniform(), r.uniform(x, 4, (2, 6))),
    lambda r, x: (r.normal(), r.normal(x, x[0]), r.standard_normal(4), r.lognormal(size=2)),
    lambda r, x: (r.exponential(x), r.standard_exponential(), r.rayleigh(2, 3), r.laplace(x)),
    lambda r, x: (r.gamma(x, 2), r.standard_gamma(x[0], 9), r.beta(x, 0.7), r.chisquare(x)),
    lambda r, x: (r.standard_t(x), r.standard_cauchy(), r.pareto(x), r.weibull(x), r.gumbel(x)),
    lambda r, x: (
        r.poisson(x * 9),
        r.poisson(),
        r.binomial(200, x / 3),
        r.binomial(0, 0.5),
        r.logistic(),
    ),
    lambda r, x: (r.triangular(0, x, 4), r.dirichlet(x, 2), r.multinomial(30, x / x.sum(), 2)),
    lambda r, x: (
        r.permutation(len(x)),
        r.permutation(x),
        r.choice(x),
        r.choice(9),
        r.choice(x, (2, 3)),
    ),
    lambda r, x: (
        r.choice(x, 4, False),
        r.choice(6, 9, p=x / x.sum()),
        r.choice(x, 5, False, x / x.sum()),
    ),
]
OF_GENERATOR = [
    lambda r, x: (r.integers(5), r.integers(-9, 9, 4), r.integers(2**40, size=2), r.integers(3, 4)),
    lambda r, x: (
        r.integers(1, 6, 3, np.int32, True),
        r.integers(x.astype(int) + 1),
        r.integers(5, dtype=int),
    ),
    lambda r, x: (
        r.integers(-5, 99, 7, np.int8),
        r.integers(2, size=40, dtype=bool),
        r.integers(9, dtype=np.uint16),
    ),
    lambda r, x: (
        r.random(3, np.float32),
        r.standard_normal(dtype=np.float32),
        r.random(out=x * 0),
    ),
    lambda r, x: (
        r.geometric(x / 3),
        r.zipf(x + 1),
        r.vonmises(0, x),
        r.wald(x, 1),
        r.f(x, 2),
        r.power(x),
    ),
    lambda r, x: (r.choice(20000, 900, False), r.choice(50, 40, False, shuffle=False)),
]
OF_RANDOM_STATE = [
    lambda r, x: (r.rand(), r.rand(2, 3), r.randn(), r.randn(len(x)), r.random_sample(2)),
    lambda r, x: (
        r.randint(5),
        r.randint(-9, 9, 4),
        r.randint(2**40, size=2),
        r.randint(9, size=5, dtype=np.uint8),
    ),
]


def assert_same_stream(f, make, **options):
    ours, theirs = make(7), make(7)
    with ts.options(**options):
        compiled = ts.jit(f)
        for _ in range(3):
            for got, want in zip(flatten(compiled(ours, X)), flatten(f(theirs, X)), strict=True):
                assert_equal(got, want, 4096, "")
    assert_equal(ours.normal(size=3), theirs.normal(size=3), 4, "the state")


def named(f):
    return source_of(f) if f.__name__ == "<lambda>" else f.__name__


@pytest.mark.parametrize("f", OF_BOTH + OF_GENERATOR, ids=named)
def test_generator(f):
    assert_same_stream(f, np.random.default_rng, interpret=True)


@pytest.mark.parametrize("f", OF_BOTH + OF_RANDOM_STATE, ids=named)
def test_random_state(f):
    assert_same_stream(f, np.random.RandomState, interpret=True)


@pytest.mark.parametrize("grain", [1, 65536])
def test_compiled(grain):
    def f(r, x):
        return [case(r, x) for case in (*OF_BOTH[:4], *OF_GENERATOR[:3])]

    def old(r, x):
        return [case(r, x) for case in (*OF_BOTH[:2], *OF_RANDOM_STATE)]

    assert_same_stream(
        f, lambda seed: np.random.Generator(np.random.Philox(seed)), grain=grain, verify=True
    )
    assert_same_stream(old, np.random.RandomState, grain=grain, verify=True)


def test_a_loop_that_looks_parallel_draws_in_order():
    def f(rng, x):
        out = np.empty((300, 300))
        for i in range(300):
            for j in range(300):
                out[i, j] = rng.random() * x[0]
        hits = 0
        for _ in range(100_000):
            hits += rng.random() ** 2 + rng.random() ** 2 < 1
        rng.random()
        return out, hits

    assert_same_stream(f, np.random.default_rng, threads=4)


def test_the_global_functions():
    def f(seed):
        first = np.random.randn()
        np.random.seed(seed)
        x = np.random.rand(5)
        np.random.shuffle(x)
        return (
            first,
            x,
            np.random.normal(1, 2),
            np.random.randint(9),
            np.random.choice(x),
            np.random.ranf(),
        )

    found = []
    for run in (f, ts.jit(f)):
        np.random.seed(1)
        found.append(flatten([run(3), run(4), np.random.randn(2)]))
    for got, want in zip(*found, strict=True):
        assert_equal(got, want, 8, "")


def test_a_generator_that_the_function_makes():
    def f(seed):
        total = np.random.RandomState(seed).randn()
        for i in range(3):
            total += np.random.default_rng(seed + i).normal(size=4).sum()
        return total

    compiled = ts.jit(f)
    assert [compiled(seed) for seed in (5, 6, 5)] == pytest.approx([f(5), f(6), f(5)])
    unseeded = ts.jit(lambda: np.random.default_rng().random())
    assert unseeded() != unseeded()


def test_one_compilation_serves_every_generator():
    f = ts.jit(lambda a, b: (a.random(), b.random()))
    for seed in range(3):
        rng = np.random.default_rng(seed)
        assert f(rng, np.random.default_rng(9))[0] == np.random.default_rng(seed).random()
    assert f.stats.compilations == 1
    rng = np.random.default_rng(1)
    assert list(f(rng, rng)) == list(np.random.default_rng(1).random(2))


def test_threads_share_a_generator():
    rng, found = np.random.default_rng(0), []
    f = ts.jit(lambda: rng.random(20000))
    threads = [threading.Thread(target=lambda: found.append(f())) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(np.concatenate(found)) == sorted(np.random.default_rng(0).random(80000))


@pytest.mark.parametrize(
    "f",
    [
        lambda r, x: r.normal(0, -x),
        lambda r, x: r.integers(int(x[0])),
        lambda r, x: r.integers(int(x[5]) * 100, dtype=np.uint8),
        lambda r, x: r.choice(x, 7, False),
        lambda r, x: r.choice(x, p=x),
        lambda r, x: r.normal(x, size=4),
    ],
    ids=source_of,
)
def test_bad_parameters_draw_nothing(f):
    for run in (f, ts.jit(f)):
        rng = np.random.default_rng(0)
        with pytest.raises(ValueError):
            run(rng, X)
        assert rng.random() == np.random.default_rng(0).random()


def test_what_is_refused(tmp_path):
    rng = np.random.default_rng(0)
    with pytest.raises(ts.CompileError, match=r"Generator\.bytes is not supported"):
        ts.jit(lambda r: r.bytes(3))(rng)
    with pytest.raises(ValueError, match="random numbers"):
        ts.jit(lambda r: r.random()).compile(rng).save(tmp_path / "f.tsp")


@pytest.mark.parametrize("interpret", [True, False])
def test_pythons_random_module(interpret):
    def f(x, seed):
        found = [random.random(), random.gauss(0, 2), random.uniform(1, 2), random.randint(1, 6)]
        found += [random.randrange(3, 2**40, 7), random.choice(x), random.normalvariate(1, 2)]
        found += [random.gammavariate(shape, 2) for shape in (0.5, 1, float(x[2]))]
        if seed:
            random.seed(seed)
        random.shuffle(x)
        return found, random.betavariate(2, 3), random.expovariate(2), random.getrandbits(40), x

    results = []
    with ts.options(interpret=interpret):
        for run in (f, ts.jit(f)):
            random.seed(1)
            results.append(
                flatten([run(X.copy(), seed) for seed in (0, 0, 5, 0)] + [random.gauss()])
            )
    for got, want in zip(*results, strict=True):
        assert_equal(got, want, 64, "")


def test_checks_before_the_first_draw_and_after_the_last():
    def f(x, at):
        out = np.zeros(9)
        for i in at:
            out[i] += 1
        noise = np.random.random(len(x))
        for i in at:
            out[i] += noise[i]
        return out

    results = []
    for function in (f, ts.jit(f)):
        np.random.seed(0)
        results.append(function(X, np.array([1, 4, 1])))
    np.testing.assert_array_equal(*results)
