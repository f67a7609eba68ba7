import pytest
from random_programs import check_seed


@pytest.mark.parametrize("seed", range(16))
def test_a_compiled_program_agrees_with_numpy(seed, tmp_path):
    check_seed(seed, tmp_path)


@pytest.mark.parametrize("seed", range(16, 100))
def test_an_interpreted_program_agrees_with_numpy(seed, tmp_path):
    check_seed(seed, tmp_path, native=False)
