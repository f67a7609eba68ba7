"""The methods of `Generator` and `RandomState`, which draw in NumPy's order.

`bits` has `uniform()`, and `draw(name, dtype, *args)` for a function of NumPy's C library.
"""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tilestitch._core import CompileError
from tilestitch._front.composed import picking

Method = Callable[..., Any]

_RULES: dict[str, Callable[[Any], Any]] = {
    "any": lambda x: False,
    "at least 0": lambda x: x < 0,
    "positive": lambda x: x <= 0,
    "above 1": lambda x: np.logical_not(x > 1),
    "from 0 to 1": lambda x: np.logical_not((x >= 0) & (x <= 1)),
    "above 0 and at most 1": lambda x: np.logical_not((x > 0) & (x <= 1)),
    "at least 0 and below 1": lambda x: np.logical_not((x >= 0) & (x < 1)),
    "from 0 to 9.2e18": lambda x: np.logical_not((x >= 0) & (x <= 9.223372006484771e18)),
}


def _checked(name: str, x: Any, rule: str) -> Any:
    if np.any(_RULES[rule](x)):
        raise ValueError(f"{name} must be {rule}")
    return x if np.ndim(x) == 0 else np.asarray(x)


def _real(x: Any) -> Any:
    return float(x) if np.ndim(x) == 0 else np.asarray(x, np.float64)


def _gauss(bits: Any) -> Any:
    """The polar method, which makes two at a time."""
    spare = bits.spare()
    if spare[0]:
        value = spare[1]
        spare[0] = 0.0
        spare[1] = 0.0
        return value
    while True:
        x, y = 2.0 * bits.uniform() - 1.0, 2.0 * bits.uniform() - 1.0
        square = x * x + y * y
        if 0.0 < square < 1.0:
            factor = np.sqrt(-2.0 * np.log(square) / square)
            spare[0] = 1.0
            spare[1] = factor * x
            return factor * y


def _exponential(bits: Any) -> Any:
    return -np.log(1.0 - bits.uniform())


def _gamma(bits: Any, shape: Any) -> Any:
    if shape == 1.0:
        return _exponential(bits)
    if shape == 0.0:
        return np.float64(0.0)
    while shape < 1.0:
        u, bound = bits.uniform(), _exponential(bits)
        y = 0.0 if u <= 1.0 - shape else -np.log((1.0 - u) / shape)
        x = (u if u <= 1.0 - shape else 1.0 - shape + shape * y) ** (1.0 / shape)
        if x <= bound + y:
            return x
    b = shape - 1.0 / 3.0
    while True:
        x = _gauss(bits)
        v = 1.0 + x / np.sqrt(9 * b)
        if v > 0.0:
            v, u = v * v * v, bits.uniform()
            if u < 1.0 - 0.0331 * (x * x) * (x * x) or np.log(u) < 0.5 * x * x + b * (
                1.0 - v + np.log(v)
            ):
                return b * v


def _beta(bits: Any, a: Any, b: Any) -> Any:
    while a <= 1.0 and b <= 1.0:
        x, y = np.log(bits.uniform()) / a, np.log(bits.uniform()) / b
        total = np.logaddexp(x, y)
        if total <= 0.0:
            return np.exp(x - total)
    first = _gamma(bits, a)
    return first / (first + _gamma(bits, b))


def _old_binomial(bits: Any, n: Any, p: Any) -> Any:
    if n == 0 or p == 0:
        bits.uniform()
    return _binomial(bits, n, p)


def _binomial(bits: Any, n: Any, p: Any) -> Any:
    return bits.draw("binomial", np.int64, p, np.int64(n), bits.binomial_cache())


def _method(draw: Method | str, parameters: str = "", dtype: type = np.float64) -> "Described":
    """`parameters` is such as "loc=0:any, scale=1:at least 0". `size` follows them."""
    described = [part.replace("=", ":").split(":") for part in parameters.split(", ") if part]
    names, rules = tuple(part[0] for part in described), tuple(part[-1] for part in described)
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature(
        [
            inspect.Parameter(
                name, kind, default=float(rest[0]) if rest[1:] else inspect.Parameter.empty
            )
            for name, *rest in described
        ]
        + [inspect.Parameter("size", kind, default=None)]
    )
    return Described(signature, draw, names, rules, dtype)


