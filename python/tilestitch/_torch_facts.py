"""What a function or a loaded program does with some tensors, found without running it."""

import inspect
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from tilestitch import _core, _interface, _plain
from tilestitch._front.trace import trace
from tilestitch._jit import Jitted, Program
from tilestitch._options import options
from tilestitch._saved import LoadedProgram

_SOME_LENGTH = 8
"""Stands in for a length that PyTorch itself does not know yet."""
_FORMULA_FUNCTIONS = {
    "min": torch.sym_min,
    "max": torch.sym_max,
    "where": lambda condition, yes, no: yes if condition else no,
    "quotient": lambda a, b: 0 if isinstance(b, int) and b == 0 else a // b,
    "modulo": lambda a, b: 0 if isinstance(b, int) and b == 0 else a % b,
}


class Result(NamedTuple):
    dtype: Any
    shape: list[Any]
    """A length is None if only a run can tell it."""
    may_be_captured: bool
    """Whether it may be a view of an array that is not an argument."""


@dataclass(frozen=True)
class Facts:
    mutated: set[str]
    is_tuple: bool
    results: list[Result]
    promise: str
    """The dtypes and the formulas of the results, as text that is the same in every process."""


class _Input(NamedTuple):
    """A part of the arguments: an array of the program, its next scalar, or else a constant."""

    name: str
    path: _interface.Path
    array: int | None
    is_scalar: bool


def stand_in(value: Any) -> Any:
    """For a tensor, memory that is never touched. It puts no guard on a symbolic number."""
    if isinstance(value, torch.Tensor):
        dtype = str(value.dtype).removeprefix("torch.")
        return np.empty([stand_in(length) for length in value.shape], dtype)
    if isinstance(value, list | tuple):
        return [stand_in(item) for item in value]
    if isinstance(value, torch.SymInt):
        return _SOME_LENGTH if value.node.hint is None else int(value.node.hint)
    return float(value) if isinstance(value, torch.SymFloat) else value


class JittedCallee:
    def __init__(self, f: Jitted[..., Any]) -> None:
        self.name, self.signature, self.jitted = f._name, f._signature, f

    def program_for(self, arguments: tuple[Any, ...]) -> Program:
        return self.jitted._add_variant(arguments)

    def run(self, program: Program, arguments: tuple[Any, ...]) -> Any:
        return program._run(arguments)

    def facts(self, arguments: tuple[Any, ...]) -> Facts:
        f = self.jitted
        traced = trace(f.__wrapped__, f._signature, tuple(stand_in(arguments)), f._specialisation)
        with options(interpret=True):
            program = Program(traced, f._bind, f._name)
        signature, inputs = program._signature(), []
        paths = _interface.argument_paths(traced.guards, list(self.signature.parameters))
        for number, guard in enumerate(traced.guards, 1):
            name = traced.guard_names[number - 1]
            array = guard.parameter if guard.test is _core.Test.Array else None
            if number in paths:
                inputs.append(_Input(name, paths[number], array, guard.test is _core.Test.Scalar))
            elif array is not None and signature.arrays[array].written:
                raise TypeError(f"{f._name} writes {name}, which PyTorch cannot see; pass it in")
        leaves = _leaves(signature)
        returned = traced.assemble(leaves) if traced.assemble else leaves[0]
        shapes = _core.result_shapes(traced.function)
        return _facts(self, arguments, signature, inputs, shapes, returned)


class LoadedCallee:
    name = "program"

    def __init__(self, program: LoadedProgram) -> None:
        self.signature, self._program = program.__signature__, program
        self._shapes = _core.result_shapes(program)
        self._inputs = [
            _Input(item["name"], item["path"], item.get("array"), "scalar" in item)
            for item in program._inputs
        ]

    def program_for(self, arguments: tuple[Any, ...]) -> Program:
        return self._program

    def run(self, program: Program, arguments: tuple[Any, ...]) -> Any:
        bound = self._bound(arguments)
        return program(*bound.args, **bound.kwargs)

    def facts(self, arguments: tuple[Any, ...]) -> Facts:
        stand_ins = {id(value): stand_in(value) for value in arguments}
        bound = self._bound(tuple(stand_ins[id(value)] for value in arguments))
        self._program._gather(bound.args, bound.kwargs)  # It refuses what a call would.
        signature = self._program._signature()
        returned = _plain.decode(self._program._result, _leaves(signature))
        return _facts(self, arguments, signature, self._inputs, self._shapes, returned)

    def _bound(self, arguments: tuple[Any, ...]) -> inspect.BoundArguments:
        by_name = dict(zip(self.signature.parameters, arguments, strict=True))
        return inspect.BoundArguments(self.signature, by_name)


def _leaves(signature: _core.Signature) -> list[_plain.Leaf]:
    return [_plain.Leaf(position) for position in range(len(signature.results))]


def _facts(
    callee: JittedCallee | LoadedCallee,
    arguments: tuple[Any, ...],
    signature: _core.Signature,
    inputs: list[_Input],
    result_shapes: list[_core.ResultShape],
    returned: Any,
) -> Facts:
    """`returned` is the function's result, with a `Leaf` for each of the program's."""
    is_tuple = isinstance(returned, list | tuple)
    parts = list(returned) if is_tuple else [] if returned is None else [returned]
    if [part if isinstance(part, _plain.Leaf) else None for part in parts] != _leaves(signature):
        raise TypeError(
            f"as an operator, {callee.name} must return None, an array or a tuple of arrays"
        )

    by_name = dict(zip(callee.signature.parameters, arguments, strict=True))
    arrays = signature.arrays
    shapes: list[Any] = [array.shape for array in arrays]
    scalars, mutated = [], set()
    for name, (parameter, *steps), array, is_scalar in inputs:
        value = by_name[parameter]
        for _, index in steps:
            value = value[index]
        # What the program compiles in must be constant for PyTorch too.
        if array is not None:
            _fix_shape(name, value, arrays[array])
            shapes[array] = value.shape
            if arrays[array].written:
                mutated.add(parameter)
        elif is_scalar:
            scalars.append(value)
        elif isinstance(value, torch.SymInt):
            torch._check(value == stand_in(value))

    # The formulas are the compiler's own text, and hold none of the user's.
    names = _FORMULA_FUNCTIONS | {"shapes": shapes, "scalars": scalars}
    captures = len({item.array for item in inputs} - {None}) < len(arrays)
    results = [
        Result(
            getattr(torch, result.dtype.name),
            [formula and eval(formula, names) for formula in shape.lengths],
            captures and shape.may_be_view,
        )
        for result, shape in zip(signature.results, result_shapes, strict=True)
    ]
    promise = [(r.dtype, shape.lengths) for r, shape in zip(results, result_shapes, strict=True)]
    return Facts(mutated, is_tuple, results, repr(promise))


def _fix_shape(name: str, tensor: Any, parameter: _core.ArrayParameter) -> None:
    def describe() -> str:
        wanted = ", ".join("?" if length is None else str(length) for length in parameter.shape)
        return (
            f"{name} is {tensor.dtype}{list(tensor.shape)}, but the program was compiled for "
            f"{parameter.dtype}[{wanted}]"
        )

    if tensor.dtype != getattr(torch, parameter.dtype.name) or tensor.ndim != len(parameter.shape):
        raise TypeError(describe())
    for length, fixed in zip(tensor.shape, parameter.shape, strict=True):
        torch._check_value(fixed is None or length == fixed, describe)
