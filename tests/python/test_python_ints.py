"""Python's ints give Python's result or an OverflowError, and sizes never wrap."""

import math
import sys

import numpy as np
import pytest
from conformance import agree, interpreted, source_of

import tilestitch as ts

MOST, LEAST = 2**63 - 1, -(2**63)
EDGES = [0, 1, -1, 2, 7, 62, 63, 64, 2**31, 3037000499, 3037000500, 2**62, MOST, LEAST, LEAST + 1]

ARITHMETIC = [
    lambda a, b: a + b,
    lambda a, b: a - b,
    lambda a, b: a * b,
    lambda a, b: -a,
    lambda a, b: abs(a),
    lambda a, b: a - 5,
    lambda a, b: a // (b | 1),
    lambda a, b: a << (b & 127),
    lambda a, b: 3 << (b & 127),
    lambda a, b: a**2,
    lambda a, b: a**3,
    lambda a, b: (-2) ** (b & 127),
    lambda a, b: a ** (b & 7),
    lambda a, b: a * 2**40 * 2**40,
    lambda a, b: math.lcm(a | 1, b | 1) if a != LEAST and b != LEAST else 0,
]


@pytest.mark.parametrize("f", ARITHMETIC, ids=source_of)
def test_arithmetic_is_exact_or_raises(f, interpreting):
    compiled = ts.jit(f)
    for a in EDGES:
        for b in EDGES:
            if LEAST <= f(a, b) <= MOST:
                assert compiled(a, b) == f(a, b), (a, b)
            else:
                with pytest.raises(OverflowError, match=r"test_python_ints.py:\d+: a Python int"):
                    compiled(a, b)


USES = [
    lambda x, a: a * a > 0,
    lambda x, a: a * a / 2,
    lambda x, a: (a * a) % 7,
    lambda x, a: (a * a) // 3 & 1,
    lambda x, a: (a * a) >> 60 & 255,
    lambda x, a: (a * a) & -2,
    lambda x, a: x + a * a,
    lambda x, a: x[a * a],
    lambda x, a: x[a * a :],
    lambda x, a: min(a * a, 5),
    lambda x, a: a * a if x[0] else 0,
    lambda x, a: np.zeros(a * a),
    lambda x, a: math.factorial(a % 100),
]


@pytest.mark.parametrize("f", USES, ids=source_of)
def test_no_use_sees_a_wrapped_value(f):
    with pytest.raises(OverflowError):
        interpreted(f, np.ones(4), 2**32)


def generators(out, seed, mask, modulus):
    masked = unmasked = by_argument = by_modulus = mixed = seed
    for i in range(len(out)):
        masked = (masked * 6364136223846793005 + 1442695040888963407) & (2**48 - 1)
        unmasked = unmasked * 1103515245 + 12345
        by_argument = mask & (by_argument * 6364136223846793005 + i)
        by_modulus = (by_modulus**3 * 25214903917 + 11) % modulus
        if i % 3 == 0:
            mixed = (mixed << 13) ^ ~mixed * 31
        out[i] = masked, unmasked >> 16 & 32767, unmasked // 65536 % 32768, unmasked & mask, 0
        out[i, 4] = by_argument ^ by_modulus ^ mixed % 2**32
    return seed * seed if seed < 0 else 1


@pytest.mark.parametrize("interpret", [True, False])
def test_low_bits_are_right_however_large_the_rest(interpret):
    out = np.zeros((40, 5), np.int64)
    agree(generators, out, 2**61 + 5, 2**62 - 1, 2**48, dynamic=[True], interpret=interpret)


@pytest.mark.parametrize(("mask", "modulus"), [(-2, 2**48), (255, 2**48 - 1)])
def test_a_mask_or_modulus_that_keeps_high_bits_raises(mask, modulus):
    with pytest.raises(OverflowError):
        interpreted(generators, np.zeros((40, 5), np.int64), 2**61 + 5, mask, modulus)


def totals(x, y):
    total, balance, dot = 0, 0, 0
    for i in range(len(x)):
        total += int(x[i])
    for i in range(len(x)):
        if y[i] > 0:
            balance -= int(x[i]) + i
    for i in range(len(x)):
        dot += int(x[i]) * int(y[i])
    return total, balance, dot


def test_totals_on_vectors_are_exact_or_raise():
    compiled, n = ts.jit(totals, dynamic=True), 40_000
    small, ones = np.random.default_rng(0).integers(-1000, 1000, n), np.ones(n, np.int64)
    spiked = small.copy()
    spiked[20_000] = 2**62
    for x, y in [(small, small), (spiked, ones), (ones << 47, ones)]:
        assert compiled(x, y) == totals(x, y)
    for x, y in [(ones << 48, -ones), (spiked, ones * 2), (ones << 40, ones << 24)]:
        with pytest.raises(OverflowError):
            compiled(x, y)


