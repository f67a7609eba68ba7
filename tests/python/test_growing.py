"""Lists, dicts and sets that change under run-time control, and loops over run-time lengths."""

import heapq
import itertools
import math
from typing import NamedTuple

import numpy as np
import pytest
from conformance import agree, agree_compiled, interpreted, sample, source_of

import tilestitch as ts

X = sample(40, dtype=float) / 2
N = sample(40, dtype=np.int32)
M = sample(12, 3)


class Edge(NamedTuple):
    start: int
    weight: float


def peaks(x, n, m):
    found = []
    for i in range(1, len(x) - 1):
        if x[i - 1] < x[i] > x[i + 1]:
            found.append(i)
    return found, np.array(found), x[found], len(found), bool(found)


def stack_of_smaller(x, n, m):
    stack, out = [], np.full(len(x), -1)
    for i in range(len(x)):
        while stack and x[stack[-1]] < x[i]:
            out[stack.pop()] = i
        stack.append(i)
    return out, stack


def through_a_helper_and_an_alias(x, n, m):
    def note(into, value):
        if value > 0:
            into.append(value)

    first = []
    holder = {"all": first}
    for value in n:
        note(holder["all"], value)
    first[0] = first[-1] * 2
    return holder


def a_queue_grows_as_it_is_read(x, n, m):
    queue = [int(n[0]) + 20]
    for item in queue:
        if item > 3:
            queue += [item // 2, item // 3]
    return queue


def levels(x, n, m):
    level, sizes = [1], []
    while level:
        following = []
        for item in level:
            if item < len(x):
                following.extend((2 * item, 2 * item + 1))
        sizes.append(len(level))
        level = following
    return sizes


def tuples(x, n, m):
    edges, pairs = [], []
    for i, value in enumerate(x):
        if value > 0:
            edges.append(Edge(i, value))
            pairs.append([i, n[i]])
    edges.sort(key=lambda edge: -edge.weight)
    return edges, np.array(pairs), sorted(zip(n, x, strict=True), reverse=True), max(edges).start


def arrays(x, n, m):
    states = [m[0]]
    for row in m:
        states.append(states[-1] / 2 + row)
    joins = np.stack, np.concatenate, np.hstack, np.vstack, np.column_stack, np.array
    return states, np.stack(states, axis=1), [join(states) for join in joins]


def ragged(x, n, m):
    parts, blocks = [], []
    for count in np.abs(n):
        parts.append(x[:count] * 2)
        blocks.append(m[:count].T + 1)
    parts[1], parts[-1] = parts[2], x[:7] + 1
    parts.insert(3, parts.pop(0))
    last = parts.pop()
    return parts, last, np.concatenate(parts), np.hstack(blocks), sum(len(p) for p in parts)


def methods(x, n, m):
    items = list(n)
    items = [item for item in items if item != 1]
    items.insert(3, n[0])
    items.insert(-100, n[1])
    items.reverse()
    items.remove(items[4])
    del items[2]
    del items[::5]
    items.extend(items)
    first = [n[0]]
    found = items.pop(1), items.index(n[3]), items.count(2), 3 in items, items == items[:]
    return items + first, items[-2:1:-3], list(reversed(items)), sum(items), min(items), found


def made_by_length(x, n, m):
    count = int(n.max())
    flags = [False] * count
    flags[count - 1] = True
    return flags, list(range(count)), x[x > 0].tolist(), math.prod(v for v in x[:count] if v)


def an_early_return(x, n, m):
    if x[0] > 100:
        return []
    return [i * 0.5 for i in range(n.max())]


def ordered_by_an_array(x, n, m):
    return sorted(range(len(x)), key=lambda i: (n[i], -x[i])), sorted((x[0], x[1], x[2]))


def counts(x, n, m):
    seen, pairs = {}, {}
    for i, key in enumerate(n):
        seen[key] = seen.get(key, 0) + 1
        if (int(key), x[i]) in pairs:
            pairs[int(key), x[i]] += i
        else:
            pairs[int(key), x[i]] = i
    del seen[n[0]]
    return seen, pairs, sum(seen.values()), seen.pop(99, -1), [k for k, v in seen.items() if v > 4]


def members(x, n, m):
    window, repeats = set(), 0
    for i in range(400):
        key = int(n[i % len(n)]) + i // 3
        repeats += key in window
        window.add(key)
        window.discard(key - 9)
    odd = {key for key in window if key % 2}
    return sorted(window - odd), repeats, len(window | {1000}), len(set(n[n > 0]) & {1, 2, 77})


def views_follow_their_dict(x, n, m):
    weights, total = {}, 0
    values = weights.values()
    for key in n:
        weights[int(key)] = 1
    del weights[int(n[1])]
    for key, weight in weights.items():
        total += weight
        if key + 1 in weights:
            weights[key + 1] += weight
    tests = 2 in values, (int(n[0]), 1) in weights.items(), weights.keys() == set(weights)
    return total, len(values), list(values), tests, weights == weights.copy(), weights != {0: 1}


def displays_with_run_time_keys(x, n, m):
    return len({n[0], n[1], n[0]}), {n[0]: x[0], n[1]: x[1], n[0] + 0: x[2]}, sorted(set(n))


def operators_in_place(x, n, m):
    items, keys = [v for v in n if v > 2], {int(v) for v in n if v}
    same_items, same_keys = items, keys
    items *= 2
    keys -= {1, 2}
    keys &= {3, 4, -1}
    return same_items, sorted(same_keys), keys == {3, 4, -1}, keys <= {3, 4}, keys.isdisjoint([0])


def heaps(x, n, m):
    heap, first = [], [x[0], x[1], x[2], x[3]]
    for i in range(len(x)):
        heapq.heappush(heap, (n[i], x[i]))
        if n[i] > 2:
            heapq.heappop(heap)
    heapq.heapify(first)
    return heapq.heapreplace(heap, (n[0], x[1])), heapq.heappushpop(first, x[9]), heap, first


def maps_and_products(x, n, m):
    pairs = list(itertools.product(range(n.max()), x[x > 1.5]))
    return pairs, list(map(max, x[x > 0], x)), max(range(len(x)), key=lambda i: x[i])


def a_constant_table(x, n, m):
    scores = {-1: 2.5, 2: 0.5}
    return sum(scores.get(key, 0.0) for key in n), scores[abs(n[0]) * 0 + 2]


def comprehensions(x, n, m):
    grid = [[a * b for b in x[x > 1]] for a in x[x < 0]]
    pairs = [(i, j) for i in range(n.max()) for j in range(i) if (i + j) % 2]
    tests = any(v > 1.5 for v in x[x > 0]), all(v > 1.5 for v in x[x > 0])
    return grid, np.array(grid), grid[1][0], pairs, tests, {k: k * k for k in range(n.max())}


def zips(x, n, m):
    total = 0.0
    for i, (a, b, c) in enumerate(zip(x[x > 0], n, range(5, 500, 2), strict=False), 1):
        total += i * a * b + c
    return total, max((a - b for a, b in zip(x[x > 0], x, strict=False)), default=0.0)


def an_array_grows(x, n, m):
    kept, rows = np.empty(0), m[:1]
    for value in x:
        if value > 0:
            kept = np.append(kept, value)
        rows = np.vstack([rows, rows[-1] + 1])
    return kept, rows


def assignment_expressions(x, n, m):
    i, total = 0, 0.0
    while (value := x[i]) < 1.9:
        if (twice := 2 * value) > 0:
            total += twice
        i += 1
    return total, value


PROGRAMS = [
    *(peaks, stack_of_smaller, through_a_helper_and_an_alias, a_queue_grows_as_it_is_read, levels),
    *(tuples, arrays, ragged, methods, made_by_length, an_early_return, counts, members),
    *(ordered_by_an_array, views_follow_their_dict, operators_in_place, heaps, maps_and_products),
    displays_with_run_time_keys,
    *(a_constant_table, comprehensions, zips, an_array_grows, assignment_expressions),
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_agrees_when_interpreted(program):
    agree(program, X, N, M, ulps=4)


@pytest.mark.parametrize("part", range(3))
def test_the_programs_agree_when_compiled(part):
    agree_compiled(PROGRAMS[part::3], X, N, M, ulps=4)


@pytest.mark.parametrize(
    "case",
    [
        lambda x: [v for v in x if v > 9][1],
        lambda x: [v for v in x if v > 9].pop(),
        lambda x: [v for v in x if v > 0][-len(x)],
        lambda x: [v for v in x if v > 0].index(77),
        lambda x: max(v for v in x if v > 9),
        lambda x: np.stack([x for v in x if v > 9]),
        lambda x: np.stack([x[: int(v) + 3] for v in x if v > 0]),
        lambda x: [a for a, _ in zip(x, x[x > 0], strict=True)],
    ],
    ids=source_of,
)
def test_errors_are_pythons(case):
    agree(case, X)


def a_dict_after_a_break(x, count):
    seen = {}
    for i in ts.unroll(3):
        if i >= count:
            break
        seen[i] = 1
    return seen


def a_list_that_two_paths_return(x, count):
    rows = [x]
    if count > 1:
        return rows
    rows[0] = -x
    return rows


def rows_are_written_as_they_are_enumerated(x, count):
    for i, row in enumerate(x[:count]):
        row[0] = i


def an_array_doubles(x, count):
    for _ in range(count):
        x = np.concatenate([x, x])
    return x, [x * i for i in range(count)]


@pytest.mark.parametrize(
    "program",
    [
        a_dict_after_a_break,
        a_list_that_two_paths_return,
        rows_are_written_as_they_are_enumerated,
        an_array_doubles,
    ],
)
def test_a_scalar_argument_decides(program):
    for count in (0, 1, 2, 5):
        agree(program, M, count)


def test_a_missing_key():
    def f(n):
        return {k: 1 for k in n if k > 0}[77]

    with pytest.raises(KeyError, match=r"test_growing\.py:\d+: 77"):
        ts.jit(f)(N)


def test_a_set_may_not_change_size_in_a_loop_over_it():
    def f(n):
        keys = {k for k in n if k > 0}
        for key in keys:
            keys.add(key + 99)

    with pytest.raises(RuntimeError, match="changed size during iteration"):
        interpreted(f, N)


def test_an_empty_list_keeps_the_dtype_of_its_elements():
    assert interpreted(lambda n: np.array([v for v in n if v > 9]), N).dtype == np.int32


def test_an_array_in_a_list_may_not_be_changed():
    def before(x):
        states = []
        for _ in range(int(x[0]) + 20):
            states.append(x)
            x += 1
        return np.stack(states)

    def after(x):
        rows = [x * v for v in x if v > 0]
        rows[0][1] = 5
        return np.stack(rows)

    for f in (before, after):
        with pytest.raises(ts.CompileError, match=r"test_growing.py:\d+: .*\.copy\(\)"):
            interpreted(f, X.copy())


def test_an_iterator_of_run_time_length_serves_one_loop():
    def f(x):
        pairs = enumerate(x[x > 0])
        return sum(i for i, _ in pairs) + sum(i for i, _ in pairs)

    with pytest.raises(ts.CompileError):
        interpreted(f, X)


def test_a_constant_loop_is_unrolled_where_it_must_be():
    layers = [{"w": M[:5]}, {"w": M[:2, :1] * np.ones(5, np.float32)}] * 1

    def f(x):
        outputs, names = [], []
        for i in range(len(layers)):
            x = layers[i]["w"] @ x
            outputs.append(x)
        for i in range(20):
            names.append(f"n{i}")
        a, b = outputs
        first, *_ = [x * i for i in range(300)]
        return a, b, names, first

    agree(f, M[0])


def test_a_long_comprehension_of_constants_or_views_keeps_them():
    agree(lambda: [2**i % 7 if i % 2 else 0.5 for i in range(300)])
    x = np.zeros((300, 2))
    assert np.shares_memory(interpreted(lambda x: [x[i] for i in range(300)], x)[7], x)


def test_a_long_comprehension_is_a_real_loop():
    def f(points):
        return np.array([[np.sum((p - q) ** 2) for q in points] for p in points])

    points = sample(2000, 3)
    np.testing.assert_array_equal(ts.jit(f)(points), ((points[:, None] - points) ** 2).sum(axis=2))


@pytest.mark.parametrize("options", [{}, {"memory_limit": 1 << 26}, {"threads": 4, "grain": 50}])
def test_a_loop_that_appends_is_a_few_tasks_at_every_size(options):
    @ts.jit(dynamic=True)
    def f(x):
        kept, sizes = [], np.zeros(len(x) // 100, int)
        for value in x:
            if value > 0:
                kept.append(value)
        for i in range(len(sizes)):
            own = []
            for value in x[100 * i : 100 * i + 100]:
                if value < 0:
                    own.append(value)
            sizes[i] = len(own)
        return np.array(kept), sizes

    for length in (1000, 0, 3_000_000, 1000, 1000):
        x = sample(length)
        with ts.options(**options):
            kept, sizes = f(x)
        np.testing.assert_array_equal(kept, x[x > 0])
        np.testing.assert_array_equal(sizes, (x < 0).reshape(-1, 100).sum(axis=1))
        assert "grain" in options or f.stats.tasks < 10 + length / 1000


def test_saving(tmp_path):
    ts.jit(lambda x: np.array([v for v in x if v > 0])).compile(X).save(tmp_path / "a.tsp")
    np.testing.assert_array_equal(ts.load(tmp_path / "a.tsp")(X), X[X > 0])
    with pytest.raises(TypeError, match="a list has a length known only at run time"):
        ts.jit(lambda x: [v for v in x if v > 0]).compile(X).save(tmp_path / "b.tsp")
