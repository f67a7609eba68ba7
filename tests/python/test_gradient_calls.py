"""The ways to ask for a gradient, and what is refused."""

import ctypes
import pickle
import runpy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from differences import noise

import tilestitch as ts

X = np.array([1.0, 2, 3])


def cubes(x, scale=1.0):
    return np.sum(x**3) * scale


@dataclass
class Layer:
    weight: np.ndarray
    bias: float


def test_plain_jitted_and_passed_to_jit():
    for gradient in (ts.grad(cubes), ts.grad(ts.jit(cubes)), ts.jit(ts.grad(ts.jit(cubes)))):
        assert gradient(X).tolist() == [3, 12, 27]
        assert gradient(X, scale=2.0).tolist() == [6, 24, 54]
    assert pickle.loads(pickle.dumps(ts.grad(cubes, -1)))(X, 2.0) == 36
    assert type(ts.grad(cubes, 1)(X, 2.0)) is float


@pytest.mark.usefixtures("interpreting")
class TestInterpreted:
    def test_containers_and_aux(self):
        def loss(model, x):
            y = x * model["first"].weight + model["first"].bias + model["rest"][0]
            return y.sum(), {"y": y, "count": len(x)}

        model = {"first": Layer(X, 0.5), "rest": [X * 2], "name": "a"}
        (value, aux), gradient = ts.value_and_grad(loss, has_aux=True)(model, X)
        assert (value, aux["y"].tolist(), aux["count"]) == (27.5, [3.5, 8.5, 15.5], 3)
        assert gradient["first"].weight.tolist() == [1, 2, 3]
        assert (gradient["first"].bias, gradient["name"]) == (3, None)
        assert gradient["rest"][0].tolist() == [1, 1, 1]

    def test_vjp(self):
        results, gradients = ts.vjp(lambda x, n: (x * n, x.sum(), n), (X, 2), (X, 10.0, None))
        assert (results[0].tolist(), *results[1:]) == ([2, 4, 6], 6, 2)
        assert (gradients[0].tolist(), gradients[1]) == ([12, 14, 16], None)
        with pytest.raises(ValueError, match=r"cotangent has shape .2.*not .3"):
            ts.vjp(lambda x: x * 2, (X,), X[:2])

    def test_an_argument_is_told_from_another_name_for_it(self):
        assert ts.jit(lambda x: ts.grad(lambda y: y @ x)(x))(X).tolist() == [1, 2, 3]
        first, second = ts.grad(lambda a, b: a @ b**2, (0, 1))(X, X)
        assert (first.tolist(), second.tolist()) == ([1, 4, 9], [2, 8, 18])

    def test_an_unused_argument_has_zeros(self):
        assert ts.grad(lambda x, y: y.sum())(X, X).tolist() == [0, 0, 0]

    def test_a_captured_array_is_left_as_the_function_leaves_it(self):
        state = X.copy()

        def loss(x):
            state[:] = state * x
            state[:] = state * x
            return state.sum()

        assert ts.grad(loss)(X).tolist() == [2, 8, 18]
        assert state.tolist() == [1, 8, 27]

    def test_second_derivatives(self):
        def power(x):
            y = 1.0
            for _ in range(4):
                y = y * x
            return y

        assert ts.grad(ts.grad(power))(3.0) == 108
        assert ts.grad(lambda x: ts.grad(cubes)(x) @ X)(X).tolist() == [6, 24, 54]

    def test_stop_gradient(self):
        def loss(x):
            y = ts.stop_gradient(x)
            y += x
            return y @ x

        assert ts.grad(loss)(X).tolist() == [3, 6, 9]

    def test_a_rule_by_hand(self):
        def rule(args, result, cotangent):
            return cotangent * result, None

        rounded = ts.custom_gradient(lambda x, step: np.round(x / step) * step, rule)

        def loss(x, step):
            total = 0.0
            for i in range(1, len(x)):
                total += i * rounded(x, step).sum()
            return total

        gradient, by_step = ts.grad(loss, (0, 1))(X + 0.1, 1.0)
        assert (gradient.tolist(), by_step) == ([3, 6, 9], 0)
        assert ts.jit(loss)(X + 0.1, 1.0) == loss(X + 0.1, 1.0) == 18

    def test_a_rule_cannot_hide_what_its_function_captures(self):
        def loss(x):
            return ts.custom_gradient(lambda y: y * x, lambda args, y, g: (g,))(x).sum()

        with pytest.raises(ts.CompileError, match="a value that it captures"):
            ts.grad(loss)(X)

    @pytest.mark.parametrize(
        ("f", "what"),
        [
            (lambda x: np.fft.fft(x).real.sum(), "a Fourier transform"),
            (lambda x: np.linalg.qr(np.diag(x))[1].sum(), "np.linalg.qr"),
            (lambda x: np.linalg.eigvalsh(np.diag(x)).sum(), "eigenvalues"),
            (lambda x: np.linalg.pinv(np.diag(x)).sum(), "eigenvalues or singular values"),
            (lambda x: np.sqrt(1 + 1j * x).imag.sum(), "this function of complex numbers"),
            (lambda x: (x.view(np.int64) + 1).view(np.float64).sum(), "the bits of a number"),
        ],
    )
    def test_what_has_no_rule_is_refused_by_name_and_line(self, f, what):
        line = f.__code__.co_firstlineno
        with pytest.raises(ts.CompileError, match=f"calls.py:{line}: cannot differentiate {what}"):
            ts.grad(f)(X)

    def test_a_singular_determinant_raises(self):
        with pytest.raises(np.linalg.LinAlgError):
            ts.grad(lambda a: np.linalg.det(a))(np.ones((2, 2)))

    def test_a_rule_that_takes_a_gradient(self):
        def inner(x):
            return np.linalg.det(np.diag(x))

        outer = ts.custom_gradient(
            lambda x: x.sum(), lambda args, y, g: (g * ts.grad(inner)(*args),)
        )
        np.testing.assert_allclose(ts.grad(outer)(X), [6, 3, 2])

    def test_only_the_differentiated_path_matters(self):
        gradient = ts.grad(lambda x, y: x @ np.fft.fft(y).real)(X, X)
        np.testing.assert_allclose(gradient, [6, -1.5, -1.5])

    @pytest.mark.parametrize(
        ("call", "message"),
        [
            (lambda: ts.grad(lambda x: x * 2)(X), "needs a scalar"),
            (lambda: ts.grad(lambda x: (x.sum(), 1))(X), "has_aux"),
            (lambda: ts.grad(cubes, has_aux=True)(X), "must return a pair"),
            (lambda: ts.grad(cubes, 2)(X), "argnums has 2"),
            (lambda: ts.grad(cubes, "x"), "argnums must be"),
            (lambda: ts.grad(cubes)(X + 1j), "only real"),
            (lambda: ts.grad(cubes)(3), "only real"),
            (lambda: ts.grad(3), "expected a function"),
        ],
    )
    def test_mistakes(self, call, message):
        with pytest.raises(TypeError, match=message):
            call()


