import pytest
from random_programs import check_seed


@pytest.mark.parametrize("seed", range(200))
def test_a_random_program_agrees_with_numpy(seed, tmp_path):
    check_seed(seed, tmp_path, native=seed < 24)
