"""The state of the compilation that is under way in this thread."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from types import FunctionType
from typing import TYPE_CHECKING, Any

from tilestitch import _core

if TYPE_CHECKING:
    from tilestitch._front.control import Control
    from tilestitch._front.outside import Outside

MAX_UNROLL = 4096
"""The most iterations of one unrolled loop or comprehension."""
MAX_CALL_DEPTH = 24
"""How deeply helpers may call helpers."""


class NeedsConstantError(_core.CompileError):
    """Something is known only at run time, but Python needs it while compiling."""


@dataclass
class Session:
    flow: _core.Flow
    control: "Control"
    outside: "Outside"
    inlined: Callable[[FunctionType], Callable[..., Any]]
    """Gives a callable that compiles the function's body in place of each call."""


active: ContextVar[Session] = ContextVar("active")
current = active.get
