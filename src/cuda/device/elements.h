// Element types and the operations of the IR, on one element. They mean what the host's tile
// library means. CUDA has no -fwrapv, so integers that may overflow are made unsigned.
#pragma once

#include "cuda/device/primitives.h"

namespace tilestitch::gpu {

// These three exist in memory alone. In registers the halves are f32, and Bool8 is bool.
struct F16 {
  u16 bits;
};
struct BF16 {
  u16 bits;
};
struct Bool8 {
  u8 bits;
};

template <class A, class B>
constexpr bool kSame = false;
template <class T>
constexpr bool kSame<T, T> = true;

template <bool kCondition, class Yes, class No>
struct Choice {
  using Type = Yes;
};
template <class Yes, class No>
struct Choice<false, Yes, No> {
  using Type = No;
};
template <bool kCondition, class Yes, class No>
using Either = typename Choice<kCondition, Yes, No>::Type;

template <class T>
constexpr bool kIsFloat = kSame<T, f32> || kSame<T, f64>;
template <class T>
constexpr bool kIsHalf = kSame<T, F16> || kSame<T, BF16>;
template <class T>
constexpr bool kIsSigned = T(-1) < T(0);

/// The unsigned integer of T's size.
template <class T>
using Bits =
    Either<sizeof(T) <= 2, Either<sizeof(T) == 1, u8, u16>, Either<sizeof(T) == 4, u32, u64>>;
/// A type whose arithmetic is T's, and is defined for all operands.
template <class T>
using Wrapping = Either<kIsFloat<T>, T, Either<sizeof(T) == 8, u64, u32>>;

template <class To, class From>
TILESTITCH_DEVICE To reinterpret(From x) {
  static_assert(sizeof(To) == sizeof(From));
  union {
    From from;
    To to;
  } both{x};
  return both.to;
}

TILESTITCH_DEVICE f64 infinity() { return reinterpret<f64>(u64{0x7ff} << 52); }
TILESTITCH_DEVICE f64 not_a_number() { return reinterpret<f64>(u64{0xfff} << 51); }

/// From the form of T in memory to its form in registers.
template <class T>
TILESTITCH_DEVICE auto decode(T stored) {
  if constexpr (kSame<T, F16>) {
    return widen_f16(stored.bits);
  } else if constexpr (kSame<T, BF16>) {
    return reinterpret<f32>(u32{stored.bits} << 16);
  } else if constexpr (kSame<T, Bool8>) {
    return stored.bits != 0;
  } else {
    return stored;
  }
}

/// The other way. A half is already rounded.
template <class T, class V>
TILESTITCH_DEVICE T encode(V x) {
  if constexpr (kSame<T, F16>) {
    return {narrow_f16(x)};
  } else if constexpr (kSame<T, BF16>) {
    return {u16(reinterpret<u32>(x) >> 16)};
  } else {
    return T{x};
  }
}

template <class T>
TILESTITCH_DEVICE auto load(const T* p) {
  return decode(*p);
}
template <class T, class V>
TILESTITCH_DEVICE void store(T* p, V x) {
  *p = encode<T>(x);
}

#define TILESTITCH_LIBM(name, libm)             \
  template <class T, class... More>             \
  TILESTITCH_DEVICE T name(T x, More... more) { \
    if constexpr (kSame<T, f32>) {              \
      return ::libm##f(x, more...);             \
    } else {                                    \
      return ::libm(x, more...);                \
    }                                           \
  }
TILESTITCH_LIBM(sqrt, sqrt)
TILESTITCH_LIBM(exp, exp)
TILESTITCH_LIBM(exp2, exp2)
TILESTITCH_LIBM(expm1, expm1)
TILESTITCH_LIBM(log, log)
TILESTITCH_LIBM(log2, log2)
TILESTITCH_LIBM(log1p, log1p)
TILESTITCH_LIBM(sin, sin)
TILESTITCH_LIBM(cos, cos)
TILESTITCH_LIBM(tan, tan)
TILESTITCH_LIBM(tanh, tanh)
TILESTITCH_LIBM(erf, erf)
TILESTITCH_LIBM(arcsin, asin)
TILESTITCH_LIBM(arccos, acos)
TILESTITCH_LIBM(arctan, atan)
TILESTITCH_LIBM(sinh, sinh)
TILESTITCH_LIBM(cosh, cosh)
TILESTITCH_LIBM(arcsinh, asinh)
TILESTITCH_LIBM(arccosh, acosh)
TILESTITCH_LIBM(arctanh, atanh)
TILESTITCH_LIBM(cbrt, cbrt)
TILESTITCH_LIBM(erfc, erfc)
TILESTITCH_LIBM(gamma, tgamma)
TILESTITCH_LIBM(lgamma, lgamma)
TILESTITCH_LIBM(floor, floor)
TILESTITCH_LIBM(ceil, ceil)
TILESTITCH_LIBM(rint, rint)
TILESTITCH_LIBM(trunc, trunc)
TILESTITCH_LIBM(arctan2, atan2)
TILESTITCH_LIBM(hypot, hypot)
TILESTITCH_LIBM(fmod, fmod)
TILESTITCH_LIBM(float_power, pow)
TILESTITCH_LIBM(float_fma, fma)
TILESTITCH_LIBM(copy_sign, copysign)

#define TILESTITCH_OPERATOR(name, Result, Operand, op) \
  template <class T>                                   \
  TILESTITCH_DEVICE Result name(T a, T b) {            \
    return Result(Operand(a) op Operand(b));           \
  }
TILESTITCH_OPERATOR(add, T, Wrapping<T>, +)
TILESTITCH_OPERATOR(subtract, T, Wrapping<T>, -)
TILESTITCH_OPERATOR(multiply, T, Wrapping<T>, *)
TILESTITCH_OPERATOR(divide, T, T, /)
TILESTITCH_OPERATOR(bitwise_and, T, T, &)
TILESTITCH_OPERATOR(bitwise_or, T, T, |)
TILESTITCH_OPERATOR(bitwise_xor, T, T, ^)
TILESTITCH_OPERATOR(equal, bool, T, ==)
TILESTITCH_OPERATOR(not_equal, bool, T, !=)
TILESTITCH_OPERATOR(less, bool, T, <)
TILESTITCH_OPERATOR(less_equal, bool, T, <=)
TILESTITCH_OPERATOR(in_range, bool, u64, <)

TILESTITCH_DEVICE bool sum_fits(i64 a, i64 b) { return ((a ^ add(a, b)) & (b ^ add(a, b))) >= 0; }

/// A product that has wrapped is a multiple of 2^64 away from its estimate.
TILESTITCH_DEVICE bool product_fits(i64 a, i64 b) {
  const float miss = float(a) * float(b) - float(multiply(a, b));
  return -0x1p62f < miss && miss < 0x1p62f;
}

template <class T>
TILESTITCH_DEVICE T fma(T a, T b, T c) {
  if constexpr (kIsFloat<T>) {
    return float_fma(a, b, c);
  } else {
    return add(multiply(a, b), c);
  }
}

template <class T>
TILESTITCH_DEVICE T where(bool condition, T yes, T no) {
  return condition ? yes : no;
}

/// PTX's own negation and magnitude leave the sign of a NaN unspecified.
template <class T>
constexpr Bits<T> kSignBit = Bits<T>{1} << (8 * sizeof(T) - 1);

template <class T>
TILESTITCH_DEVICE T negative(T x) {
  if constexpr (kIsFloat<T>) {
    return reinterpret<T>(reinterpret<Bits<T>>(x) ^ kSignBit<T>);
  } else {
    return T(-Wrapping<T>(x));
  }
}

template <class T>
TILESTITCH_DEVICE T absolute(T x) {
  if constexpr (kIsFloat<T>) {
    return reinterpret<T>(reinterpret<Bits<T>>(x) & ~kSignBit<T>);
  } else {
    return x > 0 ? x : kIsSigned<T> ? negative(x) : x;
  }
}

TILESTITCH_DEVICE bool invert(bool x) { return !x; }
template <class T>
TILESTITCH_DEVICE T invert(T x) {
  return T(~x);
}

template <class T>
TILESTITCH_DEVICE T maximum(T a, T b) {
  return a > b || a != a ? a : b;
}
template <class T>
TILESTITCH_DEVICE T minimum(T a, T b) {
  return a < b || a != a ? a : b;
}
TILESTITCH_DEVICE i64 extent(i64 x) { return x > 0 ? x : 0; }

template <class T>
TILESTITCH_DEVICE T left_shift(T x, T count) {
  return Bits<T>(count) < 8 * sizeof(T) ? T(Wrapping<T>(x) << count) : T(0);
}
template <class T>
TILESTITCH_DEVICE T right_shift(T x, T count) {
  if (Bits<T>(count) < 8 * sizeof(T)) return T(x >> count);
  return T(kIsSigned<T> && x >> (8 * sizeof(T) - 1) != 0 ? -1 : 0);
}

template <class T>
struct Division {
  T quotient;
  T remainder;
};

/// Python's `divmod`, but an integer divided by zero gives zeros.
template <class T>
TILESTITCH_DEVICE Division<T> divide_down(T a, T b) {
  T quotient, rest;
  if constexpr (kIsFloat<T>) {
    rest = fmod(a, b);
    quotient = (a - rest) / b;
  } else {
    if (b == 0 || (kIsSigned<T> && b == T(-1))) return {multiply(a, b), 0};
    quotient = T(a / b);
    rest = T(a - quotient * b);
  }
  if constexpr (kIsSigned<T>) {
    if (b < 0 ? rest > 0 : rest < 0) {
      quotient = T(quotient - 1);
      rest = T(rest + b);
    }
  }
  if constexpr (kIsFloat<T>) {
    const T below = floor(quotient);
    const T whole = quotient - below > T(0.5) ? below + 1 : below;
    return {b == 0 ? a / b : copy_sign(whole, a / b), copy_sign(rest, b)};
  } else {
    return {quotient, rest};
  }
}
template <class T>
TILESTITCH_DEVICE T floor_divide(T a, T b) {
  return divide_down(a, b).quotient;
}
template <class T>
TILESTITCH_DEVICE T remainder(T a, T b) {
  return divide_down(a, b).remainder;
}

template <class T>
TILESTITCH_DEVICE T power(T base, T exponent) {
  if constexpr (kIsFloat<T>) {
    return float_power(base, exponent);
  } else {
    T result = exponent > 0 || exponent == 0;
    for (; exponent > 0; exponent = T(exponent / 2), base = multiply(base, base)) {
      if (exponent % 2 != 0) result = multiply(result, base);
    }
    return result;
  }
}

/// Converts to f32 and sets the last bit if anything is lost, so that a second, coarser rounding
/// gives what one rounding of `x` would.
template <class T>
TILESTITCH_DEVICE f32 round_to_odd(T x) {
  if constexpr (kSame<T, f32> || sizeof(T) < 4) {
    return f32(x);
  } else if constexpr (kSame<T, f64>) {
    const f32 near = f32(x);
    if (f64(near) == x || x != x) return near;
    const u32 toward_zero = reinterpret<u32>(near) - (absolute(f64(near)) > absolute(x));
    return reinterpret<f32>(toward_zero | 1);
  } else if constexpr (sizeof(T) == 8) {
    const bool wide = u64(absolute(x)) >> 53 != 0;
    return round_to_odd(f64(wide && (x & 0x7ff) != 0 ? (x & ~T{0x7ff}) | 0x800 : x));
  } else {
    return round_to_odd(f64(x));
  }
}

/// NumPy's `astype`. A float that the integer type cannot hold gives an unspecified value.
template <class To, class T>
TILESTITCH_DEVICE auto cast(T x) {
  if constexpr (kSame<To, Bool8>) {
    return x != 0;
  } else if constexpr (kSame<To, F16>) {
    return widen_f16(narrow_f16(round_to_odd(x)));
  } else if constexpr (kSame<To, BF16>) {
    const f32 near = round_to_odd(x);
    const u32 bits = reinterpret<u32>(near);
    const u32 rounded = near != near ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1);
    return reinterpret<f32>(rounded & 0xffff0000);
  } else if constexpr (!kIsFloat<T> || kIsFloat<To>) {
    return To(x);
  } else if constexpr (sizeof(To) < 4) {
    return To(i32(x));
  } else {
    // A negative value wraps, as it does for the narrow types.
    return kIsSigned<To> || x > 0 ? To(x) : negative(To(-x));
  }
}

/// NumPy's `view`, between types of one size.
template <class To, class From, class V>
TILESTITCH_DEVICE auto bitcast(V x) {
  return decode(reinterpret<To>(encode<From>(x)));
}

}  // namespace tilestitch::gpu
