"""`try`. A handler runs for an exception that is certain while compiling, such as a missing key.

An error that depends on run-time values cannot be caught. If a handler would take it, it becomes a
RuntimeError that says so, since the function would otherwise seem to have raised it.
"""

import ast
import builtins
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from tilestitch import _core
from tilestitch._core import CompileError, ErrorKind
from tilestitch._front.control import PathEnded
from tilestitch._front.session import current

_RUN_TIME_ERRORS = {
    getattr(builtins, name, np.linalg.LinAlgError): kind
    for name, kind in ErrorKind.__members__.items()
}
_handled = ContextVar[tuple[ErrorKind, ...]]("handled", default=())


def _flat(kinds: Any) -> tuple[Any, ...]:
    if not isinstance(kinds, tuple | list):
        return (kinds,)
    return tuple(part for kind in kinds for part in _flat(kind))


def check_supported(node: ast.Try, kinds: list[Any]) -> None:
    if node.finalbody:
        raise CompileError("`finally` is not supported; put it around the call instead")
    for kind in _flat(kinds):
        if issubclass(kind, FloatingPointError | Warning):
            raise CompileError(
                f"compiled code raises no {kind.__name__}; test the values with `if`"
            )


def raises_again(handler: ast.ExceptHandler) -> bool:
    last = handler.body[-1]
    return isinstance(last, ast.Raise) and last.exc is None


def attempt(
    step: Callable[[], None], kinds: tuple[Any, ...], swallowed: tuple[Any, ...]
) -> Exception | None:
    """Compiles one statement. If that raises one of `kinds`, it is undone, and that is given."""
    flow, control = current().flow, current().control
    own = (kind for error, kind in _RUN_TIME_ERRORS.items() if issubclass(error, swallowed))
    token = _handled.set((*_handled.get(), *own))
    _core.set_handled(flow, _handled.get())
    roll_back, stores, began = (
        control.checkpoint(),
        _core.count_of_stores(flow),
        control.ownership.tick(),
    )
    try:
        step()
    except (PathEnded, CompileError, RecursionError):
        raise
    except _flat(kinds) as error:
        if control.has_decided_since(began) or _core.count_of_stores(flow) != stores:
            raise CompileError(
                f"`try` cannot catch this {type(error).__name__}, since the statement has already "
                f"written an array or tested a run-time value: {error}"
            ) from None
        roll_back()
        return error  # type: ignore[no-any-return]
    finally:
        _handled.reset(token)
        _core.set_handled(flow, _handled.get())
    return None
