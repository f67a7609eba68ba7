"""The state of the compilation that is under way in this thread."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tilestitch import _core

if TYPE_CHECKING:
    from tilestitch._front.control import Control
    from tilestitch._front.growth import Growth
    from tilestitch._front.outside import Outside

MAX_UNROLL = 4096
"""The most iterations of one unrolled loop or comprehension."""
MAX_CALL_DEPTH = 24
"""How deeply helpers may call helpers."""
MAX_NESTING = 100
"""How deeply run-time loops and branches may nest. Each `elif` is a level."""
_PYTHON_FRAMES = 5000

Ambiguities = dict[tuple[str, int, str], None]
"""The file, line and text of each warning about PyTorch, in order."""


class NeedsConstantError(_core.CompileError):
    """Something is known only at run time, but Python needs it while compiling."""


@dataclass
class Session:
    flow: _core.Flow
    control: "Control"
    outside: "Outside"
    inlined: Callable[[Any], Callable[..., Any]]
    """Gives a callable that compiles the function's body in place of each call."""
    call: Callable[..., Any]
    """Compiles a call of anything."""
    repeated: Callable[..., Any]
    """Calls a pure function as plain Python, now and before each call."""
    home: str
    """The package of the jitted function."""
    ambiguities: Ambiguities
    growth: "Growth"
    streams: dict[int, Any] = field(default_factory=dict)
    """What stands for each generator of random numbers from outside, by its id."""


active: ContextVar[Session] = ContextVar("active")
current = active.get

# Python's recursion limit from before each compilation that is under way, in any thread.
_recursion_limits: list[int] = []


@contextmanager
def activated(session: Session) -> Iterator[None]:
    """Also gives Python the stack that programs within the limits need."""
    token = active.set(session)
    _recursion_limits.append(sys.getrecursionlimit())
    sys.setrecursionlimit(max(_recursion_limits[-1], _PYTHON_FRAMES))
    try:
        yield
    finally:
        sys.setrecursionlimit(_recursion_limits.pop())
        active.reset(token)
