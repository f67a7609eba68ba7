"""The arrays of NumPy, PyTorch and other DLPack libraries."""

import sys
from typing import Any

import ml_dtypes
import numpy as np

from tilestitch import _core

NDARRAY = _core.ArraySource(None, True)
_DLPACK_CPU = 1


def is_array(obj: object) -> bool:
    return hasattr(type(obj), "__dlpack__")


def is_tensor(obj: object) -> bool:
    return isinstance(obj, getattr(sys.modules.get("torch"), "Tensor", ()))


def source_of(array: Any, name: str) -> _core.ArraySource:
    """How the core reads arrays of this type. Raises TypeError for one that it must not."""
    kind = type(array)
    if isinstance(array, np.ndarray):
        if kind not in (np.ndarray, np.memmap):
            raise TypeError(
                f"{name} is a {kind.__name__}, whose operations are not ndarray's; "
                f"pass np.asarray({name})"
            )
        return NDARRAY
    if is_tensor(array):
        if problem := _tensor_problem(array):
            raise TypeError(f"{name} {problem}")
        return _core.ArraySource(_export_tensor, True)
    if array.__dlpack_device__()[0] != _DLPACK_CPU:
        raise TypeError(f"{name} is on a device that Tilestitch has no back end for")
    # JAX's arrays are immutable, but its capsules do not say so.
    return _core.ArraySource(None, not kind.__module__.startswith("jax"))


def _tensor_problem(tensor: Any) -> str | None:
    if tensor.requires_grad:
        return "requires grad, and Tilestitch computes no gradients; pass its .detach()"
    if not tensor.is_cpu:
        return f"is on the device {tensor.device}, for which there is no back end; pass its .cpu()"
    if tensor.is_neg():
        return "is a lazily negated view; pass its .resolve_neg()"
    if tensor.layout is not sys.modules["torch"].strided:
        return f"has the layout {tensor.layout}; pass its .to_dense()"
    return None


def _export_tensor(tensor: Any) -> object:
    """A capsule, at a fraction of the cost of `__dlpack__`. None fails the guard."""
    return None if _tensor_problem(tensor) else sys.modules["torch"].to_dlpack(tensor)


def to_tensor(result: object) -> object:
    """A tensor over the memory of an ndarray. Anything else is left as it is."""
    if not isinstance(result, np.ndarray):
        return result
    torch = sys.modules["torch"]
    # A tensor can be neither reversed nor read-only.
    if not result.flags.writeable or min(result.strides, default=0) < 0:
        result = result.copy()
    if result.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(result.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(result)
