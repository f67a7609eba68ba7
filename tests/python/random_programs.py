"""Writes random programs with loops, branches, aliased views, overlapping stores and swaps.

Every value is an integer, so compiled code must agree with NumPy exactly. Matrices are [n, m], rows
[m] and columns [n]. Among the scalars, `h` is a Python int of any size whose low bits are used, `g`
one near the limits of int64, and `w` a Python int on some paths and a narrow scalar on others.
`python random_programs.py FIRST COUNT` checks many seeds.
"""

import argparse
import faulthandler
import importlib.util
import random
import sys
import tempfile
from pathlib import Path

import numpy as np

import tilestitch as ts

HEADER = """import numpy as np


def scaled(x, by):
    if by % 3 == 0:
        return x + 1
    return x * (by % 5)


def first_above(x, bound):
    for j in range(len(x)):
        if x[j] > bound:
            return j
    return -1


def bump(x, by):
    if by % 2 == 0:
        x += by


def fits(value):
    if not -(2**63) <= value < 2**63 - 1:
        raise OverflowError
    return value


def program(a, b, c, row, column, rows, starts, k, big, narrow):
    g, h, w = big, big, 100
    n, m = a.shape
    s, t, u = 1, a + 1, np.zeros_like(row)
    d = c * 2
    flat, mirror = d.reshape(-1), d.reshape(m, n)[::-1].T"""
RETURN = "return a - t, u * 1, s + rows[0], d, g, h & 0xFFFFFF, int(w % 127)"
# The last pass. The interpreter then checks that each task stays inside its boxes.
LOWERED = {"stop_after": "release-buffers"}

LIMITS = [2**63 - 30, 30 - 2**63, 2**62, -(2**62), 2**32 - 1, -(2**31)]
NARROW = [np.uint8, np.int8, np.uint16, np.int16, np.uint32, np.int32, np.uint64]

# Each pair selects parts of one shape from a matrix.
SAME_SHAPE = [
    ("[1:]", "[:-1]"),
    ("[:, :-1]", "[:, 1:]"),
    ("[::-1]", "[:]"),
    ("[:, ::2]", "[::-1, ::2]"),
    ("[1:-1, 1:]", "[2:, :-1]"),
    ("[:k]", "[::-1][:k]"),
    (".T[1:]", ".T[:-1]"),
    ("[:, -2:]", "[:, :2]"),
]

