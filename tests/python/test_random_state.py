import pytest
from random_state import check_seed


@pytest.mark.parametrize("first", range(0, 100, 20))
def test_captured_objects_change_between_calls(first, tmp_path):
    assert sum(check_seed(seed, tmp_path) for seed in range(first, first + 20)) > 20
