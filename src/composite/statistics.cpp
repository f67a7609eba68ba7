// Quantiles, weighted means and correlation.
#include "composite/kit.h"

namespace tilestitch::composite {
namespace {

/// Sorted rows, with how many of their elements count.
struct Ranked {
  Ranked(const Value& x, const Axes& axes, bool skips_nan)
      : input(x, axes), sorted(sort(input.rows)), count(sorted.shape(-1)) {
    if (!is_inexact(x.dtype())) return;
    // With any NaN, none counts, unless they are skipped.
    const Value numbers = sum(equal(sorted, sorted), -1, true);
    count = skips_nan ? numbers : where(numbers == count, numbers, 0);
  }

  /// `ranks` has an axis of its own in place of the sorted one. A row in which none counts gives
  /// NaN.
  Value at(const Value& ranks) const {
    Shape shape = sorted.shape();
    shape.back() = ranks.shape(-1);
    const Value places = broadcast_to(astype(ranks, DType::Int64), shape);
    if (!is_inexact(sorted.dtype())) return take_along_axis(sorted, places);
    shape.back() = 1;
    const Value missing = full(context_of(sorted), shape, kNaN, sorted.dtype());
    return take_along_axis(concatenate({sorted, missing}, -1), where(count > 0, places, -1));
  }

