// Differences, integrals, convolution and interpolation of samples.
#include <numbers>

#include "builder/front_end.h"
#include "composite/kit.h"

namespace tilestitch::composite {
namespace {

Value difference(const Value& x, int axis) {
  const Value later = along(x, axis, Slice{1});
  const Value earlier = along(x, axis, Slice{{}, -1});
  return x.dtype() == DType::Bool ? later != earlier : later - earlier;
}

/// Sums of `a[i - j] * v[j]`. `leans` says that "same" starts one later if `v` is longer and `a`
/// even.
Value convolution(const Value& first, const Value& second, const std::string& mode, bool leans) {
  expect(first, "mode", mode, {"full", "same", "valid"});
  const DType dtype = result_type({array_of(first), array_of(second)});
  const Value a = with_rank(first, 1);
  const Value v = with_rank(second, 1);
  if (a.ndim() != 1 || v.ndim() != 1) fail(a, ErrorKind::Value, "a convolution takes vectors");
  const Value n = a.shape(0);
  const Value m = v.shape(0);
  require((n > 0) & (m > 0), {"an operand of a convolution is empty"});
  const Value shorter = lesser_of(n, m);
  const Value longer = greater_of(n, m);
  const Value centre = quotient(shorter - 1 + (leans ? to_int(m > n) : Value(0)), 2);
  const Value start = mode == "full" ? Value(0) : mode == "same" ? centre : shorter - 1;
  const Value count = mode == "full" ? n + m - 1 : mode == "same" ? longer : longer - shorter + 1;
  Value result = empty(context_of(a), {count}, dtype);
  // The windows slide along the longer operand, so that the work is the product of the lengths.
  const auto slide = [&](const Value& signal, const Value& taps) {
    const Value length = taps.shape(0);
    const auto windows = [&](const Value& x) {
      return builder::sliding_windows(pad(x, {{length - 1, length - 1}}), 0,
                                      length)(Slice{start, start + count});
    };
    const Value terms = multiply(windows(astype(signal, dtype)), flip(astype(taps, dtype)));
    // Zeros of the padding must not meet an infinite tap.
    const Value is_inside = windows(ones(context_of(a), signal.shape(), DType::Bool));
    assign(result, reduce(Reduction::Sum, is_inexact(dtype) ? where(is_inside, terms, 0) : terms,
                          {{{1}}, false, dtype}));
  };
  when(m <= n, [&] { slide(a, v); });
  when(m > n, [&] { slide(v, a); });
  return result;
}

Value interpolate(const Value& points, const Value& known, const Value& samples, const Maybe& left,
                  const Maybe& right) {
  if (is_complex(samples)) {
    const auto part = [&](Value Parts::*which) {
      const auto of = [&](const Maybe& end) { return end ? Maybe(parts_of(*end).*which) : end; };
      return interpolate(points, known, parts_of(samples).*which, of(left), of(right));
    };
    return complex_of({part(&Parts::re), part(&Parts::im)});
  }
  builder::require_real(points);
  const Value x = astype(array_of(points), DType::Float64);
  const Value xp = astype(array_of(known), DType::Float64);
  const Value fp = astype(array_of(samples), DType::Float64);
  if (xp.ndim() != 1 || fp.ndim() != 1)
    fail(x, ErrorKind::Value, "interp takes vectors of samples");
  require(xp.shape(0) == fp.shape(0), {"fp and xp are not of the same length"});
  require(xp.shape(0) > 0, {"array of sample points is empty"});
  const Value before = maximum(searchsorted(xp, x, Side::Right) - 1, 0);
  const Value after = minimum(before + 1, xp.shape(0) - 1);
  const Value low = fp(before);
  const Value high = fp(after);
  const Value slope = (high - low) / (xp(after) - xp(before));
  // Beside an infinite sample, only one of the two ends gives a number.
  Value y = slope * (x - xp(before)) + low;
  y = where(isnan(y), slope * (x - xp(after)) + high, y);
  y = where((isnan(y) & (low == high)) | (x == xp(before)), low, y);
  y = where(x < xp(0), left.value_or(fp(0)), where(x > xp(-1), right.value_or(fp(-1)), y));
  return scalar_of(where(isnan(x) & (xp.shape(0) > 1), x, y));
}

/// Along the first axis. `spacing` is a number, or the coordinates of the samples.
Value slopes(const Value& f, const Value& spacing, int edge_order) {
  const Value length = f.shape(0);
  require(length > edge_order, {"a gradient needs at least ", Value(edge_order + 1), " samples"});
  Value result = empty(context_of(f), f.shape(), f.dtype());
  const Value earlier = f(Slice{0, -2});
  const Value later = f(Slice{2});
  const bool is_even = spacing.ndim() == 0;
  if (!is_even) {
    if (spacing.ndim() != 1) fail(f, ErrorKind::Value, "distances must be scalars or vectors");
    require(spacing.shape(0) == length, {"the coordinates must match the length of their axis"});
  }
  const Value steps = is_even ? spacing : on_axis(difference(as_real(spacing), 0), 0, f.ndim());
  if (is_even) {
    assign(result(Slice{1, -1}), (later - earlier) / (2.0 * spacing));
  } else {
    const Value a = steps(Slice{0, -1});
    const Value b = steps(Slice{1});
    assign(result(Slice{1, -1}), -b / (a * (a + b)) * earlier +
                                     (b - a) / (a * b) * f(Slice{1, -1}) +
                                     a / (b * (a + b)) * later);
  }
  for (const int inward : {1, -1}) {
    const int edge = inward > 0 ? 0 : -1;
    const Value a = is_even ? spacing : steps(edge);
    if (edge_order == 1) {
      assign(result, {edge}, inward * (f(edge + inward) - f(edge)) / a);
      continue;
    }
    const Value b = is_even ? spacing : steps(edge + inward);
    assign(result, {edge},
           inward * (-(2 * a + b) / (a * (a + b)) * f(edge) + (a + b) / (a * b) * f(edge + inward) -
                     a / (b * (a + b)) * f(edge + 2 * inward)));
  }
  return result;
}

Object gradient(const Value& samples, const Values& spacings, const Axes& given, int edge_order) {
  const Value f = as_real(array_of(samples));
  if (edge_order != 1 && edge_order != 2) fail(f, ErrorKind::Value, "edge_order must be 1 or 2");
  std::vector<int> axes = given.value_or(std::vector<int>());
  for (int axis = 0; !given && axis < f.ndim(); ++axis) axes.push_back(axis);
  const bool is_shared = spacings.size() == 1 && spacings[0].ndim() == 0;
  if (!spacings.empty() && !is_shared && spacings.size() != axes.size()) {
    fail(f, ErrorKind::Type, "gradient takes one spacing for all axes, or one for each");
  }
  Values results;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Value spacing =
        spacings.empty() ? context_of(f).adopt(1.0) : spacings[i % spacings.size()];
    const Value turned = slopes(swapaxes(f, 0, axes[i]), spacing, edge_order);
    results.push_back(copy(swapaxes(turned, 0, axes[i])));
  }
  return results.size() == 1 ? Object(results[0]) : object_of(results);
}

}  // namespace

