"""The pieces that `random_nests.py` makes its programs of.

All values are whole numbers, and small enough to be exact in `float32` in any order of summation,
so compiled code must agree with NumPy exactly. The templates keep them so with three classes:

- A *small* value is at most a few hundred: an input, or anything that has been clamped.
- An ordinary value, such as an element that is written, grows only by adding a small one.
- `total` and `tally` add ordinary values, have 64 bits, and are read only through a clamp.

The exceptions are `r` and `rough`. They add inexact terms, and nothing reads them, so they show
whether the order of a sum depends on the threads.
"""

#: Vectors have `size` elements, which is at least `n` and `m`. Matrices are [n, m], but `lhs` is
#: [n, depth] and `rhs` is [depth, m].
INPUTS = "p, q, u, holes, where, bins, wild, starts, grid, plane, lhs, rhs"
WRITTEN = "x, twin, y, z, a, b, bytes_, table, rough"
PARAMETERS = f"{INPUTS}, {WRITTEN}, k, big"

PRELUDE = """import math

import numpy as np


def fits(value):
    if not -(2**63) <= value < 2**63 - 1:
        raise OverflowError
    return value


def first_above(values, start, level):
    for j in range(start, min(start + 20, len(values))):
        if values[j] > level:
            return j
    return -1
"""

#: Each variable's first values, and how it is returned.
VARIABLES = {
    "s": (["0", "3", "np.int64(1)"], "int(s)"),
    "t": (["0.0", "np.float32(2)"], "float(t)"),
    "tally": (["np.int64(0)"], "int(tally)"),
    "total": (["np.float64(5)"], "float(total)"),
    "count": (["0"], "count"),
    "best": (["-1000.0", "0.0", "8.0"], "float(best)"),
    "at": (["-1"], "int(at)"),
    "last": (["-7"], "int(last)"),
    "top": (["-np.inf"], "float(top)"),
    "found": (["False"], "bool(found)"),
    "g": (["big"], "g"),
    "h": (["big"], "h & 0xFFFFFF"),
    "r": (["np.float64(0)"], "float(r)"),
}
RETURN = "return " + ", ".join(result for _, result in VARIABLES.values())

#: Other names for the arrays that are written, with the same shapes.
VIEWS = {
    "x": ["x[::-1]", "x[:]", "twin", "twin[::-1]", "x if k % 2 else twin", "x.copy()"],
    "y": ["y[::-1]", "y", "y[:] if k % 2 else y[::-1]", "np.zeros(size)"],
    "a": ["a[::-1]", "a[:, ::-1]", "a.T.T", "a[::-1, ::-1]"],
    "b": ["b[::-1]", "b[:, ::-1]", "b", "np.zeros((n, m))"],
}

# In a template, `{kind}` is filled afresh, and `{kind1}` is the same wherever it stands.
FORMS = {
    "small_int": [
        "({int} % 13)",
        "({int} & 15)",
        "min(max({int}, -9), 9)",
        "({int_input} * {int_input})",
        "({int_input} - {int_input})",
        "abs({small_int})",
        "({small_int} // 3)",
        "({small_int} >> 1)",
        "int({test})",
        "int(u[{i}] + u[{i}])",
        "(u[{i}] - p[{i}])",
        "int({small_float})",
        "({small_int} if {test} else {small_int})",
    ],
    "small_float": [
        "min(max({float}, -9.0), 9.0)",
        "({float_input} * {float_input})",
        "({float_input} * {int_input})",
        "({float_input} * 0.5 * 4)",
        "{float_input} ** 2",
        "np.float32({small_int})",
        "math.sqrt({int_input1} * {int_input1})",
        "({small_float} if {test} else 1.0)",
    ],
    "int": [
        "({int} + {small_int})",
        "({small_int} - {int})",
        "(({int} + {int}) >> 1)",
        "(({int} + {int} + {int}) // 3)",
        "max({int}, {int})",
        "min({int}, {int} + 1, {int} + 1)",
        "({int} if {test} else {int})",
        "{small_int}",
    ],
    "float": [
        "({float} + {small_float})",
        "({float} - {small_int})",
        "({float} + {float_input} * {float_input})",
        "np.floor(({float} + {float}) * 0.5)",
        "max({float}, {float})",
        "abs({float})",
        "({float} if {test} else {float})",
        "{small_float}",
    ],
    "test": [
        "{int} > {int}",
        "{float} <= {float}",
        "{int} % 3 == 0",
        "{int_input} > 0",
        "{float_input} < -4",
        "{counter} == 0",
        "{counter} < k",
        "{counter} & 1 == 0",
        "np.isnan(holes[{i}])",
        "({test} and {test})",
        "({test} or {test})",
        "(not {test})",
    ],
    "rare": [
        "{int_input} > 8",
        "{counter} == k",
        "{int_input} + {int_input} < -14",
        "{int} % 37 == 5",
        "{float} > 40",
        "wild[{i}] >= size",
    ],
}

