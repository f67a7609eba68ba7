"""NumPy's functions that are formulas."""

import math
from typing import Any

import numpy as np

from tilestitch._core import CompileError
from tilestitch._front.composed.arrays import along
from tilestitch._front.table import Group

elementwise = Group("Elementwise")
reductions = Group("Reductions")
products = Group("Products")


@elementwise("round", "around", ".round")
def round_to(a: Any, decimals: int = 0) -> Any:
    x = np.asarray(a)[()]
    if x.dtype.kind in "iu":
        return +x if decimals >= 0 else round_to(x.astype(float), decimals).astype(x.dtype)
    scale = 10.0 ** abs(decimals)
    return np.rint(x * scale) / scale if decimals >= 0 else np.rint(x / scale) * scale


@elementwise("reciprocal")
def reciprocal(x: Any) -> Any:
    return np.divide(1, x).astype(np.result_type(x))


@elementwise("nan_to_num")
def nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    result = np.array(x)
    if result.dtype.kind == "f":
        result[x == np.inf] = np.finfo(result.dtype).max if posinf is None else posinf
        result[x == -np.inf] = np.finfo(result.dtype).min if neginf is None else neginf
        result[x != x] = nan
    return result if result.ndim else result[()]


@elementwise("isclose")
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    y = np.multiply(b, 1.0) if np.ndim(b) else b * 1.0
    return (np.abs(a - y) <= atol + rtol * abs(y)) & np.isfinite(y) | np.equal(a, y)


@reductions("allclose")
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> bool:
    return bool(np.all(isclose(a, b, rtol, atol)))


@reductions("array_equal")
def array_equal(a1: Any, a2: Any) -> bool:
    return np.shape(a1) == np.shape(a2) and bool(np.all(np.equal(a1, a2)))


@elementwise("diff")
def diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    x = np.asarray(a)
    for _ in (None,) * n:
        later, earlier = along(axis, x, slice(1, None)), along(axis, x, slice(-1))
        x = later != earlier if x.dtype == bool else later - earlier
    return x


@reductions("count_nonzero")
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(np.not_equal(a, 0), axis, keepdims=keepdims)


@reductions("ptp")
def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@reductions("linalg.norm")
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = np.asarray(x)
    sizes = np.abs(x.astype(float) if x.dtype.kind in "biu" else x)
    is_matrix = x.ndim > 1 if axis is None else isinstance(axis, tuple) and len(axis) > 1
    if ord in (None, "fro") or (not is_matrix and ord == 2):
        return np.sqrt(np.sum(sizes * sizes, axis, keepdims=keepdims))
    if is_matrix or ord in (0, -np.inf):
        raise CompileError("np.linalg.norm takes the Frobenius norm and the p-norms of vectors")
    if ord == np.inf:
        return np.max(sizes, axis, keepdims=keepdims, initial=0)
    return np.sum(sizes**ord, axis, keepdims=keepdims) ** (1 / ord)


@products("vdot")
def vdot(a: Any, b: Any) -> Any:
    return np.asarray(a).flatten() @ np.asarray(b).flatten()


@products("inner")
def inner(a: Any, b: Any) -> Any:
    return tensordot(a, b, (-1, -1))[()] if np.ndim(a) and np.ndim(b) else np.multiply(a, b)


@products("tensordot")
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if not isinstance(axes, tuple | list):
        axes = tuple(range(-axes, 0)), tuple(range(axes))
    left, right = (part if isinstance(part, tuple | list) else (part,) for part in axes)
    count = len(left)
    a, b = np.moveaxis(a, left, range(-count, 0)), np.moveaxis(b, right, range(count))
    rows, summed, columns = a.shape[: a.ndim - count], b.shape[:count], b.shape[count:]
    if a.shape[len(rows) :] != summed:
        raise ValueError(f"tensordot: the summed axes are {a.shape[len(rows) :]} and {summed}")
    m, k, n = math.prod(rows), math.prod(summed), math.prod(columns)
    return (a.reshape(m, k) @ b.reshape(k, n)).reshape(rows + columns)
