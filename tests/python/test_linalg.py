"""Solvers and factorisations agree with LAPACK's, unrolled, in loops and in blocks."""

import numpy as np
import pytest
from conformance import flatten, interpreted, source_of
from numpy import linalg

import tilestitch as ts


def positive(a):
    return a @ a.mT.conj() + np.eye(a.shape[-1], dtype=a.dtype)


def rebuilt_from_eigenpairs(a):
    found = linalg.eigh(a, "U")
    values, vectors = found.eigenvalues, found.eigenvectors
    return values, (vectors * values[..., None, :]) @ vectors.mT.conj(), vectors.mT.conj() @ vectors


def rebuilt_from_singular_values(a, is_full):
    u, s, vh = linalg.svd(a, is_full)
    count = s.shape[-1]
    return (
        s,
        (u[..., :count] * s[..., None, :]) @ vh[..., :count, :],
        u.mT.conj() @ u,
        vh @ vh.mT.conj(),
    )


# Each takes square matrices, and as many with 3 columns.
CASES = [
    lambda a, b: (linalg.solve(a, b), linalg.solve(a, np.arange(a.shape[-1])), linalg.inv(a.mT)),
    lambda a, b: (linalg.det(a), linalg.slogdet(a[..., ::-1]), linalg.slogdet(a * 0)),
    lambda a, b: (linalg.cholesky(np.tril(positive(a))), linalg.cholesky(positive(a), upper=True)),
    lambda a, b: (linalg.qr(a), linalg.qr(b, "complete"), linalg.qr(b.mT, "r"), linalg.qr(b * 0)),
    lambda a, b: (rebuilt_from_eigenpairs(a), linalg.eigvalsh(a)),
    lambda a, b: (rebuilt_from_singular_values(b.mT, True), linalg.svdvals(a)),
    lambda a, b: (rebuilt_from_singular_values(a, False), rebuilt_from_singular_values(b, False)),
    lambda a, b: (
        linalg.pinv(b),
        linalg.pinv(a, 0.9),
        linalg.matrix_rank(b, 1.07),
        linalg.matrix_rank(a),
    ),
    lambda a, b: [linalg.matrix_norm(b, ord=order, keepdims=True) for order in (2, "nuc")],
    lambda a, b: [linalg.matrix_power(a, n) for n in (0, 1, 5, -2)],
]


def system(*shape, dtype=float):
    rng = np.random.default_rng(shape)
    a = rng.standard_normal((*shape, shape[-1])) + 9 * np.eye(shape[-1])[::-1]
    b = rng.standard_normal((*shape, 3))
    if np.dtype(dtype).kind == "c":
        a, b = (x + 1j * rng.standard_normal(x.shape) for x in (a, b))
    return a.astype(dtype), b.astype(dtype)


def assert_close(got, want):
    for ours, theirs in zip(flatten(got), flatten(want), strict=True):
        assert type(ours) is type(theirs)
        if isinstance(theirs, type):
            assert ours is theirs
            continue
        tolerance = 1e-4 if theirs.dtype in (np.float32, np.complex64) else 1e-9
        scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance * scale, strict=True)


@pytest.mark.parametrize("case", CASES, ids=source_of)
@pytest.mark.parametrize("dynamic", [None, True])
def test_small_matrices_and_stacks(case, dynamic):
    for shape, dtype in [
        ((0,), float),
        ((1,), float),
        ((3,), np.float32),
        ((6,), int),
        ((2, 3, 4), float),
        ((0, 2), float),
    ]:
        a, b = system(*shape, dtype=dtype)
        assert_close(interpreted(case, a, b, dynamic=dynamic), case(a, b))


@pytest.mark.parametrize("case", CASES[:6], ids=source_of)
def test_one_compilation_serves_every_number_of_blocks(case):
    compiled = ts.jit(case, dynamic=True)
    for n in (0, 2, 63, 64, 65, 200):
        a, b = system(n)
        assert_close(compiled(a, b), case(a, b))