void define_signals(const Topic& define) {
  define("diff", "a, n=1, axis=-1, prepend=None, append=None",
         [](const Value& a, int n, int axis, const Maybe& before, const Maybe& after) {
           if (n < 0) fail(a, ErrorKind::Value, "the order of a difference must not be negative");
           Value x = array_of(a);
           if (n == 0) return x;
           Shape end = x.shape();
           end[axis_in(x, axis)] = 1;
           Values parts;
           for (const Maybe& part : {before, Maybe(x), after}) {
             if (part)
               parts.push_back(part->ndim() == 0 ? broadcast_to(array_of(*part), end) : *part);
           }
           if (parts.size() > 1) x = concatenate(parts, axis);
           for (; n > 0; --n) x = difference(x, axis);
           return x;
         });
  define("ediff1d", "ary, to_end=None, to_begin=None",
         [](const Value& a, const Maybe& end, const Maybe& begin) {
           const Value x = flat(a);
           Values parts;
           for (const Maybe& part : {begin, Maybe(x(Slice{1}) - x(Slice{{}, -1})), end}) {
             if (part) parts.push_back(astype(flat(*part), x.dtype()));
           }
           return concatenate(parts);
         });
  define("gradient", "f, *varargs, axis=None, edge_order=1", gradient);
  define(
      "trapezoid", "y, x=None, dx=1.0, axis=-1",
      [](const Value& y, const Maybe& x, const Value& dx, int axis) {
        const Value steps = !x ? dx
                            : x->ndim() == 1
                                ? on_axis(difference(*x, 0), axis_in(y, axis), y.ndim())
                                : difference(*x, axis);
        return sum(steps * (along(y, axis, Slice{1}) + along(y, axis, Slice{{}, -1})) / 2.0, axis);
      });
  define("convolve", "a, v, mode='full'",
         [](const Value& a, const Value& v, const std::string& mode) {
           return convolution(a, v, mode, false);
         });
  define("correlate", "a, v, mode='valid'",
         [](const Value& a, const Value& v, const std::string& mode) {
           return convolution(a, flip(array_of(conjugate(v))), mode, true);
         });
  define("interp", "x, xp, fp, left=None, right=None", interpolate);
  define("unwrap", "p, discont=None, axis=-1, *, period=6.283185307179586",
         [](const Value& p, const Maybe& jump, int axis, const Value& period) {
           const Value steps = difference(p, axis);
           const DType dtype = result_type({steps, period});
           const Value half = is_float(dtype) ? period / 2 : quotient(period, 2);
           Value wrapped = remainder(steps + half, period) - half;
           wrapped = where((wrapped == -half) & (steps > 0) & (2 * half == period), half, wrapped);
           const Value fixes =
               where(absolute(steps) < jump.value_or(period / 2), 0, wrapped - steps);
           Value result = astype(p, dtype);
           const Value rest = along(result, axis, Slice{1});
           assign(rest, rest + cumsum(fixes, axis));
           return result;
         });
}

}  // namespace tilestitch::composite
