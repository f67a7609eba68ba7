"""`ts.trace`."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from tilestitch import _core
from tilestitch._front.control import printable
from tilestitch._front.source import text_at


@contextmanager
def trace(path: str | os.PathLike[str]) -> Iterator[None]:
    """Records the compiled calls that this thread makes inside a `with` block.

    The file is written when the block ends, also by an error. Open it with `tilestitch report`,
    or in Perfetto.
    """
    target = os.path.abspath(path)
    if not os.path.isdir(folder := os.path.dirname(target)):  # Said before the work, not after it.
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), folder)
    before, settings = _core.get_settings(), _core.get_settings()
    settings.begin_trace()
    _core.set_settings(settings)
    try:
        yield
    finally:
        _core.set_settings(before)
        settings.save_trace(target, lambda place: printable(text_at(place)))