def hard_matrices():
    rng = np.random.default_rng(0)
    v, n = rng.standard_normal((12, 2)), 12
    wilkinson = np.diag(abs(np.arange(n) - 5.5)) + np.eye(n, k=1) + np.eye(n, k=-1)
    yield from (np.zeros((n, n)), np.eye(n), np.ones((n, n)), np.eye(n, k=1), v @ v.T, wilkinson)
    yield from (1e300 * v @ v.T, 1e-300 * wilkinson, 1 / (np.arange(n)[:, None] + np.arange(n) + 1))
    yield wilkinson * np.logspace(0, -30, n)
    for _ in range(200):
        yield rng.integers(-1, 2, (n, n)) * (rng.random((n, n)) < rng.random() / 2) * 1.0


def test_ranks_that_are_low_and_values_that_cluster():
    def f(a):
        return rebuilt_from_eigenpairs(a), rebuilt_from_singular_values(a, True)

    compiled = ts.jit(f)
    for a in hard_matrices():
        assert_close(compiled(a), f(a))


def test_least_squares():
    def f(a, b):
        return linalg.lstsq(a, b), linalg.lstsq(a, b[:, 0], 1e-9), linalg.cond(b)

    a, b = system(7)
    for matrix in (a, a[:, :4], a[:, [0, 1, 1]], np.hstack([a, a])):
        for dynamic in (None, True):
            assert_close(interpreted(f, matrix, b, dynamic=dynamic), f(matrix, b))


def test_a_filter_runs_in_one_task():
    def kalman(readings, h):
        mean, cov = np.zeros(4), np.eye(4)
        for z in readings:
            gain = cov @ h.T @ linalg.inv(h @ cov @ h.T + np.eye(2))
            mean, cov = mean + gain @ (z - h @ mean), cov - gain @ h @ cov + 0.1 * np.eye(4)
        return mean, linalg.cholesky(cov)

    compiled, arguments = ts.jit(kalman), (system(500)[1][:, :2], system(4)[0][:2])
    assert_close(compiled(*arguments), kalman(*arguments))
    assert compiled.stats.tasks < 20


def test_tensors_and_stacks_that_broadcast():
    def f(a, b):
        t = a[0].reshape(2, 3, 6)
        return linalg.tensorsolve(t, b[0, :2]), linalg.tensorinv(t), linalg.solve(a[:, None], b)

    a, b = system(2, 6)
    assert_close(interpreted(f, a, b), f(a, b))


@pytest.mark.parametrize("n", [3, 70])
def test_scipys_solvers(n):
    scipy = pytest.importorskip("scipy.linalg")

    def f(a, b):
        a = positive(a)
        return (
            scipy.solve_triangular(a, b),
            scipy.solve_triangular(a / 999, b[:, 0], "T", lower=True, unit_diagonal=True),
            scipy.cho_solve(scipy.cho_factor(a, lower=True), b),
            scipy.cho_solve((scipy.cholesky(a), False), b[:, 1]),
        )

    a, b = system(n)
    assert_close(interpreted(f, a, b), f(a, b))
    with pytest.raises(ValueError, match="infs or NaNs"):
        interpreted(f, a, b * np.nan)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (lambda a: linalg.solve(a * 0 + 1, a[0]), "Singular matrix"),
        (lambda a: linalg.inv(a[1:]), "square, not 2 by 3"),
        (lambda a: linalg.svdvals(a * np.nan), "did not converge"),
        (lambda a: linalg.det(a[0]), "two-dimensional"),
        (lambda a: linalg.cholesky(-positive(a)), "not positive definite"),
    ],
)
@pytest.mark.parametrize("dynamic", [None, True])
def test_errors_are_numpys(case, message, dynamic):
    with pytest.raises(linalg.LinAlgError, match=rf"test_linalg\.py:\d+: .*{message}"):
        ts.jit(case, dynamic=dynamic)(system(3)[0])


