import numpy as np
import pytest
from differences import check_gradients, noise
from random_gradients import check

import tilestitch as ts


@pytest.mark.parametrize("first", range(0, 1000, 250))
def test_the_transformation(first, tmp_path):
    with ts.options(interpret=True):
        assert sum(check(seed, tmp_path) for seed in range(first, first + 250)) == 250


@pytest.mark.parametrize("first", [0, 150])
def test_with_the_optimiser(first, tmp_path):
    with ts.options(stop_after="name-kernels"):
        assert all(check(seed, tmp_path) for seed in range(first, first + 150))


@pytest.mark.parametrize("seed", range(4))
def test_as_native_code(seed, tmp_path):
    assert check(seed, tmp_path)


def test_a_task_gets_the_value_of_a_scalar_that_the_control_program_keeps():
    def f(x, s):
        if x[0] > 100:
            x = x * 2
        else:
            s = np.tanh(s)
        return np.sum(np.sin(x * s))

    check_gradients(f, noise(5), 0.7)
