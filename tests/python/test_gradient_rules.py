"""The rule of each primitive, with its ties and kinks, against PyTorch's."""

import numpy as np
import pytest
from differences import check_gradients, noise

import tilestitch as ts

torch = pytest.importorskip("torch")
special = pytest.importorskip("scipy.special")
pytestmark = pytest.mark.usefixtures("interpreting")

ANY, UNIT = noise(12) * 2, np.tanh(noise(12))
POSITIVE = np.abs(ANY) + 0.1
TIED = np.array([[0.0, 2, 2, -1], [1, 1, 1, 1], [0, 0, -1, 3]])
OTHER = np.array([[0.0, 1, 2, -2], [1, 0, 2, 1], [1, 0, -1, 2]])
REPEATS = np.array([2, 0, 2, 2, 1])


def compare(ours, theirs, *args):
    tensors = [torch.tensor(x, requires_grad=True) for x in args]
    want = theirs(*tensors)
    cotangent = noise(*want.shape, seed=9)
    wanted = torch.autograd.grad(want, tensors, torch.tensor(cotangent))
    value, gradients = ts.vjp(ours, args, cotangent)
    np.testing.assert_allclose(value, want.detach(), rtol=1e-9, atol=1e-12)
    for got, expected in zip(gradients, wanted, strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-8, atol=1e-11)


UNARY = {
    **dict.fromkeys(["negative", "exp", "exp2", "expm1", "sin", "cos", "tan", "tanh"], ANY),
    **dict.fromkeys(["arctan", "sinh", "cosh", "arcsinh", "square", "reciprocal"], ANY),
    **dict.fromkeys(["floor", "ceil", "trunc", "round", "sign", "abs"], TIED),
    **dict.fromkeys(["sqrt", "log", "log2", "log10", "log1p"], POSITIVE),
    **dict.fromkeys(["arcsin", "arccos", "arctanh"], UNIT),
    "arccosh": POSITIVE + 1,
}


@pytest.mark.parametrize("name", UNARY)
def test_of_one_operand(name):
    function = getattr(np, name)
    compare(lambda x: function(x), getattr(torch, name), UNARY[name])


@pytest.mark.parametrize(
    "name",
    "add subtract multiply divide remainder fmod arctan2 hypot copysign logaddexp".split(),  # noqa: SIM905
)
def test_of_two_operands_that_broadcast(name):
    function = getattr(np, name)
    compare(lambda x, y: function(x, y), getattr(torch, name), noise(3, 1, 4), noise(5, 1))


def assigned(x, v):
    y = x * 1
    y[REPEATS] = v
    return y


def added_at(x, v):
    y = x.copy()
    np.add.at(y, REPEATS, v)
    return y


def largest_at(x, v):
    y = x.copy()
    np.maximum.at(y, REPEATS, v)
    return y


def masked(x, v):
    y = x * 1
    y[x > 0] = v[: (x > 0).sum()]
    return y


def last_wins(x, v):
    return torch.stack([v[1], v[4], v[3]]) + 0 * x


