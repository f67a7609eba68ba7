// The ufuncs of complex numbers. Branch cuts follow the sign of zero, as in C and in NumPy. The
// inverse functions use the formulas of Kahan's "Branch Cuts for Complex Elementary Functions".
#include <cmath>
#include <limits>
#include <numbers>

#include "builder/complex.h"
#include "builder/front_end.h"
#include "builder/promotion.h"

namespace tilestitch::builder {
namespace complex_math {
namespace {

constexpr double kInfinite = std::numeric_limits<double>::infinity();
constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();
/// NumPy multiplies a whole power out if it is below this.
constexpr int kFewFactors = 100;

/// `where`, but scalars stay scalars.
Value choose(const Value& condition, const Value& yes, const Value& no) {
  return condition.is_array() ? where(condition, yes, no) : select(condition, yes, no);
}
Parts choose(const Value& condition, const Parts& yes, const Parts& no) {
  return {choose(condition, yes.re, no.re), choose(condition, yes.im, no.im)};
}

Parts constant_like(const Parts& z, double re, double im = 0) {
  State& state = state_of({z.re});
  return {astype(adopt(state, re), z.re.dtype()), astype(adopt(state, im), z.re.dtype())};
}
Parts mirrored(const Parts& z) { return {z.im, z.re}; }
Parts scaled(const Parts& z, double factor) { return {z.re * factor, z.im * factor}; }
Value has_nan(const Parts& z) { return isnan(z.re) | isnan(z.im); }
Value is_zero(const Parts& z) { return (z.re == 0) & (z.im == 0); }

/// For the formulas that take absolute values or special cases on the axes.
Parts underived(const Parts& z) {
  const char* const what = "this function of complex numbers";
  return {without_gradient(z.re, what), without_gradient(z.im, what)};
}

/// A product in which an exact zero wins over an infinity.
Value damped(const Value& large, const Value& small) {
  return choose((small == 0) & ~isfinite(large), small * copysign(1.0, large), large * small);
}

Parts product(const Parts& a, const Parts& b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

/// Smith's method, which squares nothing and so does not overflow.
Parts ratio(const Parts& a, const Parts& b) {
  const Value turns = absolute(b.re) < absolute(b.im);
  const Value large = choose(turns, b.im, b.re);
  const Value small = choose(turns, b.re, b.im);
  const Value share = choose(is_zero(b), 0, small / large);
  const Value scale = choose(is_zero(b), kInfinite, 1 / (large + small * share));
  return {choose(turns, a.re * share + a.im, a.re + a.im * share) * scale,
          choose(turns, a.im * share - a.re, a.im - a.re * share) * scale};
}

Parts root(const Parts& given) {
  const Parts z = underived(given);
  const Value large = sqrt(absolute(z.re) / 2 + hypot(z.re / 2, z.im / 2));
  const Value small = choose(large == 0, 0, absolute(z.im) / (2 * large));
  const Parts sizes = choose(z.re < 0, Parts{small, large}, Parts{large, small});
  return {choose(isinf(z.im), kInfinite, sizes.re),
          choose(isinf(z.im), z.im, copysign(sizes.im, z.im))};
}

Parts exponential(const Parts& z) {
  const Value size = exp(z.re);
  const Value angle = choose((z.re == -kInfinite) & ~isfinite(z.im), 0, z.im);
  return {size * cos(angle), damped(size, sin(angle))};
}

Parts logarithm(const Parts& z) {
  const Value size = hypot(z.re, z.im);
  const Value large = maximum(absolute(z.re), absolute(z.im));
  const Value small = minimum(absolute(z.re), absolute(z.im));
  // Near the unit circle, rounding the size would lose most digits of its logarithm.
  const Value near = log1p((large - 1) * (large + 1) + small * small) / 2;
  return {choose((size > 0.71) & (size < 1.73), near, log(size)), arctan2(z.im, z.re)};
}

Parts hyperbolic_sine(const Parts& z) {
  return {damped(cos(z.im), sinh(z.re)), damped(cosh(z.re), sin(z.im))};
}
Parts hyperbolic_cosine(const Parts& z) {
  return {cosh(z.re) * cos(z.im), damped(sinh(z.re), sin(z.im))};
}
Parts hyperbolic_tangent(const Parts& given) {
  const Parts z = underived(given);
  constexpr double kSaturated = 22;
  const Value x = clip(z.re, -kSaturated, kSaturated);
  const Value t = tan(z.im);
  const Value s = sinh(x);
  const Value secant = 1 + t * t;
  const Value below = 1 + secant * s * s;
  const Value fade = exp(2 * (absolute(x) - absolute(z.re)));
  return {secant * s * cosh(x) / below, choose(z.im == 0, z.im, t / below * fade)};
}

Parts inverse_sine(const Parts& z) {
  const Parts a = root({1 - z.re, -z.im});
  const Parts b = root({1 + z.re, z.im});
  return {arctan2(z.re, a.re * b.re - a.im * b.im), arcsinh(a.re * b.im - a.im * b.re)};
}
Parts inverse_cosine(const Parts& z) {
  const Parts a = root({1 - z.re, -z.im});
  const Parts b = root({1 + z.re, z.im});
  return {2 * arctan2(a.re, b.re), arcsinh(b.re * a.im - b.im * a.re)};
}
Parts inverse_hyperbolic_cosine(const Parts& z) {
  const Parts a = root({z.re - 1, z.im});
  const Parts b = root({z.re + 1, z.im});
  return {arcsinh(a.re * b.re + a.im * b.im), 2 * arctan2(a.im, b.re)};
}
Parts inverse_hyperbolic_tangent(const Parts& given) {
  const Parts z = underived(given);
  const Value x = absolute(z.re);
  const Value gap = hypot(1 - x, z.im);
  return {copysign(log1p(4 * (x / gap) / gap) / 4, z.re),
          arctan2(2 * z.im, (1 - x) * (1 + x) - z.im * z.im) / 2};
}

Parts whole_power(Parts square, int exponent) {
  std::optional<Parts> result;
  for (int bits = std::abs(exponent); bits > 0; bits /= 2) {
    if (bits % 2 == 1) result = result ? product(*result, square) : square;
    if (bits > 1) square = product(square, square);
  }
  const Parts one = constant_like(square, 1);
  return exponent < 0 ? ratio(one, *result) : result.value_or(one);
}

/// The same for an exponent that is known only at run time.
Parts whole_power(Parts square, const Value& exponent) {
  const Parts one = constant_like(square, 1);
  Parts result = one;
  for (int bit = 1; bit < kFewFactors; bit *= 2) {
    const Value is_set = fmod(floor(absolute(exponent) / bit), 2) == 1;
    result = choose(is_set, product(result, square), result);
    square = product(square, square);
  }
  return choose(exponent < 0, ratio(one, result), result);
}

Parts raised_to(const Parts& base, const Parts& exponent, bool is_whole) {
  const auto re = exponent.re.constant();
  const auto im = exponent.im.constant();
  if (re && im && im->real == 0 && std::abs(re->real) < kFewFactors &&
      re->real == std::trunc(re->real)) {
    return whole_power(base, static_cast<int>(re->real));
  }
  Parts result = exponential(product(exponent, logarithm(base)));
  if (is_whole) {
    result = choose(absolute(exponent.re) < kFewFactors, whole_power(base, exponent.re), result);
  }
  const Parts of_zero = choose(exponent.re > 0, constant_like(base, 0),
                               constant_like(base, kNotANumber, kNotANumber));
  return choose(is_zero(exponent), constant_like(base, 1),
                choose(is_zero(base), of_zero, underived(result)));
}

Parts direction(const Parts& z) {
  const Value size = hypot(z.re, z.im);
  const auto share = [&](const Value& own, const Value& other) {
    return choose(isinf(own) & ~isinf(other), sign(own), choose(size == 0, 0, own / size));
  };
  return {share(z.re, z.im), share(z.im, z.re)};
}

/// The real parts decide, and then the imaginary ones. With any NaN it is false.
Value precedes(const Parts& a, const Parts& b, Ufunc if_tied) {
  return ((a.re < b.re) & ~isnan(a.im) & ~isnan(b.im)) |
         ((a.re == b.re) & call(if_tied, {a.im, b.im}));
}

/// `b` is `a` again for a ufunc of one operand.
std::optional<Parts> complex_result(Ufunc ufunc, const Parts& a, const Parts& b, bool b_is_whole) {
  using enum Ufunc;
  switch (ufunc) {
    case Positive: return a;
    case Negative: return Parts{-a.re, -a.im};
    case Rint: return Parts{rint(a.re), rint(a.im)};
    case Sign: return direction(a);
    case Add: return Parts{a.re + b.re, a.im + b.im};
    case Subtract: return Parts{a.re - b.re, a.im - b.im};
    case Square:
    case Multiply: return product(a, b);
    case Divide: return ratio(a, b);
    case Power: return raised_to(a, b, b_is_whole);
    case Sqrt: return root(a);
    case Exp: return exponential(a);
    case Exp2: return exponential(scaled(a, std::numbers::ln2));
    case Expm1:
      return Parts{expm1(a.re) * cos(a.im) - 2 * square(sin(a.im / 2)), exp(a.re) * sin(a.im)};
    case Log: return logarithm(a);
    case Log2: return scaled(logarithm(a), std::numbers::log2e);
    case Log10: return scaled(logarithm(a), std::numbers::log10e);
    case Log1p: return logarithm({a.re + 1, a.im});
    case Sinh: return hyperbolic_sine(a);
    case Cosh: return hyperbolic_cosine(a);
    case Tanh: return hyperbolic_tangent(a);
    case Sin: return mirrored(hyperbolic_sine(mirrored(a)));
    case Cos: return hyperbolic_cosine({-a.im, a.re});
    case Tan: return mirrored(hyperbolic_tangent(mirrored(a)));
    case Arcsin: return inverse_sine(a);
    case Arccos: return inverse_cosine(a);
    case Arctan: return mirrored(inverse_hyperbolic_tangent(mirrored(a)));
    case Arcsinh: return mirrored(inverse_sine(mirrored(a)));
    case Arccosh: return inverse_hyperbolic_cosine(a);
    case Arctanh: return inverse_hyperbolic_tangent(a);
    case Maximum: return choose(has_nan(a) | precedes(b, a, LessEqual), a, b);
    case Minimum: return choose(has_nan(a) | precedes(a, b, LessEqual), a, b);
    case Fmax: return choose(has_nan(b) | precedes(b, a, LessEqual), a, b);
    case Fmin: return choose(has_nan(b) | precedes(a, b, LessEqual), a, b);
    default: return std::nullopt;
  }
}

std::optional<Value> real_result(Ufunc ufunc, const Parts& a, const Parts& b) {
  using enum Ufunc;
  switch (ufunc) {
    case Absolute: return hypot(a.re, a.im);
    case IsNan: return has_nan(a);
    case IsInf: return isinf(a.re) | isinf(a.im);
    case IsFinite: return isfinite(a.re) & isfinite(a.im);
    case LogicalNot: return is_zero(a);
    case LogicalAnd:
    case LogicalOr:
    case LogicalXor: return call(ufunc, {~is_zero(a), ~is_zero(b)});
    case Equal: return (a.re == b.re) & (a.im == b.im);
    case NotEqual: return (a.re != b.re) | (a.im != b.im);
    case Less:
    case LessEqual: return precedes(a, b, ufunc);
    case Greater: return precedes(b, a, Less);
    case GreaterEqual: return precedes(b, a, LessEqual);
    default: return std::nullopt;
  }
}

}  // namespace
}  // namespace complex_math

Value complex_ufunc(State& state, Ufunc ufunc, const std::vector<Value>& operands,
                    const Extents& extents, DType dtype) {
  // The parts are NumPy's scalars, which raise nothing when they are divided by zero.
  const auto converted = [&](const Value& x) {
    return x.is_array() ? in_dtype(x, part_of(dtype)) : astype(x, part_of(dtype));
  };
  std::vector<Parts> x;
  for (const Value& operand : operands) {
    const auto [re, im] = parts_of(scalar_if_possible(adopt(state, operand)));
    x.push_back({converted(re), converted(im)});
  }
  if (auto result = complex_math::real_result(ufunc, x.front(), x.back())) return *result;
  const auto parts = complex_math::complex_result(ufunc, x.front(), x.back(),
                                                  !is_inexact(operands.back().dtype()));
  if (!parts) {
    state.fail(ErrorKind::Type,
               name_of(ufunc) + " is not supported for " + std::string(name_of(dtype)));
  }
  return extents.empty() ? complex_of(*parts) : complex_of(*parts, extents, dtype);
}

}  // namespace tilestitch::builder
