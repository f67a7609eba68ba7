"""Turns one call of a function into a program for the compiler, and the guards that it needs."""

import inspect
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any

from tilestitch import _core, _interop
from tilestitch._core import CompileError, Kind
from tilestitch._front import calls, objects, session, tree
from tilestitch._front.control import Control
from tilestitch._front.groups import TracedGroup
from tilestitch._front.merge import Merge, Variables
from tilestitch._front.outside import Outside
from tilestitch._front.ownership import Ownership
from tilestitch._front.parameters import Specialisation
from tilestitch._front.statements import RESULT, Inlined
from tilestitch._front.traced import Traced

Assemble = Callable[[Sequence[Any]], Any]


@dataclass(frozen=True)
class Trace:
    function: _core.Function
    guards: list[_core.Guard]
    guard_names: list[str]
    weak: list[bool]
    """Which results of the program are Python numbers."""
    assemble: Assemble | None
    """Makes the function's result from the program's. None if that is its only one."""
    gpu: int | None
    """Where its arrays are, unless they are all on the host."""


def trace(
    function: Callable[..., Any],
    signature: inspect.Signature,
    arguments: tuple[object, ...],
    specialisation: Specialisation,
) -> Trace:
    try:
        return _trace(function, signature, arguments, specialisation)
    except CompileError:
        # The function may need the length of an axis that is dynamic only because it changed.
        if not specialisation.forget_lengths():
            raise
    return _trace(function, signature, arguments, specialisation)


def _trace(
    function: Callable[..., Any],
    signature: inspect.Signature,
    arguments: tuple[object, ...],
    specialisation: Specialisation,
) -> Trace:
    flow, ownership = _core.Flow(), Ownership()
    control, outside = Control(flow, ownership), Outside(flow, ownership, specialisation)
    try:
        if code := getattr(inspect.unwrap(function), "__code__", None):
            control.set_place(f"{os.path.basename(code.co_filename)}:{code.co_firstlineno}")
        with session.activated(session.Session(flow, control, outside, Inlined.from_outside)):
            given = {
                name: outside.argument(position, name, arguments[position])
                for position, name in enumerate(signature.parameters)
            }
            bound = inspect.BoundArguments(signature, given)
            control.follow_to(control.function, lambda: _run(function, bound))
            traced = _finish()
    except RecursionError:
        raise CompileError(
            f"{control.place or 'the arguments'}: nested too deeply, or a container holds itself"
        ) from None
    except Exception as error:
        _add_place(error, control.place)
        if isinstance(error, CompileError):
            error.__class__ = CompileError  # Its subclasses are private.
        # The frames of the front end would only bury the user's own line.
        raise error.with_traceback(None) from None
    specialisation.check_names(outside.paths)
    return traced


def _run(function: Callable[..., Any], bound: inspect.BoundArguments) -> Variables:
    args = bound.args
    while isinstance(function, MethodType | _core.Dispatcher):
        if isinstance(function, MethodType):
            args = (function.__self__, *args)
            function = function.__func__
        else:
            function = function.__wrapped__  # type: ignore[attr-defined]
    if isinstance(function, FunctionType) and not objects.is_library(function):
        # Its own returns go straight to the end of the program, so they may differ in shape.
        end = session.current().control.function
        return Inlined.from_outside(function, bound=True).run(end, args, bound.kwargs)
    resolve = session.current().outside.resolve
    keywords = {name: resolve(value) for name, value in bound.kwargs.items()}
    return {RESULT: calls.call(function, *map(resolve, args), **keywords)}


def _add_place(error: Exception, place: str) -> None:
    if not place or re.match(r"[^:]+:\d+: ", str(error)):
        return
    if error.args == (str(error),):
        error.args = (f"{place}: {error}",)
    else:
        error.add_note(f"at {place}")


def _finish() -> Trace:
    now = session.current()
    paths = now.control.function.paths
    for leaf in tree.leaves(paths):
        if isinstance(leaf, Inlined | Iterator | TracedGroup):
            raise CompileError("the result may hold arrays, numbers, constants and containers only")
    merge = Merge(paths, now.control.ownership, always_rebuild=True)
    function = now.flow.finish(merge.variables())
    weak = [all(v and v.kind is Kind.Weak for v in leaf.values) for leaf in merge.leaves]
    assemble = _assembler(paths[0][RESULT], merge) if paths else list
    outside = now.outside
    if outside.conversion:
        assemble = _converting(assemble, outside.conversion)
    return Trace(function, outside.guards, outside.guard_names, weak, assemble, outside.gpu())


def _assembler(example: object, merge: Merge) -> Assemble | None:
    if isinstance(example, Traced):
        return None
    if type(example) is tuple and all(isinstance(part, Traced) for part in example):
        return tuple
    return merge.builders[RESULT]


def _converting(assemble: Assemble | None, convert: _interop.Conversion) -> Assemble:
    if assemble is None:
        return lambda leaves: convert(leaves[0])
    return lambda leaves: assemble([convert(leaf) for leaf in leaves])
