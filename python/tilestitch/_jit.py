"""`ts.jit`: the compiled variants of a function, and when to make another."""

import copy
import functools
import inspect
import os
import re
import threading
import types
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

from tilestitch import _core, _gpu, _interface, _pickling, _progress
from tilestitch._front import numba_names
from tilestitch._front.control import printable
from tilestitch._front.parameters import Dynamic, Specialisation, binder_for
from tilestitch._front.session import Ambiguities
from tilestitch._front.source import received, remember_source
from tilestitch._front.trace import Trace, trace
from tilestitch._ranks import failed_calls

P = ParamSpec("P")
R = TypeVar("R")

MAX_VARIANTS = 256
"""A function forgets its oldest variant beyond this many."""
WARN_AT_COMPILATIONS = 16
_LIMITS_OF_DYNAMIC = "cannot be broadcast|negative power|is complex"


@dataclass(frozen=True)
class Stats:
    """The calling thread's last call, and how many variants the function has compiled."""

    tasks: int
    edges: int
    joins: int
    reuse_edges: int
    windows: int
    peak_bytes: int
    replayed_tasks: int
    critical_path: int
    compilations: int


class Program(_core.Variant):
    """One compilation of a jitted function, as its `compile` method returns it.

    It takes the function's arguments, and raises TypeError for any that need another compilation.
    """

    _function: object = None
    _is_guess = False
    _calls_out = False

    def __init__(
        self,
        traced: Trace,
        bind: Callable[..., tuple[object, ...]],
        name: str,
        progress: _progress.Report | None = None,
    ) -> None:
        gpu = _core.get_settings().compile.device if traced.gpu is None else traced.gpu
        if gpu is not None:
            _gpu.find_nvrtc()
        super().__init__(
            traced.function,
            traced.guards,
            traced.weak,
            traced.assemble,
            printable(name),
            gpu,
            progress,
        )
        self._bind = bind
        self._guard_names = traced.guard_names
        self._is_guess = traced.is_guess
        self._calls_out = traced.calls_out

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return self._call(args, kwargs)
        except BaseException as error:
            failed_calls.share(self._function, (args, kwargs), error)
            raise

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self._run(self._bind(*args, **kwargs))

    def memory_needed(self, /, *args: Any, **kwargs: Any) -> int | None:
        """The least `memory_limit` for this call, or None if computed values decide it."""
        return self._memory_needed(self._bind(*args, **kwargs))

    def explain(self) -> str:
        """Says which loops became tasks and which lines became which kernel, and why."""
        return self._explain()

    @property
    def metadata(self) -> dict[str, str]:
        """What the program was saved with."""
        return {k: v for k, v in self._metadata().items() if not k.startswith(_interface.RESERVED)}

    def save(self, path: str | os.PathLike[str], metadata: Mapping[str, str] | None = None) -> None:
        """Writes one file for `ts.load`, or for `Program::load` in C++.

        Arrays that the function captured are stored in it, as they are now.
        """
        for key, value in (metadata or {}).items():
            if not isinstance(key, str) or not isinstance(value, str):
                raise TypeError(f"metadata maps strings to strings, not {key!r} to {value!r}")
            if key.startswith(_interface.RESERVED):
                raise ValueError(f"metadata keys that begin like {key!r} are reserved")
        if self._calls_out:
            self._save(os.fspath(path), {}, {})  # It refuses, for a better reason than a guard's.
        interface, constants = self._describe()
        self._save(os.fspath(path), {**(metadata or {}), **interface}, constants)

    def _describe(self) -> tuple[dict[str, str], _interface.Constants]:
        return _interface.describe(self, inspect.signature(self._bind), self._guard_names)

    def _what_differs(self, arguments: tuple[object, ...]) -> str:
        passed = self._guards_passed(arguments)
        return [*self._guard_names, "an option or the device"][passed]


