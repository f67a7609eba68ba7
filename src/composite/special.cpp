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
  return where((x == 0) & equal(y, y) & ~isfinite(logarithm), 0.0, x * logarithm);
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

/// The modified Bessel function of order 0, over `exp(abs(x))`. Its power series has only positive
/// terms, and beyond 20 its asymptotic series is exact to the last bit.
Value scaled_bessel(const Value& signed_x) {
  constexpr double kFar = 20;
  constexpr int kTerms = 40;
  const Value x = array_of(absolute(signed_x));
  const Value is_near = x < kFar;
  const Value total = ones(context_of(x), x.shape());
  for_each(context_of(x).adopt(kTerms), [&](const Value& step) {
    const Value k = to_float(kTerms - step);
    assign(total, 1 + total * where(is_near, square(x / (2 * k)), square(2 * k - 1) / (8 * k * x)));
  });
  return where(is_near, total * exp(-x), total / sqrt(2 * std::numbers::pi * x));
}

Value digamma(const Value& x) {
  constexpr int kShift = 10;
  Value z = where(x < 0.5, 1 - x, x);
  Value total = where(x < 0.5, -std::numbers::pi / tan(std::numbers::pi * (x - rint(x))), 0.0);
  for (int i = 0; i < kShift; ++i) total = total - 1 / (z + i);
  z = z + kShift;
  // Bernoulli's numbers over their indices, from the last.
  Value series = context_of(x).adopt(0.0);
  for (const double term :
       {1.0 / 12, -691.0 / 32760, 1.0 / 132, -1.0 / 240, 1.0 / 252, -1.0 / 120, 1.0 / 12}) {
    series = (series + term) / (z * z);
  }
  return where(x == 0, copysign(kInfinity, -x),
               where((x < 0) & (x == floor(x)), kNaN, total + log(z) - 0.5 / z - series));
}

/// The x for which `erfc(x)` is `tail` and `erf(x)` is `head`, where those add up to 1 and the
/// smaller is exact. Halley's steps improve a guess from the leading terms of the tail.
Value inverse_error(const Value& head, const Value& tail) {
  const double slope = 2 * std::numbers::inv_sqrtpi;
  const Value far = -log(tail);
  Value x = where(head < 0.75, head / slope, sqrt(far - log(std::numbers::pi * far) / 2.2));
  for (int step = 0; step < 4; ++step) {
    const Value miss = where(head < 0.5, erf(x) - head, tail - erfc(x)) / (slope * exp(-x * x));
    x = x - miss / (1 + x * miss);
  }
  return where(tail == 0, kInfinity, x);
}

Value inverse_erfc(const Value& y) {
  const Value side = copysign(1.0, 1 - y);
  return side * inverse_error(side * (1 - y), minimum(y, 2 - y));
}

/// Unlike `absolute`, a product with the sign has a slope at zero.
Value inverse_erf(const Value& x) {
  const Value side = copysign(1.0, x);
  return side * inverse_error(side * x, 1 - side * x);
}

Value log_beta(const Value& a, const Value& b) { return lgamma(a) + lgamma(b) - lgamma(a + b); }

/// That of `gamma(x)`.
Value gamma_sign(const Value& x) {
  return where((x < 0) & (remainder(floor(x), 2) == 1), -1.0, 1.0);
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
       [](const Value& x) {
         return where(x == 0, 1 + x / 2, where(x == kInfinity, x, expm1(x) / x));
       }},
      {"i0", [](const Value& x) { return scaled_bessel(x) * exp(absolute(x)); }},
      {"i0e", scaled_bessel},
      {"digamma", digamma},
      {"erfinv", inverse_erf},
      {"erfcinv", inverse_erfc},
      {"ndtri", [](const Value& p) { return -std::numbers::sqrt2 * inverse_erfc(2 * p); }},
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
      {"betaln", log_beta},
      {"beta",
       [](const Value& a, const Value& b) {
         return gamma_sign(a) * gamma_sign(b) * gamma_sign(a + b) * exp(log_beta(a, b));
       }},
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
  define("i0", "x", [](const Value& x) {
    return array_of(astype(use("scipy.special.i0", {as_real(x)}), as_real(array_of(x)).dtype()));
  });
  define("scipy.special.factorial", "n",
         [](const Value& n) { return scalar_of(where(n < 0, 0.0, gamma(in_double(n) + 1))); });
  define("scipy.special.comb", "N, k", [](const Value& all, const Value& chosen) {
    const Value n = in_double(all);
    const Value k = in_double(chosen);
    const Value ways = exp(-log_beta(n - k + 1, k + 1)) / (n + 1);
    const Value is_whole = (n == floor(n)) & (k == floor(k));
    return scalar_of(where((k < 0) | (k > n), 0.0, where(is_whole, rint(ways), ways)));
  });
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
