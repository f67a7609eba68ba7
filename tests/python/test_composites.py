"""Each composite function agrees with NumPy or SciPy over dtypes, empty inputs, NaN and strides."""

import inspect
import re
import sys

import numpy as np
import pytest
from conformance import agree, interpreted, outcome, sample, source_of

import tilestitch as ts
from tilestitch import _core

# Each takes a matrix of 4 columns.
CASES = [
    lambda x: (np.frexp(x / 3), np.spacing(x), np.sort_complex(x), np.asarray_chkfinite(x)),
    lambda x: (np.bitwise_count(x), np.packbits(x), np.packbits(x, 0, bitorder="little")),
    lambda x: (
        np.unpackbits(x.astype(np.uint8)),
        np.unpackbits(x.astype(np.uint8), 1, -3, "little"),
    ),
    lambda x: (
        np.array_equiv(x, x[:1]),
        np.array_equiv(x, x[:, :3]),
        np.iscomplexobj(x),
        np.isrealobj(x),
    ),
    lambda x: (
        np.block([[x, x], [x[:1], x[:1]]]),
        np.block([x[:, 0], 1]),
        np.broadcast_shapes(x.shape, 1, (2, 1, 1)),
    ),
    lambda x: (np.matvec(x, x), np.vecmat(x.T, x), np.diag_indices_from(x.T @ x)),
    lambda x: (np.histogram_bin_edges(x, 3), np.histogram2d(x[:, 0] * 1.0, x[:, 1] * 1.0, (2, 4))),
    lambda x: np.histogram2d(x[:, 0], x[:, 1], 4, [[0, 4], [-4, 4]], True, x[:, 2] * 0 + 2.0),
    lambda x: (np.i0(x * 8.0).astype("f2"), np.kaiser(len(x), 5).astype("f4")),
    lambda x: np.lib.stride_tricks.as_strided(x.copy(), (len(x), 2), (3 * x.itemsize, x.itemsize)),
    lambda x: (np.polyadd(x[0], x[:, 0]), np.polysub(x[0, :2], x[1]), np.polymul(x[0], x[1])),
    lambda x: (
        np.polydiv(x[:, 0] * 1.0, [2, 1]),
        np.polyint(x[:, 0], 2, [1, 2]),
        np.polyder(x[:, 0], 2),
    ),
    lambda x: (
        np.polynomial.polynomial.polyval(x, x[0]),
        np.polynomial.polyutils.trimseq(x[0] * [1, 1, 0, 0]),
    ),
    lambda x: (
        np.polynomial.polynomial.polyadd(x[0], -x[1]),
        np.polynomial.polynomial.polysub(x[0], x[0]),
    ),
    lambda x: (
        np.polynomial.polynomial.polymul(x[0] * 1, x[1]),
        np.polynomial.polynomial.polyint(x[0] * 1),
    ),
    lambda x: np.polynomial.polynomial.polydiv(x[:, 0] * 1.0, [1.0, 2.0]),
    lambda x: (
        x.reshape(-1, 2, order="F"),
        x.ravel("F"),
        x.flatten("F"),
        np.asfortranarray(x).T.ravel(),
    ),
    lambda x: (
        np.zeros(x.shape, order="F"),
        x.copy("F"),
        np.array(x, ndmin=3),
        np.asanyarray(x, order="C"),
    ),
    lambda x: (
        np.linspace(x[:, 0], 9.0, 3),
        np.linspace(0, len(x), 4, False, True),
        np.iterable(x),
    ),
    lambda x: (
        np.apply_along_axis(np.cumsum, 0, x),
        np.apply_along_axis(lambda v, k: v[k], 1, x, 2),
    ),
    lambda x: (
        np.fromfunction(lambda i, j: i * j, x.shape),
        np.piecewise(x, [x > 0], [lambda v: v * v, 1]),
    ),
    lambda x: (x.__array_namespace__().abs(x.to_device(x.device)), np.ones(len(x), device="cpu")),
    lambda x: (np.atleast_3d(x), np.atleast_3d(x[:, 0], x[None]), np.atleast_1d(x, x[:, 0])),
    lambda x: (np.matrix_transpose(x), np.linalg.matrix_transpose(x), np.rollaxis(x[None], 2, 1)),
    lambda x: (np.rot90(x), np.rot90(x, 2), np.rot90(x, -1), np.rot90(x[None], 1, (2, 1))),
    lambda x: (np.diagonal(x, 1), x[None].diagonal(-1, 2, 1), np.linalg.diagonal(x, offset=2)),
    lambda x: (np.broadcast_arrays(x, x[:, :1], 3), np.unstack(x[:, [0, 2]], axis=1)),
    lambda x: (np.array_split(x, 3), np.array_split(x, [1, 3], 1), np.hsplit(x, 2)),
    lambda x: (np.vsplit(x, [1]), np.dsplit(x[None], 4), np.dstack([x, x]), np.hsplit(x[:, 0], 1)),
    lambda x: (np.trim_zeros(x[:, 1]), np.trim_zeros(x[:, 2] * 0), np.trim_zeros(x[:, 0], "b")),
    lambda x: (np.resize(x, (3, 7)), np.resize(x, 2), np.roll(x, (1, 2), 1)),
    lambda x: (np.delete(x, 1, 1), np.delete(x, [0, -1], 1), np.delete(x, x[:, 0] > 0, 0)),
    lambda x: (np.delete(x, []), np.delete(x, 5)),
    lambda x: (
        np.insert(x, 1, 1, 1),
        np.insert(x, [3, 0, 3], [1, 0, 1], 1),
        np.insert(x, 0, [1, 0]),
    ),
    lambda x: (np.insert(x, -1, x[:, 0], 1), np.insert(x, [2], x, 1), np.insert(x, 9, 1, 0)),
    lambda x: (
        np.hanning(len(x)),
        np.hamming(len(x)),
        np.bartlett(len(x)),
        np.blackman(len(x)) + 1,
    ),
    lambda x: (np.tril_indices(len(x), 1), np.triu_indices(len(x), -1, 3), np.diag_indices(len(x))),
    lambda x: (np.tril_indices_from(x), np.triu_indices_from(x, 1), np.indices(x.shape)),
    lambda x: (np.diagflat(x[:2], -1), np.meshgrid(x[:, 0], x[:1], sparse=True)),
    lambda x: (np.logspace(0, 2, len(x)), np.geomspace(-1, -50, len(x))),
    lambda x: (np.vander(x[:, 0], 3), np.vander(x[:, 1], increasing=True)),
    lambda x: (np.r_[0, x[:, 0], 1:3], np.r_[x, x], np.c_[x[:, 0], x], np.r_[0:1:3j, x[:, 0]]),
    lambda x: (np.mgrid[: len(x), 1:3], np.ogrid[: len(x), 0:1:0.5], np.mgrid[2 : len(x)]),
    lambda x: (x.flat[1::3], x.T.flat[-2], sum(v > 0 for v in x.T.flat), np.sum(x.flat)),
    lambda x: (x.T.flat.__setitem__(slice(1, None, 2), [1, 0]), x.flat.__setitem__(2, 1)),
    lambda x: ([i + j for i, j in np.ndindex(x.shape)], [p for p, v in np.ndenumerate(x) if v]),
    lambda x: (
        [a.item() for a in np.nditer(x.copy())],
        [a + b for a, b in np.nditer((x, 1), order="C")],
    ),
    lambda x: ([a * 2 for a in np.nditer(x.T, order="C")], [+a for a in np.nditer(x, order="F")]),
    lambda x: (x.flags.c_contiguous, x.T.flags.f_contiguous, x[:, ::2].flags.contiguous),
    lambda x: ((x.copy().T * 2).flags.c_contiguous, x[:1].flags.f_contiguous),
    lambda x: np.polynomial.polyutils.as_series([x[0] * [1, 1, 0, 0], x[1, 1]]),
    lambda x: (
        np.isposinf(x / 0),
        np.isneginf(x / 0),
        np.isreal(x),
        np.iscomplex(x),
        np.fix(x / 3),
    ),
    lambda x: (
        np.isclose(x, x, equal_nan=True),
        np.array_equal(x, x, True),
        np.array_equal(x, x.T),
    ),
    lambda x: (np.deg2rad(x), np.radians(x), np.rad2deg(x), np.degrees(x), np.sinc(x / 3) + 1),
    lambda x: (np.float_power(x, 2), np.logaddexp2(x / 1, 2.5), np.heaviside(x / 1, 0.5)),
    lambda x: (np.modf(x / 3), np.ldexp(x / 3, 5), np.ldexp(x / 3, -1060), np.angle(x / 1)),
    lambda x: (np.nextafter(x / 3, 1) - x / 3, np.nextafter(x * 0.0, -1) * 2.0**100),
    lambda x: (np.gcd(x * 6, 4), np.lcm(x, x[:, :1]), np.gcd(x[:, 0], x[:, 1])),
    lambda x: (np.real(x), x.real, np.imag(x), x.imag, np.conj(x), np.conjugate(x), x.conj()),
    lambda x: (np.select([x > 1, x < 0], [x / 1, 2], 1), np.polyval(x[:3, 0], x), x.conjugate()),
    lambda x: np.ravel_multi_index((np.arange(len(x)), 2), x.shape),
    lambda x: (np.put(x, [0, -1, 2], [1, 0]), x.put(1, 1), np.fill_diagonal(x, [1, 0])),
    lambda x: (np.place(x, x > 1, [1, 0]), np.putmask(x, x < 0, x[:, 0])),
    lambda x: (np.extract(x > 0, x), np.compress([0, 1], x, 1), x.compress(x[:, 0] > 0, 0)),
    lambda x: (np.choose((x > 0) * 1, [x, x[:, :1]]), ((x > 0) * 2).choose([x, 1, x])),
    lambda x: (np.nansum(x), np.nanprod(x, 1), np.nancumsum(x, 0), np.nancumprod(x[:2])),
    lambda x: (np.nanmax(x, 1), np.nanmin(x, 0, keepdims=True), np.nanmax(x)),
    lambda x: (np.nanargmax(x), np.nanargmin(x, 0)),
    lambda x: np.nanargmax(x, 1),
    lambda x: [np.diff(x, axis=axis) for axis in range(x.ndim)],
    lambda x: (np.nanmean(x, 1), np.nanvar(x, 0), np.nanstd(x, ddof=1), np.nanvar(x, 1, ddof=3)),
    lambda x: (np.cumulative_sum(x, axis=1, include_initial=True), np.cumulative_prod(x[:3, 0])),
    lambda x: (np.add.reduceat(x, [0, 3, 1], 1), np.maximum.reduceat(x, [1, 2], 1)),
    lambda x: (np.multiply.reduceat(x, [0]), np.minimum.reduceat(x[:, 0], [0, 0])),
    lambda x: (np.logical_or.reduceat(x, [0, 2], 1), np.logical_and.reduceat(x, [1], 1)),
    lambda x: (np.median(x), np.median(x, 0), np.median(x, 1, keepdims=True), np.nanmedian(x, 1)),
    lambda x: (np.percentile(x / 1, [5, 50], 1), np.quantile(x / 1, 0.25, 1, keepdims=True)),
    lambda x: (
        np.nanpercentile(x / 1, 75, 1),
        np.nanquantile(x / 1, 0.5, 1),
        np.quantile(x, [[0, 1]], 1),
    ),
    lambda x: [
        np.quantile(x / 1, 0.5, 1, method=m) for m in ("lower", "higher", "nearest", "midpoint")
    ],
    lambda x: np.percentile(x / 1, 101),
    lambda x: (
        np.average(x, 0),
        np.average(x, 1, [1, 2, 0, 1], True),
        np.average(x, 0, returned=True),
    ),
    lambda x: (
        np.corrcoef(np.vstack([x, np.eye(4)]) + np.arange(4) ** 3)[:, :1] + 2,
        np.digitize(x, [-1, 0, 2]),
    ),
    lambda x: (np.digitize(x, [3, 1, 1], True), np.digitize(x, [0, 2, 1])),
    lambda x: (np.unique(x), np.unique(x, True, True, True), np.unique(x, equal_nan=False)),
    lambda x: np.unique(np.nan_to_num(x)[:, [0, 1]] > 0, True, True, True, 0),
    lambda x: (
        np.unique_all(x),
        np.unique_counts(x),
        np.unique_inverse(np.nan_to_num(x)),
        np.sort(np.unique_values(x)),
    ),
    lambda x: (np.isin(x, x[:1]), np.isin(x, [1, 2.5], invert=True), np.union1d(x[:1], x[:, 0])),
    lambda x: (np.intersect1d(x[:, 0], x[:, 1]), np.setdiff1d(x, [1]), np.setxor1d(x[:1], x[1:2])),
    lambda x: (np.lexsort((x[:, 0], x[:, 1] > 0)), np.partition(x, 1)[:, 1]),
    lambda x: (np.take_along_axis(x, np.argpartition(x, -1), 1)[:, -1], x.argpartition(0).shape),
    lambda x: (x.partition([0, 1, 2]), np.partition(x, 4)),
    lambda x: (np.diff(x, prepend=x[:, :1], append=x[:, 1:]), np.ediff1d(x / 1, [1, 2], 0)),
    lambda x: (
        np.gradient(x / 1, axis=1),
        np.gradient(x / 1, [0, 1, 3, 7], axis=1, edge_order=2) + 99,
    ),
    lambda x: (np.gradient(x / 1, 0.5), np.gradient(x / 1, 2, [0, 1, 3, 7])[1] + 99),
    lambda x: (
        np.trapezoid(x / 1),
        np.trapezoid(x / 1, [0, 1, 3, 7]),
        np.trapezoid(x / 1, dx=2, axis=0),
    ),
    lambda x: [np.convolve(x[:, 0], x.sum(0), mode) for mode in ("full", "same", "valid")],
    lambda x: [np.correlate(x.sum(0), x[:, 1], mode) for mode in ("full", "same", "valid")],
    lambda x: (np.interp(x / 3, [-1, 0, 0.5, 1], x[0]) + 9, np.interp(x, [0], [5], 1, 2)),
    lambda x: (np.unwrap(x * 2.0) + 99, np.unwrap(x * 2.0, period=3, axis=0)),
    lambda x: (np.vecdot(x, x), np.linalg.vecdot(x, x, axis=0), np.linalg.matmul(x, x.T)),
    lambda x: (np.linalg.outer(x[:, 0], x[:, 1]), np.linalg.trace(x), np.linalg.tensordot(x, x)),
    lambda x: (np.linalg.multi_dot([x, x.T, x]), np.kron(x, x[:, 0]), np.kron(x, x)),
    lambda x: (np.cross(x[:, :3] / 1, x[:, 1:]), np.linalg.cross(x.T[1:] / 1, x.T[:3], axis=0)),
    lambda x: [np.linalg.norm(x, order, 1) for order in (0, 1, 3, np.inf, -np.inf)],
    lambda x: [np.linalg.norm(x, order) for order in ("fro", 1, np.inf, -1)],
    lambda x: (np.linalg.vector_norm(x, ord=1), np.linalg.matrix_norm(x[None], keepdims=True)),
]
SPECIAL = [
    lambda s, x: [
        f.astype("f4") for f in (s.i0(x), s.i0e(x * 9.0), s.digamma(x / 3), s.beta(x / 9, 0.5))
    ],
    lambda s, x: [
        f.astype("f4")
        for f in (s.erfinv(x / 4), s.erfcinv(x / 3), s.ndtri(x / 4), s.betaln(x / 9 + 1, 2))
    ],
    lambda s, x: (s.factorial(np.append(x, 3).astype(np.int8)), s.comb(9, x.astype(np.int8))),
    lambda s, x: (s.erf(x), s.erfc(x), s.gamma(x), s.gammaln(x), s.expm1(x), s.log1p(x)),
    lambda s, x: (s.cbrt(x), s.exp2(x), s.expit(x), s.log_expit(x), s.logit(x / 5), s.ndtr(x)),
    lambda s, x: (s.exprel(x), s.entr(x), s.xlogy(x, x[:, :1]), s.xlog1py(x, x[:, :1])),
    lambda s, x: (
        s.rel_entr(x, x[:, :1]),
        s.logsumexp(x, 1) + 9,
        s.logsumexp(x, 1, x * x, True) + 9,
    ),
    lambda s, x: (s.softmax(x, 1), s.log_softmax(x, axis=1) - 1),
]


