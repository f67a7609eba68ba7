"""Entries for NumPy's arithmetic, and for Tilestitch's own functions."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tilestitch import _core, _extras
from tilestitch._core import CompileError, Reduction, Ufunc, Value
from tilestitch._front.composed import sequences
from tilestitch._front.either import ufunc_operands
from tilestitch._front.numpy_arrays import nonzero
from tilestitch._front.session import current
from tilestitch._front.table import (
    FUNCTIONS,
    Group,
    axis_of,
    deliver,
    invoke,
    optional_axes,
    optional_axis,
    optional_dtype,
    require,
    values_as,
)
from tilestitch._front.traced import Traced, index_of, optional_value, value_of, values_of, wrap

elementwise = Group("Elementwise")
ufunc_methods = Group("")
reductions = Group("Reductions")
products = Group("Products")
order = Group("Order")
statistics = Group("Statistics")
extras = Group("Extras", also_constants=True)


def _add_ufunc(name: str, ufunc: Ufunc) -> None:
    operands = getattr(np, name).nin

    @elementwise(name)
    def call(*x: Any, out: Any = None, where: Any = True, dtype: Any = None) -> Any:
        if len(x) == operands + 1 and out is None:
            x, out = x[:-1], x[-1]
        if len(x) != operands:
            raise TypeError(f"np.{name} takes {operands} operands, not {len(x)}")
        target = out[0] if isinstance(out, tuple) else out
        values = ufunc_operands(x)
        if where is True or target is None:
            return _core.call(ufunc, values, optional_value(target), optional_dtype(dtype))
        result = _core.copy(value_of(target))
        _core.call(ufunc, values, result, optional_dtype(dtype))
        return deliver(_core.where(value_of(where), result, value_of(target)), target)

    if operands == 2:

        @ufunc_methods(f"{name}.outer")
        def outer(a: Any, b: Any) -> Value:
            return _core.ufunc_outer(ufunc, value_of(a), value_of(b))

        @ufunc_methods(f"{name}.at")
        def at(a: Any, indices: Any, b: Any) -> None:
            _core.update_at(ufunc, value_of(a), index_of(indices), value_of(b))


for _name, _ufunc in Ufunc.__members__.items():
    if hasattr(np, _name):
        _add_ufunc(_name, _ufunc)


@elementwise("where")
def _where(condition: Any, x: Any = None, y: Any = None) -> Any:
    if x is None and y is None:
        return nonzero(condition)
    return _core.where(value_of(condition), *ufunc_operands([x, y]))


@elementwise("clip", ".clip")
def _clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    x, *bounds = ufunc_operands([a, *(bound for bound in (low, high) if bound is not None)])
    clipped = _core.clip(
        x, None if low is None else bounds[0], None if high is None else bounds[-1]
    )
    return deliver(clipped, out)


@elementwise("divmod")
def _divmod(x1: Any, x2: Any) -> tuple[Value, ...]:
    parts = (Ufunc.floor_divide, Ufunc.remainder)
    return tuple(_core.call(part, values_of([x1, x2]), None, None) for part in parts)


@elementwise("result_type")
def _result_type(*arrays_and_dtypes: Any) -> np.dtype[Any]:
    is_value = [isinstance(x, Traced | int | float | complex) for x in arrays_and_dtypes]
    stand_ins = [
        x if value else np.dtype(x).type(0)
        for x, value in zip(arrays_and_dtypes, is_value, strict=True)
    ]
    return _core.result_type(values_of(stand_ins))


@elementwise(".item")
def _item(a: Any, *index: Any) -> Value:
    source = Traced(_core.ravel(_core.copy(a.value))) if len(index) == 1 and a.value.ndim > 1 else a
    return _core.item(value_of(source[index] if index else source))


@elementwise(".tolist")
def _to_list(a: Any) -> Any:
    if a.value.ndim and isinstance(a.length(), Traced):
        return current().call(sequences.to_list, a)
    return [_to_list(part) for part in a] if a.value.ndim else _core.item(a.value)


def _reduce(
    reduction: Reduction,
    a: Any,
    axis: Any,
    keepdims: Any,
    dtype: Any = None,
    ddof: Any = 0,
    initial: Any = None,
) -> Value:
    axes, kept, start = optional_axes(axis), bool(keepdims), optional_value(initial)
    return _core.reduce(
        reduction, value_of(a), axes, kept, optional_dtype(dtype), operator.index(ddof), start
    )


def _dtype_for(a: Any, dtype: Any, out: Any) -> Any:
    """Without a `dtype`, NumPy accumulates in one that holds both the operand and `out`."""
    if dtype is not None or out is None:
        return dtype
    return _result_type(value_of(a).dtype, value_of(out).dtype)


def _real_dtype_for(a: Any, dtype: Any, out: Any) -> Any:
    """The same for a mean or a spread, which of integers is a float64."""
    return dtype if value_of(a).dtype.kind in "biu" else _dtype_for(a, dtype, out)


def _deliver_total(total: Value, out: Any) -> Any:
    """A reduction may be stored in any dtype."""
    return deliver(total if out is None else _core.astype(total, value_of(out).dtype), out)


def _masked(a: Any, where: Any, otherwise: Any) -> Any:
    if where is True:
        return a
    x = value_of(a)
    mask = _core.broadcast_to(value_of(where), x.shape())
    return Traced(_core.where(mask, x, _core.astype(value_of(otherwise), x.dtype)))


def _accumulating(reduction: Reduction) -> Callable[..., Any]:
    def lower(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = False,
        *,
        where: Any = True,
    ) -> Any:
        if reduction is Reduction.mean:
            require("mean", "where", where is True or "a mask", True)
            real = _real_dtype_for(a, dtype, out)
            return deliver(_reduce(reduction, a, axis, keepdims, real), out)
        terms = _masked(a, where, reduction is Reduction.prod)
        total = _reduce(reduction, terms, axis, keepdims, _dtype_for(a, dtype, out))
        return _deliver_total(total, out)

    return lower


def _selecting(reduction: Reduction) -> Callable[..., Any]:
    def lower(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
        return deliver(_reduce(reduction, a, axis, keepdims), out)

    return lower


def _extreme(reduction: Reduction) -> Callable[..., Any]:
    def lower(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        if initial is None and where is not True:
            raise ValueError(f"{reduction.name} needs `initial` in order to use `where`")
        if out is not None and initial is not None:
            a = Traced(_core.astype(value_of(a), _dtype_for(a, None, out)))
        terms = _masked(a, where, initial)
        return _deliver_total(_reduce(reduction, terms, axis, keepdims, initial=initial), out)

    return lower


def _spreading(reduction: Reduction) -> Callable[..., Any]:
    def lower(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: Any = 0,
        keepdims: Any = False,
    ) -> Any:
        real = _real_dtype_for(a, dtype, out)
        return deliver(_reduce(reduction, a, axis, keepdims, real, ddof), out)

    return lower


def _scanning(scan: Callable[..., Value]) -> Callable[..., Any]:
    def lower(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        wanted = optional_dtype(_dtype_for(a, dtype, out))
        return _deliver_total(scan(value_of(a), optional_axis(axis), wanted), out)

    return lower


for _name in ("sum", "prod", "mean"):
    reductions(_name, f".{_name}")(_accumulating(Reduction[_name]))
for _name in ("argmax", "argmin", "any", "all"):
    reductions(_name, f".{_name}")(_selecting(Reduction[_name]))
reductions("max", "amax", ".max")(_extreme(Reduction.max))
reductions("min", "amin", ".min")(_extreme(Reduction.min))
reductions("var", ".var")(_spreading(Reduction.var))
reductions("std", ".std")(_spreading(Reduction.stddev))
reductions("cumsum", ".cumsum")(_scanning(_core.cumsum))
reductions("cumprod", ".cumprod")(_scanning(_core.cumprod))


def _add_first_axis_form(name: str, function: Callable[..., Any]) -> None:
    """A ufunc's method that is the function of an array, but for its default axis."""
    reductions(name)(lambda array, axis=0, **more: invoke(FUNCTIONS[function], array, axis, **more))


