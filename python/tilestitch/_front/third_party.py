"""Inlines functions, and words the refusal of those from other people's packages."""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from types import FunctionType
from typing import Any

from tilestitch._core import CompileError
from tilestitch._front import libraries
from tilestitch._front.control import PathEnded
from tilestitch._front.session import NeedsConstantError, current
from tilestitch._front.statements import Inlined
from tilestitch._front.table import is_composed

_third_party_caller = ContextVar[str | None]("third_party_caller", default=None)


def inlined(function: FunctionType) -> Callable[..., Any]:
    if is_composed(function) or not libraries.is_third_party(function, current().home):
        return Inlined.from_outside(function)
    return functools.partial(_call_third_party, function)


def _call_third_party(function: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    """If it cannot be compiled, the details of its code are of no use to the user."""
    session = current()
    caller, is_outermost = session.control.place, _third_party_caller.get() != session.control.place
    token = _third_party_caller.set(caller)
    try:
        return Inlined.from_outside(function)(*args, **kwargs)
    except (PathEnded, RecursionError):
        raise
    except Exception as error:
        if not is_outermost or session.control.place != caller or _is_signal(error, function):
            raise
        raise _refusal(error, function, args) from None
    finally:
        _third_party_caller.reset(token)


def _is_signal(error: Exception, function: FunctionType) -> bool:
    """Whether the plain function would raise it too."""
    control = current().control
    if isinstance(error, AttributeError | StopIteration):
        return function.__name__ in ("__getattr__", "__next__")
    if error is control.raised:  # PyTorch and pandas would only complain of being given an ndarray.
        return libraries.package_of(function) not in ("torch", "pandas")
    # The builder's own errors have their place already.
    return isinstance(error, ValueError | IndexError) and str(error).startswith(control.place)


def _refusal(error: Exception, function: FunctionType, args: tuple[Any, ...]) -> CompileError:
    session, name = current(), libraries.name_of(function)
    if args and "." in function.__qualname__.rpartition("<locals>.")[2]:  # It is a method.
        owner = type(args[0]).__name__
        name = owner if function.__name__.startswith("_") else f"{owner}.{function.__name__}"
    advice = args and libraries.instead_of_object(args[0], session.outside.name_of(args[0]))
    kind = NeedsConstantError if isinstance(error, NeedsConstantError) else CompileError
    refusal = kind(f"{name} cannot be compiled. {advice or libraries.instead_of_function(name)}")
    refusal.add_note(f"inside it: {str(error).removeprefix(f'{session.control.place}: ')}")
    return refusal
