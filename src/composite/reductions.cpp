// Reductions and scans that are made of others, such as those that pass over NaN.
#include "composite/kit.h"

namespace tilestitch::composite {
namespace {

Value without_nan(const Value& x, double fill) {
  return is_inexact(x.dtype()) ? where(isnan(x), number_like(x, fill), x) : x;
}

Value count_of_numbers(const Value& x, const Axes& axes, bool keepdims) {
  return reduce(Reduction::Sum, equal(x, x), {axes, keepdims});
}

Value nan_mean(const Value& a, const Axes& axes, MaybeDType dtype, bool keepdims) {
  if (!is_inexact(a.dtype())) return reduce(Reduction::Mean, a, {axes, keepdims, dtype});
  const Value total = reduce(Reduction::Sum, without_nan(a, 0), {axes, keepdims, dtype});
  return astype(total / count_of_numbers(a, axes, keepdims), total.dtype());
}

Value nan_variance(const Value& a, const Axes& axes, MaybeDType dtype, int ddof, bool keepdims) {
  if (!is_inexact(a.dtype())) return reduce(Reduction::Var, a, {axes, keepdims, dtype, ddof});
  const Value distances = where(isnan(a), 0, astype(a - nan_mean(a, axes, dtype, true), a.dtype()));
  const Value total = reduce(Reduction::Sum, squared_size(distances), {axes, keepdims, dtype});
  const Value freedom = count_of_numbers(a, axes, keepdims) - ddof;
  return scalar_of(astype(where(freedom > 0, total / freedom, kNaN), total.dtype()));
}

Value reduce_at(Reduction reduction, const Value& x, const Value& starts, int axis) {
  if (starts.ndim() != 1) fail(x, ErrorKind::Value, "reduceat takes a vector of indices");
  const Value length = x.shape(axis);
  const Value count = starts.shape(0);
  require((starts >= 0) & (starts < length), {"reduceat: an index is out of bounds for ", length},
          ErrorKind::Index);
  const Value edges = concatenate({astype(starts, DType::Int64), full(context_of(x), {1}, length)});
  Shape shape = x.shape();
  shape[axis_in(x, axis)] = count;
  const DType dtype = reduce(reduction, ones(context_of(x), {1}, x.dtype())).dtype();
  Value result = empty(context_of(x), shape, dtype);
  for_each(count, [&](const Value& i) {
    const Value first = to_int(edges(i));
    const Value part = along(x, axis, Slice{first, greater_of(to_int(edges(i + 1)), first + 1)});
    std::vector<Index> place(axis_in(x, axis), kAll);
    place.emplace_back(i);
    assign(result, place, reduce(reduction, part, {{{axis}}}));
  });
  return result;
}

void define_nan_forms(const Topic& define) {
  for (const bool is_sum : {true, false}) {
    define(is_sum ? "nansum" : "nanprod", "a, axis=None, dtype=None, *, keepdims=False",
           [=](const Value& a, const Axes& axes, MaybeDType dtype, bool keepdims) {
             return reduce(is_sum ? Reduction::Sum : Reduction::Prod,
                           without_nan(a, is_sum ? 0 : 1), {axes, keepdims, dtype});
           });
    define(is_sum ? "nancumsum" : "nancumprod", "a, axis=None, dtype=None",
           [=](const Value& a, MaybeAxis axis, MaybeDType dtype) {
             return is_sum ? cumsum(without_nan(a, 0), axis, dtype)
                           : cumprod(without_nan(a, 1), axis, dtype);
           });
  }
  for (const bool is_max : {true, false}) {
    const double worst = is_max ? -kInfinity : kInfinity;
    define(is_max ? "nanmax" : "nanmin", "a, axis=None, *, keepdims=False",
           [=](const Value& a, const Axes& axes, bool keepdims) {
             const Value best = reduce(is_max ? Reduction::Max : Reduction::Min,
                                       without_nan(a, worst), {axes, keepdims});
             if (!is_inexact(a.dtype())) return best;
             return scalar_of(where(reduce(Reduction::All, isnan(a), {axes, keepdims}),
                                    number_like(a, kNaN), best));
           });
    define(is_max ? "nanargmax" : "nanargmin", "a, axis=None, *, keepdims=False",
           [=](const Value& a, const Axes& axes, bool keepdims) {
             const Value place = reduce(is_max ? Reduction::ArgMax : Reduction::ArgMin,
                                        without_nan(a, worst), {axes, keepdims});
             require(reduce(Reduction::Any, equal(a, a), {axes}), {"All-NaN slice encountered"});
             return place;
           });
  }
  define("nanmean", "a, axis=None, dtype=None, *, keepdims=False", nan_mean);
  const std::string spread = "a, axis=None, dtype=None, *, ddof=0, keepdims=False";
  define("nanvar", spread, nan_variance);
  define("nanstd", spread,
         [](const Value& a, const Axes& axes, MaybeDType dtype, int ddof, bool keepdims) {
           return sqrt(nan_variance(a, axes, dtype, ddof, keepdims));
         });
}

}  // namespace

void define_reductions(const Topic& define) {
  define_nan_forms(define);
  define("count_nonzero", "a, axis=None, *, keepdims=False",
         [](const Value& a, const Axes& axes, bool keepdims) {
           return reduce(Reduction::Sum, not_equal(a, 0), {axes, keepdims});
         });
  define("ptp", "a, axis=None, *, keepdims=False",
         [](const Value& a, const Axes& axes, bool keepdims) {
           const Value greatest = reduce(Reduction::Max, a, {axes, keepdims});
           return greatest - reduce(Reduction::Min, a, {axes, keepdims});
         });
  for (const bool is_sum : {true, false}) {
    define(is_sum ? "cumulative_sum" : "cumulative_prod",
           "x, *, axis=None, dtype=None, include_initial=False",
           [=](const Value& a, MaybeAxis given, MaybeDType dtype, bool has_initial) {
             const Value x = with_rank(a, 1);
             if (!given && x.ndim() > 1)
               fail(x, ErrorKind::Value, "an axis is needed for more than one");
             const int axis = axis_in(x, given.value_or(0));
             const Value running = is_sum ? cumsum(x, axis, dtype) : cumprod(x, axis, dtype);
             Shape first = x.shape();
             first[axis] = 1;
             if (!has_initial) return running;
             return concatenate(
                 {full(context_of(x), first, is_sum ? 0 : 1, running.dtype()), running}, axis);
           });
  }
  for (const auto& [name, reduction] : {std::pair("add.reduceat", Reduction::Sum),
                                        {"multiply.reduceat", Reduction::Prod},
                                        {"maximum.reduceat", Reduction::Max},
                                        {"minimum.reduceat", Reduction::Min},
                                        {"logical_or.reduceat", Reduction::Any},
                                        {"logical_and.reduceat", Reduction::All}}) {
    define(name, "array, indices, axis=0",
           [reduction = reduction](const Value& x, const Value& starts, int axis) {
             return reduce_at(reduction, x, starts, axis);
           });
  }
}

}  // namespace tilestitch::composite
