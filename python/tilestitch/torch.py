"""Jitted functions as PyTorch operators."""

import inspect
import itertools
import re
import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from tilestitch import _core, _interface, _interop, _plain
from tilestitch._front.trace import trace
from tilestitch._jit import Jitted, Program
from tilestitch._options import options

__all__ = ["custom_op"]

_SCALAR_TYPES = {bool: "bool", int: "SymInt", float: "float", str: "str", type(None): "Tensor?"}
_SOME_LENGTH = 8
"""Stands in for a length that PyTorch itself does not know yet."""
_FORMULA_FUNCTIONS = {
    "min": torch.sym_min,
    "max": torch.sym_max,
    "where": lambda condition, yes, no: yes if condition else no,
    "quotient": lambda a, b: 0 if isinstance(b, int) and b == 0 else a // b,
    "modulo": lambda a, b: 0 if isinstance(b, int) and b == 0 else a % b,
}
_numbers = itertools.count()


def custom_op(f: Jitted[..., Any], /, *example: Any, name: str | None = None) -> Any:
    """Makes a `torch.library` operator of a jitted function, for use inside `torch.compile`.

    Its schema, the arguments that it mutates and the shapes of its results come from the program.
    So it is registered at its first call, or at once if example arguments follow `f`.

    Args:
        f: Takes tensors, lists of tensors, numbers, strings and None. Returns None, an array, a
            number, or a tuple of arrays and numbers; numbers become tensors of rank 0.
        name: "namespace::name". By default one is made up in the namespace `tilestitch`.
    """
    if not isinstance(f, Jitted):
        raise TypeError(f"custom_op takes a function from ts.jit, not {f!r}")
    if name is None:
        name = f"tilestitch::{re.sub('[^A-Za-z0-9]', '_', 'op_' + f._name)}_{next(_numbers)}"
    if not re.fullmatch(r"\w+::\w+", name, re.ASCII):
        raise ValueError(f'name must look like "namespace::name", not {name!r}')
    operator = _Operator(f, name)
    if example:
        operator._register(f._bind(*example))
    return operator


@dataclass(frozen=True)
class _Facts:
    """What the program for some arguments does, found without running or building it."""

    mutated: set[str]
    is_tuple: bool
    results: list[tuple[Any, list[Any]]]
    """The dtype and the shape of each. A length is None if only a run can tell it."""


def _stand_in(value: Any) -> Any:
    """For a tensor, memory that is never touched. It puts no guard on a symbolic number."""
    if isinstance(value, torch.Tensor):
        dtype = str(value.dtype).removeprefix("torch.")
        return np.empty([_stand_in(length) for length in value.shape], dtype)
    if isinstance(value, list | tuple):
        return [_stand_in(item) for item in value]
    if isinstance(value, torch.SymInt):
        return _SOME_LENGTH if value.node.hint is None else int(value.node.hint)
    return float(value) if isinstance(value, torch.SymFloat) else value


def _facts(f: Jitted[..., Any], arguments: tuple[Any, ...]) -> _Facts:
    traced = trace(f.__wrapped__, f._signature, tuple(map(_stand_in, arguments)), f._specialisation)
    with options(interpret=True):
        program = Program(traced, f._bind, f._name)
    signature, by_name = (
        program._signature(),
        dict(zip(f._signature.parameters, arguments, strict=True)),
    )
    paths = _interface.argument_paths(traced.guards, list(by_name))
    shapes: list[Any] = [array.shape for array in signature.arrays]
    scalars, mutated = [], set()
    for number, guard in enumerate(traced.guards, 1):
        is_written = guard.test is _core.Test.Array and signature.arrays[guard.parameter].written
        if number not in paths:
            if is_written:
                name = traced.guard_names[number - 1]
                raise TypeError(f"{f._name} writes {name}, which PyTorch cannot see; pass it in")
            continue
        parameter, *steps = paths[number]
        value = by_name[parameter]
        for _, index in steps:
            value = value[index]
        if is_written:
            mutated.add(parameter)
        # What the program compiles in must be constant for PyTorch too.
        if guard.test is _core.Test.Array:
            for length, fixed in zip(value.shape, shapes[guard.parameter], strict=True):
                torch._check(fixed is None or length == fixed)
            shapes[guard.parameter] = value.shape
        elif guard.test is _core.Test.Scalar:
            scalars.append(value)
        elif isinstance(value, torch.SymInt):
            torch._check(value == guard.expected)

    # The formulas are the compiler's own text, and hold none of the user's.
    names = _FORMULA_FUNCTIONS | {"shapes": shapes, "scalars": scalars}
    results = [
        (getattr(torch, result.dtype.name), [text and eval(text, names) for text in formulas])
        for result, formulas in zip(
            signature.results, _core.result_shapes(traced.function), strict=True
        )
    ]
    leaves = [_plain.Leaf(position) for position in range(len(results))]
    returned: Any = traced.assemble(leaves) if traced.assemble else leaves[0]
    is_tuple = isinstance(returned, list | tuple)
    parts = list(returned) if is_tuple else [] if returned is None else [returned]
    if [part if isinstance(part, _plain.Leaf) else None for part in parts] != leaves:
        raise TypeError(
            f"as an operator, {f._name} must return None, an array or a tuple of arrays"
        )
    return _Facts(mutated, is_tuple, results)