def test_half_precision_is_refused_and_nan_spreads():
    with pytest.raises(TypeError, match="half precision"):
        interpreted(lambda a: linalg.inv(a), np.eye(2, dtype=np.float16))
    assert np.isnan(interpreted(lambda a: linalg.inv(a), np.full((3, 3), np.nan))).all()


@pytest.mark.parametrize("case", CASES, ids=source_of)
@pytest.mark.parametrize(
    ("shape", "dtype"), [((3,), complex), ((2, 6), np.complex64), ((0,), complex)]
)
def test_complex_matrices(case, shape, dtype):
    a, b = system(*shape, dtype=dtype)
    assert_close(interpreted(case, a, b, dynamic=len(shape) > 1), case(a, b))


def test_complex_matrices_in_blocks():
    def f(a, b):
        return (
            linalg.solve(a, b),
            linalg.cholesky(positive(a)),
            linalg.lstsq(b, a[0]),
            linalg.eigvalsh(a),
        )

    a, b = system(70, dtype=complex)
    assert_close(ts.jit(f)(a, b), f(a, b))


def test_eigenpairs_of_any_matrix():
    compiled = ts.jit(lambda a: (linalg.eig(a), linalg.eigvals(a)), dynamic=True)
    shift, jordan = np.roll(np.eye(6), 1, 0), np.eye(30) + np.eye(30, k=1)
    for given in (
        *(system(n, dtype=complex)[0] for n in (0, 1, 2, 7, 40)),
        system(9)[0],
        shift,
        jordan,
        0 * shift,
    ):
        a = given.astype(complex)
        found, values = compiled(a)
        np.testing.assert_allclose(
            a @ found.eigenvectors, found.eigenvectors * found.eigenvalues, atol=1e-11
        )
        np.testing.assert_allclose(linalg.norm(found.eigenvectors, axis=0), 1)
        np.testing.assert_allclose(
            np.poly(values), np.poly(linalg.eigvals(a)), rtol=1e-8, atol=1e-9
        )


def test_eigenvalues_of_a_real_matrix_are_refused():
    with pytest.raises(ts.CompileError, match=r"astype\(complex\)"):
        interpreted(lambda a: linalg.eigvals(a), np.eye(2))


def test_condition_numbers():
    def f(a):
        return [linalg.cond(a, p) for p in (None, -2, 1, np.inf, "fro")], linalg.cond(a * 0, 1)

    a = system(2, 4)[0]
    assert_close(interpreted(f, a), f(a))


def test_fitting_and_roots():
    def f(x, y):
        roots = np.roots(np.polyfit(x, y[:, 0], 3).astype(complex))
        return np.polyfit(x, y, 2, w=x * x), np.sort(abs(roots))

    a, b = system(9)
    assert_close(interpreted(f, a[0], b), f(a[0], b))


def test_scipys_names_for_numpys_solvers():
    solvers = pytest.importorskip("scipy.linalg")

    def f(a, b):
        return (
            solvers.solve(a, b),
            solvers.inv(a),
            solvers.det(a),
            solvers.solve_triangular(a + np.eye(5), b, "C"),
        )

    a, b = system(5, dtype=complex)
    assert_close(interpreted(f, a, b), f(a, b))


def test_scipys_names_for_numpys_spectra():
    scipy = pytest.importorskip("scipy.linalg")

    def f(a):
        s = a @ a.T
        values = scipy.svd(a)[1], scipy.svdvals(a), scipy.eigh(s)[0], scipy.eigvalsh(s)
        return *values, scipy.pinv(a)

    a = np.random.default_rng(0).standard_normal((3, 5))
    with ts.options(interpret=True):
        for got, want in zip(ts.jit(f)(a), f(a), strict=True):
            np.testing.assert_allclose(got, want, atol=1e-12)
