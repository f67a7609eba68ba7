import pytest
from random_gradients import check

import tilestitch as ts


@pytest.mark.parametrize("first", range(0, 1000, 250))
def test_the_transformation(first, tmp_path):
    with ts.options(interpret=True):
        assert sum(check(seed, tmp_path) for seed in range(first, first + 250)) == 250


@pytest.mark.parametrize("seed", range(4))
def test_with_the_optimiser(seed, tmp_path):
    assert check(seed, tmp_path)