class Jitted(_core.Dispatcher, Generic[P, R]):
    """A function that is compiled at its first call, and again where a guard fails."""

    __name__: str
    __wrapped__: Callable[P, R]

    def __init__(
        self, function: Callable[P, R], dynamic: Dynamic, static: str | Iterable[str]
    ) -> None:
        if not callable(function):
            raise TypeError(f"ts.jit takes a function, not {function!r}")
        self._name = getattr(function, "__qualname__", type(function).__name__)
        self._signature = inspect.signature(function, follow_wrapped=False)
        static = static if isinstance(static, str) else tuple(static)
        self._options = dict(dynamic) if isinstance(dynamic, Mapping) else dynamic, static
        self._specialisation = Specialisation(self._signature, dynamic, static)
        self._bind = binder_for(self._signature, self._name)
        self._locks: dict[int, threading.RLock] = {}
        self._compilations = 0
        kinds = [parameter.kind for parameter in self._signature.parameters.values()]
        all_positional = all(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)
        self._warned: set[tuple[str, int, str]] = set()
        plain = function.__func__ if isinstance(function, types.MethodType) else function
        is_plain = isinstance(plain, types.FunctionType) and not hasattr(plain, "__signature__")
        positional = len(kinds) if all_positional else None
        super().__init__(self._bind, positional, plain if is_plain else None)
        functools.update_wrapper(self, function, updated=())
        remember_source(function)

    if TYPE_CHECKING:

        def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R: ...

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else BoundJitted(self, instance)

    def __repr__(self) -> str:
        return f"<jitted function {self._name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        function = self._twin if _pickling.is_named(self) else self.__wrapped__
        sources = _pickling.sources(self.__wrapped__)
        return _unpickled, (function, self._name, self._options, sources)

    @functools.cached_property
    def _twin(self) -> Callable[..., Any]:
        return _pickling.twin(self.__wrapped__, f"{self._name}._twin")

    def __copy__(self) -> "Jitted[P, R]":
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> "Jitted[P, R]":
        function = copy.deepcopy(self.__wrapped__, memo)  # A method follows its instance.
        return self if function is self.__wrapped__ else Jitted(function, *self._options)

    @property
    def stats(self) -> Stats:
        last = self._last_stats()
        counts = (getattr(last, field.name) for field in fields(Stats)[:-1])
        return Stats(*counts, self._compilations)  # type: ignore[call-arg]

    def compile(self, /, *args: P.args, **kwargs: P.kwargs) -> Program:
        """Compiles for these arguments, unless that has been done, and does not run."""
        return self._add_variant(self._bound(args, kwargs))

    def _recover(self, args: Any, kwargs: Any, error: BaseException) -> tuple[R] | None:
        """An axis that became dynamic unasked must not break a call that would have worked."""
        failed_calls.share(self.__wrapped__, (args, kwargs), error)
        is_limit = isinstance(error, ValueError) and re.search(_LIMITS_OF_DYNAMIC, str(error))
        if not is_limit and not isinstance(error, OverflowError):
            return None
        arguments = self._bound(args, kwargs or {})
        failed = self._find(arguments)
        if not isinstance(failed, Program) or not failed._is_guess:
            return None
        if any(array.written for array in failed._signature().arrays):
            error.add_note(f"{self._name} runs with dynamic axes, since their lengths have changed")
            return None
        self._add_variant(arguments, instead_of=failed)
        return (self(*args, **kwargs or {}),)

    def _trace(self, arguments: tuple[object, ...]) -> Trace:
        found: Ambiguities = {}
        try:
            return trace(self.__wrapped__, self._signature, arguments, self._specialisation, found)
        finally:
            for file, line, message in found:
                if (file, line, message) not in self._warned:
                    warnings.warn_explicit(message, UserWarning, file, line)
                    self._warned.add((file, line, message))

    def _add_variant(self, arguments: tuple[object, ...], instead_of: object = None) -> Program:
        # A lock for each process: a thread that held one at a fork is missing from the child.
        with self._locks.setdefault(os.getpid(), threading.RLock()):
            known = self._find(arguments)
            if isinstance(known, Program):
                if known is not instead_of:
                    return known
                self._specialisation.forget_lengths()
            name = self._name.rpartition("<locals>.")[2]
            with _progress.shown(name, "reading the source") as progress:
                traced = self._trace(arguments)
                program = Program(traced, self._bind, name, progress)
            program._function = self.__wrapped__
            if (passed := program._guards_passed(arguments)) < len(traced.guards):
                raise _core.CompileError(
                    f"{traced.guard_places[passed]}: {name} reads {traced.guard_names[passed]}, "
                    "which is different each time that it is read; pass it as an argument"
                )
            earlier = self._variants
            self._variants = [program, *earlier[: MAX_VARIANTS - 1]]
            self._compilations += 1
            if self._compilations == WARN_AT_COMPILATIONS and isinstance(earlier[0], Program):
                warnings.warn(
                    f"{self._name} has been compiled {self._compilations} times, most recently "
                    f"because {earlier[0]._what_differs(arguments)} changed. Pass a number that "
                    "changes as an argument, and leave it out of `static`.",
                    RuntimeWarning,
                    stacklevel=2,
                )
            return program


