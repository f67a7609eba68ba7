// Formulas of single elements.
#include <cmath>
#include <numbers>

#include "composite/kit.h"

namespace tilestitch::composite {
namespace {

constexpr double kHalfTurn = std::numbers::pi;

Value rounded(const Value& a, const Value& decimals) {
  if (is_complex(a)) return by_parts(a, [&](const Value& part) { return rounded(part, decimals); });
  const Value x = scalar_of(array_of(a));
  const Value places = integer(decimals);
  const Value scale = operate(Ufunc::Power, {10.0, greater_of(places, -places)});
  const auto to_fraction = [&] {
    return is_integer(x.dtype()) ? positive(x) : rint(x * scale) / scale;
  };
  const auto to_tens = [&] {
    const Value result = rint(x / scale) * scale;
    return is_integer(x.dtype()) ? astype(result, x.dtype()) : result;
  };
  if (const auto known = places.constant()) return known->integer >= 0 ? to_fraction() : to_tens();
  return scalar_of(where(places >= 0, to_fraction(), to_tens()));
}

Value largest_finite(const Value& x) {
  switch (x.dtype()) {
    case DType::Float16: return number_like(x, 0x1.ffcp15);
    case DType::Float32: return number_like(x, std::numeric_limits<float>::max());
    default: return number_like(x, std::numeric_limits<double>::max());
  }
}

Value made_finite(const Value& x, const Value& nan, const Maybe& high, const Maybe& low) {
  if (is_complex(x))
    return by_parts(x, [&](const Value& part) { return made_finite(part, nan, high, low); });
  const Value result = copy(x);
  if (is_float(x.dtype()) && x.dtype() != DType::BFloat16) {
    assign(result, {equal(x, kInfinity)}, high.value_or(largest_finite(x)));
    assign(result, {equal(x, -kInfinity)}, low.value_or(-largest_finite(x)));
    assign(result, {isnan(x)}, nan);
  }
  return scalar_of(result);
}

Value is_close(const Value& a, const Value& b, const Value& rtol, const Value& atol,
               bool equal_nan) {
  const Value y = b * 1.0;
  const Value size = operate(Ufunc::Absolute, {y});
  const Value close = ((absolute(a - y) <= atol + rtol * size) & isfinite(y)) | equal(a, y);
  return equal_nan ? close | (isnan(a) & isnan(y)) : close;
}

Value greatest_divisor(const Value& a, const Value& b) {
  const DType dtype = result_type({a, b});
  if (!is_integer(dtype)) fail(a, ErrorKind::Type, "gcd and lcm take integers");
  const Values both = broadcast_together({astype(a, dtype), astype(b, dtype)});
  const Value first = flat(both[0]);
  const Value second = flat(both[1]);
  for_each(first.shape(0), [&](const Value& i) {
    while_holds(
        first, [&] { return second(i) != 0; },
        [&] {
          // Unlike a remainder that is rounded down, this one never grows.
          const Value rest = fmod(first(i), second(i));
          assign(first, {i}, second(i));
          assign(second, {i}, rest);
        });
  });
  return scalar_of(absolute(reshape(first, both[0].shape())));
}

void define_tests(const Topic& define) {
  const std::string tolerances = "a, b, rtol=1e-5, atol=1e-8, equal_nan=False";
  define("isclose", tolerances, is_close);
  define("allclose", tolerances,
         [](const Value& a, const Value& b, const Value& rtol, const Value& atol, bool equal_nan) {
           return to_bool(all(is_close(a, b, rtol, atol, equal_nan)));
         });
  define("array_equal", "a1, a2, equal_nan=False",
         [](const Maybe& first, const Maybe& second, bool equal_nan) {
           if (!first || !second) return Value(!first && !second);
           const Value& a = *first;
           const Value& b = *second;
           if (a.ndim() != b.ndim()) return context_of(a).adopt(false);
           Value same_shape = context_of(a).adopt(true);
           for (int axis = 0; axis < a.ndim(); ++axis) {
             same_shape = same_shape & (a.shape(axis) == b.shape(axis));
           }
           const auto all_equal = [&] {
             return all(equal_nan ? equal(a, b) | (isnan(a) & isnan(b)) : equal(a, b));
           };
           if (const auto known = same_shape.constant())
             return known->integer != 0 ? to_bool(all_equal()) : same_shape;
           const Value result = zeros(context_of(a), {}, DType::Bool);
           when(same_shape, [&] { assign(result, all_equal()); });
           return to_bool(result);
         });
  define("array_equiv", "a1, a2", [](const Value& a, const Value& b) {
    Value fits = context_of(a).adopt(true);
    for (int axis = -std::min(a.ndim(), b.ndim()); axis < 0; ++axis) {
      fits =
          fits & ((a.shape(axis) == b.shape(axis)) | (a.shape(axis) == 1) | (b.shape(axis) == 1));
    }
    const Value result = zeros(context_of(a), {}, DType::Bool);
    when(fits, [&] { assign(result, all(equal(a, b))); });
    return to_bool(result);
  });
  define("iscomplexobj", "x", [](const Value& x) { return context_of(x).adopt(is_complex(x)); });
  define("isrealobj", "x", [](const Value& x) { return context_of(x).adopt(!is_complex(x)); });
  define("asarray_chkfinite", "a", [](const Value& x) {
    require(isfinite(x), {"array must not contain infs or NaNs"});
    return array_of(x);
  });
  define("isposinf", "x", [](const Value& x) { return isinf(x) & ~signbit(x); });
  define("isneginf", "x", [](const Value& x) { return isinf(x) & signbit(x); });
  define("isreal", "x",
         [](const Value& x) { return is_complex(x) ? parts_of(x).im == 0 : logical_or(x, true); });
  define("iscomplex", "x", [](const Value& x) {
    return is_complex(x) ? parts_of(x).im != 0 : logical_and(x, false);
  });
}

}  // namespace

void define_elementwise(const Topic& define) {
  define_tests(define);
  define("round around .round", "a, decimals=0", rounded);
  define("fix", "x", [](const Value& x) { return trunc(x); });
  define("reciprocal", "x", [](const Value& x) { return astype(divide(1, x), x.dtype()); });
  define("nan_to_num", "x, *, nan=0.0, posinf=None, neginf=None", made_finite);
  define("deg2rad radians", "x",
         [](const Value& x) { return multiply(as_inexact(x), kHalfTurn / 180); });
  define("rad2deg degrees", "x",
         [](const Value& x) { return multiply(as_inexact(x), 180 / kHalfTurn); });
  define("float_power", "x1, x2",
         [](const Value& a, const Value& b) { return power(as_double(a), as_double(b)); });
  define("logaddexp2", "x1, x2", [](const Value& a, const Value& b) {
    const Value high = as_inexact(maximum(a, b));
    const Value rest = log1p(exp2(minimum(a, b) - high)) * std::numbers::log2e;
    return scalar_of(where(equal(a, b), high + 1, high + rest));
  });
  define("heaviside", "x1, x2", [](const Value& x, const Value& at_zero) {
    const DType dtype = as_inexact(add(x, at_zero)).dtype();
    const Value step = where(isnan(x), astype(x, dtype), astype(greater(x, 0), dtype));
    return scalar_of(where(equal(x, 0), astype(at_zero, dtype), step));
  });
  define("sinc", "x", [](const Value& x) {
    const Value angle = multiply(x, kHalfTurn);
    return scalar_of(where(angle == 0, 1, sin(angle) / angle));
  });
  define("modf", "x", [](const Value& a) {
    const Value x = as_inexact(a);
    return Values{copysign(where(isinf(x), 0, x - trunc(x)), x), trunc(x)};
  });
  define("gcd", "x1, x2", greatest_divisor);
  define("lcm", "x1, x2", [](const Value& a, const Value& b) {
    return absolute(floor_divide(a, greatest_divisor(a, b)) * b);
  });
  define("real", "val", real_part);
  define(".conj .conjugate", "a", conjugate);
  define("conj conjugate", "x", [](const Value& x) {
    return x.dtype() == DType::Bool ? astype(x, DType::Int8) : conjugate(positive(x));
  });
  define("imag", "val", [](const Value& x) {
    if (is_complex(x)) return parts_of(x).im;
    const Value none = zeros(context_of(x), {}, x.dtype());
    return x.is_array()                    ? broadcast_to(none, x.shape())
           : x.kind() == Value::Kind::Weak ? item(none)
                                           : none();
  });
  define("angle", "z, deg=False", [](const Value& x, bool in_degrees) {
    const Value angle = arctan2(is_complex(x) ? parts_of(x).im : 0, real_part(x));
    return in_degrees ? angle * (180 / kHalfTurn) : angle;
  });
  define("select", "condlist, choicelist, default=0",
         [](const Values& conditions, Values choices, const Value& otherwise) {
           if (conditions.empty() || conditions.size() != choices.size()) {
             fail(otherwise, ErrorKind::Value,
                  "select needs as many choices as conditions, and some");
           }
           choices.push_back(otherwise);
           const DType dtype = result_type(choices);
           Value result = astype(otherwise, dtype);
           for (std::size_t i = conditions.size(); i-- > 0;) {
             if (conditions[i].dtype() != DType::Bool) {
               fail(result, ErrorKind::Type, "select takes conditions of bool");
             }
             result = where(conditions[i], astype(choices[i], dtype), result);
           }
           return result;
         });
}

}  // namespace tilestitch::composite
