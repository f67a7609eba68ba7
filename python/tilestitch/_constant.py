"""`ts.constant`."""

import contextlib
import mmap
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilestitch import _core

_HUGE_PAGE = 2 << 20


def constant(array: ArrayLike, *, stream: bool = False) -> NDArray[Any]:
    """An immutable C-ordered copy, aligned for vector loads, and on huge pages if it is large.

    Args:
        array: What to copy, such as a model's weights.
        stream: Has no effect.
    """
    source = np.asarray(array)
    if not _core.is_supported(source.dtype):
        raise TypeError(f"ts.constant takes an array of numbers, not of {source.dtype}")
    alignment = _HUGE_PAGE if source.nbytes >= _HUGE_PAGE else mmap.PAGESIZE
    memory = mmap.mmap(-1, source.nbytes + alignment, flags=mmap.MAP_PRIVATE)
    if alignment == _HUGE_PAGE:
        with contextlib.suppress(OSError):  # The kernel may be built without huge pages.
            memory.madvise(mmap.MADV_HUGEPAGE)
    offset = -np.frombuffer(memory, np.uint8).ctypes.data % alignment
    np.ndarray(source.shape, source.dtype, memory, offset)[...] = source
    # NumPy refuses to make an array over a read-only buffer writable again.
    frozen = np.frombuffer(memoryview(memory).toreadonly(), source.dtype, source.size, offset)
    return frozen.reshape(source.shape)
