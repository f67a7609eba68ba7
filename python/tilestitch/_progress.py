"""Shows a long compilation on the terminal."""

import itertools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Report = Callable[[str], None]

QUIET_SECONDS = 1.0
"""A compilation shorter than this shows nothing."""


def _draw(text: str) -> None:
    """Writes after the cursor, without wrapping, and leaves the cursor where it was."""
    sys.stderr.write(f"\x1b7\x1b[?7l\x1b[K{text}\x1b[?7h\x1b8")
    sys.stderr.flush()


def _on_terminal() -> bool:
    try:
        return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    except (AttributeError, ValueError):  # It is None, or closed.
        return False


@contextmanager
def shown(name: str, first_step: str) -> Iterator[Report | None]:
    """Gives a function to tell of each further step, or None if nobody is watching."""
    if not _on_terminal():
        yield None
        return
    steps, start, done = [first_step], time.monotonic(), threading.Event()

    def animate() -> None:
        if done.wait(QUIET_SECONDS):
            return
        for frame in itertools.cycle("|/-\\"):
            _draw(f"{frame} tilestitch: {name}: {steps[-1]} ({time.monotonic() - start:.0f} s)")
            if done.wait(0.2):
                break
        _draw("")

    thread = threading.Thread(target=animate, daemon=True)
    thread.start()
    try:
        yield steps.append
    finally:
        done.set()
        thread.join()
