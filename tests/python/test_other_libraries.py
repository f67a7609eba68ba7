"""A call of another library is refused at the user's line, with advice that works."""

import re
import runpy
import warnings

import numpy as np
import pytest

import tilestitch as ts

pytestmark = pytest.mark.usefixtures("interpreting")
X = np.arange(6.0).reshape(2, 3) - 2


def place_of(f):
    return f"test_other_libraries.py:{f.__code__.co_firstlineno}: "


def refusal(f, *args, kinds=ts.CompileError):
    with pytest.raises(kinds, match=f"^{place_of(f)}") as caught:
        ts.jit(f)(*args)
    return str(caught.value)


def follow_advice(message, tmp_path, x):
    """Compiles what the message says to write."""
    path = tmp_path / f"advice{len(list(tmp_path.iterdir()))}.py"
    path.write_text(f"f = lambda x, axis=-1: {re.search('[Ww]rite `(.*?)`', message)[1]}")
    return ts.jit(runpy.run_path(path, {"np": np, "ts": ts})["f"], static="axis")(x)


def test_scipy(tmp_path):
    special, linalg = (pytest.importorskip(f"scipy.{name}") for name in ("special", "linalg"))
    for f in (
        lambda x: special.softmax(x, axis=-1),
        lambda x: special.logsumexp(x),
        lambda x: special.expit(x),
        lambda x: special.erf(x),
        lambda x: linalg.norm(x),
    ):
        try:
            result = ts.jit(f)(X)  # Some releases write some of them in plain NumPy.
        except ts.CompileError as error:
            assert re.match(f"{place_of(f)}.*{f.__code__.co_names[0]}", str(error))
            result = follow_advice(str(error), tmp_path, X)
        np.testing.assert_allclose(result, f(X))
    message = refusal(lambda x: linalg.expm(x), X[:, :2])
    assert "scipy.linalg.expm cannot be compiled. Compose it" in message


def test_pytorchs_functions(tmp_path):
    torch = pytest.importorskip("torch")
    x, functional = torch.from_numpy(X), torch.nn.functional
    for f in (
        lambda x: functional.relu(x),
        lambda x: functional.softmax(x, dim=-1),
        lambda x: functional.gelu(x),
        lambda x: functional.log_softmax(x, -1),
        lambda x: torch.softmax(x, -1),
        lambda x: torch.var(x, -1),
        lambda x: x.softmax(-1),
        lambda x: x.unsqueeze(-1),
    ):
        message = refusal(f, x, kinds=(ts.CompileError, AttributeError))
        np.testing.assert_allclose(follow_advice(message, tmp_path, x), f(x))
    module = torch.nn.ReLU()
    assert "`np.exp`" in refusal(lambda x: torch.exp(x), x)
    assert "ReLU cannot be compiled" in refusal(lambda x: module(x), x)
    assert "`axis=` for `dim=`" in refusal(lambda x: x.sum(dim=1), x)
    assert "np.float32" in refusal(lambda x: x.astype(torch.float32), x, kinds=TypeError)


@pytest.mark.parametrize(
    "f",
    [
        lambda data: data * 2,
        lambda data: X[0] + data,
        lambda data: np.sum(data),
        lambda data: np.asarray(data),
        lambda data: data.sum(),
        lambda data: data[0],
        lambda data: data.iloc[0],
    ],
)
def test_pandas(f):
    pandas = pytest.importorskip("pandas")
    for data in (pandas.Series(X[0]), pandas.DataFrame(X)):
        assert "`data.to_numpy()`" in refusal(f, data, kinds=(ts.CompileError, TypeError))