MATRIX = [
    "({M} + {M})",
    "({M} - {R})",
    "({M} * {C}[:, None])",
    "({M} ^ {S})",
    "np.maximum({M}, {M})",
    "np.where({M} > {S}, {M}, {R})",
    "{M}[::-1]",
    "{M}[:, ::-1]",
    "{M}[rows]",
    "{M}.copy()",
    "np.cumsum({M}, axis=0)",
    "np.cumsum({M}, axis=1)",
    "np.sort({M}, axis=1)",
    "({M} - {M}.max(axis=1, keepdims=True))",
    "({M} + {M}.sum(axis=0))",
    "np.outer({C}, {R})",
    "{M}.reshape(-1)[::-1].reshape(n, m)",
    "{M}.T.reshape(n, m)",
    "({M} // 3 % 17)",
    "({M}.astype(np.int32) * 3).astype(np.int64)",
    "({F} @ ({F}.T @ {F})).astype(np.int64)",
    "({F}.astype(np.float32) * 0.5 + 2).astype(np.int64)",
    "({M}.astype(np.uint8) >> 1).astype(np.int64)",
    "np.concatenate([{M}[1:], {R}[None]])",
    "np.take_along_axis({M}, np.argsort({M}, axis=1, kind='stable'), axis=1)",
    "{M}[rows[:, None], {R} % m]",
    "({M}[:, None] * {M}[None]).sum(axis=1)",
    "np.tril({M}, {S} % 3)",
    "np.pad({M}, 1)[2:, :-2]",
    "scaled({M}, {S})",
]
ROW = [
    "{M}[{I}]",
    "{M}.sum(axis=0)",
    "{M}.min(axis=0)",
    "({R} + {R})",
    "({R} * {S})",
    "{R}[::-1]",
    "np.arange(m)",
    "np.cumsum({R})",
    "({C} @ {M})",
    "{M}[starts[{I}] : starts[{I}] + 3].sum(axis=0)",
    "{M}[{C} % 2 == 0].sum(axis=0)",
    "np.searchsorted(np.sort({C}), {R})",
    "flat[{I} % n * m :][:m]",
    "({F}[{I}] @ {F}.T @ {F}).astype(np.int64)",
]
COLUMN = ["{M}[:, {J}]", "{M}.sum(axis=1)", "{M}.argmax(axis=1)", "({C} - {C})", "({M} @ {R})"]
SCALAR = [
    "{M}[{I}, {J}]",
    "{R}[{J}]",
    "{R}.sum()",
    "{M}.max()",
    "({S} % 5 + {S} % 7)",
    "min({S}, {S})",
    "({S} if {S} > 0 else 2)",
    "first_above({R}, {S})",
    "len(np.flatnonzero({C} > 0))",
    "(h >> 20 & 63)",
    "(g % 61)",
    "int(w % 50)",
]
STORES = [
    "{W}[...] = {M}",
    "{W} += {M}",
    "{W}[{I}] = {R}",
    "{W}[{I}] -= {R}",
    "{W}[:, {J}] = {C}",
    "{W}[{I}, {J}] = {S}",
    "{W}[{I}, : {S} % m] = {S}",
    "{W}[starts[{I}] : starts[{I}] + 2] += {R}",
    "{W}[rows] = {M}",
    "np.add.at({W}, rows, {M})",
    "{W}[{M} % 3 == 0] = {S}",
    "{W}[{C} > 0] += 1",
    "{W}[{I}, {J}], {W}[{I}, {J}] = {S}, {S}",
    "{W}[[{I}, {I}]] = {M}[:2]",
    "np.add({M}, {R}, out={W})",
    "bump({W}[{I}], {S})",
    "flat[{S} % m :: 3] += {S}",
    "flat[1:] = flat[:-1]",
    "rows[{I}] = {S} % n",
    "starts[{I}] = {S} % n",
    "row[:] = {R}",
    "u += {R}",
    "column[{I}] += {S}",
    "t = {M} + 1",
    "u = {R} * 2",
    "s = {S} % 100",
    "s += {S} % 3",
    "a, b = b, a",
    "t, c = c, t",
    "t = b",
    "np.sum({M}.astype(np.int8) * 15, axis=0, out=u)",
    "np.cumsum({M}.astype(np.uint8), axis=1, out={W})",
    "np.max({M}.astype(np.int16), axis=1, out=column)",
    "np.multiply({M}.astype(np.int16), 9000, out={W})",
]
NUMBERS = [
    "h = h * 6364136223846793005 + int({S})",
    "h = (h << 7) ^ ~h - big",
    "h = h * h % 2**40",
    "h = (h - g) * big & (1 << k + 56) - 1",
    "g = fits(g - int({S} % 9))",
    "g = fits(g // 4 * (k - 2))",
    "g = fits(g + int({S} % 9)) if g < 0 else g >> 1",
    "g = max(g, h % 2**62)",
    "w = narrow[{J}]",
    "w = max(w, narrow[{J}])",
    "w = min(narrow[{J}], 1000 * k)",
    "w = w if {S} % 2 else narrow[{J}]",
    "w = w * 5 % 120",
    "w = (w + 100) // 2",
    "w = w - 107",
    "w = k + 90",
    "s += int(w > narrow[{J}])",
]
# Whether these are views depends on the order in which NumPy lays results out.
THROUGH_VIEWS = [
    "e = {M} + 1; e.ravel()[{J}] = {S}; {W}[...] = e",
    "e = ({M}.T * 2).T; e.reshape(-1)[1::2] += 1; {W} -= e",
]
# Loop nests of scalars, over i and j. An {E} is an element near [i, j].
SCALAR_LOOPS = [
    ("for i in range(n - 1):", "for j in range(m - 1):"),
    ("for j in range(m - 1):", "for i in range(n - 1):"),
    ("for i in range(n - 2, -1, -1):", "for j in range(min(i, m - 1)):"),
    ("for i in range(1, n - 1):", "for j in range(m - 2, -1, -2):"),
]
ELEMENTS = [
    *("{W}[i, j]", "{W}[i, j]", "{W}[i + 1, j]", "{W}[i, j + 1]", "{W}[i - 1, j - 1]", "{W}[i, 0]"),
    *("{W}[rows[i], j]", "row[j]", "u[j + 1]", "column[i]", "flat[i * m + j]"),
]
SCALAR_STORES = [
    "{E} = {E} + {E}",
    "{E} += {E} * {E}",
    "{E} = max({E}, {E} + j)",
    "{E} = {E} if {E} > 0 else i",
    "if {E} > {E}: {E} -= 1",
    "s += {E} % 7",
    "s = max(s, {E} % 100)",
    "{E} = s",
    "g = fits(g + int({E} % 3) - 1)",
    "h += int({E}) * big",
    "w = max(w, narrow[j])",
]
LOOPS = [
    ("range(n)", "I"),
    ("range(n - 1, -1, -2)", "I"),
    ("range(1, min(k, n))", "I"),
    ("range(starts[{I} % n], starts[n])", "I"),
    ("range(0, n, k + 1)", "I"),
    ("rows", "I"),
    ("range(m)", "J"),
    ("range({S} % 3)", None),
    ("range(2)", None),
]


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.counters = {"I": [], "J": []}
        self.loops = 0
        self.names = 0

    def fill(self, template, depth):
        head, brace, rest = template.partition("{")
        if not brace:
            return head
        return head + self.expression(rest[0], depth) + self.fill(rest[2:], depth)

    def expression(self, kind, depth):
        choose = self.random.choice
        if kind == "W":
            return choose([*"abctd", "mirror"])
        if kind == "E":
            return self.fill(choose(ELEMENTS), 0)
        if kind == "F":
            return f"({self.expression('M', depth - 1)} % 5).astype(np.float64)"
        if kind in "IJ":
            size = "n" if kind == "I" else "m"
            counters = self.counters[kind]
            derived = [f"({name} % {size} - 1)" for name in counters]
            return choose([*counters * 4, *derived, "0", "-1", f"s % {size}", f"rows[0] % {size}"])
        leaves, forms = {
            "M": ([*"abctd", "mirror"], MATRIX),
            "R": (["row", "u"], ROW),
            "C": (["column"], COLUMN),
            "S": (["s", "k", "3", *self.counters["I"]], SCALAR),
        }[kind]
        if depth <= 0 or self.random.random() < 0.3:
            return choose(leaves)
        return self.fill(choose(forms), depth - 1)

    def block(self, depth, most):
        count = self.random.randint(1, most)
        return ["    " + line for _ in range(count) for line in self.statement(depth)]

    def loop(self, depth):
        bounds, kind = self.random.choice(LOOPS)
        self.names += 1
        name = f"i{self.names}"
        head = [f"for {name} in {self.fill(bounds, 1)}:"]
        if self.random.random() < 0.15:
            test = self.fill(f"{name} < 3 and {{S}} % 4 != 0", 1)
            head, kind = [f"{name} = 0", f"while {test}:", f"    {name} += 1"], None
        counters = self.counters.get(kind, [])
        counters.append(name)
        self.loops += 1
        body = self.block(depth - 1, 3)
        self.loops -= 1
        counters.pop()
        return [*head, *body]

    def statement(self, depth):
        pick = self.random.random()
        if depth > 0 and pick < 0.3 and self.loops < 2:
            return self.loop(depth)
        if depth > 0 and pick < 0.42:
            lines = [self.fill("if {S} % 2 == 0:", 1), *self.block(depth - 1, 2)]
            if self.loops and self.random.random() < 0.3:
                lines.append("    " + self.random.choice(["break", "continue", RETURN]))
            return lines + (["else:", *self.block(depth - 1, 2)] if pick < 0.36 else [])
        if pick > 0.92:
            outer, inner = self.random.choice(SCALAR_LOOPS)
            stores = self.random.choices(SCALAR_STORES, k=self.random.randint(1, 2))
            return [outer, f"    {inner}", *(" " * 8 + self.fill(store, 0) for store in stores)]
        if 0.42 <= pick < 0.54:
            return [self.fill(self.random.choice(NUMBERS), 1)]
        if 0.54 <= pick < 0.555:
            return [self.fill(self.random.choice(THROUGH_VIEWS), 1)]
        if pick > 0.8:
            target, source = self.random.sample(self.random.choice(SAME_SHAPE), 2)
            operator = self.random.choice(["=", "+="])
            return [self.fill(f"{{W}}{target} {operator} {{M}}{source}", 1)]
        return [self.fill(self.random.choice(STORES), 2)]

    def source(self):
        return "\n".join([HEADER, *self.block(3, 5), f"    {RETURN}", ""])


