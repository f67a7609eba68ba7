"""Jitted functions travel to other processes as plain ones do."""

import copy
import pickle
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import tilestitch as ts

pytestmark = pytest.mark.usefixtures("interpreting")
X = np.arange(3.0)


def repeat(x, n):
    return np.stack([x for _ in range(n)])


renamed = ts.jit(repeat, dynamic={"x": 0}, static=iter(["n"]))


@ts.jit
def decorated(x):
    return x + 1


class Layer:
    def __init__(self):
        self.w = np.ones(3)
        self.fast = ts.jit(self.plain)

    def plain(self, x):
        return x * self.w

    @ts.jit
    def forward(self, x):
        return x * self.w


def by_pickle(obj):
    return pickle.loads(pickle.dumps(obj))


def test_a_decorated_function_is_found_by_its_name():
    assert by_pickle(decorated) is copy.copy(decorated) is copy.deepcopy(decorated) is decorated
    assert by_pickle(Layer.forward) is Layer.forward


def test_one_under_another_name_keeps_its_options():
    f = by_pickle(renamed)
    assert [f(X[:n], 2).shape for n in (2, 3)] == [(2, 2), (2, 3)]
    assert f.stats.compilations == 1


@pytest.mark.parametrize("clone", [by_pickle, copy.deepcopy])
def test_a_method_follows_its_instance(clone):
    layer = Layer()
    other, forward, fast = clone((layer, layer.forward, layer.fast))
    other.w *= 2
    assert [f(X)[1] for f in (forward, fast, other.fast, layer.fast)] == [2, 2, 2, 1]


MAIN = """
    import multiprocessing, joblib, numpy as np, tilestitch as ts
    SCALE = 3
    def helper(x):
        return x * SCALE
    @ts.jit
    def inner(x, depth):
        return inner(x, depth - 1) if depth else helper(x)
    class Layer:
        @ts.jit
        def forward(self, x):
            return inner(x, 1) + 1
    short = ts.jit(lambda x: helper(x) + 2)
    def work(f):
        with ts.options(interpret=True):
            return int(f(np.ones(1))[0])
    if __name__ == "__main__":
        print(joblib.Parallel(2)(joblib.delayed(work)(f) for f in (Layer().forward, short)))
"""


@pytest.mark.parametrize("in_file", [True, False])
def test_joblib_takes_functions_of_main(in_file, tmp_path):
    pytest.importorskip("joblib")
    script, source = tmp_path / "main.py", textwrap.dedent(MAIN)
    if in_file:
        source += '    with multiprocessing.get_context("spawn").Pool(1) as pool:\n'
        source += "        print(pool.apply(work, [Layer().forward]))\n"
    script.write_text(source)
    command = [sys.executable, script] if in_file else [sys.executable, "-c", source]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.stdout.split("\n")[:2] == ["[4, 5]", "4" * in_file], done.stderr
