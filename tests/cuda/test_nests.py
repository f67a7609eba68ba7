import pytest
from check_nests import BATCH, failures_of, without_refusals


@pytest.mark.parametrize("batch", [2, 3])
def test_random_nests_agree_with_numpy(batch, on_gpu, tmp_path):
    failures = failures_of(list(range(batch * BATCH, batch * BATCH + 12)), tmp_path, [{}])
    assert without_refusals(failures) == {}
