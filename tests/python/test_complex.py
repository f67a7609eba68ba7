"""Complex arrays and scalars agree with NumPy's and Python's."""

import cmath
import itertools

import numpy as np
import pytest
from conformance import agree, agree_compiled, interpreted, sample, source_of

import tilestitch as ts

DTYPES = [np.complex64, np.complex128]
PARTS = [0.0, -0.0, 1e-9, 0.5, -0.75, 1.0, -1.0, 2.0, -3.0, 30.0]
SPECIAL = [0.0, 1.0, -2.0, np.inf, -np.inf, np.nan]

UNARY_NAMES = """
negative positive absolute sign square sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh
cosh tanh arcsin arccos arctan arcsinh arccosh arctanh rint isnan isinf isfinite logical_not
conj reciprocal angle real imag round isreal iscomplex nan_to_num floor cbrt signbit invert
"""
UNARY = UNARY_NAMES.split()
BINARY_NAMES = """
add subtract multiply divide maximum minimum fmax fmin equal not_equal less less_equal greater
greater_equal logical_and logical_or logical_xor isclose floor_divide remainder hypot
"""
BINARY = BINARY_NAMES.split()


def grid(parts, dtype=complex):
    return np.array([complex(*pair) for pair in itertools.product(parts, parts)], dtype)


def numbers(*shape, dtype=complex):
    both = sample(*shape, 2, dtype=float)
    return (both[..., 0] + 1j * both[..., 1]).astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", UNARY)
def test_functions_of_one_operand(name, dtype):
    function = getattr(np, name)
    agree(lambda z: function(z), grid(PARTS, dtype), ulps=64, dynamic=[True])
    agree(lambda z: function(z), dtype(0.5 - 2j), ulps=16, dynamic=[False])


@pytest.mark.parametrize("name", BINARY)
def test_functions_of_two_operands(name):
    function, z = getattr(np, name), grid(PARTS[1::2])
    for other in (z[:, None], z.real.astype(np.float32), 3, 2 - 1j, np.int8(2)):
        for dtype in DTYPES:
            agree(lambda a, b: (function(a, b), function(b, a)), z.astype(dtype), other, ulps=8)


@pytest.mark.parametrize(
    "f",
    [
        lambda z: (abs(z), np.isnan(z), np.isinf(z), np.isfinite(z), np.nan_to_num(z), z == z[7]),
        lambda z: (np.sqrt(z).real, np.log(z).real, np.angle(z), z.astype(bool)),
        lambda z: (np.sort(z).real, np.sort(z).imag, np.argsort(z, kind="stable"), z.argmax()),
        lambda z: (np.searchsorted(np.sort(z), z), np.maximum(z, z[::-1]).imag, z.min().imag),
        lambda z: (np.fmin(z, z[::-1]).real, z < z[::-1], np.nansum(z[:3]), np.nanmax(z)),
    ],
    ids=source_of,
)
def test_infinities_and_nan(f):
    agree(f, grid(SPECIAL), ulps=4)


def written(z, x):
    z[0] = 1j
    z[1, ::2] *= x[1, ::2]
    z[z.real > 2] = 0.5
    z[:, [0, 2]] = z[:, [2, 0]]
    z.imag += x
    z.real[...] = z.imag[::-1]
    z[...] = z[::-1] * 1j
    np.add.at(z, ([0, 0], [1, 1]), 2 + 1j)
    np.multiply.at(z[1], [1, 1], 1j)
    x[0] = z[0]
    z.view(x.dtype)[0, 1] = 7
    return z[1:], z.imag


def carried(z, x):
    total, state, found = 0, z[0], []
    for i in range(len(z)):
        total = total * 0.5j + z[i, 0] if x[i, 0] > 0 else total + 1
        state = state * z[i] + 1
        if x[i, 1] > 0:
            found.append(z[i, 1])
    return total + z[0, 0], state, np.array(found), z[0, 0] if x[0, 0] else z[1, 1]


