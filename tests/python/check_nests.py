"""Checks the random nests of scalar loops against NumPy, and on 1, 2 and 8 threads.

    python check_nests.py FIRST COUNT      checks the programs of so many seeds
    python check_nests.py SEED 1 --show    prints one, and checks it alone

The programs of a batch are the branches of one function, so they share the C++ compiler's start.
The batch decides the shapes, dtypes and options, so a program has the same ones when it is alone.
"""

import argparse
import faulthandler
import importlib.util
import itertools
import multiprocessing
import random
import re
import sys
import tempfile
import traceback
from pathlib import Path

import nest_templates as templates
import numpy as np
import random_nests
from random_programs import LOWERED

import tilestitch as ts

BATCH = 25
INPUTS_PER_PROGRAM = 3
SECONDS_PER_BATCH = 600
NATIVE = [{"threads": 1}, {"threads": 2}, {"threads": 8, "verify": True}]
ERRORS = (IndexError, OverflowError, ValueError, ZeroDivisionError)
#: The language refuses some writes through a view that a branch has chosen.
REFUSAL = "CompileError: .* may be a view in NumPy"
WRITTEN = templates.WRITTEN.split(", ")
FIRST_WRITTEN = len(templates.INPUTS.split(", "))


class Batch:
    def __init__(self, seeds, folder):
        self.number = seeds[0] // BATCH
        rng = random.Random(self.number)
        self.dynamic = self.number % 2 == 0
        self.options = {"grain": rng.choice([1, 40, 500])} if self.number % 5 < 3 else {}
        self.shape = random_nests.random_shape(rng, least=0 if rng.random() < 0.1 else 3)
        self.path = Path(folder) / f"nests_{seeds[0]}_{seeds[-1]}.py"
        self.path.write_text(random_nests.module_source(seeds))
        spec = importlib.util.spec_from_file_location(self.path.stem, self.path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        self.plain = module.programs
        self.compiled = ts.jit(self.plain, dynamic=self.dynamic or None)

    def compile(self, options):
        with ts.options(**self.options, **options):
            self.compiled.compile(0, *random_nests.make_arguments(0, self.shape, self.number))

    def outcome(self, function, seed, trial, shape):
        """The results and the arrays that may be written, by name; or else the error."""
        arguments = random_nests.make_arguments((seed, trial), shape, self.number)
        try:
            with np.errstate(all="ignore"):
                results = function(seed, *arguments)
        except ERRORS as error:
            return {"error": self.identify(error)}
        written = dict(zip(WRITTEN, arguments[FIRST_WRITTEN:], strict=False))
        return {"error": "none"} | dict(zip(templates.VARIABLES, results, strict=True)) | written

    def identify(self, error):
        """Its kind, its line and any index, which together tell an early error from a later one."""
        if isinstance(error, OverflowError):  # Plain Python raises it a little later, in `fits`.
            return "OverflowError"
        frames = traceback.extract_tb(error.__traceback__)
        lines = [str(frame.lineno) for frame in frames if frame.filename == str(self.path)]
        lines = lines[-1:] or re.findall(rf"{self.path.name}:(\d+)", str(error))[:1]
        index = re.findall(r"index -?\d+", str(error))[:1]
        return " ".join([type(error).__name__, "at line", *lines, *index])

    def check(self, seed, runs):
        rng = random.Random(seed)
        for trial in range(INPUTS_PER_PROGRAM):
            least = 3 if trial else 0
            shape = random_nests.random_shape(rng, least) if self.dynamic else self.shape
            want, first = self.outcome(self.plain, seed, trial, shape), None
            for options in runs:
                with ts.options(**self.options, **options):
                    got = self.outcome(self.compiled, seed, trial, shape)
                first = first or got
                setting = (
                    f"input {trial}, {shape=}, dynamic={self.dynamic}, {self.options | options}"
                )
                for name, value in want.items():
                    assert agrees(name, got[name], value), (
                        f"{name} differs from NumPy's; {setting}\n{difference(got[name], value)}"
                    )
                    assert np.array(got[name]).tobytes() == np.array(first[name]).tobytes(), (
                        f"the bits of {name} depend on the schedule; {setting}"
                    )


def agrees(name, got, want):
    if name in ("r", "rough"):
        return np.allclose(got, want, rtol=1e-5, atol=1e-6)
    return np.array_equal(got, want, equal_nan=name == "top")


def difference(got, want):
    if np.ndim(want) == 0:
        return f"got {got}, not {want}"
    wrong = np.argwhere(got != want)
    at = tuple(wrong[0].tolist())
    return f"{len(wrong)} elements; at {at}, got {got[at]}, not {want[at]}"


def failures_of(seeds, folder, runs=NATIVE):
    """What went wrong with each of these seeds, which are of one batch."""
    batch, failures = Batch(seeds, folder), {}
    try:
        batch.compile(runs[0])
    except Exception as error:
        if len(seeds) == 1:
            return {seeds[0]: f"{type(error).__name__}: {error}"}
        half = len(seeds) // 2
        failures = failures_of(seeds[:half], folder, runs) | failures_of(seeds[half:], folder, runs)
        return failures or dict.fromkeys(seeds, f"only with the others: {error}")
    for seed in seeds:
        try:
            batch.check(seed, runs)
        except Exception as error:
            failures[seed] = f"{type(error).__name__}: {error}"
    return failures


def without_refusals(failures):
    return {seed: text for seed, text in failures.items() if not re.match(REFUSAL, text)}


def report(seeds, folder, runs, counts):
    failures = failures_of(seeds, folder, runs)
    wrong = without_refusals(failures)
    for seed, text in wrong.items():
        print(f"seed {seed}: {text}"[:600], flush=True)
    counts[:] = len(wrong), len(failures) - len(wrong)


def count_failures(seeds, folder, runs):
    """In a process of its own, so that a crash or a hang loses only one batch.

    Gives the numbers of programs that failed, and that were refused.
    """
    context = multiprocessing.get_context("fork")
    counts = context.Array("i", [len(seeds), 0])
    process = context.Process(target=report, args=(seeds, folder, runs, counts))
    process.start()
    process.join(SECONDS_PER_BATCH)
    if process.exitcode != 0:
        print(f"seeds {seeds[0]} to {seeds[-1]}: {'crashed' if process.exitcode else 'hung'}")
        process.kill()
    return counts[:]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--show", action="store_true", help="print the programs first")
    parser.add_argument("--dump", metavar="FOLDER", help="leave the IR and the C++ there")
    parser.add_argument(
        "--interpret",
        nargs="?",
        const=LOWERED["stop_after"],
        metavar="STAGE",
        help="interpret what the passes made, up to that stage, instead of running native code",
    )
    args = parser.parse_args()
    faulthandler.enable()
    runs = [{"stop_after": args.interpret}] if args.interpret else NATIVE
    runs = [options | {"dump_dir": args.dump} for options in runs] if args.dump else runs
    done = failures = refusals = 0
    everything = range(args.first, args.first + args.count)
    with tempfile.TemporaryDirectory() as folder:
        for _, batch in itertools.groupby(everything, lambda seed: seed // BATCH):
            seeds = list(batch)
            if args.show:
                for number, line in enumerate(random_nests.module_source(seeds).splitlines(), 1):
                    print(f"{number:3} {line}", flush=True)
            failed, refused = count_failures(seeds, folder, runs)
            done, failures, refusals = done + len(seeds), failures + failed, refusals + refused
            if done == args.count or seeds[-1] // BATCH % 10 == 9:
                passed = done - failures - refusals
                print(f"{passed} passed, {refusals} refused, {failures} failed", flush=True)
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