def with_nan():
    x = sample(7, 4, dtype=float)
    x[1, 2] = x[3] = np.nan
    return x


INPUTS = {
    "float32": lambda: sample(6, 4),
    "int32": lambda: sample(9, 4, dtype=np.int32),
    "uint8": lambda: sample(3, 4, dtype=np.uint8),
    "one row": lambda: sample(1, 4, dtype=float),
    "empty": lambda: sample(0, 4, dtype=float),
    "NaN": with_nan,
    "strided": lambda: sample(8, 10, dtype=float).T[::-2, ::2],
}


def agree_on_every_input(function):
    for label, make in INPUTS.items():
        try:
            agree(function, make_args=lambda: (make(),), ulps=16)  # noqa: B023
        except AssertionError as error:
            error.add_note(f"on {label}")
            raise


@pytest.mark.parametrize("case", CASES, ids=source_of)
def test_a_function_of_numpys(case):
    agree_on_every_input(case)


@pytest.mark.parametrize("case", SPECIAL, ids=source_of)
def test_a_function_of_scipys(case):
    special = pytest.importorskip("scipy.special")
    agree_on_every_input(lambda x: case(special, x))


@pytest.mark.parametrize("part", range(4))
def test_they_agree_when_compiled(part):
    make = INPUTS["float32" if part % 2 else "NaN"]
    cases = [case for case in CASES[part::12] if isinstance(outcome(case, lambda: (make(),)), list)]
    agree(lambda x: [f(x.copy()) for f in cases], make(), ulps=16, dynamic=[True], interpret=False)


