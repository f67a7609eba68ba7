"""Scalars that are Python numbers on some paths, and narrow or unsigned ones."""

import itertools

import numpy as np
import pytest
from conformance import INTEGERS, agree, interpreted, source_of

import tilestitch as ts

pytestmark = [pytest.mark.usefixtures("interpreting"), pytest.mark.filterwarnings("ignore")]

USES = [
    lambda v, x: int(v * 3),
    lambda v, x: int(v - 101),
    lambda v, x: float(v * v / 7),
    lambda v, x: int((v + 100) // 3 % 50),
    lambda v, x: bool(v + 100 > 150),
    lambda v, x: int(min(v * 2, x[0])),
    lambda v, x: int(max(v, -7)),
    lambda v, x: float(v * np.float64(2)),
    lambda v, x: int(np.arange(400)[min(abs(int(v * 2)), 399)]),
]


@pytest.mark.parametrize("use", USES, ids=source_of)
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint32, np.float16])
def test_each_path_keeps_its_own_arithmetic(use, dtype):
    def in_a_loop(x, start):
        best = 100
        for v in x:
            if v > best:
                best = v
        return use(best, x)

    def from_an_argument(x, start):
        return use(x[1] if x[1] > 100 else start, x)

    for f in (in_a_loop, from_an_argument):
        compiled = ts.jit(f)
        for x, start in itertools.product(([3, 5], [3, 120]), (100, 1000)):
            x = np.array(x, dtype)
            assert compiled(x, start) == pytest.approx(f(x, start), rel=1e-3), (f, x, start)


def test_a_python_number_goes_on_changing():
    def f(x):
        total = 200
        for v in x:
            total = total + v if v > 0 else total * 2 + 1
        return int(total)

    for x in ([0, 0, 0], [1, 0, 0], [9, 9, 200]):
        agree(f, np.array(x, np.uint8))


def test_a_sentinel_need_not_fit():
    def f(x):
        least, most = 10**12, -1
        for v in x:
            least, most = min(least, v), max(most, v)
        return least, most

    for dtype in INTEGERS:
        agree(f, np.array([7, 100, 3], dtype))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_min_and_max_compare_by_value(dtype):
    compiled = ts.jit(lambda x, k: (int(min(x[0], k)), int(max(k, x[0]))))
    for k in (-(2**40), -1, 5, 1000, 2**40):
        assert compiled(np.array([100], dtype), k) == (min(100, k), max(100, k))


@pytest.mark.parametrize(
    ("dtype", "number"),
    [(np.uint8, 300), (np.int32, 2**40), (np.float16, 1e5), (np.float32, 1e-60)],
)
def test_a_result_that_its_type_cannot_hold_raises(dtype, number):
    compiled = ts.jit(lambda x: x[0] if x[0] > 0 else number)
    assert compiled(np.ones(1, dtype)) == 1
    with pytest.raises(OverflowError, match="on another path"):
        compiled(np.zeros(1, dtype))


def test_only_the_python_path_divides_by_zero():
    def f(x, k):
        return int((x[0] if x[0] > 0 else 6) // k)

    for first, k in itertools.product((0, 9), (0, 2)):
        agree(f, np.array([first], np.int16), k)


def test_a_total_that_starts_as_a_python_number_is_vectorised(tmp_path):
    def f(x, start):
        total = start
        for i in range(len(x)):
            if x[i] > 0:
                total += x[i]
        return float(total)

    with ts.options(interpret=False, dump_dir=tmp_path, stop_after="raise-loops"):
        for x in (np.ones(200, np.float32), np.zeros(200, np.float32)):
            assert ts.jit(f)(x, 0.1) == pytest.approx(f(x, 0.1), rel=1e-6 * float(x[0]), abs=0)
    assert "in lanes" in max(tmp_path.glob("*/*.ir")).read_text()


WRAPPING = [
    lambda x: np.multiply(x[0], x[0]) >> 16,
    lambda x: np.add(x[1], x[1]) // 2,
    lambda x: np.subtract(-x[1], x[0]) < 0,
    lambda x: np.negative(x[2]) < 0,
    lambda x: np.abs(x[2]) < 0,
    lambda x: (x[0, ...] * x[0]) >> 16,
    lambda x: float(np.square(x[0])),
]


@pytest.mark.parametrize("f", WRAPPING, ids=source_of)
def test_ufuncs_on_int32_scalars_wrap(f):
    agree(f, np.array([100_000, 2**31 - 1, -(2**31)], np.int32))


def test_an_int32_refuses_a_large_python_int():
    agree(lambda x, k: x[0] + k, np.ones(1, np.int32), 2**40)


OFFSETS = [
    lambda a, k: np.trace(a, k),
    lambda a, k: a.reshape(4, 30, 10).trace(k),
    lambda a, k: np.diag(a, k),
    lambda a, k: np.diag(a[0, :3], k),
    lambda a, k: np.eye(4, k=k),
    lambda a, k: np.roll(a, k),
    lambda a, k: np.roll(a, (k, k), (0, 1)),
    lambda a, k: np.tile(a[:, :3], k),
    lambda a, k: np.repeat(a, k),
    lambda a, k: np.repeat(a[0], np.full(300, k, np.uint8)),
    lambda a, k: np.take(a, k),
    lambda a, k: a[k:, ::k],
    lambda a, k: np.split(a, [k]),
    lambda a, k: np.linspace(0, 1, k),
    lambda a, k: np.arange(k),
    lambda a, k: np.unravel_index(7, (300, k)),
    lambda a, k: np.histogram(a, k + 253)[0],
    lambda a, k: np.bincount(np.arange(2), minlength=k),
    lambda a, k: a.reshape(k, -1),
    lambda a, k: [len(range(k, -300, -1)), sum(a[0, :k])],
]


@pytest.mark.parametrize("f", OFFSETS, ids=source_of)
@pytest.mark.parametrize("kind", [np.uint8, np.uint64])
def test_unsigned_arguments(f, kind):
    agree(f, np.arange(1200.0).reshape(4, 300), kind(2))


@pytest.mark.parametrize("f", [np.trace, np.diag, np.tile])
def test_an_offset_is_not_a_float(f):
    agree(lambda a, k: f(a, k), np.eye(3), 2.0)


def test_a_scalar_that_may_be_an_array():
    def rebinds(total, x):
        for v in x:
            total = total + v
        return total * 1

    def updates_its_own(total, x):
        own = np.array(1.0) if x[0] > 0 else x[0]
        own += total
        return float(own)

    def updates(total, x):
        target = total if x[0] > 0 else x[0]
        target += 1

    def reads_later(total, x):
        source = total if x[0] > 0 else 0.0
        total += 1
        return source * 2

    for f in (rebinds, updates_its_own):
        agree(f, np.array(3.0), np.ones(2))
    for f in (updates, reads_later):
        with pytest.raises(ts.CompileError, match="an array on one path and a scalar on another"):
            interpreted(f, np.array(3.0), np.ones(2))
