"""Chains of product, row operations and product, which run band by band and skip masked columns."""

import numpy as np
import pytest

import tilestitch as ts

F32 = np.float32
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def attend(q, k, v, mask, fill):
    scores = np.where(mask, q @ k.mT / 4, fill)
    p = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return p / p.sum(axis=-1, keepdims=True) @ v


def causal(q, k, v):
    return attend(q, k, v, np.tri(q.shape[1], k.shape[1], dtype=bool), -np.inf)


def sliding(q, k, v):
    behind = np.arange(q.shape[1])[:, None] - np.arange(k.shape[1])
    return attend(q, k, v, (behind >= 0) & (behind < 100), -1e9)


def only_later(q, k, v):
    """The last row has nothing to attend to, so it is NaN."""
    return attend(q, k, v, ~(np.arange(q.shape[1])[:, None] >= np.arange(k.shape[1])), -np.inf)


def weakly_masked(q, k, v):
    """Masked columns count, so each band runs again."""
    return attend(q, k, v, np.tri(q.shape[1], k.shape[1], dtype=bool), -1.0)


def padded(q, k, v):
    return attend(q, k, v, (k[:, None, :, 0] > 0) & (np.arange(k.shape[1]) < 200), -np.inf)


def with_no_softmax(q, k, v):
    return np.where(np.tri(q.shape[1], k.shape[1], dtype=bool), q @ k.mT, 0) @ v / 100


def inputs(rows, columns):
    rng = np.random.default_rng(rows)
    return [rng.standard_normal((2, n, 16), F32) for n in (rows, columns, columns)]


def check_close(compiled, function, arguments):
    np.testing.assert_allclose(compiled(*arguments), function(*arguments), rtol=1e-4, atol=1e-5)


def skips(compiled, arguments):
    return "a test of the mask" in compiled.compile(*arguments).explain()


@pytest.mark.parametrize(
    "function", [causal, sliding, only_later, weakly_masked, padded, with_no_softmax]
)
def test_masked_columns_are_skipped_and_the_result_is_kept(function):
    compiled = ts.jit(function, dynamic={"q": 1, "k": 1, "v": 1})
    assert skips(compiled, inputs(600, 600))
    for rows, columns in [(0, 5), (1, 1), (5, 40_000), (47, 48), (300, 1000), (601, 601)]:
        check_close(compiled, function, inputs(rows, columns))
    for array, value in [(1, np.inf), (1, np.nan), (2, np.inf), (2, np.nan)]:
        arguments = inputs(600, 600)
        arguments[array][0, 500, 3] = value
        check_close(compiled, function, arguments)


@pytest.mark.parametrize("dynamic", [False, {"q": 1, "k": 1, "v": 1}])
def test_the_scores_are_never_held_whole(dynamic):
    arguments = inputs(2000, 2000)
    with ts.options(memory_limit=2000 * 2000 * 2, threads=2):
        check_close(ts.jit(causal, dynamic=dynamic), causal, arguments)


def weighs_by_position(q, k, v):
    scores = np.where(np.tri(q.shape[1], dtype=bool), q @ k.mT, 1)
    return (scores * np.arange(k.shape[1], dtype=F32)).max(axis=-1)


def returns_the_weights(q, k, v):
    scores = np.where(np.tri(q.shape[1], dtype=bool), q @ k.mT, -np.inf)
    return np.exp(scores - scores.max(axis=-1, keepdims=True))


@pytest.mark.parametrize("function", [weighs_by_position, returns_the_weights])
def test_masked_columns_that_differ_or_are_seen_are_computed(function):
    compiled, arguments = ts.jit(function), inputs(800, 800)
    assert not skips(compiled, arguments)
    np.testing.assert_allclose(compiled(*arguments), function(*arguments), rtol=1e-3, atol=1e-5)
