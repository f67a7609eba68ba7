"""Turns one call of a function into a program for the compiler, and the guards that it needs."""

import functools
import inspect
import numbers
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from types import FunctionType, MethodType, ModuleType
from typing import Any, cast

from tilestitch import _core, _interop
from tilestitch._core import CompileError, Kind
from tilestitch._front import attributes, calls, data, session, third_party, tree
from tilestitch._front.control import Control
from tilestitch._front.growth import Growth, Lessons, Retrace
from tilestitch._front.libraries import is_library
from tilestitch._front.merge import Merge, Variables
from tilestitch._front.outside import Outside, is_bound_builtin
from tilestitch._front.ownership import Ownership
from tilestitch._front.parameters import Path, Specialisation
from tilestitch._front.statements import RESULT, Inlined
from tilestitch._front.traced import RunTimeRange, Traced

Assemble = Callable[[Sequence[Any]], Any]
_MOST_HELD = 24
"""With more scalar arguments, the user must say which are constants."""

_NAMED = FunctionType | MethodType | _core.Dispatcher


@dataclass(frozen=True)
class Trace:
    function: _core.Function
    guards: list[_core.Guard]
    guard_names: list[str]
    guard_places: list[str]
    weak: list[bool]
    """Which results of the program are Python numbers."""
    assemble: Assemble | None
    """Makes the function's result from the program's. None if that is its only one."""
    gpu: int | None
    """Where its arrays are, unless they are all on the host."""
    is_guess: bool
    """Whether it makes an axis dynamic unasked, and can be run again with no harm."""
    calls_out: bool
    """Whether it prints, draws random numbers or calls a native function."""


def trace(
    function: Callable[..., Any],
    signature: inspect.Signature,
    arguments: tuple[object, ...],
    specialisation: Specialisation,
    ambiguities: session.Ambiguities | None = None,
) -> Trace:
    """Adds to `ambiguities` the places that PyTorch would read otherwise, even if it fails."""
    found = {} if ambiguities is None else ambiguities
    attempt = functools.partial(
        _trace_until_learnt, function, signature, arguments, specialisation, found
    )
    try:
        return attempt()
    except CompileError as error:
        failure = error
    return _with_fewest_constants(attempt, specialisation, failure)


def _with_fewest_constants(
    attempt: Callable[[], Trace], specialisation: Specialisation, failure: CompileError
) -> Trace:
    """A function may need some scalar arguments as constants, such as an axis or an order."""
    before, scalars = specialisation.held, sorted(specialisation.scalars - specialisation.held)

    def holding(paths: Iterable[Path]) -> Trace | None:
        specialisation.held = before.union(paths)
        try:
            return attempt()
        except Exception:
            return None

    needs_constant = isinstance(failure, session.NeedsConstantError)
    best = holding(scalars) if needs_constant and 0 < len(scalars) <= _MOST_HELD else None
    if best is None:
        specialisation.held = before
        failure.__class__ = CompileError  # Its subclasses are private.
        raise failure from None
    for path in list(scalars):
        others = [other for other in scalars if other != path]
        if others and (fewer := holding(others)):
            best, scalars = fewer, others
    specialisation.held = before.union(scalars)
    return best


def _trace_until_learnt(
    function: Callable[..., Any],
    signature: inspect.Signature,
    arguments: tuple[object, ...],
    specialisation: Specialisation,
    found: session.Ambiguities,
) -> Trace:
    may_forget, lessons = True, Lessons()
    while True:
        held = specialisation.held
        try:
            return _trace(function, signature, arguments, specialisation, found, lessons)
        except Retrace:
            continue
        except Exception as error:
            if specialisation.held != held or lessons.try_without(error):
                continue
            # The function may need the length of an axis that is dynamic only because it changed.
            if not (may_forget and specialisation.forget_lengths()):
                raise (lessons.first_error or error) from None
            may_forget, lessons = False, Lessons()


def _trace(
    function: Callable[..., Any],
    signature: inspect.Signature,
    arguments: tuple[object, ...],
    specialisation: Specialisation,
    ambiguities: session.Ambiguities,
    lessons: Lessons,
) -> Trace:
    flow = _core.Flow()
    control = Control(flow, Ownership())
    outside = Outside(flow, control, specialisation)
    plain = inspect.unwrap(function) if isinstance(function, _NAMED) else function
    home = str(getattr(plain if isinstance(plain, _NAMED) else type(plain), "__module__", ""))
    ways_to_call = third_party.inlined, calls.call, data.repeated
    now = session.Session(
        flow, control, outside, *ways_to_call, home.partition(".")[0], ambiguities, Growth(lessons)
    )
    try:
        if isinstance(plain, FunctionType | MethodType) and hasattr(plain, "__code__"):
            file, line = control.line = plain.__code__.co_filename, plain.__code__.co_firstlineno
            control.set_place(f"{os.path.basename(file)}:{line}")
        with session.activated(now):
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
        for _, _, ambiguity in ambiguities:
            error.add_note(ambiguity)
        # The frames of the front end would only bury the user's own line.
        raise error.with_traceback(None) from None
    specialisation.check_names(outside.paths)
    return traced