INDEX = torch.tensor(REPEATS)
A, B = noise(6, 20), noise(20, 5)
SQUARE = noise(5, 5) + 3 * np.eye(5)
CASES = {
    "maximum": (lambda x, y: np.maximum(x, y), torch.maximum, TIED, OTHER),
    "minimum": (lambda x, y: np.minimum(x, y), torch.minimum, TIED, OTHER),
    "clip": (lambda x: np.clip(x, 0, 2), lambda x: x.clamp(0, 2), TIED),
    "power": (lambda x, y: x**y, torch.pow, np.abs(TIED), np.abs(OTHER) * 2),
    "cbrt": (lambda x: np.cbrt(x), lambda x: x ** (1 / 3), POSITIVE),
    "erf": (lambda x: ts.erf(x), torch.erf, ANY),
    "erfc": (lambda x: special.erfc(x), torch.erfc, ANY),
    "gammaln": (lambda x: special.gammaln(x), torch.lgamma, ANY),
    "gamma": (lambda x: special.gamma(x), lambda x: x.lgamma().exp(), POSITIVE),
    "sigmoid": (lambda x: ts.sigmoid(x), torch.sigmoid, np.array([-1e3, -1, 0, 1e3])),
    "gelu": (lambda x: ts.gelu(x), torch.nn.functional.gelu, ANY),
    "softmax": (lambda x: ts.softmax(x, 1), lambda x: x.softmax(1), TIED),
    "where": (lambda x, y: np.where(x > y, x, y * y), lambda x, y: x.where(x > y, y * y), A, -A),
    "sum": (lambda x: x.sum(axis=0), lambda x: x.sum(0), A),
    "var": (lambda x: x.var(axis=1), lambda x: x.var(1, correction=0), A),
    "max": (lambda x: x.max(axis=1), lambda x: x.amax(1), TIED),
    "min": (lambda x: x.min(), lambda x: x.min(), TIED),
    "prod": (lambda x: x.prod(axis=1), lambda x: x.prod(1), TIED),
    "norm": (lambda x: np.linalg.norm(x, axis=0), lambda x: x.norm(dim=0), TIED * [0, 1, 1, 1]),
    "cumsum": (lambda x: np.cumsum(x, axis=0), lambda x: x.cumsum(0), A),
    "cumprod": (lambda x: np.cumprod(x, axis=1), lambda x: x.cumprod(1), OTHER),
    "cummax": (lambda x: np.maximum.accumulate(x, axis=1), lambda x: x.cummax(1)[0], TIED),
    "sort": (lambda x: np.sort(x, axis=1), lambda x: x.sort(dim=1, stable=True)[0], TIED),
    "topk": (lambda x: ts.topk(x, 3)[0], lambda x: x.topk(3)[0], A),
    "matmul": (lambda a, b: a @ b, torch.matmul, A, B),
    "transposed": (lambda a, b: b.T @ a.T, lambda a, b: b.T @ a.T, A, B),
    "matvec": (lambda a, b: a @ b, torch.matmul, A, noise(20)),
    "vecmat": (lambda a, b: a @ b, torch.matmul, noise(20), B),
    "batched": (lambda a, b: a @ b, torch.matmul, noise(2, 1, 17, 20), noise(3, 20, 5)),
    "shared": (lambda a, b: a @ b, torch.matmul, noise(3, 17, 20), B),
    "trace": (lambda a: np.einsum("ii", a), torch.trace, SQUARE),
    "reshape": (lambda a: a.T.reshape(4, -1)[::-1], lambda a: a.T.reshape(4, -1).flip(0), A),
    "concatenate": (lambda a: np.concatenate([a, a[1:]]), lambda a: torch.cat([a, a[1:]]), A),
    "windows": (
        lambda x: np.lib.stride_tricks.sliding_window_view(x, 3) * 1,
        lambda x: x.unfold(0, 3, 1),
        ANY,
    ),
    "gather": (lambda x: x[REPEATS], lambda x: x[INDEX], TIED),
    "mask": (lambda x: x[x > 0], lambda x: x[x > 0], A),
    "scatter": (assigned, last_wins, TIED, noise(5, 4)),
    "masked": (masked, lambda x, v: x.masked_scatter(x > 0, v), TIED, ANY),
    "add.at": (added_at, lambda x, v: x.index_add(0, INDEX, v), TIED, noise(5, 4)),
    "maximum.at": (
        largest_at,
        lambda x, v: x.scatter_reduce(0, INDEX, v, "amax"),
        noise(3),
        noise(5),
    ),
    "bincount": (
        lambda v: np.bincount(REPEATS, v),
        lambda v: v.new_zeros(3).index_add(0, INDEX, v),
        noise(5),
    ),
    "solve": (lambda a, b: np.linalg.solve(a, b), torch.linalg.solve, SQUARE[::-1].copy(), B.T),
    "inv": (lambda a: np.linalg.inv(a), torch.linalg.inv, SQUARE),
    "det": (lambda a: np.linalg.det(a), torch.linalg.det, noise(2, 3, 3)),
    "cholesky": (
        lambda a: np.linalg.cholesky(a @ a.T),
        lambda a: torch.linalg.cholesky(a @ a.T),
        SQUARE,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    compare(*CASES[name])


AT_SPECIAL_CASES = {
    "logaddexp": lambda x: np.logaddexp(x, 0) + np.logaddexp2(x, x[::-1]),
    "xlogy": lambda x: special.xlogy(x, x + 3) + special.xlog1py(x, x + 3),
    "inverses": lambda x: special.erfinv(x / 3) + special.ndtri(x / 5 + 0.5),
    "ratios": lambda x: special.exprel(x) + np.sinc(x),
    "sigmoids": lambda x: special.log_expit(x) + special.softplus(x) + special.logit(x / 5 + 0.5),
    "complex": lambda x: (np.exp(1 + 1j * x) + np.sin(1 + 1j * x) + np.log(1 + 1j * x)).imag,
}


@pytest.mark.parametrize("name", AT_SPECIAL_CASES)
def test_a_smooth_function_where_its_formula_changes(name):
    function = AT_SPECIAL_CASES[name]
    check_gradients(lambda x: function(x).sum(), np.array([0.0, 1, -1, 0]))


def test_each_precision_keeps_its_dtype():
    for dtype in (np.float16, np.float32):
        gradient = ts.grad(lambda x: np.sum(x.astype(np.float64) ** 2))(TIED.astype(dtype))
        assert gradient.dtype == dtype
        assert (gradient == 2 * TIED).all()
