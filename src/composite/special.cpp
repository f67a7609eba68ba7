// Functions of scipy.special.
#include <numbers>

#include "composite/kit.h"

namespace tilestitch::composite {
namespace {

/// SciPy's ufuncs have float32 and float64, and compute the first in the second. Only the entropies
/// take a narrower dtype as float32.
DType special_dtype(std::string_view name, const Values& operands) {
  const DType common = result_type(operands);
  const bool is_narrow = name.ends_with("entr") && size_of(common) <= 2;
  return is_narrow || common == DType::Float32 ? DType::Float32 : DType::Float64;
}

Value in_double(const Value& x) {
  builder::require_real(x);
  return as_double(x);
}
Value times_log(const Value& x, const Value& y, const Value& logarithm) {
  return where((x == 0) & equal(y, y), 0.0, x * logarithm);
}

/// The largest of each row if that is finite, by which a sum of powers is kept in range.
Value safe_peak(const Value& x, const Axes& axes) {
  const Value peak = reduce(Reduction::Max, real_part(x), {axes, true, {}, 0, -kInfinity});
  return where(isfinite(peak), peak, 0);
}

Value log_of_sum(const Value& shifted, const Axes& axes, const Maybe& weights, bool keepdims) {
  return log(
      reduce(Reduction::Sum, weights ? *weights * exp(shifted) : exp(shifted), {axes, keepdims}));
}

}  // namespace

void define_special(const Topic& define) {
  using Unary = std::function<Value(const Value&)>;
  const std::pair<const char*, Unary> unary[] = {
      {"erf", [](const Value& x) { return erf(x); }},
      {"erfc", [](const Value& x) { return erfc(x); }},
      {"gamma", [](const Value& x) { return gamma(x); }},
      {"gammaln", [](const Value& x) { return where(x == -kInfinity, x, lgamma(x)); }},
      {"expm1", [](const Value& x) { return expm1(x); }},
      {"log1p", [](const Value& x) { return log1p(x); }},
      {"cbrt", [](const Value& x) { return cbrt(x); }},
      {"exp2", [](const Value& x) { return exp2(x); }},
      {"expit", [](const Value& x) { return 1 / (1 + exp(-x)); }},
      {"log_expit", [](const Value& x) { return minimum(x, 0) - log1p(exp(-absolute(x))); }},
      {"logit",
       [](const Value& x) {
         return where(absolute(x - 0.5) < 0.2, 2 * arctanh(2 * x - 1), log(x / (1 - x)));
       }},
      {"ndtr", [](const Value& x) { return erfc(x * (-std::numbers::sqrt2 / 2)) / 2; }},
      {"exprel",
       [](const Value& x) { return where(x == 0, 1.0, where(x == kInfinity, x, expm1(x) / x)); }},
      {"entr", [](const Value& x) { return where(x < 0, -kInfinity, times_log(-x, x, log(x))); }}};
  for (const auto& [name, formula] : unary) {
    define(std::string("scipy.special.") + name, "x",
           [name = name, formula = formula](const Value& x) {
             return scalar_of(astype(formula(in_double(x)), special_dtype(name, {x})));
           });
  }
  using Binary = std::function<Value(const Value&, const Value&)>;
  const std::pair<const char*, Binary> binary[] = {
      {"xlogy", [](const Value& x, const Value& y) { return times_log(x, y, log(y)); }},
      {"xlog1py", [](const Value& x, const Value& y) { return times_log(x, y, log1p(y)); }},
      {"rel_entr", [](const Value& x, const Value& y) {
         const Value is_outside = (x < 0) | (y < 0) | ((x > 0) & (y == 0));
         return where(isnan(x) | isnan(y), kNaN,
                      where(is_outside, kInfinity, times_log(x, y, log(x / y))));
       }}};
  for (const auto& [name, formula] : binary) {
    define(std::string("scipy.special.") + name, "x, y",
           [name = name, formula = formula](const Value& x, const Value& y) {
             return scalar_of(
                 astype(formula(in_double(x), in_double(y)), special_dtype(name, {x, y})));
           });
  }
  define("scipy.special.logsumexp", "a, axis=None, b=None, keepdims=False",
         [](const Value& a, const Axes& axes, const Maybe& weights, bool keepdims) {
           const Value x = weights ? where(*weights == 0, -kInfinity, as_real(array_of(a)))
                                   : as_real(array_of(a));
           const Value peak = safe_peak(x, axes);
           const Value logarithm = log_of_sum(x - peak, axes, weights, keepdims);
           return logarithm + reshape(peak, logarithm.shape());
         });
  define("scipy.special.softmax", "x, axis=None", [](const Value& x, const Axes& axes) {
    const Value powers = exp(x - reduce(Reduction::Max, x, {axes, true}));
    return powers / reduce(Reduction::Sum, powers, {axes, true});
  });
  define("scipy.special.log_softmax", "x, axis=None", [](const Value& x, const Axes& axes) {
    const Value shifted =
        x - (is_float(x.dtype()) ? safe_peak(x, axes) : reduce(Reduction::Max, x, {axes, true}));
    return shifted - log_of_sum(shifted, axes, {}, true);
  });
}

}  // namespace tilestitch::composite
