"""Writes random programs of reals, and compares their gradients with finite differences.

Matrices are [n, m], rows [m] and columns [n]. `python random_gradients.py FIRST COUNT` checks many
seeds.
"""

import argparse
import random
import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np
from differences import check_gradients

import tilestitch as ts

START = """import numpy as np


def f(a, u, c, s, picks):
    n, m = a.shape
    b, v, d, t, kept = np.cos(a), u * 0.5, c + 1, 0.25, [0.5]
"""
END = """    total = np.sum(np.sin(a) * b) + np.sin(u) @ v + np.sin(c) @ d + np.sin(s) * t
    return total + np.sin(np.array(kept)).sum()
"""
NAMES = {"M": "ab", "R": "uv", "C": "cd", "S": "st"}
# A capital stands for an expression of that kind: I is the number of a row, and J of a column.
FORMS = {
    "M": ["np.outer({C}, {R})", "({M} + {R})", "({M} * {C}[:, None])", "{M}[::-1]", "{M}[picks]"],
    "R": ["{M}[{I}]", "({C} @ {M})", "{M}.mean(axis=0)", "np.cumsum({R})", "np.sort({R})"],
    "C": ["{M}[:, {J}]", "({M} @ {R})", "{M}.max(axis=1)", "{C}[picks]", "np.cumprod(np.cos({C}))"],
    "S": ["{R}[{J}]", "{M}[{I}, {J}]", "({C} @ {C})", "{R}[: {J}].sum()", "np.cos({R}).prod()"],
}
ANY_KIND = ["np.sin({X})", "({X} * {X})", "({X} - {X})", "({X} / (2 + np.cos({S})))"]
CHOICES = ["np.where({X} > 0.137, {X}, {X})", "np.maximum({X}, 0.071 + {X})"]
STORES = [
    "{m}[{I}] = np.tanh({R})",
    "{m}[:, {J}] *= np.cos({C})",
    "{m}[{I}, {J}] = np.tanh({S})",
    "{m}[1:] += np.sin({M})[:-1]",
    "{m}[picks] = np.tanh({M})",
    "{m}[{M} > 0.213] *= 0.5",
    "{r}[:] = {r}[::-1] * np.cos({R})",
    "{r}[{J} :] *= np.cos({S})",
    "{r} *= np.cos({R})",
    "{c}[{I}] += np.sin({S})",
    "np.add.at({c}, picks, np.sin({C}))",
    "{m} = np.tanh({M})",
    "{r} = np.tanh({R})",
    "{c} = np.tanh({C})",
    "{s} = np.tanh({S})",
    "{s} += np.sin({S})",
    "u, v = v, u",
    "c = d",
    "kept.append(np.sin({S}) * kept[-1])",
    "kept[-1] *= np.cos({S})",
]


class Writer:
    def __init__(self, seed):
        self.rng, self.counters = random.Random(seed), []

    def fill(self, form, depth, kind=None):
        """Each field is drawn by itself."""
        first, *fields = form.split("{")
        return first + "".join(self.field(part[0], depth, kind) + part[2:] for part in fields)

    def field(self, letter, depth, kind):
        rng = self.rng
        if letter in "IJ":
            base = rng.choice([*self.counters, "picks[0]", "1"])
            return f"({base} + {rng.randrange(3)}) % {'n' if letter == 'I' else 'm'}"
        kind = kind if letter == "X" else letter.upper()
        if letter.islower() or depth == 0 or rng.random() < 0.3:
            return rng.choice(NAMES[kind])
        forms = FORMS[kind] + ANY_KIND + (CHOICES if kind != "S" else [])
        return self.fill(rng.choice(forms), depth - 1, kind)

    def block(self, depth):
        return [line for _ in range(self.rng.randint(1, 3)) for line in self.statement(depth)]

    def statement(self, depth):
        rng = self.rng
        form = rng.choice(["for", "while", "if", "store", "store"]) if depth else "store"
        condition = self.fill("np.sin(7 * {S} + 1) > 0.1", 1)
        if form == "store":
            if self.counters and rng.random() < 0.15:
                return [f"if {condition}:", f"    {rng.choice(['break', 'continue'])}"]
            return [self.fill(rng.choice(STORES), 2)]
        if form == "if":
            other = ["else:", *indented(self.block(depth - 1))] if rng.random() < 0.5 else []
            return [f"if {condition}:", *indented(self.block(depth - 1)), *other]
        counter = f"i{depth}"
        bounds = rng.choice(["n", "1, m", "picks[1]", "n - 1, 0, -2", *self.counters])
        self.counters.append(counter)
        body = indented(self.block(depth - 1))
        self.counters.pop()
        if form == "for":
            return [f"for {counter} in range({bounds}):", *body]
        return [f"{counter} = 0", f"while {counter} < 3:", f"    {counter} += 1", *body]


def indented(lines):
    return ["    " + line for line in lines]


def source_of(seed):
    writer = Writer(seed)
    return START + "\n".join(indented(writer.block(3) + writer.block(2))) + "\n" + END


def check(seed, folder):
    """Gives False if the program is one that `ts.jit` refuses even without a gradient."""
    path = Path(folder) / f"gradient{seed}.py"
    path.write_text(source_of(seed))
    f = runpy.run_path(str(path))["f"]
    rng = np.random.default_rng(seed)
    n, m = rng.integers(2, 6, 2)
    args = *map(rng.standard_normal, [(n, m), m, n]), rng.normal(), rng.integers(0, n, n)
    try:
        with ts.options(interpret=True):
            ts.jit(f, dynamic=seed % 2 == 0).compile(*args)
    except ts.CompileError:
        return False
    check_gradients(f, *args, dynamic=seed % 2 == 0, tolerance=1e-4)
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--interpret", action="store_true", help="leave out the optimiser")
    parser.add_argument("--stop-after", metavar="STAGE", help="interpret what this stage gives")
    args = parser.parse_args()
    options = ts.options(interpret=args.interpret, stop_after=args.stop_after)
    checked, failed = 0, []
    with tempfile.TemporaryDirectory() as folder, options:
        for seed in range(args.first, args.first + args.count):
            try:
                checked += check(seed, folder)
            except Exception as error:
                print(f"seed {seed}: {type(error).__name__}: {error}"[:400], flush=True)
                failed.append(seed)
    print(f"{checked} agree, {len(failed)} do not")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