def stage(f, *args, after, tmp_path):
    with ts.options(dump_dir=tmp_path, stop_after=after):
        ts.jit(f, dynamic=True).compile(*args)
    return max(tmp_path.glob("*/*.ir")).read_text()


def test_a_checked_total_is_still_raised(tmp_path):
    def f(x):
        total = 0
        for i in range(len(x)):
            total += int(x[i])
        return total

    assert "reduce" in stage(f, np.ones(9, np.int32), after="raise-loops", tmp_path=tmp_path)


def test_counters_and_sizes_need_no_check(tmp_path):
    def f(x, out, rounds):
        count, total, state = 0, 0, 1
        for i in range(1, len(x) - 1):
            if x[i + 1] > x[i - 1]:
                out[2 * count + 1] = 4 * i + len(x)
                count += 1
            total += int(x[i])
            state = (state * 6364136223846793005 + rounds) % 2**32
        return count - 1, total, state + 1

    x = np.ones(9, np.uint8)
    assert "_fits" not in stage(f, x, np.ones(20), 3, after="simplify", tmp_path=tmp_path)


def strided(x, step, count):
    for i in range(count):
        x[i * step] = 1


def test_an_index_is_checked_between_the_ends_of_its_loop():
    compiled = ts.jit(strided)
    for step, count in [((2**64 + 2) // 3, 4), (2**62, 5), (4, 2**62 + 1), (1, MOST)]:
        for kind in (int, np.int64):
            with pytest.raises((IndexError, OverflowError)):
                compiled(np.ones(40), kind(step), count)


def counted(start, stop, step):
    count = 0
    for _ in range(start, stop, step):
        count += 1
        if count == 3:
            break
    return count


def test_a_range_is_right_or_raises(interpreting):
    compiled, ends = ts.jit(counted), [0, 5, -5, 2**62, MOST, LEAST]
    for start in ends:
        for stop in ends:
            for step in (1, -1, 2, -3, 2**62, MOST, LEAST):
                try:
                    assert compiled(start, stop, step) == counted(start, stop, step)
                except OverflowError:
                    assert max(map(abs, (start, stop, step))) >= 2**62
    assert compiled(0, sys.maxsize, 1) == 3


def test_a_loop_that_is_left_early_claims_what_it_writes():
    def f(x, limit):
        for i in range(limit):
            x[2 * i + 4] = 1
            if i == 3:
                break
        return x + 1

    with ts.options(stop_after="release-buffers"):
        assert ts.jit(f)(np.zeros(12), sys.maxsize).sum() == 16


TOO_BIG = [
    lambda x, k: x.reshape(k, 4).shape,
    lambda x, k: x.reshape(k, 4, -1).shape,
    lambda x, k: np.zeros((k, 4)).size,
    lambda x, k: np.ones((4, k)).sum(),
    lambda x, k: np.broadcast_to(x, (k, 4)).sum(),
    lambda x, k: np.repeat(x, k),
    lambda x, k: np.repeat(x, np.full(4, k)),
    lambda x, k: np.tile(x, k),
    lambda x, k: np.pad(x, (k, k)).sum(),
    lambda x, k: np.arange(-k, k).sum(),
    lambda x, k: np.eye(k, 4).sum(),
    lambda x, k: np.diag(x, k),
]


@pytest.mark.parametrize("f", TOO_BIG, ids=source_of)
@pytest.mark.parametrize("k", [2**62 + 1, np.int64(2**62 + 1)])
def test_a_size_that_would_wrap_is_refused(f, k):
    with pytest.raises((ValueError, OverflowError)):
        interpreted(f, np.ones(4), k)


def test_an_axis_is_limited():
    with pytest.raises(ValueError, match=r"limit is 2\*\*48"):
        interpreted(lambda x: len(x) * 64, np.broadcast_to(True, 2**60), dynamic=True)


FAR_OFFSETS = [
    lambda x, k: x[1:MOST:3],
    lambda x, k: x[1:k:3],
    lambda x, k: x[k::-k],
    lambda x, k: np.tril(x, k),
    lambda x, k: np.triu(x, -k),
    lambda x, k: np.roll(x, k, 0),
    lambda x, k: np.eye(3, k=k),
    lambda x, k: x[np.minimum(np.multiply(np.maximum(k, 0), 4), 3)],
    lambda x, k: x[min(max(np.int64(k), 0) * 2, 3)],
    lambda x, k: x[min(max(np.int64(k), 0) * 64, 3) :],
]


@pytest.mark.parametrize("f", FAR_OFFSETS, ids=source_of)
@pytest.mark.parametrize("k", [2**61 + 1, 2**62 + 1])
def test_far_offsets(f, k):
    agree(f, np.arange(25.0).reshape(5, 5), k)
