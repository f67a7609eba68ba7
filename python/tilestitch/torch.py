"""Jitted functions and loaded programs as PyTorch operators."""

import inspect
import itertools
import re
import weakref
import zlib
from typing import Any

import numpy as np
import torch

from tilestitch import _interop, _torch_backward
from tilestitch._front.parameters import binder_for
from tilestitch._jit import Jitted, Program
from tilestitch._saved import LoadedProgram
from tilestitch._torch_facts import Facts, JittedCallee, LoadedCallee, stand_in

__all__ = ["custom_op"]

_SCALAR_TYPES = {bool: "bool", int: "SymInt", float: "float", str: "str", type(None): "Tensor?"}
#: A call runs its control program on the host, which a replayed CUDA graph would leave out.
#: PyTorch has had the tag, and a way to give it, since 2.8.
_TAGS = {"tags": (torch.Tag.cudagraph_unsafe,)} if hasattr(torch.Tag, "cudagraph_unsafe") else {}
#: In bytes. Inductor's kernels assume it of every operator's results.
_ALIGNMENT = 16
_numbers = itertools.count()


def custom_op(f: Jitted[..., Any] | Program, /, *example: Any, name: str | None = None) -> Any:
    """Makes a `torch.library` operator, for use inside `torch.compile`.

    Its schema, the arguments that it mutates and the shapes of its results come from the program.
    So it is registered at its first call, or at once if example arguments follow `f`.
    If `f` is jitted and writes no argument, its backward is derived when it is first needed.

    Args:
        f: A function from `ts.jit`, or a program from `ts.load`. It takes tensors, lists of
            tensors, numbers, strings and None. It returns None, an array, a number, or a tuple of
            arrays and numbers; numbers become tensors of rank 0.
        name: "namespace::name". By default one is made up in the namespace `tilestitch`.
    """
    if not isinstance(f, Jitted | LoadedProgram):
        raise TypeError(f"custom_op takes a function from ts.jit or ts.load, not {f!r}")
    callee = JittedCallee(f) if isinstance(f, Jitted) else LoadedCallee(f)
    if name is not None and not re.fullmatch(r"\w+::\w+", name, re.ASCII):
        raise ValueError(f'name must look like "namespace::name", not {name!r}')
    operator = _Operator(callee, name)
    if example:
        operator._register(operator._bind(*example))
    return operator


def _schema_type(name: str, value: Any, alias: str) -> str:
    if isinstance(value, torch.Tensor):
        return f"Tensor{alias}"
    if isinstance(value, list | tuple):
        if all(isinstance(item, torch.Tensor) for item in value):
            return f"Tensor{alias}[]"
        if all(type(stand_in(item)) is int for item in value):
            return "SymInt[]"
    if (kind := type(stand_in(value))) in _SCALAR_TYPES:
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

    def __init__(self, callee: JittedCallee | LoadedCallee, name: str | None) -> None:
        variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
        if any(parameter.kind in variadic for parameter in callee.signature.parameters.values()):
            raise TypeError(f"an operator cannot take *args or **kwargs, as {callee.name} does")
        made_up = f"tilestitch::op_{re.sub('[^A-Za-z0-9]', '_', callee.name)}_{next(_numbers)}"
        self._namespace, self._name = (name or made_up).split("::")
        self._is_named = name is not None
        self._callee = callee
        self._bind = binder_for(callee.signature, callee.name)
        self._declared: Facts | None = None
        self._checked = weakref.WeakKeyDictionary[Program, Facts]()

        def call(*args: Any, **kwargs: Any) -> Any:
            arguments = self._bind(*args, **kwargs)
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

    def _register(self, arguments: tuple[Any, ...]) -> Facts:
        named = list(zip(self._callee.signature.parameters, arguments, strict=True))
        for name, value in named:
            _schema_type(name, value, "")
        facts = self._callee.facts(arguments)
        parameters = [
            f"{_schema_type(name, value, f'(a{i}!)' if name in facts.mutated else '')} "
            + (name if name.isascii() else f"argument{i}")
            for i, (name, value) in enumerate(named)
        ]
        results = ", ".join(["Tensor"] * len(facts.results))
        schema = f"({', '.join(parameters)}) -> ({results})"
        if not self._is_named:
            # Inductor's cache on disk knows an operator only by its name, and would give an edited
            # function the shapes of the old one.
            self._name += f"_{zlib.crc32((schema + facts.promise).encode()):08x}"
        super().__init__(self._namespace, self._name, schema, self._run, **_TAGS)
        self.register_kernel(("cpu", "cuda"))(self._run)
        self.register_fake(self._run_fake)
        if isinstance(self._callee, JittedCallee) and facts.results and not facts.mutated:
            _torch_backward.register(self, self._callee.jitted, custom_op)
        self._declared = facts
        return facts

    def _facts_within_schema(self, arguments: tuple[Any, ...]) -> Facts:
        facts, declared = self._callee.facts(arguments), self._declared
        assert declared
        if not facts.mutated <= declared.mutated or len(facts.results) != len(declared.results):
            raise TypeError(
                f"for these arguments {self._callee.name} writes other arguments, or has other "
                "results, than when it was registered; make another operator for them"
            )
        return facts

    def _run_fake(self, *arguments: Any) -> Any:
        def length(known: Any) -> Any:
            return torch.library.get_ctx().new_dynamic_size() if known is None else known

        results = self._facts_within_schema(arguments).results
        device = _device_of(_tensors_in(arguments))
        return _unpacked(
            [torch.empty([*map(length, r.shape)], dtype=r.dtype, device=device) for r in results]
        )

    def _run(self, *arguments: Any) -> Any:
        """An operator's results are contiguous and aligned, and share memory with nothing."""
        arguments = tuple(map(_detached, arguments))
        program = self._callee.program_for(arguments)
        if (facts := self._checked.get(program)) is None:
            facts = self._checked[program] = self._facts_within_schema(arguments)
        returned = self._callee.run(program, arguments)
        parts = returned if facts.is_tuple else [returned]
        given, results = _tensors_in(arguments), list[Any]()
        for part, result in zip(parts, facts.results, strict=False):
            results.append(_own_tensor(part, given + results, copy=result.may_be_captured))
        return _unpacked(results)


def _tensors_in(arguments: tuple[Any, ...]) -> list[Any]:
    given = (x for value in arguments for x in (value if isinstance(value, list) else [value]))
    return [x for x in given if isinstance(x, torch.Tensor)]


def _device_of(tensors: list[Any]) -> Any:
    return next((tensor.device for tensor in tensors if tensor.is_cuda), "cpu")


def _unpacked(results: list[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results) or None


def _own_tensor(result: Any, others: list[Any], *, copy: bool) -> Any:
    if not isinstance(result, torch.Tensor):
        result = _interop.to_tensor(np.asarray(result))
    result = result.to(_device_of(others))
    storages = (other.untyped_storage() for other in others)
    shares = any(0 <= result.data_ptr() - s.data_ptr() < s.nbytes() for s in storages)
    shares = shares or any(result is other for other in others)
    is_plain = result.is_contiguous() and result.data_ptr() % _ALIGNMENT == 0
    if is_plain and not shares and not copy:
        return result
    return result.clone(memory_format=torch.contiguous_format)
