import numpy as np
import pytest

import tilestitch as ts

A = np.random.default_rng(0).standard_normal((7, 7))


def solvers(a):
    return np.linalg.solve(a, a[0]), np.linalg.cholesky(a @ a.T), np.linalg.eigvalsh(a)


def statistics(a):
    return np.percentile(a, 30, axis=0), np.unique(a.round()), np.convolve(a[0], a[1, :3])


@pytest.mark.parametrize("f", [solvers, statistics])
def test_they_agree_with_numpy(f, on_gpu):
    for got, want in zip(ts.jit(f)(A), f(A), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-10)


def test_a_list_that_grows_is_refused_by_name(on_gpu):
    def f(a):
        return np.array([x for x in a[0] if x > 0])

    with pytest.raises(ts.CompileError, match=r"test_composite_functions\.py:\d+: .*list.*GPU"):
        ts.jit(f)(A)


@pytest.mark.parametrize(
    ("f", "name"),
    [
        (lambda a: np.fft.fft(a), "np.fft"),
        (lambda a: print(a.sum()), "print"),
        (lambda a: a + np.random.rand(), "random numbers"),
    ],
)
def test_what_only_the_host_can_do_is_refused_by_name(f, name, on_gpu):
    with pytest.raises(ts.CompileError, match=rf"test_composite_functions\.py:\d+: .*{name}.*GPU"):
        ts.jit(f)(A)
