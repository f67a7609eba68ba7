"""Arrays on an NVIDIA GPU, for programs that use neither PyTorch nor CuPy."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilestitch import _core, _gpu
from tilestitch._core import DeviceArray as Array

__all__ = ["Array", "array"]


def array(source: ArrayLike, device: str = "cuda") -> Array:
    """A C-ordered copy on `device`, which is "cuda" or such as "cuda:1"."""
    ordinal = _gpu.ordinal_of(device)
    if ordinal is None:
        raise ValueError('ts.cuda.array needs a device such as "cuda", not "cpu"')
    return _core.upload(np.require(source, requirements=["C", "A", "E"]), ordinal)


def _copy(source: NDArray[Any]) -> NDArray[Any]:
    """It is here because only the package's public modules can be compiled."""
    return source.copy()
