"""The functions that Tilestitch adds to NumPy's, as they run on plain arrays.

They mean what PyTorch's do, compute half precision in float32, and return the input's dtype.
"""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def unroll(*bounds: int) -> range:
    """Like `range`, but a jitted loop over it is unrolled, and its variable is a constant."""
    return range(*bounds)


def _widened(x: ArrayLike) -> tuple[Array, np.dtype[Any]]:
    """The array in the dtype to compute in, and the dtype of the result."""
    array = np.asarray(x)
    dtype = np.result_type(array, np.float16) if array.dtype.kind in "biu" else array.dtype
    return array.astype(np.float64 if dtype == np.float64 else np.float32, copy=False), dtype


def _erf(x: Array) -> Array:
    return np.asarray(np.frompyfunc(math.erf, 1, 1)(x), x.dtype)[()]


def _sigmoid(x: Array) -> Array:
    with np.errstate(over="ignore"):
        result: Array = 1 / (1 + np.exp(-x))
    return result


def erf(x: ArrayLike) -> Array:
    """The error function."""
    wide, dtype = _widened(x)
    return _erf(wide).astype(dtype)


def sigmoid(x: ArrayLike) -> Array:
    """1 / (1 + exp(-x))."""
    wide, dtype = _widened(x)
    return _sigmoid(wide).astype(dtype)


def silu(x: ArrayLike) -> Array:
    """x * sigmoid(x)."""
    wide, dtype = _widened(x)
    result: Array = wide * _sigmoid(wide)
    return result.astype(dtype)


def gelu(x: ArrayLike, *, approximate: Literal["none", "tanh"] = "none") -> Array:
    """x times the normal distribution function of x, or its approximation by tanh."""
    wide, dtype = _widened(x)
    if approximate == "none":
        step = _erf(wide * math.sqrt(0.5))
    elif approximate == "tanh":
        step = np.tanh(math.sqrt(2 / math.pi) * (wide + 0.044715 * wide * wide * wide))
    else:
        raise ValueError(f"approximate must be 'none' or 'tanh', not {approximate!r}")
    result: Array = 0.5 * wide * (1 + step)
    return result.astype(dtype)


def softmax(x: ArrayLike, axis: int = -1) -> Array:
    """exp(x), scaled to sum to 1 along an axis."""
    wide, dtype = _widened(x)
    powers = np.exp(wide - wide.max(axis, keepdims=True, initial=-np.inf))
    result: Array = powers / powers.sum(axis, keepdims=True)
    return result.astype(dtype)


def _normalised(x: Array, weight: ArrayLike | None, eps: float) -> Array:
    result: Array = x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + x.dtype.type(eps))
    return result if weight is None else result * np.asarray(weight, x.dtype)


def rms_norm(x: ArrayLike, weight: ArrayLike | None = None, *, eps: float) -> Array:
    """x / sqrt(mean(x * x) + eps) * weight, along the last axis."""
    wide, dtype = _widened(x)
    return _normalised(wide, weight, eps).astype(dtype)


def layer_norm(
    x: ArrayLike, weight: ArrayLike | None = None, bias: ArrayLike | None = None, *, eps: float
) -> Array:
    """(x - mean(x)) / sqrt(var(x) + eps) * weight + bias, along the last axis."""
    wide, dtype = _widened(x)
    result = _normalised(wide - wide.mean(axis=-1, keepdims=True), weight, eps)
    return (result if bias is None else result + np.asarray(bias, wide.dtype)).astype(dtype)


def topk(x: ArrayLike, k: int, axis: int = -1) -> tuple[Array, NDArray[np.int64]]:
    """The k largest values along an axis, descending, and their indices.

    The lowest index comes first on ties, and NaN is the largest value.
    """
    array = np.asarray(x)
    keys = array.astype(np.float32) if array.dtype.name == "bfloat16" else array
    backwards = np.flip(np.argsort(np.flip(keys, axis), axis, kind="stable"), axis)
    length = array.shape[axis]
    if not 0 <= k <= length:
        raise ValueError(f"topk: k is {k}, but the axis has {length} elements")
    indices = length - 1 - np.take(backwards, np.arange(k), axis).astype(np.int64)
    return np.take_along_axis(array, indices, axis), indices
