"""Writes random nests of scalar loops. `check_nests.py` runs them.

All values are whole numbers, and small enough to be exact in `float32` in any order of summation,
so compiled code must agree with NumPy exactly. The templates keep them so with three classes:

- A *small* value is at most a few hundred: an input, or anything that has been clamped.
- An ordinary value, such as an element that is written, grows only by adding a small one.
- `total` and `tally` add ordinary values, have 64 bits, and are read only through a clamp.

The exceptions are `r` and `rough`. They add inexact terms, and nothing reads them, so they show
whether the order of a sum depends on the threads.
"""

import random
import re
from dataclasses import dataclass, field, replace

import numpy as np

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


@dataclass(frozen=True)
class Counter:
    name: str
    extent: str  # It stays below this, by `room`.
    room: int = 0


@dataclass(frozen=True)
class Scope:
    counters: tuple[Counter, ...] = ()
    ints: list[str] = field(default_factory=list)

    def within(self, *counters):
        return replace(self, counters=self.counters + counters, ints=list(self.ints))

    def along(self, extent):
        return [counter for counter in self.counters if counter.extent == extent]


def indented(lines):
    return ["    " + line for line in lines]


class Generator:
    """A program draws its own odds, so that some are plainly parallel and some are all tangles."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        choose = self.choose = self.random.choice
        self.names = 0
        self.reads_written = choose([0, 0.1, 0.3, 0.6])
        self.shifts = choose([0, 0.3, 0.7])
        self.reads_carried = choose([0, 0, 0, 0.1])
        self.exits = choose([0, 0, 0.25])
        kinds = [*[STORES] * 3, *[TOTALS, HAZARDS] * 2, SCATTERS, EXTREMA, LARGE_INTS]
        self.kinds = self.random.sample(kinds, choose([1, 2, 2, 3]))
        self.arrays = {name: [name] for name in VIEWS}
        self.arrays["y"] = choose([["y"], ["z"], ["y", "z"]])

    def chance(self, odds):
        return self.random.random() < odds

    def name(self, stem="v"):
        self.names += 1
        return f"{stem}{self.names}"

    def fill(self, template, scope, depth=1, same=None):
        same = {} if same is None else same

        def part(match):
            if not match[2] or match[0] not in same:
                same[match[0]] = self.expression(match[1], scope, depth)
            return same[match[0]]

        return re.sub(r"\{([a-z_]+)(\d?)\}", part, template)

    def index(self, counters):
        """A negative one wraps."""
        if not counters:
            return self.choose(["0", "-1"])
        counter = counters[-1] if self.chance(0.7) else self.choose(counters)
        shift = self.choose([-1, -1, -2, -3, -9, 1, 1, 2]) if self.chance(self.shifts) else 0
        shift = min(shift, counter.room)
        return f"{counter.name} {'-+'[shift > 0]} {abs(shift)}" if shift else counter.name

    def element(self, vectors, matrices, scope):
        rows, columns = scope.along("n"), scope.along("m")
        if self.chance(0.8 if rows and columns else 0.2 if rows or columns else 0):
            return f"{self.choose(matrices)}[{self.index(rows)}, {self.index(columns)}]"
        index = self.index(scope.counters)
        return f"{self.choose(vectors)}[{f'where[{index}]' if self.chance(0.08) else index}]"

    def expression(self, kind, scope, depth):
        match kind:
            case "name":
                return self.name()
            case "i":
                return self.index(scope.counters)
            case "counter":
                return self.choose(scope.counters).name
            case "int_input":
                return self.element(["p"], ["grid"], scope)
            case "float_input":
                return self.element(["q"], ["plane"], scope)
            case "int_target" | "int_element":
                return self.element(self.arrays["x"], self.arrays["a"], scope)
            case "float_target" | "float_element":
                return self.element(self.arrays["y"], self.arrays["b"], scope)
        if kind in ("test", "rare"):
            plain = [form for form in FORMS[kind] if depth > 0 or "{test}" not in form]
            return f"({self.fill(self.choose(plain), scope, depth - 1)})"
        if depth > 0 and self.chance(0.7):
            return self.fill(self.choose(FORMS[kind]), scope, depth - 1)
        return self.fill(self.leaf(kind, scope), scope)

    def leaf(self, kind, scope):
        family = kind.removeprefix("small_")
        if kind == family and self.chance(self.reads_written):
            return f"{{{family}_element}}"
        if kind == family and self.chance(self.reads_carried):
            return self.choose({"int": ["s", "count", "last"], "float": ["t", "best"]}[family])
        if kind == family and scope.ints and self.chance(0.6):
            name = self.choose(scope.ints)
            return name if family == "int" else f"float({name})"
        if family == "int" and self.chance(0.2):
            return self.choose(["{counter}", "k", "2"])
        return f"{{{family}_input}}"

    def header(self, extent, scope):
        """The first line of a loop, and its counter."""
        name = self.name("i")
        ranges = [(f"{extent}", 0)] * 5 + [
            (f"1, {extent}", 0),
            (f"1, {extent} - 1", 1),
            (f"{extent} - 2", 2),
            (f"3, {extent} - 2", 2),
            (f"{extent} - 2, -1, -1", 1),
            (f"0, {extent} - 1, 2", 1),
            (f"min(k, {extent})", 0),
            (f"k % 4, {extent}, k % 3 + 1", 0),
        ]
        if scope.counters:
            outer = scope.counters[-1].name
            ranges += [(f"min({outer}, {extent})", 0), (f"{outer} + 1, {extent}", 0)] * 2
        bounds, room = self.choose(ranges)
        return f"for {name} in range({bounds}):", Counter(name, extent, room)

    def short_header(self, scope):
        name, outer = self.name("j"), self.choose(scope.counters).name
        bounds = [
            "min(3, size)",
            f"max({outer} - 4, 0), {outer}",
            f"starts[{outer}], starts[{outer} + 1]",
            "k % 5 if size > 4 else 0",
        ]
        return f"for {name} in range({self.choose(bounds)}):", Counter(name, "size")

    def inner_loop(self, head, counter, scope, extents):
        """It may reduce to a private value, which a store then takes."""
        inner = scope.within(counter)
        if extents or self.chance(0.6):
            return [head, *indented(self.body(inner, extents))]
        total, least = self.name(), self.name()
        step = self.choose(
            [
                f"{total} += {{small_int}}",
                f"if {{test}}: {total} += {{small_int}}",
                f"{total} = max({total}, {{int}})",
                f"if {{float1}} < {least}: {least}, {total} = {{float1}}, {counter.name}",
                f"if {{rare}}:\n    {total} = {counter.name}\n    break",
                f"{total} = ({total} >> 1) + {{small_int}}\n{{int_target}} = {total}",
            ]
        )
        lines = [f"{total}, {least} = 0, 1e9", head, *indented(self.fill(step, inner).split("\n"))]
        scope.ints.append(total)
        return [*lines, self.fill(f"{{int_target}} = {total}", scope)]

    def statement(self, scope, depth):
        if self.chance(self.exits):
            test, leave = self.choose([("test", "continue"), ("rare", "break"), ("rare", RETURN)])
            note = ["at = {counter}"] if leave != "continue" and self.chance(0.6) else []
            lines = [f"if {{{test}}}:", *indented([*note, leave])]
            return [self.fill(line, scope) for line in lines]
        if depth > 0 and self.chance(0.15):
            lines = [self.fill("if {test}:", scope), *self.branch(scope, depth)]
            return lines + (["else:", *self.branch(scope, depth)] if self.chance(0.5) else [])
        if depth > 0 and len(scope.counters) < 3 and self.chance(0.08):
            return self.inner_loop(*self.short_header(scope), scope, [])
        if depth > 0 and self.chance(0.15):
            same = {}
            lines = self.fill(self.choose(PRIVATE), scope, 0, same).split("\n")
            scope.ints.append(same["{name1}"])
            return [*lines, self.fill(f"{{int_target}} = {same['{name1}']}", scope)]
        template = self.choose(self.choose(self.kinds))
        return self.fill(template, scope, self.choose([0, 1, 1, 2])).split("\n")

    def branch(self, scope, depth):
        return indented(self.statement(scope.within(), depth - 1))

    def body(self, scope, extents):
        """With one loop inside it for each of `extents`."""
        if not extents:
            count = self.choose([1, 1, 2, 2, 3])
            return [line for _ in range(count) for line in self.statement(scope, 2)]
        before = self.statement(scope, 1) if self.chance(0.15) else []
        loop = self.inner_loop(*self.header(extents[0], scope), scope, extents[1:])
        return before + loop + (self.statement(scope, 1) if self.chance(0.15) else [])

    def product(self):
        heads = ["for i in range(n):", "for j in range(m):", "for c in range(depth):"]
        if self.chance(0.3):
            start = self.choose(["0.0", "b[i, j]", "plane[i, j]"])
            lines = [
                f"dot = {start}",
                heads[2],
                "    dot += lhs[i, c] * rhs[c, j]",
                "b[i, j] = dot",
            ]
            heads = self.random.sample(heads[:2], 2)
        else:
            lines = [self.choose(PRODUCTS)]
            self.random.shuffle(heads)
        if heads[0].startswith("for i") and self.chance(0.3):
            heads = [head.replace("range(m)", "range(min(i + 1, m))") for head in heads]
        for head in reversed(heads):
            lines = [head, *indented(lines)]
        return lines

    def nest(self):
        if self.chance(0.07):
            return self.product()
        extents = self.choose([["size"], ["size"], ["n", "m"], ["n", "m"], ["m", "n"]])
        head, counter = self.header(extents[0], Scope())
        lines = [head, *indented(self.body(Scope().within(counter), extents[1:]))]
        return ["for _ in range(k % 3 + 1):", *indented(lines)] if self.chance(0.07) else lines

    def lines(self):
        """The body of a function of `PARAMETERS`."""
        start = ["size, (n, m), depth = len(p), grid.shape, len(rhs)"]
        start += [f"{name} = {self.choose(first)}" for name, (first, _) in VARIABLES.items()]
        end = []
        for name, views in VIEWS.items():
            if self.chance(0.2):
                view = self.choose(views)
                start.append(f"other_{name} = {view}")
                self.arrays[name].append(f"other_{name}")
                end += [f"{name} += other_{name}"] * ("copy" in view or "zeros" in view)
        nests = self.nest() + (self.nest() if self.chance(0.15) else [])
        text = "\n".join(nests)
        start += ["spare = np.zeros(2, np.int64)"] * ("spare" in text)
        end = [line for line in end if line.split()[-1] in text]
        return [*start, *nests, *end, RETURN]


def module_source(seeds):
    """A module whose `programs(which, ...)` runs the program of the seed `which`.

    Every other program is a helper, where `return` only leaves a scope.
    """
    helpers, cases = [], []
    for seed in seeds:
        lines = Generator(seed).lines()
        if seed % 2:
            helpers += ["", "", f"def program_{seed}({PARAMETERS}):", *indented(lines)]
            lines = [f"return program_{seed}({PARAMETERS})"]
        cases += [f"if which == {seed}:", *indented(lines)]
    main = [f"def programs(which, {PARAMETERS}):", *indented([*cases, "raise ValueError"])]
    return "\n".join([PRELUDE, *helpers, "", "", *main, ""])


#: Around the multiples of a vector's length.
LENGTHS = [0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 47, 64, 65, 100, 129, 200]
BIG = [2**63 - 30, 2**63 - 150, 30 - 2**63, 2**62, -(2**61), 2**32 - 1, 1000]


def random_shape(rng, least=0):
    """`size`, `n`, `m` and `depth`, few enough iterations for plain Python."""
    while True:
        n, m, depth = (rng.choice(LENGTHS) for _ in range(3))
        if min(n, m, depth) >= least and n * m <= 1700 and n * m * depth <= 9000:
            return max(n, m, rng.choice(LENGTHS), rng.choice(LENGTHS)), n, m, depth


def make_arguments(seed, shape, layout):
    """The values depend on `seed`; the dtypes, strides and aliases only on `layout`."""
    size, n, m, depth = shape
    rng, kinds = np.random.default_rng(seed), random.Random(layout)

    def numbers(dtypes, *lengths):
        values = rng.integers(-9, 10, lengths).astype(kinds.choice(dtypes))
        return np.asfortranarray(values) if kinds.random() < 0.15 else values

    ints, floats = [np.int64, np.int32], [np.float64, np.float32]
    holes = numbers(floats, size)
    holes[rng.random(size) < rng.choice([0.01, 0.2])] = np.nan
    where = rng.integers(-size, max(size, 1), size).astype(kinds.choice(ints))
    wild = where + (rng.random(size) < rng.choice([0, 0.02, 0.2])) * (2 * size + np.arange(size))
    starts = np.minimum(np.cumsum(rng.integers(0, 4, size + 1)), size)
    u, bytes_ = (rng.integers(0, 256, size, np.uint8) for _ in range(2))
    pair = numbers(ints, 2 * size)
    apart, same = (pair[:size].copy(), pair[size:].copy()), (pair[:size].copy(),) * 2
    x, twin = kinds.choice([apart, apart, same, (pair[::2], pair[1::2])])
    return (
        *(numbers([*ints, np.int16], size), numbers(floats, size), u, holes, where),
        *(rng.integers(0, 7, size), wild, starts, numbers(ints, n, m), numbers(floats, n, m)),
        *(numbers(floats, n, depth), numbers(floats, depth, m), x, twin),
        *(numbers([np.float64], size), numbers([np.float32], size)),
        *(numbers(ints, n, m), numbers(floats, n, m), bytes_, numbers(ints + floats, 8)),
        *(np.ones(size), int(rng.integers(0, size + 2)), BIG[rng.integers(len(BIG))]),
    )
