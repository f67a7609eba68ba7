import check_nests
import pytest
from check_nests import BATCH, LOWERED, failures_of, without_refusals


def seeds_of(batch):
    return list(range(batch * BATCH, (batch + 1) * BATCH))


@pytest.mark.parametrize("batch", range(1, 5))
def test_compiled_nests_agree_with_numpy_on_any_number_of_threads(batch, tmp_path):
    failures = failures_of(seeds_of(batch), tmp_path)
    assert without_refusals(failures) == {}


@pytest.mark.parametrize("batch", range(5, 9))
def test_lowered_nests_agree_with_numpy_and_keep_to_their_boxes(batch, tmp_path):
    failures = failures_of(seeds_of(batch), tmp_path, [LOWERED])
    assert without_refusals(failures) == {}


def test_a_later_error_is_told_from_the_earliest(tmp_path, monkeypatch):
    lines = ["for i in range(2): x[i] = p[1000 + i]", "return 0"]
    monkeypatch.setattr(check_nests.random_nests.Generator, "lines", lambda _: lines)
    batch = check_nests.Batch([0], tmp_path)
    batch.check(0, [LOWERED])
    lines[0] = "for i in range(1, 2): x[i] = p[1000 + i]"
    batch.compiled = check_nests.Batch([0, 2], tmp_path).compiled
    with pytest.raises(AssertionError, match=r"got IndexError at line .*index 1001, not .*1000"):
        batch.check(0, [LOWERED])
