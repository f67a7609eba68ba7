"""What shows how an array lies in memory: `.flags`, and the order of `np.nditer`."""

from collections.abc import Sequence
from typing import Any

from tilestitch import _core
from tilestitch._core import CompileError, ErrorKind, Value
from tilestitch._front.session import current
from tilestitch._front.table import ATTRIBUTES, StandIn
from tilestitch._front.traced import wrap


def is_packed(array: Value, strides: Sequence[Value], order: str) -> Any:
    """Whether it has no gaps, in the order "C" or "F"."""
    axes = list(zip(array.shape(), strides, strict=True))
    holds: Any = True
    step: Any = array.dtype.itemsize
    for length, stride in axes[::-1] if order == "C" else axes:
        holds = holds & ((wrap(stride) == step) | (wrap(length) == 1))
        step = step * wrap(length)
    return holds | (wrap(array.size()) == 0)


def require_rows_in_order(array: Value) -> None:
    """Checks that NumPy's order "K" is "C" for it."""
    holds: Any = True
    outer: Any = 2**62
    for length, stride in zip(array.shape(), _core.strides_in_numpy(array), strict=True):
        counts = (wrap(length) > 1) & (wrap(stride) != 0)
        holds = holds & ((counts == 0) | ((wrap(stride) > 0) & (wrap(stride) <= outer)))
        outer = outer + counts * (wrap(stride) - outer)
    message = ['nditer: the array is reversed or transposed in memory; pass order="C" or "F"']
    current().control.check(holds | (wrap(array.size()) == 0), ErrorKind.ValueError, message)


class Flags(StandIn):
    def __init__(self, array: Value) -> None:
        self._array = array

    def attribute(self, name: str) -> Any:
        if name not in ("contiguous", "c_contiguous", "f_contiguous"):
            raise CompileError(f".flags.{name} is not supported; only those of contiguity are")
        order = "F" if name == "f_contiguous" else "C"
        return is_packed(self._array, _core.strides_in_numpy(self._array), order)


ATTRIBUTES["flags"] = Flags
