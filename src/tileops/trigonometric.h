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

/// For |r| <= 1/2, by Taylor's series.
template <class V>
TILESTITCH_INLINE V arctan_reduced(V r) {
  using T = Lane<V>;
  const V square = r * r;
  V sum{};
#pragma GCC unroll 32
  for (int n = kIsF32<V> ? 10 : 24; n > 0; --n) {
    sum = fma(sum, square, filled<V>(T(n % 2 ? -1 : 1) / T(2 * n + 1)));
  }
  return fma(square * r, sum, r);
}

template <class V>
TILESTITCH_INLINE V arctan2(V y, V x) {
  using C = ConstantsOf<V>;
  const auto steep = absolute(y) > absolute(x);
  const V low = steep ? absolute(x) : absolute(y);
  const V high = steep ? absolute(y) : absolute(x);
  // Above a ratio of 1/2 the angle is measured from the diagonal. Halving keeps the sum finite.
  const auto diagonal = (low + low > high) | ((low == high) & (low > 0));
  const V scale = high > 1 ? filled<V>(0.5) : filled<V>(1);
  const V above = diagonal ? (low - high) * scale : low;
  const V below = diagonal ? low * scale + high * scale : high;
  V angle = arctan_reduced(low == high ? V{} : above / below);
  V turns = diagonal ? filled<V>(0.25) : V{};  // In units of pi.
  turns = steep ? Lane<V>(0.5) - turns : turns;
  const auto behind = Signed<V>(x) < 0;
  turns = behind ? 1 - turns : turns;
  angle = steep ^ behind ? -angle : angle;
  return copy_sign(fma(turns, filled<V>(C::kPi[0]), fma(turns, filled<V>(C::kPi[1]), angle)), y);
}

}  // namespace tilestitch::tile::vectorised