_FIRST_AXIS_FORMS: dict[str, Callable[..., Any]] = {
    "add.reduce": np.sum,
    "multiply.reduce": np.prod,
    "maximum.reduce": np.max,
    "minimum.reduce": np.min,
    "logical_and.reduce": np.all,
    "logical_or.reduce": np.any,
    "add.accumulate": np.cumsum,
    "multiply.accumulate": np.cumprod,
}
for _name, _function in _FIRST_AXIS_FORMS.items():
    _add_first_axis_form(_name, _function)


@reductions("maximum.accumulate")
def _running_maximum(array: Any, axis: Any = 0, *, out: Any = None) -> Any:
    return deliver(_core.accumulate(Ufunc.maximum, value_of(array), axis_of(axis)), out)


@reductions("minimum.accumulate")
def _running_minimum(array: Any, axis: Any = 0, *, out: Any = None) -> Any:
    return deliver(_core.accumulate(Ufunc.minimum, value_of(array), axis_of(axis)), out)


@products("matmul")
def _matmul(x1: Any, x2: Any, out: Any = None, *, dtype: Any = None) -> Any:
    return deliver(_core.matmul(value_of(x1), value_of(x2), optional_dtype(dtype)), out)


@products("dot", ".dot")
def _dot(a: Any, b: Any, out: Any = None) -> Any:
    return deliver(_core.dot(value_of(a), value_of(b)), out)