STORES = [
    "{int_target} = {int}",
    "{float_target} = {float}",
    "{int_target} = {int_element} + {small_int}",
    "{float_target} = {float_element} + {small_float}",
    "{int_target} += {small_int}",
    "{float_target} -= {small_float}",
    "{int_target} = {float}",
    "{float_target} = {int}",
    "{int_target1} = max({int_target1}, {int})",
    "{int_target1}, {int_target2} = {int_target2}, {int_target1}",
    "bytes_[{i}] = u[{i}] * bytes_[{i}] + u[{i}]",
    "if {counter1} + 1 < size: x[{counter1}] = x[{counter1} + 1] + {small_int}",
    "if {counter1} >= 2: y[{counter1}] = y[{counter1} - 2] + q[{counter1} - 1]",
    "if 0 <= {counter1} + k - 9 < size: z[{counter1}] += q[{counter1} + k - 9]",
    "if 2 * {counter1} + 1 < size: x[2 * {counter1}] = x[2 * {counter1} + 1] + {small_int}",
    "{int_target} = first_above(p, {counter}, {int_input})",
    "rough[{i}] += math.exp({float_input} * 0.1)",
]
#: `{here}` and each `{near}` are neighbours in one array, perhaps under two names.
RECURRENCES = [
    "{here} = {near} + {small_int}",
    "{here} = {near} - {float_input} * {float_input}",
    "{here} = ({near} + {near}) // 2",
    "{here} = np.floor(({near} + {near} + {near} + {near}) * 0.25) + {small_int}",
    "{here} = min({near} + {small_int}, {near} + 1, {near} + 1)",
    "{here} = {small_int}\n{int_target} = {near}",
    "{float_target} = {near}\n{near} = {small_int}",
    "{near} += {small_int}\n{near} -= {small_int}",
    "if {near1} > {here1}: {here1} = {near1} - 1",
]
SCATTERS = [
    "table[bins[{i}]] += 1",
    "table[bins[{i}]] += {small_int}",
    "table[{int} % 8] -= {small_int}",
    "table[bins[{i1}]] += {small_int}\ntable[bins[{i1}] + 1] += {small_int}",
    "table[bins[{i1}]] = max(table[bins[{i1}]], {int})",
    "table[bins[{i}]] = {int}",
    "{int_target} = table[bins[{i1}]]\ntable[bins[{i1}]] += 1",
    "y[where[{i}]] += {small_float}",
    "x[where[{i}]] = {int}",
    "if size > 8: rough[bins[{i}]] += abs({float}) * 0.1",
]
TOTALS = [
    "s += {small_int}",
    "t += {small_float}",
    "t = t - {float_input} * {float_input}",
    "tally += {int}\ntotal += {float}",
    "total += {float}",
    "tally ^= {int}",
    "s += {small_int}\n{int_target} = s",
    "{float_target} = t\nt += {small_float}",
    "s = (s * 3 + {small_int}) % 101",
    "tally += {int}\n{int_target} = tally % 9",
    "r += abs({float}) * 0.1",
    "r += 1 / math.sqrt({float_input} ** 2 + 0.3)",
    "if {test}: count += 1",
    "count += int({test})",
    "if {test} and count < size:\n    x[count] = {int}\n    count += 1",
    "if {rare}: found = True",
    "found = found or {rare}",
    "last = {int}",
    "if {test}: last = {counter}",
    "{int_target} = last\nlast = {int}",
]
EXTREMA = [
    "best = max(best, {float})",
    "s = min(s, {int})",
    "if {float1} > best: best, at = {float1}, {counter}",
    "if {float_input1} >= best:\n    best = {float_input1}\n    at = {counter}",
    "if {int1} < s: s, at, last = {int1}, {counter}, {counter}",
    "if {int_input1} <= s:\n    at = {counter}\n    s = {int_input1}",
    "if holes[{i1}] > top: top, at = holes[{i1}], {counter}",
    "top = max(top, holes[{i}])",
    "top = max(holes[{i}], top)",
    "top = np.maximum(top, holes[{i}])",
]
LARGE_INTS = [
    "g = fits(g + int({int_input}))",
    "if {test}: g = fits(g + 1)",
    "h += int({int}) * big",
    "h = (h * 6364136223846793005 + int({int})) & 0xFFFFFFFFFFFF",
    "{int_target} = fits(big + {counter}) % 7",
    "if {rare}: {int_target} = fits(big * int({int_input})) % 7",
    "{int_target} = ({counter} * big + int({small_int})) & 63",
]
#: Some have a guard that always suffices, so that only an iteration that is masked would fail.
HAZARDS = [
    "if {test}: {int_target} = p[wild[{i}]]",
    "if {test}: x[wild[{i}]] += 1",
    "if {test}: total += q[{counter} + k]",
    "if 0 <= wild[{i1}] < size: {float_target} = q[wild[{i1}]]",
    "if {rare}: {int_target} = 100 // int({int_input})",
    "if {rare}: s += {counter} % int({int_input}) % 9",
    "if {int1} != 0: {int_target} = 100 // int({int1})",
    "if {test}: r += abs(1.0 / float({float_input} + {int_input} + 15))",
    "if {rare}: r += math.sqrt({float_input} + 6)",
    "if {test}: rough[{i}] = math.log({float_input} + {int_input} + 17)",
    "if {float1} >= 0: r += math.sqrt({float1})",
    "{int_target} = 50 // int({int_input1}) if {int_input1} else p[wild[{i}]]",
    "if {rare}: raise ValueError('refused')",
]
#: Each leaves an int in `{name1}` for the rest of its block.
PRIVATE = [
    "{name1} = {int}",
    "{name1} = {int}\nif {test}: {name1} = {int}",
    """{name1}, {name2} = 0, int({int}) % 12 + 1
while {name2} != 1:
    {name2} = {name2} >> 1 if {name2} & 1 == 0 else 3 * {name2} + 1
    {name1} += 1""",
    "{name1} = {counter}\nwhile {name1} < size and p[{name1}] > -3: {name1} += 1",
    """{name1} = {counter}
while {name1} > 0 and x[{name1} - 1] > {int_input}:
    x[{name1}] = x[{name1} - 1]
    {name1} -= 1
    if {name1} % 8 == 0: break""",
    """{name1}, {name2} = 0, size
while {name1} < {name2}:
    {name3} = ({name1} + {name2}) // 2
    if starts[{name3}] < {small_int}: {name1} = {name3} + 1
    else: {name2} = {name3}""",
    """{name2} = np.zeros(3, np.int64)
for {name3} in range(3): {name2}[{name3}] = {int} + {name3}
{name2}[{int} % 3] += {small_int}
{name1} = {name2}[{int} % 3]""",
    """{name2} = np.empty(2)
{name2}[0], {name2}[1] = {float}, {float}
{name1} = int({name2}.max())""",
    "spare[0] = {int}\nspare[1] = {int}\n{name1} = spare[{int} & 1]",
    "spare[{counter} % 2] = {int}\n{name1} = spare[0]",
    """{name1} = 0
for {name2} in range(-1, 2):
    if 0 <= {counter1} + {name2} < size: {name1} += p[{counter1} + {name2}] * {name2}""",
]
PRODUCTS = [
    "b[i, j] += lhs[i, c] * rhs[c, j]",
    "b[i, j] -= rhs[c, j] * lhs[i, c]",
    "a[i, j] += int(lhs[i, c]) * int(rhs[c, j])",
    "y[i] += lhs[i, c] * rhs[c, j]",
    "b[i, j] += lhs[i, c] * rhs[c - 1, j - 1]",
    "b[i, j] += lhs[i, c] * min(max(b[0, j], -9.0), 9.0)",
    "if lhs[i, c] > 0: b[i, j] += lhs[i, c] * rhs[c, j]",
]
