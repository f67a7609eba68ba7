"""Writes random nests of scalar loops. `check_nests.py` runs them."""

import random
import re
from dataclasses import dataclass, field, replace

import nest_templates as templates
import numpy as np

WAVEFRONT_ODDS = 0.08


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
        kinds = [
            *[templates.STORES, templates.RECURRENCES] * 3,
            *[templates.TOTALS, templates.HAZARDS] * 2,
            templates.SCATTERS,
            templates.EXTREMA,
            templates.LARGE_INTS,
        ]
        self.kinds = self.random.sample(kinds, choose([1, 2, 2, 3]))
        self.recurring = choose([("x", "a"), ("y", "b")])
        self.arrays = {name: [name] for name in templates.VIEWS}
        self.arrays["y"] = choose([["y"], ["y"], ["z"], ["y", "z"]])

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

    def neighbour(self, scope, shifts):
        def along(counters):
            return f"{counters[-1].name} + {min(self.choose(shifts), counters[-1].room)}"

        vector, matrix = self.recurring
        rows, columns = scope.along("n"), scope.along("m")
        if rows and columns:
            element = f"{self.choose(self.arrays[matrix])}[{along(rows)}, {along(columns)}]"
        else:
            element = f"{self.choose(self.arrays[vector])}[{along(scope.counters)}]"
        return element.replace(" + 0", "").replace("+ -", "- ")

    def expression(self, kind, scope, depth):
        match kind:
            case "here":
                return self.neighbour(scope, [0])
            case "near":
                return self.neighbour(scope, [-1, -1, -1, 0, 0, 1, 1, 2, -2, -4, -8])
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
            plain = [form for form in templates.FORMS[kind] if depth > 0 or "{test}" not in form]
            return f"({self.fill(self.choose(plain), scope, depth - 1)})"
        if depth > 0 and self.chance(0.7):
            return self.fill(self.choose(templates.FORMS[kind]), scope, depth - 1)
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
        if templates.RECURRENCES in self.kinds:
            ranges += [(f"1, {extent} - 1", 1), (f"2, {extent} - 2", 2)] * 5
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
            test, leave = self.choose(
                [("test", "continue"), ("rare", "break"), ("rare", templates.RETURN)]
            )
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
            lines = self.fill(self.choose(templates.PRIVATE), scope, 0, same).split("\n")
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
            lines = [self.choose(templates.PRODUCTS)]
            self.random.shuffle(heads)
        if heads[0].startswith("for i") and self.chance(0.3):
            heads = [head.replace("range(m)", "range(min(i + 1, m))") for head in heads]
        for head in reversed(heads):
            lines = [head, *indented(lines)]
        return lines

    def wavefront(self):
        """Chance alone seldom gives a recurrence in two loops with nothing else in its way."""
        self.exits, self.reads_written, self.shifts = 0.25, 0, 0
        self.kinds = [templates.TOTALS, templates.EXTREMA, templates.RECURRENCES]
        outer, inner = self.random.sample(["n", "m"], 2)
        first = self.choose(["4", "4", "max(4, i - 3)", "i + 1", "4 + bins[i]"])
        last = self.choose([f"{inner} - 2"] * 2 + [f"min({inner} - 2, i + 9)"])
        scope = Scope().within(Counter("i", outer, 2), Counter("j", inner, 2))
        steps = [self.statement(scope, 1) for _ in range(self.choose([0, 1, 1, 2]))]
        recurrence = "{here} = ({near} + {near} + {int_input}) % 7"
        steps.insert(self.random.randint(0, len(steps)), [self.fill(recurrence, scope, 0)])
        body = [line for step in steps for line in step]
        row = [f"for j in range({first}, {last}):", *indented(body)]
        return [f"for i in range(4, {outer} - 2):", *indented(row)]

    def nest(self):
        if self.chance(WAVEFRONT_ODDS):
            return self.wavefront()
        if self.chance(0.07):
            return self.product()
        extents = self.choose([["size"], ["size"], ["n", "m"], ["n", "m"], ["m", "n"]])
        head, counter = self.header(extents[0], Scope())
        lines = [head, *indented(self.body(Scope().within(counter), extents[1:]))]
        return ["for _ in range(k % 3 + 1):", *indented(lines)] if self.chance(0.07) else lines

    def lines(self):
        """The body of a function of `PARAMETERS`."""
        start = ["size, (n, m), depth = len(p), grid.shape, len(rhs)"]
        start += [
            f"{name} = {self.choose(first)}" for name, (first, _) in templates.VARIABLES.items()
        ]
        end = []
        for name, views in templates.VIEWS.items():
            if self.chance(
                0.4 if templates.RECURRENCES in self.kinds and name in self.recurring else 0.15
            ):
                view = self.choose(views)
                start.append(f"other_{name} = {view}")
                self.arrays[name].append(f"other_{name}")
                end += [f"{name} += other_{name}"] * ("copy" in view or "zeros" in view)
        nests = self.nest() + (self.nest() if self.chance(0.15) else [])
        text = "\n".join(nests)
        start += ["spare = np.zeros(2, np.int64)"] * ("spare" in text)
        end = [line for line in end if line.split()[-1] in text]
        return [*start, *nests, *end, templates.RETURN]


def module_source(seeds):
    """A module whose `programs(which, ...)` runs the program of the seed `which`.

    Every other program is a helper, where `return` only leaves a scope.
    """
    helpers, cases = [], []
    for seed in seeds:
        lines = Generator(seed).lines()
        if seed % 2:
            helpers += ["", "", f"def program_{seed}({templates.PARAMETERS}):", *indented(lines)]
            lines = [f"return program_{seed}({templates.PARAMETERS})"]
        cases += [f"if which == {seed}:", *indented(lines)]
    main = [
        f"def programs(which, {templates.PARAMETERS}):",
        *indented([*cases, "raise ValueError"]),
    ]
    return "\n".join([templates.PRELUDE, *helpers, "", "", *main, ""])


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