def _run(function: Callable[..., Any], bound: inspect.BoundArguments) -> Variables:
    args, outside = bound.args, session.current().outside
    while isinstance(function, MethodType | _core.Dispatcher):
        if isinstance(function, MethodType):
            args = (outside.held(function.__self__, type(function.__self__).__name__), *args)
            function = function.__func__
        else:
            function = function.__wrapped__  # type: ignore[attr-defined]
    if isinstance(function, FunctionType) and attributes.is_users(function):
        # Its own returns go straight to the end of the program, so they may differ in shape.
        end = session.current().control.function
        return Inlined.from_outside(function, bound=True).run(end, args, bound.kwargs)
    callee = outside.resolve(outside.held(function, type(function).__name__))
    return {RESULT: calls.call(callee, *map(outside.resolve, args), **bound.kwargs)}


def _add_place(error: Exception, place: str) -> None:
    if not place or re.match(r"[^:]+:\d+: ", str(error)):
        return
    if error.args == (str(error),):
        error.args = (f"{place}: {error}",)
    else:
        error.add_note(f"at {place}")


def _is_global(obj: object) -> bool:
    """Whether it is a function of a module, such as `np.sum` or `len`."""
    module = sys.modules.get(getattr(obj, "__module__", None) or "")
    return isinstance(obj, FunctionType) or getattr(module, getattr(obj, "__name__", ""), 0) is obj


def _check_result(obj: Any, seen: set[int]) -> None:
    """Each call makes its result anew. Only what is immutable, or from outside, may be shared."""
    now = session.current()
    if id(obj) in seen or isinstance(obj, Traced | tree.Composite):
        return
    seen.add(id(obj))
    is_record = now.control.ownership.is_record(obj) and (
        type(obj) is set or not is_library(type(obj))
    )
    if (tree.is_container(obj) or is_record) and not isinstance(obj, RunTimeRange):
        if now.outside.origin(obj):
            now.outside.keep_attributes(obj)
        for part in tree.children(obj).values():
            _check_result(part, seen)
    elif now.outside.knows(obj):
        now.outside.pin(obj)
    elif not _is_shareable(obj):
        raise CompileError("the result may hold arrays, numbers, constants and containers only")


def _is_shareable(obj: Any) -> bool:
    if isinstance(obj, (tuple, *data.DICT_VIEWS)):
        return all(map(_is_shareable, cast(Iterable[Any], obj)))
    if is_bound_builtin(obj) and isinstance(obj.__self__, data.IMMUTABLE):
        return True
    return isinstance(obj, data.IMMUTABLE | numbers.Number | type | ModuleType) or _is_global(obj)


def _finish() -> Trace:
    now = session.current()
    paths = now.control.function.paths
    _check_result(paths, set())
    merge = Merge(paths, now.control.ownership, always_rebuild=True)
    function = now.flow.finish(merge.variables())
    weak = [all(v.kind is Kind.Weak for v in leaf.values if v) for leaf in merge.leaves]
    assemble = _assembler([path[RESULT] for path in paths], merge) if paths else list
    outside = now.outside
    if outside.conversion:
        assemble = _converting(assemble, outside.conversion)
    return Trace(
        function,
        outside.guards,
        outside.guard_names,
        outside.guard_places,
        weak,
        assemble,
        outside.gpu(),
        outside.has_guesses and not outside.has_groups() and not outside.has_native_calls,
        outside.has_native_calls,
    )


def _assembler(results: list[Any], merge: Merge) -> Assemble | None:
    if all(isinstance(result, Traced) for result in results):
        return None
    if all(type(x) is tuple and all(isinstance(part, Traced) for part in x) for x in results):
        return tuple
    return merge.builders[RESULT]


def _converting(assemble: Assemble | None, convert: _interop.Conversion) -> Assemble:
    if assemble is None:
        return lambda leaves: convert(leaves[0])
    return lambda leaves: assemble([convert(leaf) for leaf in leaves])
