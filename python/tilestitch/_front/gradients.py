"""Calls of differentiated functions. The builder sees only their arrays and numbers, in a row."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tilestitch import _core
from tilestitch._core import Value
from tilestitch._front import tree
from tilestitch._front.growing import Growing
from tilestitch._front.session import current
from tilestitch._front.traced import Number, Traced, value_of, values_of, wrap

Chosen = Callable[[object], bool]


def _is_numeric(leaf: object) -> bool:
    return isinstance(leaf, Traced | Number)


def is_real(leaf: object) -> bool:
    if isinstance(leaf, Traced):
        dtype = leaf.value.dtype
        if dtype.kind == "c":
            raise TypeError(f"{leaf.label} is {dtype}, but only real values have gradients")
        return dtype.kind in "fV"
    return isinstance(leaf, float | np.floating)


def _mapped(obj: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(obj, Growing):
        raise _core.CompileError(
            "a list, dict or set of run-time length cannot enter or leave a differentiated "
            "function; make it an array with `np.array`"
        )
    if not tree.is_container(obj):
        return change(obj)
    parts = [_mapped(part, change) for part in tree.children(obj).values()]
    return current().control.ownership.made_if_mutable(tree.rebuilder(obj)(parts))


def _picked(obj: object, chosen: Chosen) -> list[Value]:
    leaves: list[Any] = []
    _mapped(obj, leaves.append)
    return values_of([leaf for leaf in leaves if chosen(leaf)])


def _replaced(obj: Any, chosen: Chosen, values: Sequence[Value], *, only: bool = False) -> Any:
    """With `only`, the leaves that are not chosen become None."""
    left = iter(values)
    return _mapped(obj, lambda x: wrap(next(left)) if chosen(x) else None if only else x)


def _paired(model: Any, given: Any, what: str) -> Iterator[tuple[Any, Any]]:
    """The real leaves of `model`, each with the one at its place in `given`, or None."""
    given = current().outside.resolve(given)
    model = _mapped(model, lambda leaf: leaf)
    if given is None:
        yield from ((leaf, None) for leaf in tree.leaves(model) if is_real(leaf))
    elif tree.is_container(model):
        parts = tree.children(model)
        others = tree.children(given) if tree.is_container(given) else {}
        if parts.keys() != others.keys():
            raise TypeError(f"{what} must have the parts {list(parts)}, not {list(others)}")
        for key, part in parts.items():
            yield from _paired(part, others[key], what)
    elif is_real(model):
        yield model, given


def differentiate(
    run: Callable[[Any], tuple[Any, Any]], arguments: Any, chosen: Chosen
) -> tuple[Any, Any, Any]:
    """`run` gives a scalar, and anything else. So does this, and the gradients of the scalar."""
    others = None

    def is_array(leaf: object) -> bool:
        return isinstance(leaf, Traced) and leaf.is_array

    def body(stand_ins: Sequence[Value]) -> list[Value]:
        nonlocal others
        objective, others = run(_replaced(arguments, chosen, stand_ins))
        if not _is_numeric(objective):
            raise TypeError(
                f"a gradient needs a scalar result, not a {type(objective).__name__}; for a pair, "
                "pass `has_aux=True`"
            )
        return [value_of(objective), *_picked(others, is_array)]

    results, gradients = _core.differentiate(current().flow, body, _picked(arguments, chosen))
    return (
        wrap(results[0]),
        _replaced(others, is_array, results[1:]),
        _replaced(arguments, chosen, gradients, only=True),
    )


def weighted_sum(results: Any, cotangents: Any) -> Any:
    pairs = [pair for pair in _paired(results, cotangents, "the cotangents") if pair[1] is not None]
    sides = (values_of([pair[side] for pair in pairs]) for side in (0, 1))
    return wrap(_core.weighted_sum(current().flow, *sides))


def stop_gradient(x: Any) -> Any:
    def stopped(leaf: Any) -> Any:
        return wrap(_core.stopped(leaf.use())) if is_real(leaf) else leaf

    return _mapped(x, lambda leaf: stopped(leaf) if isinstance(leaf, Traced) else leaf)


def _call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    now = current()
    return now.outside.resolve(now.call(function, *args, **kwargs))


class Transformed:
    """A function that is made from another. This one was made while compiling."""

    def __init__(self, function: Any) -> None:
        self.function = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.lower(*args, **kwargs)

    def lower(self, /, *args: Any, **kwargs: Any) -> Any:
        """Compiles a call."""
        raise NotImplementedError

    def _part(self, function: Any) -> Any:
        """One of the functions that it is made from, with the guards that it needs."""
        if type(self).__module__ == __name__:
            return function
        outside = current().outside
        return outside.resolve(outside.held(function, getattr(function, "__name__", "function")))

    def _run(self, /, *args: Any, **kwargs: Any) -> Any:
        return _call(self._part(self.function), *args, **kwargs)


def _pair(result: Any) -> tuple[Any, Any]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError("with `has_aux`, the function must return a pair")
    return result[0], result[1]


class Gradient(Transformed):
    def __init__(
        self, function: Any, argnums: int | Sequence[int], has_aux: bool, with_value: bool
    ) -> None:
        super().__init__(function)
        self.is_one = not isinstance(argnums, tuple | list)
        self.positions: list[Any] = [argnums] if self.is_one else list(argnums)  # type: ignore[arg-type]
        if not all(type(position) is int for position in self.positions):
            raise TypeError(f"argnums must be an int or a tuple of ints, not {argnums!r}")
        self.has_aux, self.with_value = has_aux, with_value

    def lower(self, /, *args: Any, **kwargs: Any) -> Any:
        for position in self.positions:
            if not -len(args) <= position < len(args):
                raise TypeError(
                    f"argnums has {position}, but the call has {len(args)} positional arguments"
                )
        positions = [position % len(args) for position in self.positions]
        if len(set(positions)) < len(positions):
            raise TypeError("argnums names an argument twice")

        def run(stand_ins: tuple[Any, ...]) -> tuple[Any, Any]:
            given = dict(enumerate(args)) | dict(zip(positions, stand_ins, strict=True))
            result = self._run(*given.values(), **kwargs)
            return _pair(result) if self.has_aux else (result, None)

        chosen = tuple(current().outside.resolve(args[position]) for position in positions)
        for leaf in tree.leaves(chosen):
            if not (is_real(leaf) or _is_numeric(leaf) or isinstance(leaf, str | None)):
                raise TypeError(
                    f"a {type(leaf).__name__} has no gradient; pass arrays and numbers, in tuples, "
                    "lists, dicts or dataclasses"
                )
        value, aux, gradients = differentiate(run, chosen, _is_numeric)
        gradient = gradients[0] if self.is_one else gradients
        if self.with_value:
            return (value, aux) if self.has_aux else value, gradient
        return (gradient, aux) if self.has_aux else gradient


class Product(Transformed):
    """Cotangents times the Jacobian."""

    def __init__(self, function: Any, has_aux: bool) -> None:
        super().__init__(function)
        self.has_aux = has_aux

    def lower(self, /, args: Any, cotangents: Any) -> Any:
        args = current().outside.resolve(args)
        if not isinstance(args, tuple | list):
            raise TypeError("vjp takes the function's arguments as a tuple")

        def run(stand_ins: tuple[Any, ...]) -> tuple[Any, Any]:
            result = self._run(*stand_ins)
            results, aux = _pair(result) if self.has_aux else (result, None)
            return weighted_sum(results, cotangents), (results, aux)

        _, (results, aux), gradients = differentiate(run, tuple(args), is_real)
        return (results, gradients, aux) if self.has_aux else (results, gradients)


class WithRule(Transformed):
    def __init__(self, function: Any, rule: Any) -> None:
        super().__init__(function)
        self.rule = rule

    def lower(self, /, *args: Any, **kwargs: Any) -> Any:
        args = tuple(map(current().outside.resolve, args))
        made = None

        def forward(given: Sequence[Value]) -> list[Value]:
            nonlocal made
            made = self._run(*_replaced(args, is_real, given), **kwargs)
            return _picked(made, is_real)

        def backward(
            given: Sequence[Value], results: Sequence[Value], cotangents: Sequence[Value]
        ) -> list[Value]:
            found = _call(
                self._part(self.rule),
                _replaced(args, is_real, given),
                _replaced(made, is_real, results),
                _replaced(made, is_real, cotangents, only=True),
                **kwargs,
            )
            if not isinstance(found, tuple | list):
                raise TypeError("a rule must return a tuple, with a gradient for each argument")
            return [
                _core.zeros(current().flow, value_of(x).shape(), value_of(x).dtype)
                if gradient is None
                else value_of(gradient)
                for x, gradient in _paired(args, found, "the result of the rule")
            ]

        results = _core.with_rule(current().flow, forward, backward, _picked(args, is_real))
        return _replaced(made, is_real, results)