def _unpickled(
    function: Callable[..., Any], name: str, options: tuple[Any, Any], sources: _pickling.Sources
) -> Jitted[..., Any]:
    """The jitted function of that name, if the function came by reference; else a new one."""
    known = _pickling.look_up(getattr(function, "__module__", ""), name)
    if isinstance(known, Jitted) and vars(known).get("_twin") is function:
        return known
    received.update(sources)
    if getattr(function, "__qualname__", None) == f"{name}._twin":
        function = _pickling.twin(function, name)
    return Jitted(function, *options)


class BoundJitted:
    """A jitted method, together with its instance."""

    def __init__(self, jitted: Jitted[..., Any], instance: object) -> None:
        self.__func__ = jitted
        self.__self__ = instance

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__func__(self.__self__, *args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, BoundJitted)
            and self.__func__ is other.__func__
            and self.__self__ is other.__self__
        )

    def __hash__(self) -> int:
        return hash(self.__func__)

    @property
    def __wrapped__(self) -> Callable[..., Any]:
        return types.MethodType(self.__func__.__wrapped__, self.__self__)

    @property
    def stats(self) -> Stats:
        return self.__func__.stats

    def compile(self, /, *args: Any, **kwargs: Any) -> Program:
        return self.__func__.compile(self.__self__, *args, **kwargs)


@overload
def jit(
    f: Callable[P, R], *, dynamic: Dynamic = None, static: str | Iterable[str] = (), **numba: Any
) -> Jitted[P, R]: ...
@overload
def jit(
    f: str | Sequence[object] | None = None,
    *,
    dynamic: Dynamic = None,
    static: str | Iterable[str] = (),
    **numba: Any,
) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...
def jit(
    f: Any = None, *, dynamic: Dynamic = None, static: str | Iterable[str] = (), **numba: Any
) -> Any:
    """Compiles a NumPy function. Also a decorator, with or without arguments.

    Args:
        f: The function or method. A signature of Numba's in its place changes nothing.
        dynamic: The axes whose length may differ between calls without a new compilation, as
            `{"name": axis or axes}`, or True for all. A name may be a path, as in "batch.tokens".
        static: The scalar arguments that are compiled in as constants, by name or path.
        numba: The options of `numba.jit`, which change nothing.
    """
    if unknown := sorted(numba.keys() - numba_names.OPTIONS):
        raise TypeError(f"jit() got an unexpected keyword argument {unknown[0]!r}")

    def decorate(function: Any) -> Any:
        return Jitted(numba_names.plain_function(function), dynamic, static)

    return decorate if f is None or numba_names.is_signature(f) else decorate(f)