def test_an_installed_package_of_plain_numpy_is_inlined(tmp_path):
    path = tmp_path / "site-packages" / "package.py"
    path.parent.mkdir()
    path.write_text(
        "def pick(a, i):\n    assert a.ndim == 2, 'a matrix'\n    return a[i]\n"
        "def show(a):\n    input(a)\n"
    )
    package = runpy.run_path(path, run_name="package")
    pick, show = package["pick"], package["show"]
    f = lambda x, i: pick(x, i)  # noqa: E731
    np.testing.assert_array_equal(ts.jit(f)(X, 1), X[1])
    assert "index 5 is out of bounds" in refusal(f, X, 5, kinds=IndexError)
    assert "a matrix" in refusal(f, X[0], 0, kinds=AssertionError)
    assert "package.show cannot be compiled" in refusal(lambda x: show(x), X)
    with pytest.raises(ts.CompileError, match=r"^package\.py:5: input"):
        ts.jit(show)(X)


def ambiguous(torch):
    return [
        lambda x: x.transpose(0, 1),
        lambda x: x.transpose(-2, -1),
        lambda x: x.std(),
        lambda x: (x * 2).min(axis=0),
        lambda x: (x + 1).sort(),
        lambda x: x[0].repeat(2),
        lambda x: x.nonzero(),
        lambda x: x.size,
        lambda x: isinstance(x, torch.Tensor),
        lambda x: isinstance(x.sum(), torch.Tensor),
        lambda x: isinstance(x, np.ndarray),
        lambda x: torch.is_tensor(x),
        lambda x: type(x) is torch.Tensor,
        lambda x: hasattr(x, "detach"),
        lambda x: getattr(x, "is_cuda", None),
        lambda x: x.dtype == torch.float64,
        lambda x: x.dtype in (torch.float32, torch.float64),
    ]


def test_what_pytorch_would_read_otherwise_warns_once_at_its_line():
    torch = pytest.importorskip("torch")
    for f in ambiguous(torch):
        compiled = ts.jit(f)
        with pytest.warns(UserWarning, match=f"^{place_of(f)}.*NumPy's meaning") as caught:
            for x in (X, X.astype(np.float32), X[:1]):
                compiled(torch.from_numpy(x))
        assert [(w.filename, w.lineno) for w in caught] == [(__file__, f.__code__.co_firstlineno)]
        with warnings.catch_warnings(action="error"):
            ts.jit(f)(X)


@pytest.mark.parametrize(
    ("f", "advice"),
    [
        (lambda x: x.view(-1), "x.reshape(shape)"),
        (lambda x: x.size(0), "x.shape[axis]"),
        (lambda x: x.squeeze(0), "if x.shape[axis] == 1"),
        (lambda x: x.flatten(1), "x.reshape(len(x), -1)"),
        (lambda x: x.sum(1, True), "keepdims=True"),
        (lambda x: x[None].transpose(1, 2), "x.swapaxes(1, 2)"),
        (lambda x: x.repeat(2, 3), "np.tile"),
    ],
)
def test_a_pytorch_spelling_that_fails_says_what_to_write(f, advice):
    torch = pytest.importorskip("torch")
    with (
        pytest.raises(Exception, match=re.escape(advice)),
        pytest.warns(UserWarning, match="NumPy"),
    ):
        ts.jit(f)(torch.from_numpy(X))


def test_what_has_one_meaning_does_not_warn():
    torch = pytest.importorskip("torch")

    def f(x):
        assert isinstance(x, (np.ndarray, torch.Tensor))
        assert not isinstance(x, tuple)
        assert hasattr(x, "shape")
        assert x.dtype == np.float64
        shapes = x.T, x.transpose(1, 0), x.swapaxes(0, 1), x[None].squeeze(0), x.flatten()
        sums = x.sum(1), x.max(), x.var(ddof=0), np.max(x, 1), np.linalg.norm(x), np.size(x)
        return shapes, sums, np.repeat(x, 2), np.argwhere(x), np.sort(x), max(x[0]), np.tile(x, 2)

    with warnings.catch_warnings(action="error"):
        assert ts.jit(f)(torch.from_numpy(X))[0][0].shape == (3, 2)