@pytest.mark.parametrize(
    "case",
    [
        lambda x, k: (np.round(x / 7, k), (x.astype(int) * 7).round(k), np.round(x[0, 0] / 7, k)),
        lambda x, k: [np.linalg.norm(x, p, 1) for p in (k, k / 3, np.inf if k else -np.inf)],
        lambda x, k: (np.roll(x, k / 1), np.inner(k, x), np.kron(x, k)),
        lambda x, k: (np.tri(k + 1, None, 0, "f4"), np.array_equal(x, None)),
    ],
    ids=source_of,
)
def test_a_setting_may_be_known_only_at_run_time(case):
    for k in (-1, 0, 2):
        agree(case, sample(5, 4), k, ulps=16)


def test_every_function_has_a_case():
    import test_fft
    import test_linalg
    import test_ops_composed

    text = "".join(
        map(inspect.getsource, (sys.modules[__name__], test_fft, test_linalg, test_ops_composed))
    )
    names = (
        re.sub(r"^(np\.(?=linalg|fft)|np|scipy\.\w+)", "", name) for name in _core.composites()
    )
    assert [name for name in names if f"{name}(" not in text] == [".around"]


def test_an_unsupported_argument_is_named():
    with pytest.raises(ts.CompileError, match=r"test_composites.py:\d+: np.interp: .*given period"):
        interpreted(lambda x: np.interp(x, x, x, period=2), sample(3))
    with pytest.raises(ts.CompileError, match="method='hazen' is not supported"):
        interpreted(lambda x: np.quantile(x, 0.5, method="hazen"), sample(3))
    with pytest.raises(ts.CompileError, match="is known only at run time"):
        interpreted(lambda x, axis: np.median(x, axis[0]), sample(3), np.array([0]))


def test_special_functions_over_their_range():
    special = pytest.importorskip("scipy.special")
    wide = np.r_[np.geomspace(1e-9, 600, 300), -np.geomspace(1e-9, 30, 99)]
    tails = np.r_[np.geomspace(1e-300, 0.5, 300), np.linspace(0, 1, 301)]
    for name, x in (
        ("i0", wide),
        ("digamma", wide),
        ("ndtri", tails),
        ("erfinv", tails),
        ("erfcinv", tails),
    ):
        f = getattr(special, name)
        np.testing.assert_allclose(
            ts.jit(lambda x, f=f: f(x))(x), f(x), rtol=1e-12, atol=1e-15 * (x is wide)
        )


def test_nditer_refuses_an_order_that_it_would_get_wrong():
    f = ts.jit(lambda x: [a.item() for a in np.nditer(x.T)])
    with ts.options(interpret=True), pytest.raises(ValueError, match="transposed in memory"):
        f(np.ones((2, 3)))
