// Sines and their kin, on vectors of floats up to `kAngleLimit`. They need `kHasFma`.
#pragma once

#include "tileops/exponential.h"

namespace tilestitch::tile::vectorised {

constexpr f64 kOneOverPi = 0.318309886183790671538;

/// `x - n * pi`, accurate even where it nearly cancels.
template <class V>
TILESTITCH_INLINE V minus_pi(V x, V n) {
  using C = ConstantsOf<V>;
  x = fma(n, filled<V>(-C::kPi[0]), x);
  x = fma(n, filled<V>(-C::kPi[1]), x);
  return fma(n, filled<V>(-C::kPi[2]), x);
}

template <class V>
TILESTITCH_INLINE V sin_reduced(V r) {
  const V square = r * r;
  return fma(square * r, polynomial(square, ConstantsOf<V>::kSin), r);
}

template <class V>
TILESTITCH_INLINE V negate_if_odd(V x, V n) {
  return V(Unsigned<V>(x) ^ low_bits(n) << (8 * sizeof(Lane<V>) - 1));
}

template <class V>
TILESTITCH_INLINE V sin(V x) {
  const V n = nearest_multiple(x, kOneOverPi);
  return x == 0 ? x : negate_if_odd(sin_reduced(minus_pi(x, n)), n);
}

template <class V>
TILESTITCH_INLINE V cos(V x) {
  const V n = nearest_multiple(fma(x, filled<V>(kOneOverPi), filled<V>(0.5)), 1);
  return negate_if_odd(sin_reduced(minus_pi(x, n - Lane<V>(0.5))), n);
}

template <class V>
TILESTITCH_INLINE V tan(V x) {
  const V n = nearest_multiple(x, 2 * kOneOverPi);
  const V r = minus_pi(x, n * Lane<V>(0.5));
  const V sine = sin_reduced(r);
  const V cosine = fma(r * r, polynomial(r * r, ConstantsOf<V>::kCos), filled<V>(1));
  const auto odd = (low_bits(n) & 1) != 0;
  return x == 0 ? x : (odd ? -cosine : sine) / (odd ? sine : cosine);
}

}  // namespace tilestitch::tile::vectorised
