"""Entries for NumPy's functions that make, view and rearrange arrays."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tilestitch import _core
from tilestitch._core import CompileError, Value
from tilestitch._front.composed.arrays import repeat_each, spaced
from tilestitch._front.session import current
from tilestitch._front.table import (
    DTYPES,
    Group,
    axes_of,
    axis_of,
    deliver,
    dtype_of,
    optional_axes,
    optional_axis,
    optional_dtype,
    require,
    shape_of,
    values_as,
)
from tilestitch._front.traced import (
    Traced,
    exact_value,
    is_array,
    value_as,
    value_of,
    values_of,
    wrap,
)

views = Group("Views")
indexing = Group("Index arrays")
creation = Group("Creation", also_constants=True)
copies = Group("Creation")


def _one_or_many(given: tuple[Any, ...]) -> Any:
    """A method takes either `f((a, b))` or `f(a, b)`."""
    return given[0] if len(given) == 1 else given


def _reversed(x: Value) -> Value:
    """Its axes are, which turns C's order into Fortran's."""
    return _core.transpose(x, None)


@views("transpose", "permute_dims")
def _transpose(a: Any, axes: Any = None) -> Value:
    return _core.transpose(value_of(a), optional_axes(axes))


@views(".transpose")
def _transpose_method(a: Any, *axes: Any) -> Value:
    return _transpose(a, _one_or_many(axes) if axes else None)


@views("swapaxes", ".swapaxes")
def _swapaxes(a: Any, axis1: Any, axis2: Any) -> Value:
    return _core.swapaxes(value_of(a), axis_of(axis1), axis_of(axis2))


@views("moveaxis")
def _moveaxis(a: Any, source: Any, destination: Any) -> Value:
    x = value_of(a)
    sources, places = (
        normalize_axis_tuple(axes_of(axes), x.ndim) for axes in (source, destination)
    )
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for place, axis in sorted(zip(places, sources, strict=True)):
        order.insert(place, axis)
    return _core.transpose(x, order)


@views("reshape")
def _reshape(a: Any, shape: Any, order: str = "C") -> Value:
    require("reshape", "order", order, "C", "F")
    if order == "F":
        return _reversed(_core.reshape(_reversed(value_of(a)), shape_of(shape)[::-1]))
    return _core.reshape(value_of(a), shape_of(shape))


@views(".reshape")
def _reshape_method(a: Any, *shape: Any, order: str = "C") -> Value:
    return _reshape(a, _one_or_many(shape), order)


@views("ravel", ".ravel")
def _ravel(a: Any, order: str = "C") -> Value:
    require("ravel", "order", order, "C", "F")
    return _core.ravel(value_of(a) if order == "C" else _reversed(value_of(a)))


@views("squeeze", ".squeeze")
def _squeeze(a: Any, axis: Any = None) -> Value:
    return _core.squeeze(value_of(a), optional_axes(axis))


@views("expand_dims")
def _expand_dims(a: Any, axis: Any) -> Value:
    return _core.expand_dims(value_of(a), axes_of(axis))


@views("broadcast_to")
def _broadcast_to(array: Any, shape: Any) -> Value:
    return _core.broadcast_to(value_of(array), shape_of(shape))


@views("lib.stride_tricks.sliding_window_view")
def _sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Value:
    windows, lengths = value_of(x), shape_of(window_shape)
    axes = range(windows.ndim) if axis is None else axes_of(axis)
    if len(axes) != len(lengths):
        raise ValueError(f"window_shape has {len(lengths)} lengths, for {len(axes)} axes")
    own = normalize_axis_tuple(axes, windows.ndim, allow_duplicate=True)
    for along, length in zip(own, lengths, strict=True):
        windows = _core.sliding_windows(windows, along, length)
    return windows


@views("flip")
def _flip(m: Any, axis: Any = None) -> Value:
    return _core.flip(value_of(m), optional_axes(axis))


@views("split")
def _split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Value]:
    if isinstance(indices_or_sections, list | tuple) or is_array(indices_or_sections):
        return _core.split_at(value_of(ary), values_of(indices_or_sections), axis_of(axis))
    return _core.split(value_of(ary), operator.index(indices_or_sections), axis_of(axis))


@views(".view")
def _view(a: Any, dtype: Any = None) -> Value:
    x = value_of(a)
    return _core.view(x, x.dtype if dtype is None else dtype_of(dtype))


def _diagonal(a: Any, offset: Any) -> Value:
    if value_of(offset).dtype.kind not in "biu":
        raise TypeError(f"the offset of a diagonal is a {value_of(offset).dtype}, not an integer")
    x, k = Traced(value_of(a)), _core.to_int(value_of(offset))
    if x.value.ndim < 2:
        raise ValueError(f"a diagonal needs two axes, but {x.label} has {x.value.ndim}")
    below, above = (wrap(_core.greater_of(value_of(n), value_of(0))) for n in (-wrap(k), wrap(k)))
    return _core.diagonal(x[below:, above:].value)


@copies("diag")
def _diag(v: Any, k: Any = 0) -> Any:
    if value_of(v).ndim not in (1, 2):
        raise ValueError(f"np.diag needs one or two axes, not {value_of(v).ndim}")
    return (
        _diagonal(v, k)
        if value_of(v).ndim == 2
        else current().call(np.diagflat, Traced(value_of(v)), k)
    )


@Group("Reductions")("trace", ".trace")
def _trace(a: Any, offset: Any = 0) -> Value:
    return _core.reduce(_core.Reduction.sum, _diagonal(a, offset), [-1], False, None, 0, None)


@views("isscalar")
def _is_scalar(element: Any) -> bool:
    return isinstance(element, Traced) and not element.is_array


@views("shape")
def _shape(a: Any) -> tuple[Value, ...]:
    return tuple(value_of(a).shape())


@views("ndim")
def _ndim(a: Any) -> int:
    return value_of(a).ndim


@views("size")
def _size(a: Any) -> Value:
    return value_of(a).size()


@indexing("take", ".take")
def _take(a: Any, indices: Any, axis: Any = None, out: Any = None) -> Any:
    return deliver(_core.take(value_of(a), value_of(indices), optional_axis(axis)), out)


@indexing("take_along_axis")
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Value:
    return _core.take_along_axis(value_of(arr), value_of(indices), optional_axis(axis))


@indexing("flatnonzero")
def _flatnonzero(a: Any) -> Value:
    return _core.flatnonzero(value_of(a))


@indexing("nonzero", ".nonzero")
def nonzero(a: Any) -> tuple[Value, ...]:
    return tuple(_core.nonzero(value_of(a)))


def _like(prototype: Any, dtype: Any, shape: Any) -> tuple[list[Value], np.dtype[Any]]:
    x = value_of(prototype)
    lengths = x.shape() if shape is None else shape_of(shape)
    return lengths, x.dtype if dtype is None else dtype_of(dtype)


def _in_order(new: Value, prototype: Any, order: str = "K") -> Value:
    """Notes whether NumPy would lay a new array out like another."""
    like = value_of(prototype)
    return _core.ordered_like(new, [like] if order == "K" and like.ndim == new.ndim else [])


def _add_filled(name: str, make: Callable[..., Value]) -> None:
    @creation(name)
    def new(shape: Any, dtype: Any = None, order: str = "C") -> Value:
        require(name, "order", order, "C", "F")
        if order == "F":
            return _reversed(make(current().flow, shape_of(shape)[::-1], dtype_of(dtype)))
        return make(current().flow, shape_of(shape), dtype_of(dtype))

    @creation(f"{name}_like")
    def like(a: Any, dtype: Any = None, order: str = "K", *, shape: Any = None) -> Value:
        require(f"{name}_like", "order", order, "C", "K")
        return _in_order(make(current().flow, *_like(a, dtype, shape)), a, order)


_add_filled("empty", _core.empty)
_add_filled("zeros", _core.zeros)
_add_filled("ones", _core.ones)


@creation("ndarray")
def _ndarray(shape: Any, dtype: Any = None) -> Value:
    return _core.empty(current().flow, shape_of(shape), dtype_of(dtype))


@creation("full")
def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Value:
    return _core.full(current().flow, shape_of(shape), value_of(fill_value), optional_dtype(dtype))


@creation("full_like")
def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Value:
    lengths, result_dtype = _like(a, dtype, shape)
    return _in_order(_core.full(current().flow, lengths, value_of(fill_value), result_dtype), a)


@creation("arange")
def _arange(start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None) -> Value:
    if stop is None:
        start, stop = None, start
    bounds = (0 if start is None else start, stop, 1 if step is None else step)
    first, last, by = map(exact_value, bounds)
    return _core.arange(current().flow, first, last, by, optional_dtype(dtype))


@copies("linspace")
def _linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    retstep: Any = False,
    dtype: Any = None,
) -> Any:
    first, last, count = values_of([start, stop, num])
    if first.ndim or last.ndim or retstep:
        return current().inlined(spaced)(wrap(first), wrap(last), num, endpoint, retstep, dtype)
    return _core.linspace(current().flow, first, last, count, bool(endpoint), optional_dtype(dtype))


@creation("eye")
def _eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Value:
    rows, columns, diagonal = values_of([N, N if M is None else M, k])
    return _core.eye(current().flow, rows, columns, diagonal, dtype_of(dtype))


@creation("identity")
def _identity(n: Any, dtype: Any = None) -> Value:
    return _eye(n, dtype=dtype)


@copies("copy")
def _copy(a: Any, order: str = "K") -> Value:
    require("copy", "order", order, "C", "F", "K")
    x = value_of(a)
    if order == "F":
        return _reversed(_core.copy(_reversed(x)))
    return _in_order(_core.copy(x), Traced(x), order)


@copies(".copy")
def _copy_method(a: Traced, order: str = "C") -> Any:
    return _copy(a, order) if a.is_array else a


@copies(".flatten")
def _flatten(a: Any, order: str = "C") -> Value:
    return _ravel(wrap(_copy(a, order)), order)


@copies("astype", ".astype")
def _astype(x: Any, dtype: Any, order: str = "K", *, copy: Any = True) -> Value:
    require("astype", "order", order, "K", *(["C"] if copy else []))
    value, wanted = value_of(x), dtype_of(dtype)
    if not copy and value.dtype == wanted:
        return value
    return _in_order(_core.astype(value, wanted), Traced(value), order)


def _asarray(a: Any, dtype: Any = None) -> Value:
    x = value_of(a) if dtype is None else value_as(a, dtype_of(dtype))
    converted = x if dtype is None or x.dtype == dtype else _core.astype(x, dtype_of(dtype))
    return converted if converted.kind is _core.Kind.Array else _core.copy(converted)


@copies("array")
def _array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: str = "K", ndmin: Any = 0
) -> Value:
    require("np.array", "order", order, "K", *(["C", "F"] if copy else []))
    x = _asarray(object, dtype)
    if copy is False and not (is_array(object) and object.value.dtype == x.dtype):
        raise ValueError("np.array: a copy cannot be avoided here; leave out copy=False")
    x = _copy(Traced(x), order) if copy else x
    return _core.expand_dims(x, list(range(ndmin - x.ndim))) if ndmin > x.ndim else x


@copies("asarray", "asanyarray")
def _as_array_like(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Value:
    require("np.asarray", "order", order, None, "K", "C", "F")
    x = _array(a, dtype, copy=copy)
    if order in (None, "K") or x.ndim == 0:
        return x
    return _core.ascontiguousarray(x) if order == "C" else _asfortranarray(Traced(x))


@copies("asfortranarray")
def _asfortranarray(a: Any, dtype: Any = None) -> Value:
    return _reversed(_core.ascontiguousarray(_reversed(_asarray(a, dtype))))


@views("from_dlpack")
def _from_dlpack(x: Any, *, copy: Any = None) -> Value:
    return _array(x, copy=copy)


@views("frombuffer")
def _frombuffer(buffer: Any, dtype: Any = float) -> Value:
    return _core.view(_core.ravel(value_of(buffer)), dtype_of(dtype))


@views(".to_device")
def _to_device(a: Any, device: Any) -> Any:
    require("to_device", "device", device, "cpu")
    return a


@views(".__array_namespace__")
def _namespace(a: Any, *, api_version: Any = None) -> Any:
    return np


@views("iterable")
def _is_iterable(y: Any) -> bool:
    return not isinstance(y, Traced) or y.value.ndim > 0


@copies("ascontiguousarray")
def _ascontiguousarray(a: Any, dtype: Any = None) -> Value:
    return _core.ascontiguousarray(_asarray(a, dtype))


def _add_constructor(dtype: np.dtype[Any]) -> None:
    package = dtype.type.__module__.replace("numpy", "np")

    def construct(x: Any) -> Value:
        """Of an array, it is `np.asarray`."""
        value = value_as(x, dtype)
        if value.ndim:
            return _asarray(Traced(value), dtype)
        return _core.astype(_core.subscript(value, []) if is_array(x) else value, dtype)

    copies.add(f"{package}.{dtype}", dtype.type, construct)


for _dtype in DTYPES:
    _add_constructor(_dtype)


def _joined(arrays: Any, dtype: Any, out: Any) -> list[Value]:
    """Each part goes straight to the dtype of the result."""
    if dtype is not None and out is not None:
        raise TypeError("give either `out` or `dtype`, and not both")
    return values_as(arrays, dtype if out is None else value_of(out).dtype)


@copies("concatenate")
def _concatenate(arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None) -> Any:
    return deliver(_core.concatenate(_joined(arrays, dtype, out), optional_axis(axis)), out)


@copies("stack")
def _stack(arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None) -> Any:
    return deliver(_core.stack(_joined(arrays, dtype, out), axis_of(axis)), out)


@copies("hstack")
def _hstack(tup: Any) -> Value:
    return _core.hstack(values_of(tup))


@copies("vstack", *["row_stack"] * hasattr(np, "row_stack"))
def _vstack(tup: Any) -> Value:
    return _core.vstack(values_of(tup))


@copies("repeat", ".repeat")
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    if value_of(repeats).ndim:
        return current().inlined(repeat_each)(a, repeats, axis)
    return _core.repeat(value_of(a), value_of(repeats), optional_axis(axis))


@copies("tril")
def _tril(m: Any, k: Any = 0) -> Value:
    return _core.tril(value_of(m), value_of(k))


@copies("triu")
def _triu(m: Any, k: Any = 0) -> Value:
    return _core.triu(value_of(m), value_of(k))


def _pair(widths: Any) -> tuple[Value, Value]:
    ends = values_of(widths if isinstance(widths, list | tuple) else [widths])
    if len(ends) not in (1, 2) or any(end.ndim for end in ends):
        raise CompileError("np.pad: give pad_width as an integer, a pair, or a pair for each axis")
    return ends[0], ends[-1]


@copies("pad")
def _pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Value:
    require("np.pad", "mode", mode, *_core.PadMode.__members__)
    fill = value_of(constant_values)
    if fill.ndim:
        raise CompileError("np.pad: constant_values must be one number")
    nested = isinstance(pad_width, list | tuple) and isinstance(pad_width[0], list | tuple)
    widths = [_pair(pair) for pair in (pad_width if nested else [pad_width])]
    return _core.pad(value_of(array), widths, _core.PadMode[mode], fill)


@copies("copyto")
def _copy_to(dst: Any, src: Any, *, where: Any = True) -> None:
    source = value_of(src)
    if source.kind is _core.Kind.Weak:
        source = _core.astype(source, _core.result_type(values_of([dst, src])))
    if where is not True:
        source = _core.where(value_of(where), source, value_of(dst))
    _core.assign_result(value_of(dst), source)


@copies(".fill")
def _fill(a: Traced, value: Any) -> None:
    a[...] = value