def test_a_native_function_needs_a_rule():
    sine = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(("sin", ctypes.CDLL("libm.so.6")))
    with pytest.raises(ts.CompileError, match="cannot differentiate a native function"):
        ts.grad(lambda x: sine(x))(1.0)
    ruled = ts.custom_gradient(lambda x: sine(x), lambda args, y, g: (g * np.cos(args[0]),))
    assert ts.grad(ruled)(1.0) == pytest.approx(np.cos(1))


def test_effects_happen_once(capfd):
    def loss(x, rng):
        y = x * rng.random(3)
        for i in range(len(x)):
            print(i)
            y = y * x
        return y.sum()

    rng, twin = np.random.default_rng(0), np.random.default_rng(0)
    np.testing.assert_allclose(ts.grad(loss)(X, rng), 4 * X**3 * twin.random(3))
    assert rng.random() == twin.random()
    assert capfd.readouterr().out == "0\n1\n2\n"


def test_a_training_loop_is_one_program_that_can_be_saved(tmp_path):
    @ts.jit(dynamic=True)
    def fit(x, y):
        w = np.zeros(x.shape[1])
        for _ in range(200):
            w -= 0.3 * ts.grad(lambda w: np.mean((x @ w - y) ** 2))(w)
        return w

    x = noise(50, 3)
    program = fit.compile(x, x @ X)
    assert "calls.py" in program.explain()
    program.save(tmp_path / "fit.tsp")
    np.testing.assert_allclose(ts.load(tmp_path / "fit.tsp")(x, x @ X), X, rtol=1e-6)


@pytest.mark.parametrize(("name", "needs"), [("fit_pendulum", "scipy"), ("ragged_model", "torch")])
def test_the_examples_learn(name, needs):
    pytest.importorskip(needs)
    example = runpy.run_path(str(Path(__file__).parents[2] / f"examples/gradients/{name}.py"))
    first, last = example["train"]()
    assert last < first / 20


class TestOperators:
    @pytest.fixture
    def torch(self):
        return pytest.importorskip("torch")

    def operator(self, f):
        from tilestitch.torch import custom_op

        return custom_op(ts.jit(f, dynamic=True))

    def test_lists_numbers_and_several_results(self, torch):
        op = self.operator(lambda xs, n, y: (xs[0] * xs[1] * n, np.argsort(y), np.sin(y).sum()))
        a, y = (torch.randn(4, dtype=torch.float64, requires_grad=True) for _ in range(2))
        b = torch.randn(4, dtype=torch.float64)
        assert torch.autograd.gradcheck(lambda a, y: op([a, b], 3, y)[::2], (a, y))

    def test_under_inductor(self, torch):
        op = self.operator(lambda x: np.cumsum(np.sin(x)))
        compiled = torch.compile(lambda x: op(x * 2).sum(), fullgraph=True, dynamic=True)
        for length in (5, 9):
            x = torch.randn(length, requires_grad=True)
            compiled(x).backward()
            torch.testing.assert_close(x.grad, 2 * (2 * x).cos() * torch.arange(length, 0, -1))

    def test_one_with_no_gradient_still_runs_forward(self, torch):
        op = self.operator(lambda x: np.fft.fft(x).real)
        x = torch.ones(2, requires_grad=True)
        assert op(x).tolist() == [2, 0]
        with pytest.raises(ts.CompileError, match="a Fourier transform"):
            op(x).sum().backward()
        op.register_autograd(lambda ctx, gradient: gradient * 7)
        op(x).sum().backward()
        assert x.grad.tolist() == [7, 7]