def make_arguments(seed, n, m):
    rng = np.random.default_rng(seed)
    a, b, c = rng.integers(-9, 9, (3, n, m)).copy()
    if seed % 3 == 0:
        b = np.asfortranarray(b)
    vectors = rng.integers(-9, 9, m), rng.integers(-9, 9, n), rng.integers(-n, n, n)
    starts = np.sort(rng.integers(0, n, n + 1))
    k, big = int(rng.integers(0, 6)), LIMITS[rng.integers(len(LIMITS))]
    narrow = rng.integers(0, 128, m).astype(NARROW[seed % len(NARROW)])
    return a.copy("F" if seed % 5 == 1 else "C"), b, c.copy(), *vectors, starts, k, big, narrow


def load_program(seed, folder):
    path = Path(folder) / f"program_{seed}.py"
    path.write_text(Generator(seed).source())
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.program


def schedules(rng, needed):
    """A repeated call is recorded, and then replayed."""
    return [
        {"threads": 1, "replay": False},
        {"threads": 4, "window": rng.choice([1, 2, 7]), "verify": True},
        *[{"threads": rng.choice([2, 3])}] * 2,
        *[{"threads": 3, "memory_limit": needed, "verify": True}] * (2 if needed else 0),
    ]


def outcome(function, arguments):
    """The results and the arguments; nothing after an overflow."""
    try:
        with np.errstate(all="ignore"):
            return [*function(*arguments), *arguments]
    except OverflowError:
        return []


