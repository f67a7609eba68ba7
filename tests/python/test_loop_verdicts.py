"""Each transformation of scalar loops, beside a look-alike for which it would be wrong."""

import math

import numpy as np
import pytest

import tilestitch as ts

CASES = []


def case(*, says=(), never=()):
    """`explain` has all the phrases of `says`, and none of `never`."""

    def add(function):
        CASES.append(pytest.param(function, says, never, id=function.__name__))
        return function

    return add


def arguments(n):
    """Small whole numbers, so that sums are exact in any order, and extrema have ties."""
    rng = np.random.default_rng(n)
    return {
        "x": rng.integers(-4, 5, n).astype(np.float64),
        "y": rng.integers(1, 5, n).astype(np.float64),
        "bins": rng.integers(0, 5, n),
        "a": rng.integers(0, 4, (n // 3 + 1, n // 2 + 1)).astype(np.float64),
        "b": rng.integers(0, 4, (n // 2 + 1, n // 4 + 1)).astype(np.float64),
    }


def pick(function, n):
    code = function.__code__
    return [arguments(n)[name] for name in code.co_varnames[: code.co_argcount]]


@case(says=["parallel", "vectorised"])
def branches_become_masks(x, y):
    for i in range(len(x)):
        if x[i] > 0:
            y[i] = math.sqrt(x[i] * x[i]) / y[i]


@case(says=["sequential: it writes `x`, and uses the element [-1]"], never=["vectorised"])
def reads_what_it_has_just_written(x):
    for i in range(1, len(x)):
        x[i] = x[i - 1] + 1


@case(says=["vectorised"])
def reads_what_it_will_write(x):
    for i in range(len(x) - 1):
        x[i] = x[i + 1] + 1


@case(never=["vectorised"])
def reads_ahead_after_writing(x, y):
    for i in range(len(x) - 1):
        x[i] = 1
        y[i] = x[i + 1]


@case(says=["vectorised"])
def wraps_at_both_borders(x, y):
    for i in range(len(x)):
        y[i] = x[i - 1] + x[(i + 1) % len(x)] + x[min(i + 2, len(x) - 1)]


@case(says=["a reduction into", "cut into parts", "vectorised"])
def several_totals(x, y):
    total, count, is_negative = 0.0, 0, False
    for i in range(len(x)):
        if x[i] < 0:
            is_negative = True
            continue
        total -= x[i] * y[i]
        count += 1
    return total, count, is_negative


@case(says=["it carries `total`"], never=["cut into parts", "vectorised"])
def a_total_that_is_seen(x, y):
    total = 0.0
    for i in range(len(x)):
        total += x[i]
        y[i] = total


@case(says=["sequential"], never=["cut into parts", "vectorised"])
def a_total_that_steers(x):
    total = 0.0
    for i in range(len(x)):
        if total < 7:
            total += x[i]
    return total


@case(says=["a reduction into `best`, `at`", "cut into parts", "vectorised"])
def first_of_the_largest(x):
    best, at = -99.0, -1
    for i in range(len(x)):
        if x[i] > best:
            best, at = x[i], i
    return best, at


@case(says=["cut into parts"])
def last_of_the_smallest_in_a_matrix(a):
    best, row, column = 99.0, -1, -1
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            if a[i, j] <= best:
                best, row, column = a[i, j], i, j
    return best, row, column


@case(says=["sequential"], never=["cut into parts", "vectorised"])
def counts_its_records(x):
    best, records = -99.0, 0
    for i in range(len(x)):
        if x[i] > best:
            best = x[i]
            records += 1
    return records


@case(says=["cut into parts"])
def keeps_the_last_match(x):
    last = -1
    for i in range(len(x)):
        if x[i] == 3:
            last = i
    return last


@case(says=["an accumulating scatter into `h`", "cut into parts"])
def adds_into_bins(x, bins):
    h = np.zeros(6)
    for i in range(len(x)):
        h[bins[i]] += x[i]
        h[bins[i] + 1] -= 1
    return h


@case(never=["accumulating scatter", "cut into parts"])
def reads_its_bins_back(y, bins):
    h = np.zeros(5)
    for i in range(len(y)):
        y[i] = h[bins[i]]
        h[bins[i]] += 1
    return h


@case(never=["accumulating scatter"])
def reads_two_bins_before_writing_either(bins):
    h = np.zeros(5)
    for i in range(1, len(bins)):
        first, second = h[bins[i]], h[bins[i - 1]]
        h[bins[i]] = first + 1
        h[bins[i - 1]] = second + 1
    return h


@case(says=["a search", "look ahead", "vectorised"])
def returns_a_position(x, y):
    for i in range(len(x)):
        if x[i] == 4 and y[i] == 4 and i > 150:
            return i
    return -1


@case(says=["vectorised"], never=["look ahead"])
def writes_until_it_breaks(x, y):
    for i in range(len(x)):
        y[i] += 1
        if x[i] == 4 and i > 40:
            break


@case(says=["through the loops inside"])
def lanes_leave_a_while_apart(bins, y):
    for i in range(len(y)):
        n, steps = bins[i] * 7 + 1, 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        y[i] = steps


@case(says=["through the loops inside"])
def gathers_each_row_once(a, y):
    for i in range(a.shape[0]):
        nearest = 1e9
        for k in range(a.shape[0]):
            distance = 0.0
            for d in range(a.shape[1]):
                distance += (a[i, d] - k) ** 2
            nearest = min(nearest, distance)
        y[i] = nearest


@case(says=["vectorised"])
def adds_a_costly_term_into_bins(y, bins):
    h = np.zeros(5)
    for i in range(len(y)):
        if y[i] > 1:
            h[bins[i]] += math.floor(math.exp(y[i]))
    return h


@case(says=["interchanged"])
def walks_down_columns(a, y):
    for c in range(a.shape[1]):
        level, weight = 0.0, y[c]
        for t in range(a.shape[0]):
            level = max(level - weight, a[t, c])
            a[t, c] = level
        y[c] = level + weight


@case(never=["interchanged"])
def needs_the_column_before(a):
    for c in range(1, a.shape[1]):
        for t in range(a.shape[0] - 1):
            a[t, c] = (a[t, c] + a[t + 1, c - 1]) % 7


@case(says=["a wavefront", "cut into tiles"])
def needs_its_neighbours_above_and_left(a):
    for i in range(1, a.shape[0]):
        for j in range(1, a.shape[1]):
            a[i, j] = (a[i - 1, j] + a[i, j - 1] + a[i - 1, j - 1]) % 5


@case(says=["cut into tiles"])
def needs_a_skew_and_finds_a_maximum(a):
    best, row, column = -1.0, 0, 0
    for i in range(1, a.shape[0]):
        for j in range(1, a.shape[1] - 2):
            a[i, j] = (a[i - 1, j + 2] + a[i, j - 1] + 1) % 5
            if a[i, j] > best:
                best, row, column = a[i, j], i, j
    return best, row, column


@case(never=["cut into tiles"])
def needs_the_end_of_the_row_above(a):
    for i in range(1, a.shape[0]):
        for j in range(1, a.shape[1]):
            a[i, j] = (a[i - 1, -1] + a[i, j - 1]) % 5


@case(never=["cut into tiles"])
def breaks_out_of_a_row_of_a_wavefront(a):
    for i in range(1, a.shape[0]):
        for j in range(1, a.shape[1]):
            a[i, j] = (a[i - 1, j] + a[i, j - 1] + 1) % 5
            if a[i, j] == 4:
                break


@case(says=["cut into tiles"])
def skips_cells_of_a_wavefront(a):
    for i in range(1, a.shape[0]):
        for j in range(1, a.shape[1]):
            if a[i, j] == 3:
                continue
            a[i, j] = (a[i - 1, j] + a[i, j - 1] + 1) % 5


@case(never=["cut into tiles"])
def may_fail_in_a_wavefront(a, y):
    for i in range(1, a.shape[0]):
        for j in range(1, a.shape[1]):
            a[i, j] = y[int(a[i - 1, j] + a[i, j - 1]) % 2]


@case(says=["vectorised"])
def changes_a_scalar_only_at_the_border(x, y):
    last = -7
    for i in range(len(x)):
        if i == 0 or x[i] < -2:
            if i == 0:
                if x[i] < 9:
                    last = i
            elif y[0] == 2:
                continue
    return last


@case()
def overwrites_one_stretch_from_every_row(a, x, bins):
    for i in range(a.shape[0]):
        for j in range(bins[0], bins[0] + bins[-1]):
            x[j % len(x)] = a[i, 0]
        if a[i, 0] > 0:
            a[i, -1] = math.sqrt(a[i, 0])


@case()
def borrows_a_scalar_and_puts_it_back(x, y):
    held = 3.0
    for i in range(len(x)):
        before = held
        if x[i] > 0:
            held = x[i]
        y[i] = held
        held = before
    return held


@case(says=["raised to a matrix product"])
def multiplies_with_a_total(a, b):
    c = np.empty((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            total = 1.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = 2 * total
    return c


@case(says=["raised to a matrix product"])
def multiplies_with_the_sum_outside(a, b):
    c = np.ones((a.shape[0], b.shape[1]))
    for k in range(a.shape[1]):
        for i in range(a.shape[0]):
            for j in range(b.shape[1]):
                c[i, j] -= a[i, k] * b[k, j]
    return c


@case(never=["raised"])
def multiplies_by_its_own_result(a):
    n = min(a.shape[0], 5)
    for i in range(n):
        for j in range(n):
            for k in range(n):
                a[i, j] += a[i, k] * a[k, j] % 2


@case(says=["parallel"], never=["carries"])
def counts_its_own_position(x):
    out, at = np.empty(2 * len(x)), 0
    for i in range(len(x)):
        for c in range(2):
            out[at] = x[i] + c
            at += 1
    return out, at


@case(says=["it carries `at`"], never=["vectorised"])
def counts_only_some(x, y):
    at = 0
    for i in range(len(x)):
        if x[i] > 0:
            y[at] = x[i]
            at += 1
    return at


@case(says=["vectorised"])
def updates_one_element(x, y):
    for k in range(2):
        for i in range(len(x)):
            y[k] += x[i]


@case(never=["vectorised"])
def updates_an_element_that_it_also_reads(x):
    for i in range(len(x)):
        x[1] += x[i]


@case(says=["vectorised"])
def has_a_small_array_inside(a, y):
    for i in range(a.shape[0]):
        difference = np.arange(3.0) - a[i, 0]
        y[i] = (difference * difference).sum() + math.sqrt(y[i] * y[i])


@pytest.mark.parametrize(("function", "says", "never"), CASES)
def test_it_is_transformed_only_where_that_is_right(function, says, never):
    compiled = ts.jit(function, dynamic=True)
    with ts.options(grain=64, verify=True):
        for n in (2, 9, 67, 330):
            got, want = pick(function, n), pick(function, n)
            np.testing.assert_equal(compiled(*got), function(*want))
            np.testing.assert_equal(got, want)
        loops = compiled.compile(*got).explain().partition("Kernels")[0]
    assert [phrase for phrase in says if phrase not in loops] == [], loops
    assert [phrase for phrase in never if phrase in loops] == [], loops


def test_the_earliest_lane_raises_even_if_a_later_one_fails_first():
    @ts.jit
    def f(x, index, y):
        for i in range(len(x)):
            if x[i] != 5:
                root = math.sqrt(x[i])
                y[i] = root + x[index[i]]

    x, index, y = np.ones(100), np.zeros(100, np.int64), np.zeros(100)
    assert "vectorised" in f.compile(x, index, y).explain()
    x[40], index[40] = 5, 10**9  # A lane that is off.
    f(x, index, y)
    x[42], index[41] = -1, 777
    with pytest.raises(IndexError, match="777"):
        f(x, index, y)


def test_a_lane_past_an_error_may_loop_forever():
    @ts.jit
    def f(starts, table, out):
        for i in range(len(starts)):
            n, steps = starts[i], 0
            while n != 1:
                n = n >> 1 if n & 1 == 0 else 3 * n + 1
                steps += 1
            out[i] = table[steps]

    starts = np.array([27, 0] + [1] * 62)
    with pytest.raises(IndexError, match="111"):
        f(starts, np.zeros(4), np.zeros(64))


def test_lanes_of_a_python_int_may_overflow_where_its_sum_does_not():
    @ts.jit
    def f(x):
        total = 0
        for i in range(len(x)):
            total += int(x[i])
        return total

    x = np.tile([2**62, -(2**62)], 300)
    assert f(x) == 0
    with pytest.raises(OverflowError):
        f(abs(x))


def test_a_heavy_branch_that_is_seldom_taken_leaves_its_loop_one_task():
    @ts.jit
    def f(x, width):
        mean = 0.0
        for i in range(len(x) - width):
            mean = x[i : i + width].mean() if i == 0 else mean / 2 + x[i]
        return mean

    f(np.ones(1_000_000), 400_000)
    assert f.stats.tasks < 10


def test_many_steps_are_not_walked_for_an_inner_loop_that_turns_out_short():
    @ts.jit
    def f(x, order):
        level = 0.0
        for t in range(len(x)):
            total = 0.0
            for k in range(order):
                total += x[t - k]
            level = level / 2 + total
        return level

    assert f(np.ones(100_000), 2) == 4
    assert f.stats.tasks < 10


def test_a_loop_of_searches_is_not_walked():
    @ts.jit
    def f(mask):
        total = 0
        for k in range(len(mask)):
            total += mask[k:].argmax()
        return total

    assert f(np.ones(400_000, bool)) == 0
    assert f.stats.tasks < 1000


def test_short_loops_are_unrolled_and_guards_prove_their_checks(tmp_path):
    def f(x, bins, y):
        for i in range(len(x)):
            for d in range(-1, 2):
                k = int(bins[i]) + d
                if 0 <= k < len(y):
                    y[k] = x[i]

    with ts.options(dump_dir=tmp_path, stop_after="normalise-loops"):
        ts.jit(f)(np.ones(9), np.zeros(9, np.int32), np.ones(9))
    text = max(tmp_path.glob("*/*.ir")).read_text()
    assert text.count(" for ") == 1
    assert "check" not in text


def kernels_of(function, arguments, folder):
    with ts.options(dump_dir=folder):
        ts.jit(function)(*arguments)
    return "".join(path.read_text() for path in folder.glob("*/k*.cpp"))


def place_in_turn(out, bins, following):
    for i in range(len(bins)):
        out[following[bins[i]]] = i
        following[bins[i]] += 1


@pytest.mark.parametrize(("size", "prefetches"), [(1000, False), (1 << 22, True)])
def test_stores_through_a_table_are_prefetched_only_in_a_large_array(tmp_path, size, prefetches):
    got, want = ([np.zeros(size), np.arange(100) % 7, 100 * np.arange(7)] for _ in range(2))
    assert ("prefetch_row" in kernels_of(place_in_turn, got, tmp_path)) == prefetches
    place_in_turn(*want)
    np.testing.assert_array_equal(got[0], want[0])


def test_a_prefetch_does_not_follow_an_index_that_is_out_of_range():
    out, bins = np.zeros(1 << 22), np.arange(100) % 7
    bins[60] = 1 << 45
    with pytest.raises(IndexError):
        ts.jit(place_in_turn)(out, bins, 100 * np.arange(7))
    assert out.max() == 59


def test_a_kernel_keeps_its_own_copy_of_a_scalar_that_its_loop_changes(tmp_path):
    def steps_to_the_end(jumps):
        at = steps = 0
        while at < len(jumps):
            at += jumps[at]
            steps += 1
        return steps

    with ts.options(dump_dir=tmp_path):
        assert ts.jit(steps_to_the_end)(np.full(1000, 8)) == 125
    before, after = (next(tmp_path.glob(f"*/*{name}.ir")) for name in ("buffers", "promote-cells"))
    assert after.read_text().count("allocate steps") > before.read_text().count("allocate steps")


@pytest.mark.parametrize("size", [60_000, 100_000, 150_000, 200_000, 300_000, 500_000])
def test_a_search_compiles_whatever_number_of_rounds_fits_its_length(size):
    def first_above(x, level):
        for i in range(len(x)):
            if x[i] > level:
                return i
        return -1

    assert ts.jit(first_above)(np.arange(size, dtype=np.float64), size - 9.5) == size - 9


def test_interleaved_stores_that_overlap_keep_their_order():
    def shift(b, grid):
        for i in range(len(b)):
            for j in range(1, 4):
                b[i - 2, j - 1] = b[i, j - 1]
                b[i, j] = grid[i, j + 1]
        return b

    b, grid = -np.arange(80, dtype=np.float32), np.arange(80, dtype=np.int32)
    b, grid = b.reshape(16, 5), grid.reshape(5, 16).T
    np.testing.assert_array_equal(ts.jit(shift)(b.copy(), grid), shift(b.copy(), grid))


def test_a_verdict_names_its_condition_once_however_many_loops_surround_it():
    def sample(image, rows):
        out = np.empty_like(image)
        for i in range(image.shape[0]):
            for j in range(image.shape[1]):
                row = int(rows[i, j] * 0.5 + j)
                for c in range(image.shape[2]):
                    out[i, j, c] = int(0.3 * image[row, j, c] + 0.7 * image[i, row, c] + 0.5)
        return out

    image = np.zeros((8, 8, 3), np.uint8)
    text = ts.jit(sample, dynamic=True).compile(image, np.zeros((8, 8))).explain()
    assert max(line.count("where the loop around it is not") for line in text.splitlines()) <= 1
