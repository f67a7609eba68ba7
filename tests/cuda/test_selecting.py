"""Searches, selections and accumulating scatters on the GPU."""

import numpy as np
import pytest
from oracle import assert_same, outcome
from test_selections import accumulations, either_side, ends, noise, statistics, updates

import tilestitch as ts

pytestmark = pytest.mark.usefixtures("on_gpu")


def test_each_form_that_the_passes_make():
    def f(x, y, h, at):
        found = *statistics(x, y), *ends(x, y), x[x > 0], x.argmax(), (x > 3).any()
        updates(x, y)
        counts = *accumulations(h, at, y), np.histogram(y, 7)[0]
        return *found, *counts, either_side(x, y, at[:50])

    def make_args():
        return noise(3000), noise(3000, seed=1), noise(4, 9), noise(3000, dtype=np.int8)

    with ts.options(grain=512):
        assert_same(outcome(ts.jit(f), make_args), outcome(f, make_args), 1e-12)
