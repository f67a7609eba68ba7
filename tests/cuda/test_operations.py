"""Every primitive, as a thread block runs it."""

import numpy as np
import pytest
from conformance import BF16, agree, sample
from oracle import assert_same
from random_programs import check_seed
from test_ops_arrays import test_compiled_along_axes, test_compiled_creation  # noqa: F401
from test_ops_elementwise import test_compiled_ufuncs  # noqa: F401
from test_ops_indexing import test_compiled_reads  # noqa: F401
from test_products import test_sorts_of_which_only_an_end_is_read  # noqa: F401

import tilestitch as ts

pytestmark = pytest.mark.usefixtures("on_gpu")


@pytest.mark.parametrize("seed", range(4))
def test_a_random_program_agrees_with_numpy(seed, tmp_path):
    check_seed(seed, tmp_path)


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [
        (np.float64, np.float64, np.float64),
        (np.float32, BF16, np.float32),
        (np.float16, np.float16, np.float32),
        (BF16, BF16, np.float32),
        (np.int8, np.int8, np.int32),
    ],
)
def test_each_path_of_a_product(left, right, result):
    @ts.jit(dynamic=True)
    def f(a, b):
        return a.astype(result) @ b.astype(result)

    for m, n, k in [(0, 3, 5), (2, 5, 0), (1, 70, 300), (7, 33, 65), (70, 67, 130)]:
        a, b = sample(m, k, dtype=left), sample(k, n, dtype=right)
        for strided in (b, np.asfortranarray(b)):
            np.testing.assert_array_equal(f(a, strided), f.__wrapped__(a, b), strict=True)


def test_colliding_scatters_keep_their_order():
    def f(x, index):
        last, total = np.zeros(7, x.dtype), np.zeros(7, x.dtype)
        last[index] = x
        np.add.at(total, index, x)
        return last, total, np.cumsum(x)

    rng = np.random.default_rng(0)
    agree(f, rng.standard_normal(700), rng.integers(0, 7, 700), dynamic=[True], interpret=False)


def test_a_scatter_of_rows_and_a_scan_of_integers_at_any_width():
    @ts.jit(dynamic=True)
    def f(x, index):
        total = np.zeros((7, x.shape[1]), x.dtype)
        np.add.at(total, index, x)
        return total, np.cumsum(x, axis=0), np.maximum.accumulate(x[:, 0] + index)

    for width in (1, 31, 40):
        x, index = sample(700, width, dtype=np.int64), sample(700, dtype=np.int64)
        assert_same(f(x, index), f.__wrapped__(x, index))


def test_scratch_beyond_shared_memory_and_beyond_the_arena():
    f = ts.jit(lambda x: np.sort(x, axis=1)[:, ::2] + 1, dynamic=True)
    for length in (100, 5000, 40_000):
        x = np.random.default_rng(0).standard_normal((3, length))
        np.testing.assert_array_equal(f(x), f.__wrapped__(x))


@pytest.mark.parametrize("terms", [1, 63, 64, 72, 129, 400])
@pytest.mark.parametrize("held", [0, 8000, 15_000])
def test_halves_pass_through_as_many_stages_as_scratch_leaves_room_for(terms, held, on_gpu):
    a, b = sample(2, 70, terms, dtype=BF16), sample(67, terms, dtype=BF16)
    others = sample(held)
    got = products_beside_scratch(a, b, others)
    want = a.astype(np.float32) @ b.T.astype(np.float32) + np.sort(others)[:1].sum()
    assert_same(got, want.astype(np.float32), 2e-2)


@ts.jit(dynamic=True)
def products_beside_scratch(a, b, others):
    out, i = np.empty((2, 70, 67), np.float32), 0
    while i < 2:
        held = others[:15_000] + np.float32(0 * i)
        out[i] = a[i, :70, :400] @ b[:67, :400].T + np.sort(held)[:1].sum()
        i += 1
    return out
