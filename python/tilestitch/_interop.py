"""The arrays of NumPy, PyTorch, CuPy and other DLPack libraries."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from tilestitch import _core

NDARRAY = _core.ArraySource(None, True)
Conversion = Callable[[object], object]

# DLPack's numbers for the host's memory, plain and pinned, and for CUDA's, plain and managed.
_ON_HOST = (1, 3)
_ON_GPU = (2, 13)

_TENSOR_OPERATIONS = (
    "__torch_dispatch__",
    "__getitem__",
    "__setitem__",
    *(name for name, part in vars(np.lib.mixins.NDArrayOperatorsMixin).items() if callable(part)),
)


def is_array(obj: object) -> bool:
    """The scalars of NumPy 2.6 export DLPack too."""
    return hasattr(type(obj), "__dlpack__") and not isinstance(obj, np.generic)


def is_tensor(obj: object) -> bool:
    return isinstance(obj, getattr(sys.modules.get("torch"), "Tensor", ()))


def _is_cupy(obj: object) -> bool:
    return isinstance(obj, getattr(sys.modules.get("cupy"), "ndarray", ()))


def conversion_for(array: Any, *, is_argument: bool) -> Conversion | None:
    """What makes results of this array's kind, if a function that reads it should return those."""
    if is_tensor(array):
        return to_tensor if is_argument or array.is_cuda else None
    return _to_cupy if _is_cupy(array) else None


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
        if problem := _subclass_problem(kind) or _tensor_problem(array):
            raise TypeError(f"{name} {problem}")
        count_write = sys.modules["torch"].autograd.graph.increment_version
        exporter = _tensor_exporter(array.is_complex())
        return _core.ArraySource(exporter, True, _torch_stream, count_write)
    if _is_cupy(array):
        return _core.ArraySource(_export_unordered, True, _cupy_stream)
    if array.__dlpack_device__()[0] not in _ON_HOST + _ON_GPU:
        raise TypeError(f"{name} is on a device that Tilestitch has no back end for")
    # JAX's arrays are immutable, but its capsules do not say so.
    return _core.ArraySource(None, not kind.__module__.startswith("jax"))


def _subclass_problem(kind: type) -> str | None:
    """A subclass of `Tensor` is read as plain memory, so it must have no operations of its own."""
    torch = sys.modules["torch"]
    if kind in (torch.Tensor, torch.nn.Parameter):
        return None
    for name in _TENSOR_OPERATIONS:
        if inspect.getattr_static(kind, name, None) is not inspect.getattr_static(
            torch.Tensor, name, None
        ):
            return f"is a {kind.__name__}, which has its own {name}; pass a plain tensor"
    return None


def _tensor_problem(tensor: Any) -> str | None:
    torch = sys.modules["torch"]
    if tensor.requires_grad and torch.is_grad_enabled():
        return (
            "requires grad, and Tilestitch computes no gradients; call under torch.no_grad(), "
            "or pass its .detach()"
        )
    forward = torch.autograd.forward_ad
    # The level is private, but testing it first spares nearly every call the unpacking.
    if getattr(forward, "_current_level", 0) >= 0 and forward.unpack_dual(tensor)[1] is not None:
        return "has a tangent, and Tilestitch computes no gradients; pass its .detach()"
    if tensor.is_nested:
        return "is a nested tensor; pass its .unbind(), or its values and offsets"
    if not (tensor.is_cpu or tensor.is_cuda):
        return f"is on the device {tensor.device}, for which there is no back end; pass its .cpu()"
    if tensor.is_neg():
        return "is a lazily negated view; pass its .resolve_neg()"
    if tensor.is_conj():
        return "is a lazily conjugated view; pass its .resolve_conj()"
    if tensor.layout is not torch.strided:
        return f"has the layout {tensor.layout}; pass its .to_dense()"
    return None


@functools.cache
def _tensor_exporter(is_complex: bool) -> Callable[[Any], object]:
    """Gives a capsule, at a fraction of the cost of `__dlpack__`. None fails the guard."""
    torch = sys.modules["torch"]
    to_dlpack, forward = torch.to_dlpack, vars(torch.autograd.forward_ad)

    def export(tensor: Any) -> object:
        # The other problems make the export fail, or show in the capsule's device.
        if (
            tensor.requires_grad
            or tensor.is_neg()
            or (is_complex and tensor.is_conj())
            or forward.get("_current_level", 0) >= 0
        ) and _tensor_problem(tensor):
            return None
        try:
            return to_dlpack(tensor)
        except (BufferError, RuntimeError):
            return None

    return export


def _export_unordered(array: Any) -> object:
    return array.__dlpack__(stream=-1)


def _torch_stream(gpu: int) -> int:
    """As Triton and Inductor ask for it: `torch.cuda.current_stream` takes microseconds."""
    return int(sys.modules["torch"]._C._cuda_getCurrentRawStream(gpu))


def _cupy_stream(gpu: int) -> int:
    return int(sys.modules["cupy"].cuda.get_current_stream(gpu).ptr)


@functools.cache
def _copier() -> Callable[[Any], Any]:
    from tilestitch._jit import jit
    from tilestitch.cuda import _copy

    return jit(_copy, dynamic=True)


def _plain(result: _core.DeviceArray) -> Any:
    return result if result._is_plain else _copier()(result)


def _to_cupy(result: object) -> object:
    if isinstance(result, _core.DeviceArray):
        return sys.modules["cupy"].from_dlpack(_plain(result))
    return result


def _gpu_tensor(result: _core.DeviceArray) -> Any:
    """Given a capsule, PyTorch skips its own, slower negotiation of the stream."""
    stream = _torch_stream(result.__dlpack_device__()[1]) or 1  # DLPack's number for the default.
    return sys.modules["torch"].from_dlpack(_plain(result).__dlpack__(stream=stream))


def to_tensor(result: object) -> object:
    """A tensor over the memory of an array. Anything else is left as it is."""
    if not isinstance(result, np.ndarray):
        if isinstance(result, _core.DeviceArray):
            return _rejoined(_gpu_tensor(result), result._base)
        return result
    # A tensor can be neither read-only nor reversed.
    if not result.flags.writeable:
        result = result.copy()
    for stride in result.strides:
        if stride < 0:
            result = result.copy()
            break
    torch = sys.modules["torch"]
    base: object = result.base
    if result.dtype.type is ml_dtypes.bfloat16:
        tensor = torch.from_numpy(result.view(np.int16)).view(torch.bfloat16)
    else:
        tensor = torch.from_numpy(result)
    return _rejoined(tensor, base) if type(base) is tuple else tensor


def _rejoined(view: Any, base: object) -> object:
    """A view of a tensor must share its version, or autograd would miss a write to either.

    The core gives such a view a `base` that is a tuple, and starts with the tensor.
    """
    if type(base) is not tuple or view.numel() == 0:
        return view
    whole = base[0].detach()
    storage = whole.untyped_storage()
    offset = view.data_ptr() - storage.data_ptr()
    if view.dtype != whole.dtype or not 0 <= offset < storage.nbytes():
        return view  # It is a copy, or the tensor has been given other memory.
    return whole.as_strided(view.shape, view.stride(), offset // view.itemsize)