def _schema_type(name: str, value: Any, alias: str) -> str:
    if isinstance(value, torch.Tensor):
        return f"Tensor{alias}"
    if isinstance(value, list | tuple):
        if all(isinstance(item, torch.Tensor) for item in value):
            return f"Tensor{alias}[]"
        if all(type(_stand_in(item)) is int for item in value):
            return "SymInt[]"
    if (kind := type(_stand_in(value))) in _SCALAR_TYPES:
        return _SCALAR_TYPES[kind]
    raise TypeError(
        f"{name} is a {type(value).__name__}, but an operator takes only tensors, numbers, "
        "strings, None, and lists of tensors or of integers"
    )


def _detached(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_detached(item) for item in value]
    return value.detach() if isinstance(value, torch.Tensor) and value.requires_grad else value


class _Operator(torch.library.CustomOpDef):  # type: ignore[misc]
    """It becomes a whole `CustomOpDef` once it has seen arguments."""

    def __init__(self, f: Jitted[..., Any], name: str) -> None:
        variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
        if any(parameter.kind in variadic for parameter in f._signature.parameters.values()):
            raise TypeError(f"an operator cannot take *args or **kwargs, as {f._name} does")
        self._namespace, self._name = name.split("::")
        self._jitted = f
        self._declared: _Facts | None = None
        self._checked: weakref.WeakSet[Program] = weakref.WeakSet()

        def call(*args: Any, **kwargs: Any) -> Any:
            arguments = f._bind(*args, **kwargs)
            declared = self._declared or self._register(arguments)
            result = self._opoverload(*arguments)
            return (result,) if declared.is_tuple and len(declared.results) == 1 else result

        # Dynamo calls it with fake tensors, instead of tracing the registration.
        self._call = torch.compiler.allow_in_graph(call)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name in ("_opoverload", "_lib"):
            raise AttributeError(
                f"{self._namespace}::{self._name} is not registered yet: call it once, or give "
                "custom_op example arguments"
            )
        raise AttributeError(f"an operator has no attribute {name!r}")

    def _register(self, arguments: tuple[Any, ...]) -> _Facts:
        named = list(zip(self._jitted._signature.parameters, arguments, strict=True))
        for name, value in named:
            _schema_type(name, value, "")
        facts = _facts(self._jitted, arguments)
        parameters = [
            f"{_schema_type(name, value, f'(a{i}!)' if name in facts.mutated else '')} "
            + (name if name.isascii() else f"argument{i}")
            for i, (name, value) in enumerate(named)
        ]
        results = ", ".join(["Tensor"] * len(facts.results))
        schema = f"({', '.join(parameters)}) -> ({results})"
        super().__init__(self._namespace, self._name, schema, self._run)
        self.register_kernel(("cpu", "cuda"))(self._run)
        self.register_fake(self._run_fake)
        self._declared = facts
        return facts

    def _facts_within_schema(self, arguments: tuple[Any, ...]) -> _Facts:
        facts, declared = _facts(self._jitted, arguments), self._declared
        assert declared
        if not facts.mutated <= declared.mutated or len(facts.results) != len(declared.results):
            raise TypeError(
                f"for these arguments {self._jitted._name} writes other arguments, or has other "
                "results, than when it was registered; make another operator for them"
            )
        return facts

    def _run_fake(self, *arguments: Any) -> Any:
        def length(known: Any) -> Any:
            return torch.library.get_ctx().new_dynamic_size() if known is None else known

        results = self._facts_within_schema(arguments).results
        device = _device_of(_tensors_in(arguments))
        return _unpacked(
            [torch.empty([*map(length, s)], dtype=dtype, device=device) for dtype, s in results]
        )

    def _run(self, *arguments: Any) -> Any:
        """An operator's results are contiguous, and share memory with nothing."""
        arguments = tuple(map(_detached, arguments))
        program = self._jitted._add_variant(arguments)
        if program not in self._checked:
            self._facts_within_schema(arguments)
            self._checked.add(program)
        returned = program._run(arguments)
        parts = returned if isinstance(returned, list | tuple) else [returned]
        taken = _tensors_in(arguments)
        for part in [] if returned is None else parts:
            taken.append(_own_tensor(part, taken))
        return _unpacked(taken[len(taken) - len(program._weak()) :])


def _tensors_in(arguments: tuple[Any, ...]) -> list[Any]:
    given = (x for value in arguments for x in (value if isinstance(value, list) else [value]))
    return [x for x in given if isinstance(x, torch.Tensor)]


def _device_of(tensors: list[Any]) -> Any:
    return next((tensor.device for tensor in tensors if tensor.is_cuda), "cpu")


def _unpacked(results: list[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results) or None


def _own_tensor(result: Any, others: list[Any]) -> Any:
    if not isinstance(result, torch.Tensor):
        result = _interop.to_tensor(np.asarray(result))
    result = result.to(_device_of(others))
    storages = (other.untyped_storage() for other in others)
    shares = any(0 <= result.data_ptr() - s.data_ptr() < s.nbytes() for s in storages)
    fresh = not shares and not any(result is other for other in others) and result.is_contiguous()
    return result if fresh else result.clone(memory_format=torch.contiguous_format)