def check_seed(seed, folder, native=True):
    try:
        compare(seed, folder, native)
    except ts.CompileError as error:
        if "may be a view in NumPy" not in str(error) or "e = " not in Generator(seed).source():
            raise


def compare(seed, folder, native):
    """Compares NumPy with the interpreter, before and after the passes, and with native code."""
    program, rng = load_program(seed, folder), random.Random(seed)
    dynamic, grain = seed % 2 == 0, rng.choice([1, 40, 500, 65536])
    compiled = ts.jit(program, dynamic=dynamic or None)
    for _ in range(3 if dynamic else 1):
        size = rng.randint(2, 13), rng.choice([2, 3, 8, 21])
        want = outcome(program, make_arguments(seed, *size))
        runs = [{"interpret": True}, LOWERED]
        if native and not want:
            runs += schedules(rng, None)
        elif native:
            arguments = make_arguments(seed, *size)
            with ts.options(grain=grain):
                runs += schedules(rng, compiled.compile(*arguments).memory_needed(*arguments))
        for options in runs:
            with ts.options(grain=grain, **options):
                got = outcome(compiled, make_arguments(seed, *size))
            for mine, theirs in zip(got, want, strict=True):
                np.testing.assert_array_equal(mine, theirs, f"{size} {grain=} {options}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--interpret", action="store_true", help="leave out native code")
    args, folder, failures = parser.parse_args(), tempfile.mkdtemp(), 0
    faulthandler.enable()
    for done, seed in enumerate(range(args.first, args.first + args.count), 1):
        try:
            check_seed(seed, folder, native=not args.interpret)
            (Path(folder) / f"program_{seed}.py").unlink()
        except Exception as error:
            failures += 1
            print(f"seed {seed} in {folder}: {type(error).__name__}: {error}"[:600], flush=True)
        if done % 100 == 0 or done == args.count:
            print(f"{done - failures} passed, {failures} failed", flush=True)
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
