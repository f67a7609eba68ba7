// Exponentials, logarithms and what is built from them, on vectors of floats. None branches.
#pragma once

#include "tileops/arithmetic.h"
#include "tileops/constants.h"

namespace tilestitch::tile::vectorised {

constexpr f64 kLn2 = 0.693147180559945309417;
constexpr f64 kLog2E = 1.442695040888963407360;

template <class V>
using ConstantsOf = Constants<Lane<V>>;

template <class V, int Terms>
TILESTITCH_INLINE V polynomial(V x, const Lane<V> (&coefficients)[Terms]) {
  V sum = filled<V>(coefficients[Terms - 1]);
#pragma GCC unroll 32
  for (int i = Terms - 2; i >= 0; --i) sum = fma(sum, x, filled<V>(coefficients[i]));
  return sum;
}

/// Keeps NaN.
template <class V>
TILESTITCH_INLINE V clamp(V x, Lane<V> low, Lane<V> high) {
  return smaller(filled<V>(high), larger(filled<V>(low), x));
}

/// The integer nearest to `x * factor`, which must be well below `kRounder`.
template <class V>
TILESTITCH_INLINE V nearest_multiple(V x, f64 factor) {
  const V rounder = filled<V>(ConstantsOf<V>::kRounder);
  return fma(x, filled<V>(factor), rounder) - rounder;
}

/// An integer whose low bits are those of the whole number `n`.
template <class V>
TILESTITCH_INLINE Unsigned<V> low_bits(V n) {
  return Unsigned<V>(n + ConstantsOf<V>::kRounder);
}

/// 2 to the power of the low bits of `n`, if that is a normal number.
template <class V>
TILESTITCH_INLINE V two_to(Unsigned<V> n) {
  return V((n + ConstantsOf<V>::kBias) << ConstantsOf<V>::kFractionBits);
}

/// `x` times 2 to the power of the whole number `n`, which may overflow or be subnormal.
template <class V>
TILESTITCH_INLINE V scale(V x, V n) {
#ifdef TILESTITCH_AVX512
  TILESTITCH_X86("vscalef", "%2, %1, %0", "v"(x), "v"(n))
#endif
  const Unsigned<V> whole = low_bits(n);
  return x * two_to<V>(whole >> 1) * two_to<V>(whole - (whole >> 1));
}

/// `x - n * log(2)`.
template <class V>
TILESTITCH_INLINE V minus_ln2(V x, V n) {
  using C = ConstantsOf<V>;
  return fma(n, filled<V>(-C::kLn2[1]), fma(n, filled<V>(-C::kLn2[0]), x));
}

/// `exp(r) * 2^n`, for `r` within half of log(2).
template <class V>
TILESTITCH_INLINE V exp_reduced(V r, V n) {
  return scale(fma(polynomial(r, ConstantsOf<V>::kExp), r, filled<V>(1)), n);
}

template <class V>
TILESTITCH_INLINE V exp(V x) {
  x = clamp(x, -ConstantsOf<V>::kExpLimit, ConstantsOf<V>::kExpLimit);
  const V n = nearest_multiple(x, kLog2E);
  return exp_reduced(minus_ln2(x, n), n);
}

template <class V>
TILESTITCH_INLINE V exp2(V x) {
  constexpr Lane<V> kLimit = ConstantsOf<V>::kExpLimit * kLog2E;
  x = clamp(x, -kLimit, kLimit);
  const V n = nearest_multiple(x, 1);
  return exp_reduced((x - n) * Lane<V>(kLn2), n);
}

/// `expm1(x) / 2`, which is finite a little beyond where `expm1` is not.
template <class V>
TILESTITCH_INLINE V half_expm1(V x) {
  const V n = nearest_multiple(x, kLog2E);
  const V r = minus_ln2(x, n);
  const V small = fma(r * r, polynomial(r, ConstantsOf<V>::kExpm1), r);
  const V power = two_to<V>(low_bits(n) - 1);
  return fma(power, small, power - Lane<V>(0.5));
}

template <class V>
TILESTITCH_INLINE V expm1(V x) {
  const V half = half_expm1(clamp(x, -40, ConstantsOf<V>::kExpm1Limit));
  return absolute(x) < Lane<V>(0x1p-60) ? x : half + half;
}

template <class V>
TILESTITCH_INLINE V tanh(V x) {
  const V size = smaller(filled<V>(20), absolute(x));
  const V half = half_expm1(size + size);
  return copy_sign(half / (half + 1), x);
}

template <class V>
TILESTITCH_INLINE V erf(V x) {
  using C = ConstantsOf<V>;
  const V size = smaller(filled<V>(C::kErfLimit), absolute(x));
  const V near = fma(polynomial(size * size, C::kErf), size, size);
  const V log_tail = polynomial(size - 1, C::kErfc);
  const V n = nearest_multiple(log_tail, kLog2E);
  // The tail is small, so one part of log(2) is enough.
  const V far = 1 - exp_reduced(fma(n, filled<V>(-kLn2), log_tail), n);
  return copy_sign(size < 1 ? near : far, x);
}

/// A positive number as `fraction * 2^exponent`, with the fraction within a factor sqrt(2) of 1.
template <class V>
struct Split {
  V fraction;
  V exponent;
};

template <class V>
TILESTITCH_INLINE Split<V> split(V x) {
  using C = ConstantsOf<V>;
  using U = Unsigned<V>;
  constexpr int kLift = 60;
  const auto subnormal = x < C::kLeastNormal;
  const U bits = U(subnormal ? x * Lane<V>(u64{1} << kLift) : x);
  const U one = U(filled<V>(1));
  const U biased = (bits + (one - U(filled<V>(0.70710678118654752)))) >> C::kFractionBits;
  const V exponent = V(biased + U(filled<V>(C::kRounder))) - (C::kRounder + C::kBias);
  return {V(bits + one - (biased << C::kFractionBits)), subnormal ? exponent - kLift : exponent};
}

/// log(m) is 2 atanh(s) for s = (m - 1) / (m + 1). This form keeps the rounding of s from the
/// leading term.
template <class V>
TILESTITCH_INLINE V log_of_fraction(V m) {
  const V f = m - 1;
  const V s = f / (m + 1);
  const V square = s * s;
  return fma(s, fma(square, polynomial(square, ConstantsOf<V>::kLog), -f), f);
}

/// `ordinary` where `x` is positive and finite, and elsewhere what any logarithm gives.
template <class V>
TILESTITCH_INLINE V with_log_limits(V x, V ordinary) {
  const V infinity = filled<V>(__builtin_inf());
  const V not_positive = x == 0 ? -infinity : filled<V>(__builtin_nan(""));
  return x > 0 ? (x == infinity ? x : ordinary) : not_positive;
}

template <class V>
TILESTITCH_INLINE V log(V x) {
  const Split<V> parts = split(x);
  return with_log_limits(x, fma(parts.exponent, filled<V>(kLn2), log_of_fraction(parts.fraction)));
}

template <class V>
TILESTITCH_INLINE V log2(V x) {
  const Split<V> parts = split(x);
  return with_log_limits(x,
                         fma(log_of_fraction(parts.fraction), filled<V>(kLog2E), parts.exponent));
}

template <class V>
TILESTITCH_INLINE V log1p(V x) {
  const V sum = x + 1;
  const Split<V> parts = split(sum);
  const V lost = (x - (sum - 1)) / sum;
  const V ordinary = fma(parts.exponent, filled<V>(kLn2), log_of_fraction(parts.fraction) + lost);
  return sum == 1 ? x : with_log_limits(sum, ordinary);
}

/// A number of about twice the precision: the sum of its parts. Its arithmetic needs `kHasFma`.
template <class V>
struct Pair {
  V high;
  V low;
};

template <class V>
TILESTITCH_INLINE Pair<V> operator*(Pair<V> a, Pair<V> b) {
  const V high = a.high * b.high;
  return {high, fma(a.high, b.low, fma(a.low, b.high, fma(a.high, b.high, -high)))};
}

/// `a` must be zero or the larger.
template <class V>
TILESTITCH_INLINE Pair<V> operator+(Pair<V> a, Pair<V> b) {
  const V high = a.high + b.high;
  return {high, (a.high - high) + b.high + (a.low + b.low)};
}

/// For a positive, finite `x`.
template <class V>
TILESTITCH_INLINE Pair<V> precise_log(V x) {
  using C = ConstantsOf<V>;
  const Split<V> parts = split(x);
  const V f = parts.fraction - 1;
  const V divisor = f + 2;
  const V inverse = 1 / divisor;
  const V quotient = f * inverse;
  const V rest = fma(quotient, (divisor - 2) - f, fma(-quotient, divisor, f));
  const Pair<V> s{quotient, rest * inverse};
  const Pair<V> square = s * s;
  const Pair<V> series = Pair<V>{filled<V>(C::kTwoThirds[0]), filled<V>(C::kTwoThirds[1])} +
                         Pair<V>{square.high * polynomial(square.high, C::kLogTail), V{}};
  const Pair<V> of_fraction = Pair<V>{s.high + s.high, s.low + s.low} + square * s * series;
  const Pair<V> sum =
      Pair<V>{parts.exponent * C::kLn2[0], parts.exponent * C::kLn2[1]} + of_fraction;
  // The second part of log(2) makes the low part too large to leave as it is.
  const V high = sum.high + sum.low;
  return {high, (sum.high - high) + sum.low};
}

/// Needs `kHasFma`.
template <class V>
TILESTITCH_INLINE V power(V x, V y) {
  using C = ConstantsOf<V>;
  const V size = absolute(x);
  const Pair<V> logarithm = precise_log(size);
  const V high = with_log_limits(size, logarithm.high);
  const V product = y * high;
  const V clamped = clamp(product, -C::kExpLimit, C::kExpLimit);
  const V low = clamped == product ? fma(y, logarithm.low, fma(y, high, -product)) : V{};
  const V n = nearest_multiple(clamped, kLog2E);
  const V one = filled<V>(1);
  const V magnitude = ((size == 1) & (y == y)) ? one : exp_reduced(minus_ln2(clamped, n) + low, n);

  const V half = y * Lane<V>(0.5);
  const V of_whole = tile::rint(half) == half ? magnitude : copy_sign(magnitude, x);
  const auto undefined = (x < 0) & (x > filled<V>(-__builtin_inf()));
  const V of_fraction = undefined ? filled<V>(__builtin_nan("")) : magnitude;
  return ((y == 0) | (x == 1)) ? one : tile::rint(y) == y ? of_whole : of_fraction;
}

}  // namespace tilestitch::tile::vectorised
