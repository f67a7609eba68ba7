"""Each rank gets the gradient of the sum of all ranks' objectives by its own arguments."""

import numpy as np
import pytest

import tilestitch as ts


def test_through_all_reduce_in_a_loop(group):
    def loss(x, group, steps):
        for _ in range(steps):
            x = group.all_reduce(x * x)
        return x.sum()

    x = np.array([1.0, 2])
    np.testing.assert_array_equal(ts.grad(loss)(x, group, 2), 4 * group.size**3 * x**3)


def test_other_collectives_are_refused(group):
    with pytest.raises(ts.CompileError, match="cannot differentiate all_gather"):
        ts.grad(lambda x, group: group.all_gather(x).sum())(np.ones(2), group)