class Described:
    """A method of real parameters. The front end calls it as it is, to bind its arguments."""

    def __init__(self, signature: inspect.Signature, *description: Any) -> None:
        self._signature = signature
        self._description = description

    def bound(self, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The arguments of `sample`, but for `bits`."""
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return (*self._description, *bound.args)


def sample(bits: Any, draw: Any, names: Any, rules: Any, dtype: Any, *args: Any) -> Any:
    given = [
        _checked(name, _real(x), rule)
        for name, x, rule in zip(names, args[:-1], rules, strict=True)
    ]
    if isinstance(draw, str):
        return picking.filled(lambda *x: bits.draw(draw, dtype, *x), args[-1], dtype, *given)
    return picking.filled(lambda *x: draw(bits, *x), args[-1], dtype, *given)


def _standard(name: str) -> Method:
    def method(bits: Any, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        if np.dtype(dtype) not in (np.float32, np.float64):
            raise TypeError("the dtype must be float32 or float64")
        is_single = np.dtype(dtype) == np.float32

        def draw() -> Any:
            if name == "uniform" and not is_single:
                return bits.uniform()
            return bits.draw(f"standard_{name}_f" if is_single else f"standard_{name}", dtype)

        if out is None:
            return picking.filled(draw, size, dtype)
        out[...] = picking.filled(draw, out.shape, dtype)
        return out

    return method


def uniform(
    bits: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None, *, is_ordered: bool = True
) -> Any:
    span = _real(high) - _real(low)
    if not np.all(np.isfinite(span)):
        raise OverflowError("Range exceeds valid bounds")
    _checked("high - low", span, "at least 0" if is_ordered else "any")
    return picking.filled(lambda a, b: a + b * bits.uniform(), size, np.float64, _real(low), span)


def triangular(bits: Any, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
    if np.any((_real(left) > mode) | (_real(mode) > right) | (_real(left) == right)):
        raise ValueError("left <= mode <= right must hold, and left < right")
    ends = (_real(left), _real(mode), _real(right))
    return picking.filled(
        lambda *x: bits.draw("triangular", np.float64, *x), size, np.float64, *ends
    )


def dirichlet(bits: Any, alpha: Any, size: Any = None, *, is_old: bool = False) -> Any:
    shapes = _checked(
        "alpha", np.asarray(alpha, np.float64), "positive" if is_old else "at least 0"
    )
    shape = (*picking.shape_of(size), len(shapes))
    if not is_old and len(shapes) > 0 and shapes.max() < 0.1:
        raise ValueError("dirichlet is compiled only for an alpha that reaches 0.1")
    if is_old:
        draws = picking.filled(lambda a: _gamma(bits, a), shape, np.float64, shapes)
    else:
        draws = picking.filled(
            lambda a: bits.draw("standard_gamma", np.float64, a), shape, np.float64, shapes
        )
    return draws * (1.0 / draws.sum(axis=-1, keepdims=True))


def multinomial(bits: Any, n: Any, pvals: Any, size: Any = None) -> Any:
    chances = _checked("pvals", np.asarray(pvals, np.float64), "from 0 to 1")
    if chances.ndim != 1 or np.ndim(n):
        raise CompileError("multinomial takes one number of trials, and a vector of chances")
    if chances[:-1].sum() > 1.0 + 1e-12 or n < 0:
        raise ValueError("n must be at least 0, and sum(pvals[:-1]) at most 1")
    shape = picking.shape_of(size)
    counts = np.zeros((math.prod(shape), len(chances)), np.int64)
    for row in counts:
        left, rest = np.int64(n), np.float64(1.0)
        for j in range(len(chances) - 1):
            row[j] = _binomial(bits, left, chances[j] / rest)
            left, rest = left - row[j], rest - chances[j]
            if left <= 0:
                break
        row[-1] = left
    return counts.reshape((*shape, len(chances)))


_LOCATED = "loc=0:any, scale=1:at least 0"
_LOGARITHMIC = "mean=0:any, sigma=1:at least 0"
_SCALED = "scale=1:at least 0"
_GAMMA = "shape:at least 0, scale=1:at least 0"
_TRIALS = "n:at least 0, p:from 0 to 1"

_OF_BOTH: dict[str, Any] = {
    **{name: _method(name, _LOCATED) for name in ("laplace", "gumbel", "logistic")},
    "poisson": _method("poisson", "lam=1:from 0 to 9.2e18", np.int64),
    "multinomial": multinomial,
    "triangular": triangular,
}

OF_GENERATOR: dict[str, Any] = _OF_BOTH | {
    "random": _standard("uniform"),
    "standard_normal": _standard("normal"),
    "standard_exponential": _standard("exponential"),
    "uniform": uniform,
    "integers": picking.integers,
    "choice": picking.choice,
    "shuffle": picking.shuffle,
    "permutation": picking.permutation,
    "dirichlet": dirichlet,
    "binomial": _method(_binomial, _TRIALS, np.int64),
    **{
        name: _method(name, parameters)
        for name, parameters in {
            "normal": _LOCATED,
            "lognormal": _LOGARITHMIC,
            "exponential": _SCALED,
            "rayleigh": _SCALED,
            "gamma": _GAMMA,
            "standard_gamma": "shape:at least 0",
            "standard_cauchy": "",
            "standard_t": "df:positive",
            "beta": "a:positive, b:positive",
            "chisquare": "df:positive",
            "noncentral_chisquare": "df:positive, nonc:at least 0",
            "f": "dfnum:positive, dfden:positive",
            "noncentral_f": "dfnum:positive, dfden:positive, nonc:at least 0",
            "pareto": "a:positive",
            "power": "a:positive",
            "weibull": "a:at least 0",
            "vonmises": "mu:any, kappa:at least 0",
            "wald": "mean:positive, scale:positive",
        }.items()
    },
    **{
        name: _method(name, parameters, np.int64)
        for name, parameters in {
            "geometric": "p:above 0 and at most 1",
            "logseries": "p:at least 0 and below 1",
            "negative_binomial": "n:positive, p:above 0 and at most 1",
            "zipf": "a:above 1",
        }.items()
    },
}


def _rand(bits: Any, *shape: Any) -> Any:
    return picking.filled(bits.uniform, shape or None, np.float64)


def _randn(bits: Any, *shape: Any) -> Any:
    return picking.filled(lambda: _gauss(bits), shape or None, np.float64)


OF_RANDOM_STATE: dict[str, Any] = _OF_BOTH | {
    **dict.fromkeys(("random", "random_sample"), _method(lambda bits: bits.uniform())),
    "rand": _rand,
    "randn": _randn,
    "uniform": lambda bits, low=0.0, high=1.0, size=None: uniform(
        bits, low, high, size, is_ordered=False
    ),
    "randint": picking.old_integers,
    "choice": picking.old_choice,
    "shuffle": picking.shuffle,
    "permutation": picking.permutation,
    "dirichlet": lambda bits, alpha, size=None: dirichlet(bits, alpha, size, is_old=True),
    "standard_normal": _method(_gauss),
    "normal": _method(lambda bits, loc, scale: loc + scale * _gauss(bits), _LOCATED),
    "lognormal": _method(lambda bits, m, sigma: np.exp(m + sigma * _gauss(bits)), _LOGARITHMIC),
    "standard_cauchy": _method(lambda bits: _gauss(bits) / _gauss(bits)),
    "standard_exponential": _method(_exponential),
    "exponential": _method(lambda bits, scale: scale * _exponential(bits), _SCALED),
    "rayleigh": _method(lambda bits, scale: scale * np.sqrt(2.0 * _exponential(bits)), _SCALED),
    "pareto": _method(lambda bits, a: np.exp(_exponential(bits) / a) - 1, "a:positive"),
    "weibull": _method(
        lambda bits, a: _exponential(bits) ** (1.0 / a) if a else 0.0, "a:at least 0"
    ),
    "standard_gamma": _method(_gamma, "shape:at least 0"),
    "gamma": _method(lambda bits, shape, scale: scale * _gamma(bits, shape), _GAMMA),
    "chisquare": _method(lambda bits, df: 2.0 * _gamma(bits, df / 2.0), "df:positive"),
    "standard_t": _method(
        lambda bits, df: np.sqrt(df / 2) * _gauss(bits) / np.sqrt(_gamma(bits, df / 2)),
        "df:positive",
    ),
    "beta": _method(_beta, "a:positive, b:positive"),
    "binomial": _method(_old_binomial, _TRIALS, np.int64),
}