ARRAYS = [
    written,
    carried,
    lambda z, x: (z.T, z[::-1, 1], z.reshape(-1), z.T.ravel(), z[None], np.diag(z), z[1, 2]),
    lambda z, x: (z[x > 0], z[[0, 2]], np.where(x > 0, z, 1), np.where(z, x, 1j), z.nonzero()),
    lambda z, x: (z.sum(), z.mean(0), z.var(1), z.std(), z.prod(0), z.cumsum(1), z.cumprod(0)),
    lambda z, x: (
        z.max(),
        z.min(0),
        z.argmin(1),
        z.any(),
        z.all(0),
        z.max(initial=9),
        z[:0].prod(),
    ),
    lambda z, x: (x.sum(dtype=z.dtype), z[:0].sum(0), np.maximum.accumulate(z), np.ptp(z)),
    lambda z, x: (z @ z.T, x @ z.T, z.conj().T @ x, z[0] @ z[1], np.vdot(z, z), np.outer(z, x)),
    lambda z, x: (np.einsum("ij,kj->ik", z, z), np.kron(z, x), np.vecdot(z, z), np.trace(z)),
    lambda z, x: (np.concatenate([z, x]), np.stack([z, z]), np.repeat(z, 2, 0), np.tril(z)),
    lambda z, x: (
        np.pad(z, 1, constant_values=2j),
        np.pad(z, 2, "wrap"),
        np.roll(z, 1),
        np.tile(z, 2),
    ),
    lambda z, x: (np.zeros_like(z), np.full(len(z), 2j), np.eye(len(z), dtype=z.dtype), x + 1j),
    lambda z, x: (np.linspace(0, z[0, 0], 5), np.arange(len(z), dtype=complex), x.astype(z.dtype)),
    lambda z, x: (z**2, z**3, (z + 9) ** -2, z**0, z**0.5, (z + 9) ** (z / 8), 1j ** x.astype(int)),
    lambda z, x: (np.sort(z), np.unique(z), np.isin(z, z[0]), np.median(z, 0), np.clip(z, -1, 1j)),
    lambda z, x: (
        np.diff(z),
        np.gradient(z, axis=0),
        np.convolve(z[0], z[1]),
        np.correlate(z[0], z[1]),
    ),
    lambda z, x: (
        np.cov(z),
        np.corrcoef(z),
        np.average(z, 0, x + 9),
        np.nanvar(z),
        np.polyval(z[0], x),
    ),
    lambda z, x: (
        np.linalg.norm(z),
        np.linalg.norm(z, 1),
        np.interp(x, np.arange(len(z)), z[:, 0]),
    ),
    lambda z, x: (
        z.view(x.dtype),
        x.view(z.dtype),
        z.real.copy(),
        z.astype(np.complex64),
        z.tolist(),
    ),
    lambda z, x: (
        np.array([z[0, 0], 1]),
        np.take_along_axis(z, x.argsort(stable=True), 1),
        z.item(2),
    ),
]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("f", ARRAYS, ids=lambda f: f.__name__ if f in ARRAYS[:2] else source_of(f))
def test_arrays(f, dtype):
    z = numbers(5, 4, dtype=dtype)
    agree(f, z, sample(5, 4, dtype=z.real.dtype), ulps=64)


@pytest.mark.parametrize("cases", [ARRAYS[i::4] for i in range(4)])
def test_compiled_arrays(cases):
    agree_compiled(cases, numbers(19, 6), sample(19, 6, dtype=float), ulps=256)


def test_compiled_functions():
    cases = [lambda z, name=name: getattr(np, name)(z) for name in UNARY]
    agree_compiled(cases, grid(PARTS[2:]), ulps=64)


def test_strided_arguments():
    z = numbers(6, 8)
    record = np.zeros(5, [("z", complex), ("x", float)])
    record["z"] = z[0, :5]

    def f(a):
        a *= 1j
        return a.sum(0), a[::-1]

    for view in (lambda: z.copy().T, lambda: z.copy()[::-2, 1::3], lambda: z.copy()[:0]):
        agree(f, make_args=lambda view=view: (view(),), dynamic=[True], interpret=False)
    agree(lambda a: a * 2, make_args=lambda: (record["z"],))


SCALARS = [
    lambda a, b: (a + b, a - 1, 2.5 * a, -a, a == b, a != 0, abs(a), a.real, a.imag, a.conjugate()),
    lambda a, b: (a / b, a**2, complex(a.imag, 2), complex(a), complex(a, b), bool(a), type(a)),
    lambda a, b: a**b,
    lambda a, b: a < b,
    lambda a, b: a // b,
    lambda a, b: float(a),
    lambda a, b: (np.float32(2) * a, np.complex64(a) * b, np.exp(a), isinstance(a, complex)),
    lambda a, b: (cmath.exp(a), cmath.sqrt(a), cmath.polar(a), cmath.rect(2, a.real), cmath.cos(b)),
    lambda a, b: (
        cmath.log(a),
        cmath.log(a, 2),
        cmath.acosh(b),
        cmath.isclose(a, b),
        cmath.isnan(a),
    ),
    lambda a, b: cmath.atanh(b),
    lambda a, b: cmath.exp(a * 1000),
]


@pytest.mark.parametrize("f", SCALARS, ids=source_of)
def test_pythons_numbers(f):
    for a, b in ((1.5 - 2j, 0.5j), (0j, -1.0), (-4 + 0j, 0j)):
        agree(f, a, b, ulps=16, dynamic=[False])


@pytest.mark.parametrize(
    "f",
    [lambda z, x: x[z[0]], lambda z, x: np.percentile(z, 5), lambda z, x: np.zeros(z[0])],
    ids=source_of,
)
def test_a_real_number_is_needed(f):
    with pytest.raises((TypeError, IndexError), match="complex128"):
        interpreted(f, numbers(3), np.ones(3))


def test_a_saved_program(tmp_path):
    taps, z = numbers(4), numbers(7, 4)

    def f(z, turn=1j):
        return z @ taps * turn, z[0, 0] * turn, 2j

    ts.jit(f, dynamic=True).compile(z, 2 + 1j).save(tmp_path / "f.tsp")
    for interpret in (False, True):
        with ts.options(interpret=interpret):
            loaded = ts.load(tmp_path / "f.tsp")
            for ours, theirs in zip(loaded(z[:3]), f(z[:3]), strict=True):
                np.testing.assert_array_equal(ours, theirs)


def test_tensors():
    torch = pytest.importorskip("torch")
    z = torch.from_numpy(numbers(5))
    assert torch.equal(ts.jit(lambda z: z * 1j)(z), z * 1j)
    with pytest.raises(TypeError, match="resolve_conj"):
        ts.jit(lambda z: z * 1j)(z.conj())
