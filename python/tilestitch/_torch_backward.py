"""The backward of an operator, as another operator that is derived from its function."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import torch

from tilestitch._front import gradients, tree
from tilestitch._front.session import current
from tilestitch._jit import Jitted

Wanted = tuple[bool, ...]
"""For each leaf of the arguments, whether it needs a gradient."""


def _flat(arguments: tuple[Any, ...]) -> list[Any]:
    return [x for value in arguments for x in (value if isinstance(value, list) else [value])]


def _nested(leaves: list[Any], like: tuple[Any, ...]) -> tuple[Any, ...]:
    left = iter(leaves)
    return tuple([next(left) for _ in x] if isinstance(x, list) else next(left) for x in like)


class _Backward(gradients.Transformed):
    """Takes the function's arguments and the cotangents of its real results."""

    def __init__(self, f: Jitted[..., Any], wanted: Wanted) -> None:
        super().__init__(f)
        self._wanted = wanted
        self._names = list(f._signature.parameters)
        self.last = "cotangents"
        while self.last in self._names:
            self.last += "_"
        self.__name__ = self.__qualname__ = f"{f._name}_backward"
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        self.__signature__ = inspect.Signature(
            [inspect.Parameter(name, kind) for name in (*self._names, self.last)]
        )

    def lower(self, /, *args: Any, **kwargs: Any) -> Any:
        *arguments, cotangents = map(current().outside.resolve, args)
        leaves = _flat(tuple(arguments))

        def run(stand_ins: list[Any]) -> tuple[Any, None]:
            left = iter(stand_ins)
            given = [
                next(left) if want else x for x, want in zip(leaves, self._wanted, strict=True)
            ]
            by_name = dict(zip(self._names, _nested(given, tuple(arguments)), strict=True))
            bound = inspect.BoundArguments(self.function._signature, by_name)
            results = tree.leaves(self._run(*bound.args, **bound.kwargs))
            return gradients.weighted_sum(
                list(filter(gradients.is_real, results)), cotangents
            ), None

        chosen = [x for x, want in zip(leaves, self._wanted, strict=True) if want]
        return tuple(gradients.differentiate(run, chosen, gradients.is_real)[2])


def register(operator: Any, f: Jitted[..., Any], make: Callable[[Jitted[..., Any]], Any]) -> None:
    """Nothing is derived until a backward is needed. `make` makes an operator of a function."""

    @functools.cache
    def backward_operator(wanted: Wanted) -> Any:
        function = _Backward(f, wanted)
        dynamic, static = f._options
        if dynamic is not True:
            dynamic = {**(dynamic if isinstance(dynamic, Mapping) else {}), function.last: True}
        return make(Jitted(function, dynamic, static))

    def save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        leaves = _flat(inputs)
        ctx.save_for_backward(*(x if torch.is_tensor(x) else None for x in leaves))
        ctx.others = _nested([None if torch.is_tensor(x) else x for x in leaves], inputs)
        ctx.wanted = tuple(torch.is_tensor(x) and x.requires_grad for x in leaves)

    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        pairs = zip(ctx.saved_tensors, _flat(ctx.others), strict=True)
        arguments = _nested([other if x is None else x for x, other in pairs], ctx.others)
        real = [x for x in cotangents if x is not None and x.is_floating_point()]
        found = iter(backward_operator(ctx.wanted)(*arguments, real))
        nested = _nested([next(found) if want else None for want in ctx.wanted], arguments)
        # To autograd, a list of integers is one argument.
        return tuple(
            None if isinstance(x, list) and not all(map(torch.is_tensor, x)) else gradient
            for x, gradient in zip(arguments, nested, strict=True)
        )

    operator.register_autograd(backward, setup_context=save)
