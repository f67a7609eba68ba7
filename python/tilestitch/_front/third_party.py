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
        # The builder's own errors, which have their place, are those that NumPy would raise.
        is_numpys = isinstance(error, ValueError | IndexError) and str(error).startswith(caller)
        is_signal = isinstance(error, AttributeError | StopIteration) and function.__name__ in (
            "__getattr__",
            "__next__",
        )
        if is_numpys or is_signal or not is_outermost or session.control.place != caller:
            raise
        name = libraries.name_of(function)
        if args and "." in function.__qualname__.rpartition("<locals>.")[2]:  # It is a method.
            is_public = not function.__name__.startswith("_")
            name = type(args[0]).__name__ + f".{function.__name__}" * is_public
        advice = args and libraries.instead_of_object(args[0], session.outside.name_of(args[0]))
        kind = NeedsConstantError if isinstance(error, NeedsConstantError) else CompileError
        advice = advice or libraries.instead_of_function(name)
        refusal = kind(f"{name} cannot be compiled. {advice}")
        refusal.add_note(f"inside it: {str(error).removeprefix(f'{caller}: ')}")
        raise refusal from None
    finally:
        _third_party_caller.reset(token)
