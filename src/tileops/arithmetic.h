// The exact element operations, with NumPy's meaning, on scalars or on vectors. None can trap.
#pragma once

#include "tileops/convert.h"

namespace tilestitch::tile {

template <class C, class V, class W>
TILESTITCH_INLINE V where(C condition, V a, W b) {
  if constexpr (Truth<V> && !__is_same(V, bool)) {
    return {where(condition, a.bits, bits_for<decltype(a.bits)>(b))};
  } else if constexpr (__is_same(C, bool)) {
    return condition ? a : b;
  } else {
    return bits_for<V>(condition) != 0 ? a : b;
  }
}

#define TILESTITCH_ARITHMETIC(name, op) \
  template <class V>                    \
  TILESTITCH_INLINE V name(V a, V b) {  \
    return V(a op b);                   \
  }
TILESTITCH_ARITHMETIC(add, +)
TILESTITCH_ARITHMETIC(subtract, -)
TILESTITCH_ARITHMETIC(multiply, *)
TILESTITCH_ARITHMETIC(divide, /)

#define TILESTITCH_BITWISE(name, op)                     \
  TILESTITCH_ARITHMETIC(name, op)                        \
  template <class A, class B>                            \
  TILESTITCH_INLINE Mask<A> name(Mask<A> a, Mask<B> b) { \
    return {a.bits op bits_for<A>(b)};                   \
  }                                                      \
  template <class A>                                     \
  TILESTITCH_INLINE Mask<A> name(Mask<A> a, Mask<A> b) { \
    return {a.bits op b.bits};                           \
  }
TILESTITCH_BITWISE(bitwise_and, &)
TILESTITCH_BITWISE(bitwise_or, |)
TILESTITCH_BITWISE(bitwise_xor, ^)

#define TILESTITCH_COMPARISON(name, op)   \
  template <class V>                      \
  TILESTITCH_INLINE auto name(V a, V b) { \
    return truth(a op b);                 \
  }
TILESTITCH_COMPARISON(equal, ==)
TILESTITCH_COMPARISON(not_equal, !=)
TILESTITCH_COMPARISON(less, <)
TILESTITCH_COMPARISON(less_equal, <=)

template <class V>
TILESTITCH_INLINE V negative(V x) {
  return V(-x);
}

template <class V>
TILESTITCH_INLINE V invert(V x) {
  if constexpr (__is_same(V, bool)) {
    return !x;
  } else if constexpr (Truth<V>) {
    return {~x.bits};
  } else {
    return V(~x);
  }
}

template <class V>
TILESTITCH_INLINE V maximum(V a, V b) {
  const V result = larger(a, b);
  if constexpr (kIsFloat<V>) return a != a ? a : result;
  return result;
}

template <class V>
TILESTITCH_INLINE V minimum(V a, V b) {
  const V result = smaller(a, b);
  if constexpr (kIsFloat<V>) return a != a ? a : result;
  return result;
}

template <class V>
TILESTITCH_INLINE V extent(V x) {
  return larger(x, V{});
}

template <class V>
TILESTITCH_INLINE auto in_range(V x, V size) {
  return truth(Unsigned<V>(x) < Unsigned<V>(size));
}

TILESTITCH_INLINE bool sum_fits(i64 a, i64 b) { return !__builtin_add_overflow(a, b, &a); }
TILESTITCH_INLINE bool product_fits(i64 a, i64 b) { return !__builtin_mul_overflow(a, b, &a); }

template <class V>
TILESTITCH_INLINE V left_shift(V x, V count) {
  using U = Unsigned<V>;
  constexpr Lane<U> kLast = 8 * sizeof(Lane<V>) - 1;
  return U(count) <= kLast ? V(U(x) << (U(count) & kLast)) : V{};
}

template <class V>
TILESTITCH_INLINE V right_shift(V x, V count) {
  using U = Unsigned<V>;
  constexpr Lane<U> kLast = 8 * sizeof(Lane<V>) - 1;
  const V shifted = V(x >> V(smaller(U(count), filled<U>(kLast))));
  if constexpr (kIsSigned<V>) return shifted;
  return U(count) <= kLast ? shifted : V{};
}

template <class V>
struct Division {
  V quotient;
  V remainder;
};

/// C++'s `a / b`. No processor divides vectors of integers, but floats do it exactly if they hold
/// the operands with a bit to spare.
template <class V>
TILESTITCH_INLINE V truncated_quotient(V a, V b) {
  using T = Lane<V>;
  if constexpr (Vector<V> && sizeof(T) == 8 && kConvertsInt64) {
    if (!any_lane(Unsigned<V>(absolute(a) | absolute(b)) >> 52)) {
      return convert<T>(convert<f64>(a) / convert<f64>(b));
    }
  } else if constexpr (Vector<V> && sizeof(T) == 4) {
    // The compiler turns a constant divisor into a product.
    if (!__builtin_constant_p(b[0])) return convert<T>(convert<f64>(a) / convert<f64>(b));
  } else if constexpr (Vector<V> && sizeof(T) < 4) {
    if (!__builtin_constant_p(b[0])) return cast<T>(convert<f32>(a) / convert<f32>(b));
  }
  return V(a / b);
}

template <class V>
TILESTITCH_INLINE Division<V> divide_integers(V a, V b) {
  const V one = filled<V>(1);
  if constexpr (kIsSigned<V>) {
    // Dividing by 0 traps, and so may dividing by -1. Both leave no remainder, and a * b.
    const auto trivial = Unsigned<V>(b + one) <= 1;
    const V divisor = trivial ? one : b;
    const V quotient = truncated_quotient(a, divisor);
    const V rest = V(a - quotient * divisor);
    const auto rounded_up = (b < 0 ? V(-rest) : rest) < 0;
    return {trivial      ? V(a * b)
            : rounded_up ? V(quotient - one)
                         : quotient,
            rounded_up ? V(rest + b) : rest};
  } else {
    const V divisor = b == 0 ? one : b;
    const V quotient = truncated_quotient(a, divisor);
    return {b == 0 ? b : quotient, V(a - quotient * divisor)};
  }
}

/// `size` with the sign of `sign`.
template <class V>
TILESTITCH_INLINE V copy_sign(V size, V sign) {
  using U = Unsigned<V>;
  const U sign_bit = reinterpret<U>(sign) & reinterpret<U>(filled<V>(-0.0));
  return reinterpret<V>(reinterpret<U>(absolute(size)) | sign_bit);
}

/// C's `fmod`.
template <class V>
TILESTITCH_INLINE V truncated_remainder(V a, V b) {
  if constexpr (Vector<V> && kHasFma) {
    constexpr Lane<V> kWhole = kIsF32<V> ? 0x1p23 : 0x1p52;
    const V size = absolute(b);
    const V quotient = trunc(absolute(a) / size);
    if (!any_lane((quotient >= kWhole) | (size == filled<V>(__builtin_inf())))) {
      // The quotient is right, or was rounded up to one more. Either way the rest is exact.
      const V rest = fma(-quotient, size, absolute(a));
      return copy_sign(rest < 0 ? rest + size : rest, a);
    }
  }
  return each_lane(TILESTITCH_LIBM(fmod), a, b);
}

template <class V>
TILESTITCH_INLINE Division<V> divide_floats(V a, V b) {
  const V rest = truncated_remainder(a, b);
  const auto rounded_up = (b < 0 ? -rest : rest) < 0;
  const V truncated = (a - rest) / b;
  const V near = rounded_up ? truncated - 1 : truncated;
  const V below = floor(near);
  const V whole = near - below > Lane<V>(0.5) ? below + 1 : below;
  return {b == 0 ? a / b : copy_sign(whole, a / b), copy_sign(rounded_up ? rest + b : rest, b)};
}

template <class V>
TILESTITCH_INLINE V floor_divide(V a, V b) {
  if constexpr (kIsFloat<V>) {
    return divide_floats(a, b).quotient;
  } else {
    return divide_integers(a, b).quotient;
  }
}

template <class V>
TILESTITCH_INLINE V remainder(V a, V b) {
  if constexpr (kIsFloat<V>) {
    return divide_floats(a, b).remainder;
  } else {
    return divide_integers(a, b).remainder;
  }
}

template <class T>
TILESTITCH_INLINE T integer_power(T base, T exponent) {
  if constexpr (kIsSigned<T>) {
    if (exponent < 0) return 0;
  }
  u64 result = 1;
  for (u64 square = base; exponent != 0; exponent >>= 1, square *= square) {
    if (exponent & 1) result *= square;
  }
  return static_cast<T>(result);
}

// Combines the lanes as a tree. The last step stays in a vector, where it needs no branch.
#define TILESTITCH_REDUCTION(name, combine)                   \
  template <class V>                                          \
  TILESTITCH_INLINE Lane<V> name(V v) {                       \
    if constexpr (kLanes<V> == 1) {                           \
      return v[0];                                            \
    } else if constexpr (sizeof(V) == 16 && kLanes<V> <= 4) { \
      v = combine(v, reversed(v));                            \
      if constexpr (kLanes<V> == 4) {                         \
        v = combine(v, pick<1, 1>(v, v, UpTo<kLanes<V>>{}));  \
      }                                                       \
      return v[0];                                            \
    } else {                                                  \
      return name(combine(low_half(v), high_half(v)));        \
    }                                                         \
  }
TILESTITCH_REDUCTION(reduce_add, add)
TILESTITCH_REDUCTION(reduce_multiply, multiply)
TILESTITCH_REDUCTION(reduce_maximum, maximum)
TILESTITCH_REDUCTION(reduce_minimum, minimum)

}  // namespace tilestitch::tile
