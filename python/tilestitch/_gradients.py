"""Gradients. Each function here may be called directly, or inside a jitted function."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from tilestitch._front import gradients, numba_names
from tilestitch._front.composed.arrays import calling
from tilestitch._front.source import remember_source
from tilestitch._jit import BoundJitted, Jitted

T = TypeVar("T")
Function = Callable[..., Any]


def _checked(f: Function) -> Function:
    if not callable(f):
        raise TypeError(f"expected a function, not {f!r}")
    remember_source(f)
    return numba_names.plain_function(f)  # type: ignore[no-any-return]


def _name_after(derived: Any, f: Function, name: str) -> None:
    derived.__name__ = derived.__qualname__ = name.format(getattr(f, "__name__", "function"))
    derived.__signature__ = inspect.signature(f)


class _Gradient(gradients.Gradient):
    def __init__(
        self, f: Function, argnums: int | Sequence[int], has_aux: bool, with_value: bool
    ) -> None:
        super().__init__(_checked(f), argnums, has_aux, with_value)
        self._arguments = f, argnums, has_aux, with_value
        _name_after(self, f, "gradient of {}")

    @functools.cached_property
    def _jitted(self) -> Jitted[..., Any]:
        f = self.function.__func__ if isinstance(self.function, BoundJitted) else self.function
        return Jitted(self, *(f._options if isinstance(f, Jitted) else (None, ())))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._jitted(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Gradient, self._arguments


class _Product(gradients.Product):
    def __call__(self, args: Any, cotangents: Any) -> Any:
        raise NotImplementedError("it only gives a jitted function its signature")


@functools.lru_cache(maxsize=64)
def _jitted_product(f: Function, has_aux: bool) -> Jitted[..., Any]:
    product: Any = _Product(_checked(f), has_aux)
    product.__name__ = product.__qualname__ = f"vjp of {getattr(f, '__name__', 'function')}"
    is_dynamic = isinstance(f, Jitted) and f._options[0] is True
    return Jitted(product, is_dynamic or None, ())


class _WithRule(gradients.WithRule):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def grad(f: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Function:
    """A function that gives the gradient of the scalar that `f` returns.

    Args:
        f: A plain or a jitted function.
        argnums: The position of the argument to differentiate by. A tuple of them gives a tuple.
            Each gradient has the structure of its argument.
        has_aux: If so, `f` returns `(scalar, anything)`, and the result is `(gradient, anything)`.
    """
    return _Gradient(f, argnums, has_aux, with_value=False)


def value_and_grad(
    f: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Function:
    """Like `grad`, but the function gives `(what f returns, gradient)`."""
    return _Gradient(f, argnums, has_aux, with_value=True)


def vjp(f: Function, args: Sequence[Any], cotangents: Any, has_aux: bool = False) -> Any:
    """Gives `(f(*args), gradients)`: those of the sum of each result times its cotangent.

    `cotangents` has the structure of the results, and None in it stands for zeros. The gradient of
    whatever is not real is None. With `has_aux`, `f` returns a pair, whose second part comes third.
    """
    return _jitted_product(f, has_aux)(args, cotangents)


def stop_gradient(x: T) -> T:
    """`x`, through which no gradient passes. In a compiled function, its arrays are copies."""
    return x


def custom_gradient(f: Function, rule: Function) -> Function:
    """`f`, with a gradient that `rule(args, result, cotangent)` gives.

    `args` is the tuple of the positional arguments, and the rule returns a tuple with a gradient or
    None for each. It gets the keyword arguments too. Neither function may write an argument.
    """
    derived = _WithRule(_checked(f), _checked(rule))
    _name_after(derived, f, "{}")
    return derived


def _lower_gradient(with_value: bool) -> Function:
    return lambda f, argnums=0, has_aux=False: gradients.Gradient(f, argnums, has_aux, with_value)


def _lower_vjp(f: Any, args: Any, cotangents: Any, has_aux: bool = False) -> Any:
    return gradients.Product(f, has_aux).lower(args, cotangents)


calling.add("ts.grad", grad, _lower_gradient(with_value=False))
calling.add("ts.value_and_grad", value_and_grad, _lower_gradient(with_value=True))
calling.add("ts.vjp", vjp, _lower_vjp)
calling.add("ts.stop_gradient", stop_gradient, gradients.stop_gradient)
calling.add("ts.custom_gradient", custom_gradient, lambda f, rule: gradients.WithRule(f, rule))
