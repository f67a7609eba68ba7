"""The form in which a model holds its matrices."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from tilestitch._constant import Draft
from tilestitch._packed import GROUP
from tilestitch._packing import Bits, Packer

from ._layers import Activations, Array

_BITS: dict[str | None, Bits] = {None: None, "int8": 8, "int4": 4}


class Rows:
    """Row-major matrices, which a GPU and lookups read best. In int8, each row has a scale."""

    def __init__(self, shape: tuple[int, ...], dtype: npt.DTypeLike, bits: Bits) -> None:
        self._weight = Draft(shape, np.int8 if bits else dtype)
        self.scale = np.empty(shape[:-1], np.float32) if bits else None

    def put(self, matrix: tuple[int, ...], first: int, rows: Array) -> None:
        at: Any = (*matrix, slice(first, first + len(rows)))
        if self.scale is not None:
            rows = rows.astype(np.float32)
            self.scale[at] = np.maximum(np.abs(rows).max(axis=1) / 127, np.finfo(np.float32).tiny)
            rows = np.rint(rows / self.scale[at][:, None])
        self._weight.array[at] = rows

    def finish(self) -> Array:
        return self._weight.freeze()


@dataclass(frozen=True)
class Storage:
    packed: bool = False
    bits: Bits = None
    activations: Activations = None

    def widened(self, columns: range, count: int) -> tuple[range, range | None]:
        """The columns to store so that a rank rounds them as one process would, and the place of
        the wanted ones among them, unless that is all."""
        if not self.bits or not columns:
            return columns, None
        whole = range(count)[columns.start // GROUP * GROUP : columns.stop + -columns.stop % GROUP]
        own = range(columns.start - whole.start, columns.stop - whole.start)
        return whole, None if whole == columns else own

    def stack(self, shape: tuple[int, ...], dtype: npt.DTypeLike) -> Packer | Rows:
        return (Packer if self.packed else Rows)(shape, dtype, self.bits)


AS_READ = Storage()


def storage_for(quantize: str | None, activations: Activations, *, on_gpu: bool) -> Storage:
    if quantize not in _BITS:
        raise ValueError(f"quantize must be 'int8', 'int4' or None, not {quantize!r}")
    if activations not in (None, "bfloat16", "int8"):
        raise ValueError(f"activations must be 'bfloat16', 'int8' or None, not {activations!r}")
    if activations == "int8" and quantize is None:
        raise ValueError("int8 activations need integer weights: quantize them to int8 or int4")
    if on_gpu and (quantize == "int4" or activations == "int8"):
        raise ValueError("int4 weights and int8 activations do not run on a GPU")
    return Storage(not on_gpu, _BITS[quantize], activations)
