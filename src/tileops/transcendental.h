// Transcendental functions.
#pragma once

#include "tileops/arithmetic.h"

namespace tilestitch::tile {

template <class V>
TILESTITCH_INLINE V exp(V x) {
  return each_lane(TILESTITCH_LIBM(exp), x);
}

template <class V>
TILESTITCH_INLINE V exp2(V x) {
  return each_lane(TILESTITCH_LIBM(exp2), x);
}

template <class V>
TILESTITCH_INLINE V expm1(V x) {
  return each_lane(TILESTITCH_LIBM(expm1), x);
}

template <class V>
TILESTITCH_INLINE V log(V x) {
  return each_lane(TILESTITCH_LIBM(log), x);
}

template <class V>
TILESTITCH_INLINE V log2(V x) {
  return each_lane(TILESTITCH_LIBM(log2), x);
}

template <class V>
TILESTITCH_INLINE V log1p(V x) {
  return each_lane(TILESTITCH_LIBM(log1p), x);
}

template <class V>
TILESTITCH_INLINE V sin(V x) {
  return each_lane(TILESTITCH_LIBM(sin), x);
}

template <class V>
TILESTITCH_INLINE V cos(V x) {
  return each_lane(TILESTITCH_LIBM(cos), x);
}

template <class V>
TILESTITCH_INLINE V tan(V x) {
  return each_lane(TILESTITCH_LIBM(tan), x);
}

template <class V>
TILESTITCH_INLINE V tanh(V x) {
  return each_lane(TILESTITCH_LIBM(tanh), x);
}

template <class V>
TILESTITCH_INLINE V erf(V x) {
  return each_lane(TILESTITCH_LIBM(erf), x);
}

template <class V>
TILESTITCH_INLINE V arctan2(V y, V x) {
  return each_lane(TILESTITCH_LIBM(atan2), y, x);
}

template <class V>
TILESTITCH_INLINE V power(V x, V y) {
  if constexpr (kIsFloat<V>) {
    return each_lane(TILESTITCH_LIBM(pow), x, y);
  } else {
    return each_lane([](auto a, auto b) TILESTITCH_LAMBDA { return integer_power(a, b); }, x, y);
  }
}

}  // namespace tilestitch::tile
