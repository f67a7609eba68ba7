"""Reductions, scans and sorts along a long axis, on the GPU."""

import numpy as np
import pytest
from oracle import assert_same, outcome

import tilestitch as ts

pytestmark = pytest.mark.usefixtures("on_gpu")


def test_both_forms_of_a_dynamic_program():
    def f(x):
        return x.mean(1), x.std(1), x.sum(0), x.cumsum(1), np.sort(x), (x @ x[0]) @ x

    compiled = ts.jit(f, dynamic=True)
    for shape in (2, 1500), (300, 7):
        x = np.random.default_rng(0).integers(-4, 5, shape).astype(float)
        with ts.options(grain=256):
            assert_same(outcome(compiled, lambda x=x: (x,)), outcome(f, lambda x=x: (x,)), 1e-12)
