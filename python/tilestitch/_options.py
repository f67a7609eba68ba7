"""`ts.options`."""

import numbers
import operator
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TypedDict, Unpack

from tilestitch import _core, _gpu

_COMPILE_OPTIONS = ("grain", "interpret", "fuse", "dump_dir", "keep_edits", "stop_after", "device")
_FLAGS = (
    "replay",
    "interpret",
    "verify",
    "pin",
    "fuse",
    "reuse_memory",
    "keep_edits",
    "persistent",
    "barriers",
)
_TEXTS = ("dump_dir", "stop_after")
# The least and the greatest value of each option that is a number.
_RANGES = {
    "threads": (1, 1024),
    "grain": (1, 2**40),
    "window": (1, 2**62),
    "memory_limit": (0, 2**63 - 1),
}


class Options(TypedDict, total=False):
    threads: int
    grain: int
    window: int
    memory_limit: int | None
    replay: bool
    interpret: bool
    verify: bool
    pin: bool
    fuse: bool
    reuse_memory: bool
    dump_dir: str | os.PathLike[str] | None
    keep_edits: bool
    stop_after: str | None
    device: str
    persistent: bool
    watchdog: float
    barriers: bool


def options(**changes: Unpack[Options]) -> AbstractContextManager[None]:
    """Sets options for the calls that this thread makes inside a `with` block.

    No option changes what a program means.

    Args:
        threads: How many threads run tasks.
        grain: The target work of one task, in element operations.
        window: The most tasks that are stitched before they are published.
        memory_limit: Bytes for temporaries, or None for no limit.
        replay: False stitches every call afresh.
        interpret: True runs in the reference interpreter, which needs no C++ compiler.
        verify: True proves by brute force that all conflicting tasks were ordered.
        pin: True pins each worker to a core.
        fuse: False gives each operation a loop nest of its own.
        reuse_memory: False gives each temporary new memory, and replays nothing.
        dump_dir: Receives the IR after each pass, the generated C++ and the time of each stage.
        keep_edits: True compiles the C++ that is in `dump_dir`, instead of writing over it.
        stop_after: The stage after which compiling stops, and the interpreter takes over.
        device: Where a call runs if none of its arrays is on a GPU: "cpu", "cuda" or "cuda:1".
        persistent: False launches each grid on a GPU by itself, in stream order.
        watchdog: The seconds for which a GPU's tasks may make no progress.
        barriers: True holds each kernel's tasks until those of the one before have finished.
    """
    return _applied({name: _checked(name, value) for name, value in changes.items()})


def _checked(name: str, value: object) -> object:
    if name in _FLAGS:
        if value not in (True, False):
            raise TypeError(f"option {name} must be True or False, not {value!r}")
        return bool(value)
    if name in _TEXTS:
        if not isinstance(value, str | os.PathLike | None):
            raise TypeError(f"option {name} must be a string or None, not {value!r}")
        return value and os.fspath(value)
    if name == "device":
        return _gpu.ordinal_of(value)
    if name == "watchdog":
        if not isinstance(value, numbers.Real):
            raise TypeError(f"option watchdog must be a number of seconds, not {value!r}")
        if not float(value) > 0:
            raise ValueError(f"option watchdog must be more than 0 seconds, not {value!r}")
        return float(value)
    if name not in _RANGES:
        known = ", ".join(Options.__annotations__)
        raise TypeError(f"unknown option {name!r}; there are {known}")
    if name == "memory_limit" and value is None:
        return None
    if not hasattr(value, "__index__"):
        raise TypeError(f"option {name} must be an integer, not {value!r}")
    low, high = _RANGES[name]
    number = operator.index(value)
    if not low <= number <= high:
        raise ValueError(f"option {name} must be from {low} to {high}, not {number}")
    return number


@contextmanager
def _applied(changes: dict[str, object]) -> Iterator[None]:
    before, settings = _core.get_settings(), _core.get_settings()
    for name, value in changes.items():
        setattr(settings.compile if name in _COMPILE_OPTIONS else settings.run, name, value)
    _core.set_settings(settings)
    try:
        yield
    finally:
        _core.set_settings(before)
