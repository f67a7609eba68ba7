// Transcendental functions, within 4 ULP. Scalars and rare ranges go to the C library.
#pragma once

#include "tileops/trigonometric.h"

namespace tilestitch::tile {

#define TILESTITCH_EXPONENTIAL(name)   \
  template <class V>                   \
  TILESTITCH_INLINE V name(V x) {      \
    if constexpr (Vector<V>) {         \
      return vectorised::name(x);      \
    } else {                           \
      return TILESTITCH_LIBM(name)(x); \
    }                                  \
  }
TILESTITCH_EXPONENTIAL(exp)
TILESTITCH_EXPONENTIAL(exp2)
TILESTITCH_EXPONENTIAL(expm1)
TILESTITCH_EXPONENTIAL(log)
TILESTITCH_EXPONENTIAL(log2)
TILESTITCH_EXPONENTIAL(log1p)
TILESTITCH_EXPONENTIAL(tanh)
TILESTITCH_EXPONENTIAL(erf)

/// `result`, but `exact(x)` in the lanes whose angle is too large to reduce.
template <class V, class F>
TILESTITCH_INLINE V with_large_angles(V x, V result, F exact) {
  const auto large = absolute(x) > Constants<Lane<V>>::kAngleLimit;
  if (__builtin_expect(!any_lane(large), 1)) return result;
  return large ? each_lane(exact, x) : result;
}

#define TILESTITCH_TRIGONOMETRIC(name)                                         \
  template <class V>                                                           \
  TILESTITCH_INLINE V name(V x) {                                              \
    if constexpr (Vector<V> && kHasFma) {                                      \
      return with_large_angles(x, vectorised::name(x), TILESTITCH_LIBM(name)); \
    } else {                                                                   \
      return each_lane(TILESTITCH_LIBM(name), x);                              \
    }                                                                          \
  }
TILESTITCH_TRIGONOMETRIC(sin)
TILESTITCH_TRIGONOMETRIC(cos)
TILESTITCH_TRIGONOMETRIC(tan)

#define TILESTITCH_BY_LANE(name, libm)                   \
  template <class V, class... More>                      \
  TILESTITCH_INLINE V name(V x, More... more) {          \
    return each_lane(TILESTITCH_LIBM(libm), x, more...); \
  }
TILESTITCH_BY_LANE(arcsin, asin)
TILESTITCH_BY_LANE(arccos, acos)
TILESTITCH_BY_LANE(sinh, sinh)
TILESTITCH_BY_LANE(cosh, cosh)
TILESTITCH_BY_LANE(arcsinh, asinh)
TILESTITCH_BY_LANE(arccosh, acosh)
TILESTITCH_BY_LANE(arctanh, atanh)
TILESTITCH_BY_LANE(cbrt, cbrt)
TILESTITCH_BY_LANE(erfc, erfc)
TILESTITCH_BY_LANE(gamma, tgamma)
TILESTITCH_BY_LANE(lgamma, lgamma)
TILESTITCH_BY_LANE(fmod, fmod)

/// The plain formula, scaled by a power of two where the squares overflow or lose their digits.
template <class V>
TILESTITCH_INLINE V hypot(V x, V y) {
  constexpr Lane<V> kLargest = kIsF32<V> ? 0x1p100 : 0x1p900;
  constexpr Lane<V> kDown = kIsF32<V> ? 0x1p-70 : 0x1p-600;
  constexpr Lane<V> kUp = kIsF32<V> ? 0x1p90 : 0x1p600;
  const V squares = fma(x, x, y * y);
  const auto is_large = squares > kLargest;
  const auto is_small = squares < 1 / kLargest;
  if constexpr (!Vector<V>) {
    if (squares <= kLargest && !is_small) return sqrt(squares);
  }
  const V one = filled<V>(1);
  const V scale = is_large ? filled<V>(kDown) : is_small ? filled<V>(kUp) : one;
  const V back = is_large ? filled<V>(1 / kDown) : is_small ? filled<V>(1 / kUp) : one;
  const V a = x * scale;
  const V b = y * scale;
  const V infinity = filled<V>(__builtin_inf());
  const V length = sqrt(fma(a, a, b * b)) * back;
  return absolute(x) == infinity ? infinity : absolute(y) == infinity ? infinity : length;
}

template <class V>
TILESTITCH_INLINE V arctan2(V y, V x) {
  if constexpr (Vector<V> && kHasFma) {
    return vectorised::arctan2(y, x);
  } else {
    return each_lane(TILESTITCH_LIBM(atan2), y, x);
  }
}

template <class V>
TILESTITCH_INLINE V arctan(V x) {
  return arctan2(x, filled<V>(1));
}

template <class V>
TILESTITCH_INLINE V power(V x, V y) {
  if constexpr (!kIsFloat<V>) {
    return each_lane([](auto a, auto b) TILESTITCH_LAMBDA { return integer_power(a, b); }, x, y);
  } else if constexpr (Vector<V> && kHasFma) {
    return vectorised::power(x, y);
  } else {
    return each_lane(TILESTITCH_LIBM(pow), x, y);
  }
}

}  // namespace tilestitch::tile