@products("outer")
def _outer(a: Any, b: Any, out: Any = None) -> Any:
    return deliver(_core.outer(value_of(a), value_of(b)), out)


@products("einsum")
def _einsum(
    subscripts: Any, *operands: Any, out: Any = None, dtype: Any = None, optimize: Any = False
) -> Any:
    if not isinstance(subscripts, str):
        raise CompileError('np.einsum: give the subscripts as a string, such as "ij,jk->ik"')
    if dtype is None and out is not None:
        dtype = _result_type(*(value_of(x).dtype for x in (*operands, out)))
    converts = any(value_of(x).dtype != dtype for x in operands)
    return deliver(_core.einsum(subscripts, values_as(operands, dtype if converts else None)), out)


# Every sort is stable, which each `kind` allows.


@order("sort")
def _sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Value:
    return _core.sort(value_of(a), optional_axis(axis))


@order(".sort")
def _sort_in_place(a: Traced, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> None:
    a[...] = Traced(_sort(a, axis_of(axis)))


@order("argsort", ".argsort")
def _argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Value:
    return _core.argsort(value_of(a), optional_axis(axis))


@order("searchsorted", ".searchsorted")
def _searchsorted(a: Any, v: Any, side: str = "left") -> Value:
    require("searchsorted", "side", side, "left", "right")
    return _core.searchsorted(value_of(a), value_of(v), _core.Side[side])


@statistics("cov")
def _cov(m: Any, y: Any = None, rowvar: Any = True, bias: Any = False, ddof: Any = None) -> Value:
    parts = values_of([m] if y is None else [m, y])
    rows = [part if rowvar else _core.transpose(part, None) for part in parts]
    data = rows[0] if y is None else _core.vstack(rows)
    return _core.cov(data, True, operator.index(not bias if ddof is None else ddof))


@statistics("bincount")
def _bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Value:
    return _core.bincount(value_of(x), optional_value(weights), value_of(minlength))


@statistics("histogram")
def _histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    if isinstance(bins, str):
        raise CompileError("np.histogram: give bins as a number, or as an array of edges")
    ends = None if range is None else (value_of(range[0]), value_of(range[1]))
    edges_or_count = value_of(bins) if value_of(bins).ndim else _core.item(value_of(bins))
    result = _core.histogram(value_of(a), edges_or_count, ends, optional_value(weights))
    if not density:
        return result
    counts, edges = (wrap(part) for part in result)
    widths = wrap(_core.astype((edges[1:] - edges[:-1]).value, np.dtype(float)))
    return counts / widths / wrap(_reduce(Reduction.sum, counts, None, False)), edges


def _gelu(x: Any, *, approximate: str = "none") -> Value:
    if approximate not in _core.GeluForm.__members__:
        raise ValueError(f"approximate must be 'none' or 'tanh', not {approximate!r}")
    return _core.gelu(value_of(x), _core.GeluForm[approximate])


def _rms_norm(x: Any, weight: Any = None, *, eps: Any) -> Value:
    return _core.rms_norm(value_of(x), optional_value(weight), value_of(eps))


def _layer_norm(x: Any, weight: Any = None, bias: Any = None, *, eps: Any) -> Value:
    return _core.layer_norm(
        value_of(x), optional_value(weight), optional_value(bias), value_of(eps)
    )


_EXTRAS: dict[Callable[..., Any], Callable[..., Any]] = {
    _extras.erf: lambda x: _core.call(Ufunc.erf, [value_of(x)], None, None),
    _extras.sigmoid: lambda x: _core.sigmoid(value_of(x)),
    _extras.silu: lambda x: _core.silu(value_of(x)),
    _extras.gelu: _gelu,
    _extras.softmax: lambda x, axis=-1: _core.softmax(value_of(x), axis_of(axis)),
    _extras.rms_norm: _rms_norm,
    _extras.layer_norm: _layer_norm,
    _extras.topk: lambda x, k, axis=-1: _core.topk(value_of(x), value_of(k), axis_of(axis)),
}
for _callee, _lower in _EXTRAS.items():
    extras.add(f"ts.{_callee.__name__}", _callee, _lower)
