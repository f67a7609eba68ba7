// Reductions, scans and the order of complex arrays.
#include <limits>

#include "builder/blocks.h"
#include "builder/complex.h"
#include "builder/promotion.h"

namespace tilestitch::builder {
namespace {

/// Where the greatest or the least element is, or else where a NaN is.
Value is_extreme(const Value& x, Reduction extreme, const std::optional<std::vector<int>>& axes) {
  const auto [re, im] = parts_of(x);
  const double worst =
      std::numeric_limits<double>::infinity() * (extreme == Reduction::Max ? -1 : 1);
  const Value leads = re == reduce(extreme, re, {axes, true});
  const Value wins = leads & (im == reduce(extreme, where(leads, im, worst), {axes, true}));
  return where(reduce(Reduction::Any, isnan(x), {axes, true}), isnan(x), wins);
}

/// Reduces one axis at a time, the last first. `step` keeps its axis.
Value axis_by_axis(const Value& x, const ReduceOptions& options,
                   const std::function<Value(const Value&, int)>& step) {
  State& state = state_of({x});
  const std::vector<bool> listed = listed_axes(state, options.axis, x.ndim());
  Value result = as_array(state, x);
  std::vector<int> axes;
  for (int axis = x.ndim() - 1; axis >= 0; --axis) {
    if (!listed[axis]) continue;
    result = step(result, axis);
    axes.push_back(axis);
  }
  return scalar_if_possible(copy(options.keepdims ? result : squeeze(result, axes)));
}

Value layer(const Value& x, int axis, const Value& i) {
  std::vector<Index> items(axis, Slice{});
  items.insert(items.end(), {i, Ellipsis{}});
  return subscript(x, items);
}

Value product_along(const Value& x, int axis) {
  Shape shape = x.shape();
  shape.erase(shape.begin() + axis);
  const Value total = ones(context_of(x), shape, x.dtype());
  for_each(x.shape(axis), [&](const Value& i) { assign(total, total * layer(x, axis, i)); });
  return expand_dims(total, {axis});
}

}  // namespace

Value complex_reduce(Reduction reduction, const Value& given, const ReduceOptions& options) {
  using enum Reduction;
  const ReduceOptions over{options.axis, options.keepdims};
  if (reduction == Any || reduction == All) return reduce(reduction, not_equal(given, 0), over);
  if (reduction == Var || reduction == Std) {
    ReduceOptions real = options;
    real.dtype = part_of(options.dtype.value_or(given.dtype()));
    const auto [re, im] = parts_of(given);
    const Value variance = reduce(Var, re, real) + (is_complex(given) ? reduce(Var, im, real) : im);
    return in_dtype(reduction == Std ? sqrt(variance) : variance,
                    options.dtype.value_or(*real.dtype));
  }
  const Value x = in_dtype(given, options.dtype.value_or(given.dtype()));
  if (!is_complex(x)) return reduce(reduction, x, options);
  if (reduction == Sum || reduction == Mean) {
    return by_parts(x, [&](const Value& part) { return reduce(reduction, part, over); });
  }
  if (reduction == Prod) return axis_by_axis(x, over, product_along);
  if (reduction == ArgMax || reduction == ArgMin) {
    return reduce(ArgMax, is_extreme(x, reduction == ArgMax ? Max : Min, options.axis), over);
  }
  return axis_by_axis(x, over, [&](Value lines, int axis) {
    if (options.initial) {
      Shape shape = lines.shape();
      shape[axis] = 1;
      lines = concatenate({full(context_of(x), shape, *options.initial, x.dtype()), lines}, axis);
    }
    return take_along_axis(lines, argmax(is_extreme(lines, reduction, {{axis}}), axis, true), axis);
  });
}

Value complex_running(Ufunc ufunc, const Value& x, int axis) {
  if (ufunc == Ufunc::Add)
    return by_parts(x, [&](const Value& part) { return cumsum(part, axis); });
  Value totals = astype(x, x.dtype());
  for_each(x.shape(axis) - 1, [&](const Value& i) {
    const Value next = layer(totals, axis, i + 1);
    assign(next, call(ufunc, {layer(totals, axis, i), next}));
  });
  return totals;
}

std::vector<Value> sort_keys(const Value& x) {
  if (!is_complex(x)) return {x};
  const auto [re, im] = parts_of(x);
  return {astype(isnan(re), DType::UInt8) * 2 + isnan(im), re, im};
}

}  // namespace tilestitch::builder