  Reducing input;
  Value sorted, count;
};

Value median(const Value& a, const Axes& axes, bool keepdims, bool skips_nan) {
  const Ranked ranked(as_real(array_of(a)), axes, skips_nan);
  const Value middles =
      ranked.at(floor_divide(ranked.count - 1 + indices_to(context_of(a).adopt(2)), 2));
  const Value is_odd = remainder(ranked.count, 2) == 1;
  const Value result = where(is_odd, middles(Ellipsis{}, Slice{0, 1}), mean(middles, -1, true));
  return ranked.input.finish(result(Ellipsis{}, 0), keepdims);
}

Value quantile(const Value& a, const Value& q, const Axes& axes, const std::string& method,
               bool keepdims, bool skips_nan) {
  expect(a, "method", method, {"linear", "lower", "higher", "nearest", "midpoint"});
  builder::require_real(a);
  require((q >= 0) & (q <= 1), {"a quantile must be from 0 to 1, and a percentile from 0 to 100"});
  const bool blends = (method == "linear" && is_float(q.dtype())) || method == "midpoint";
  const Ranked ranked(blends ? as_real(array_of(a)) : array_of(a), axes, skips_nan);
  const Value place = (ranked.count - 1) * astype(flat(q), DType::Float64);
  Value result = ranked.at(method == "higher"    ? ceil(place)
                           : method == "nearest" ? rint(place)
                                                 : floor(place));
  if (blends) {
    const Value high = ranked.at(minimum(floor(place) + 1, ranked.count - 1));
    const Value fraction =
        method == "linear" ? place - floor(place) : (ceil(place) - floor(place)) / 2;
    const Value share = astype(fraction, result_type({result, q}));
    const Value gap = high - result;
    result = where(share >= 0.5, high - gap * (1 - share), result + gap * share);
  }
  Shape shape = q.shape();
  for (int axis = 0; axis + 1 < result.ndim(); ++axis) shape.push_back(result.shape(axis));
  return ranked.input.finish(reshape(copy(moveaxis(result, -1, 0)), shape), keepdims, q.ndim());
}

Object average(const Value& a, const Axes& axes, const Maybe& weights, bool returns_total,
               bool keepdims) {
  const Value x = array_of(a);
  Value result = reduce(Reduction::Mean, x, {axes, keepdims});
  Value total = astype(product_of(x, {Reducing(x, axes).rows.shape(-1)}), result.dtype());
  if (weights) {
    Value w = array_of(*weights);
    if (w.ndim() != x.ndim()) {
      if (!axes || axes->size() != 1 || w.ndim() != 1) {
        fail(x, ErrorKind::Type,
             "average: weights of another shape need one axis, and to be a vector");
      }
      require(w.shape(0) == x.shape(axes->front()), {"average: the weights do not match the axis"});
      w = on_axis(w, axis_in(x, axes->front()), x.ndim());
    }
    const DType dtype = result_type({as_real(x), w});
    total = reduce(Reduction::Sum, w, {axes, keepdims, dtype});
    require(total != 0, {"Weights sum to zero, can't be normalized"}, ErrorKind::ZeroDivision);
    result = reduce(Reduction::Sum, astype(x, dtype) * astype(w, dtype), {axes, keepdims}) / total;
  }
  if (!returns_total) return result;
  return object_of(Values{result, scalar_of(copy(broadcast_to(array_of(total), result.shape())))});
}

std::optional<std::pair<Value, Value>> range_in(const Value& x, const Object& given) {
  if (given.held.index() == 0) return std::nullopt;
  const auto ends = converted<Values>(context_of(x), given);
  if (ends.size() != 2) fail(x, ErrorKind::Value, "the range of a histogram is a pair");
  return std::pair(ends[0], ends[1]);
}

Values histogram_of_pairs(const Value& x, const Value& y, const Object& bins, const Object& ranges,
                          bool is_density, const Maybe& weights) {
  const auto for_axis = [](const Object& both, int axis) {
    const auto* items = std::get_if<Object::Sequence>(&both.held);
    return items != nullptr && items->size() == 2 ? (*items)[axis] : both;
  };
  require(x.size() == y.size(), {"x and y must have the same length."});
  const Value both = stack({x, y});
  Values edges;
  std::vector<Index> places;
  Shape shape;
  for (const int axis : {0, 1}) {
    const auto range = range_in(x, for_axis(ranges, axis));
    const Value samples = astype(both(axis), range ? DType::Float64 : both.dtype());
    const Value own = converted<Value>(context_of(x), for_axis(bins, axis));
    const Value& ends = edges.emplace_back(histogram(samples, own, range).second);
    places.emplace_back(searchsorted(ends, samples, Side::Right) - (samples == ends(-1)));
    shape.push_back(ends.shape(0) + 1);  // What lies outside has a bin at each end.
  }
  const Value all = zeros(context_of(x), shape);
  update_at(Ufunc::Add, all, places, weights.value_or(1.0));
  Value counts = copy(all(Slice{1, -1}, Slice{1, -1}));
  if (is_density)
    counts = counts / outer(use("np.diff", {edges[0]}), use("np.diff", {edges[1]})) / sum(counts);
  return {counts, edges[0], edges[1]};
}

}  // namespace

void define_statistics(const Topic& define) {
  for (const bool skips_nan : {false, true}) {
    const std::string prefix = skips_nan ? "nan" : "";
    define(prefix + "median", "a, axis=None, *, keepdims=False",
           [=](const Value& a, const Axes& axes, bool keepdims) {
             return median(a, axes, keepdims, skips_nan);
           });
    for (const int whole : {1, 100}) {
      define(prefix + (whole == 1 ? "quantile" : "percentile"),
             "a, q, axis=None, *, method='linear', keepdims=False",
             [=](const Value& a, const Value& q, const Axes& axes, const std::string& method,
                 bool keepdims) {
               return quantile(a, whole == 1 ? q : q / whole, axes, method, keepdims, skips_nan);
             });
    }
  }
  define("average", "a, axis=None, weights=None, returned=False, *, keepdims=False", average);
  define("corrcoef", "x, y=None, rowvar=True", [](const Value& x, const Maybe& y, bool by_rows) {
    const auto rows = [&](const Value& part) { return by_rows ? part : transpose(part); };
    const Value c = cov(y ? vstack({rows(x), rows(*y)}) : rows(x));
    if (c.ndim() == 0) return c / c;
    const Value spreads = sqrt(real_part(use("np.diagonal", {c})));
    const auto scaled = [&](const Value& part) {
      return clip(part / spreads(kAll, NewAxis{}) / spreads, -1, 1);
    };
    return is_complex(c) ? by_parts(c, scaled) : scaled(c);
  });
  define("histogram2d", "x, y, bins=10, range=None, density=None, weights=None",
         histogram_of_pairs);
  define("histogram_bin_edges", "a, bins=10, range=None",
         [](const Value& x, const Value& bins, const Object& range) {
           return histogram(x, bins, range_in(x, range)).second;
         });
  define("digitize", "x, bins, right=False", [](const Value& x, const Value& bins, bool right) {
    if (bins.ndim() != 1) fail(x, ErrorKind::Value, "digitize takes a vector of bins");
    const Value later = bins(Slice{1});
    const Value earlier = bins(Slice{0, -1});
    const Value rises = logical_not(any(later < earlier));
    require(rises | logical_not(any(later > earlier)),
            {"bins must be monotonically increasing or decreasing"});
    const Value place =
        searchsorted(where(rises, bins, flip(bins)), x, right ? Side::Left : Side::Right);
    return scalar_of(where(rises, place, bins.shape(0) - place));
  });
}

}  // namespace tilestitch::composite
