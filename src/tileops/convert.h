// Conversions between element types, and between their forms in memory and in registers.
#pragma once

#include "tileops/native.h"

namespace tilestitch::tile {

template <class T>
constexpr bool kIsHalf = __is_same(T, F16) || __is_same(T, BF16);

/// Where GCC makes one instruction of a conversion spelled lane by lane, and several of its
/// builtin.
template <class To, class From>
constexpr bool kConvertsByLane =
#if defined(TILESTITCH_AVX2) && !defined(__clang__)
    kIsFloat<To> == kIsFloat<From> &&
    (sizeof(To) > sizeof(From) ? kIsRegister<To> && sizeof(From) >= 8
                               : sizeof(To) < sizeof(From) && kRegisterBytes == 64 &&
                                     kIsRegister<From> && sizeof(To) >= 8);
#else
    false;
#endif

template <class To, class V, int... I>
TILESTITCH_INLINE To convert_lanes(V x, Sequence<int, I...>) {
  return To{static_cast<Lane<To>>(x[I])...};
}

/// AVX2 has no instruction that converts between 64-bit integers and doubles.
template <class To, class From>
constexpr bool kConvertsInHalves =
    kRegisterBytes == 32 && sizeof(To) == 32 &&
    sizeof(From) == 32 && kLanes<To> == 4 && kIsFloat<To> != kIsFloat<From>;

/// Each half of an integer becomes the fraction of a double, so only their sum is rounded.
template <class V>
TILESTITCH_INLINE Like<f64, V> double_of_halves(V x) {
  using U = Unsigned<V>;
  using F = Like<f64, V>;
  constexpr f64 kHigh = 0x1p84 + (kIsSigned<V> ? 0x1p63 : 0);
  const F high = F(U(x) >> 32 ^ reinterpret<u64>(kHigh));
  const F low = F((U(x) & 0xffffffff) | reinterpret<u64>(0x1p52));
  return high - (kHigh + 0x1p52) + low;
}

/// C++'s conversion of each lane, in steps that compilers have single instructions for.
template <class T, class V>
TILESTITCH_INLINE Like<T, V> convert(V x) {
  constexpr int kFrom = sizeof(Lane<V>);
  constexpr int kTo = sizeof(T);
  if constexpr (!Vector<V>) {
    return static_cast<T>(x);
  } else if constexpr (kIsFloat<T> && kFrom < 4) {
    return convert<T>(convert<i32>(x));
  } else if constexpr (kConvertsInHalves<Like<T, V>, V> && kIsFloat<T>) {
    return double_of_halves(x);
  } else if constexpr (kConvertsInHalves<Like<T, V>, V> && kIsSigned<T>) {
    const bool is_short = !any_lane(~((x < 0x1p31) & (x > -0x1p31)));
    if (__builtin_expect(is_short, 1)) return convert<T>(convert<i32>(x));
    return __builtin_convertvector(x, Like<T, V>);
  } else if constexpr (kConvertsByLane<Like<T, V>, V>) {
    return convert_lanes<Like<T, V>>(x, UpTo<kLanes<V>>{});
  } else if constexpr (kTo > 2 * kFrom) {
    return convert<T>(convert<typename Integers<2 * kFrom>::Signed>(x));
  } else if constexpr (kFrom > 2 * kTo) {
    return convert<T>(convert<typename Integers<kFrom / 2>::Signed>(x));
  } else {
    return __builtin_convertvector(x, Like<T, V>);
  }
}

/// Wraps the result of a comparison operator.
template <class C>
TILESTITCH_INLINE auto truth(C compared) {
  if constexpr (Vector<C>) {
    return Mask<Signed<C>>{Signed<C>(compared)};
  } else {
    return static_cast<bool>(compared);
  }
}

/// The lanes of a mask, at the width of those of V.
template <class V, class Bits>
TILESTITCH_INLINE Signed<V> bits_for(Mask<Bits> mask) {
  return convert<Lane<Signed<V>>>(mask.bits);
}

template <class V>
TILESTITCH_INLINE V absolute(V x) {
  if constexpr (__is_same(V, f32)) {
    return __builtin_fabsf(x);
  } else if constexpr (__is_same(V, f64)) {
    return __builtin_fabs(x);
  } else if constexpr (kIsFloat<V>) {
    return reinterpret<V>(reinterpret<Unsigned<V>>(x) & (~Lane<Unsigned<V>>{} >> 1));
  } else if constexpr (kIsSigned<V>) {
    return V(x < 0 ? -x : x);
  } else {
    return x;
  }
}

template <class H>
TILESTITCH_INLINE Like<f32, H> decode_f16(H half) {
  using V = Like<f32, H>;
#if defined(TILESTITCH_AVX2)
  if constexpr (!Vector<H>) {
    return decode_f16(Vec<u16, 8>{half})[0];
  } else if constexpr (kLanes<H> < 8) {
    return low_half(decode_f16(concatenate(half, half)));
  } else if constexpr (kIsRegister<V>) {
    V out;
    asm("vcvtph2ps %1, %0" : "=v"(out) : "v"(half));
    return out;
  }
#elif defined(__aarch64__)
  if constexpr (kIsRegister<V>) {
    V out;
    asm("fcvtl %0.4s, %1.4h" : "=w"(out) : "w"(half));
    return out;
  }
#endif
  using U = Unsigned<V>;
  const U bits = convert<u32>(half);
  const U shifted = (bits & 0x7fff) << 13;
  // The product moves the exponent to its new bias, and normalises a subnormal.
  const U finite = reinterpret<U>(reinterpret<V>(shifted) * 0x1p112f);
  return reinterpret<V>((shifted >= 0x0f800000 ? shifted | 0x7f800000 : finite) | (bits & 0x8000)
                                                                                      << 16);
}

/// Rounds to nearest, ties to even.
template <class V>
TILESTITCH_INLINE Like<u16, V> encode_f16(V x) {
#if defined(TILESTITCH_AVX2)
  if constexpr (!Vector<V>) {
    return encode_f16(Vec<f32, 8>{x})[0];
  } else if constexpr (kLanes<V> < 8) {
    return low_half(encode_f16(concatenate(x, x)));
  } else if constexpr (kIsRegister<V>) {
    Like<u16, V> out;
    asm("vcvtps2ph $0, %1, %0" : "=v"(out) : "v"(x));
    return out;
  }
#elif defined(__aarch64__)
  if constexpr (kIsRegister<V>) {
    Like<u16, V> out;
    asm("fcvtn %0.4h, %1.4s" : "=w"(out) : "w"(x));
    return out;
  }
#endif
  using U = Unsigned<V>;
  const V size = absolute(x);
  const U bits = reinterpret<U>(size);
  // The last place of 0.5 in float32 is that of a subnormal float16, so the sum rounds there.
  const U subnormal = reinterpret<U>(size + 0.5f) - 0x3f000000;
  const U normal = (bits - 0x38000000 + 0xfff + (bits >> 13 & 1)) >> 13;
  const U special = bits > 0x7f800000 ? filled<U>(0x7e00) : filled<U>(0x7c00);
  const U rounded = size < 0x1p-14f ? subnormal : size < 0x1p16f ? normal : special;
  return convert<u16>(rounded | (reinterpret<U>(x) >> 16 & 0x8000));
}

/// The integer or float that has the bytes of T in memory.
template <class T>
struct StorageOf {
  using Type = T;
};
template <class T>
requires(__is_class(T)) struct StorageOf<T> {
  using Type = decltype(T::bits);
};
template <class T>
using Stored = typename StorageOf<T>::Type;

/// From the form of T in memory to its form in registers.
template <class T, class V>
TILESTITCH_INLINE auto decode(V stored) {
  if constexpr (__is_same(T, F16)) {
    return decode_f16(stored);
  } else if constexpr (__is_same(T, BF16)) {
    return reinterpret<Like<f32, V>>(convert<u32>(stored) << 16);
  } else if constexpr (__is_same(T, Bool8)) {
    return truth(convert<Lane<MaskBits<kLanes<V>>>>(stored) != 0);
  } else {
    return stored;
  }
}

/// From the form of T in registers to its form in memory. A half is already rounded.
template <class T, class V>
TILESTITCH_INLINE auto encode(V x) {
  if constexpr (__is_same(T, F16)) {
    return encode_f16(x);
  } else if constexpr (__is_same(T, BF16)) {
    return convert<u16>(reinterpret<Unsigned<V>>(x) >> 16);
  } else if constexpr (!__is_same(T, Bool8)) {
    return x;
  } else if constexpr (__is_same(V, bool)) {
    return u8{x};
  } else {
    return convert<u8>(x.bits & 1);
  }
}

/// Converts to f32 and marks any loss in the last bit, so that a second, coarser rounding gives
/// what one rounding of `x` would.
template <class V>
TILESTITCH_INLINE Like<f32, V> round_to_odd(V x) {
  if constexpr (kIsF32<V> || sizeof(Lane<V>) < 4) {
    return convert<f32>(x);
  } else if constexpr (kIsFloat<V>) {
    using U = Unsigned<V>;
    constexpr u64 kLost = (u64{1} << 29) - 1;
    // Subnormal results round again, but at least 13 bits below where a half does.
    constexpr u64 kCoarse = (u64{1} << 40) - 1;
    const U bits = reinterpret<U>(x);
    const U lost = absolute(x) < 0x1p-126 ? filled<U>(kCoarse) : filled<U>(kLost);
    return convert<f32>(reinterpret<V>((bits | ((bits & lost) + lost)) & ~lost));
  } else if constexpr (sizeof(Lane<V>) == 4) {
    return round_to_odd(convert<f64>(x));
  } else {
    const V odd = (x | ((x & 0x7ff) + 0x7ff)) & ~Lane<V>{0x7ff};
    return round_to_odd(convert<f64>(Unsigned<V>(absolute(x)) >> 53 != 0 ? odd : x));
  }
}

template <class V>
TILESTITCH_INLINE V round_to_bf16(V x) {
  const auto bits = reinterpret<Unsigned<V>>(x);
  const auto rounded = x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1);
  return reinterpret<V>(rounded & 0xffff0000);
}

/// NumPy's `astype`. A float that the integer type cannot hold gives an unspecified value.
template <class To, class V>
TILESTITCH_INLINE auto cast(V x) {
  if constexpr (__is_same(To, Bool8)) {
    if constexpr (Truth<V>) {
      return x;
    } else {
      return truth(x != 0);
    }
  } else if constexpr (Truth<V> && kIsHalf<To>) {
    return cast<f32>(x);
  } else if constexpr (__is_same(V, bool)) {
    return static_cast<To>(x);
  } else if constexpr (Truth<V>) {
    using R = Like<To, decltype(x.bits)>;
    return R(bits_for<R>(x) & Signed<R>(filled<R>(1)));
  } else if constexpr (__is_same(To, F16)) {
    return decode_f16(encode_f16(round_to_odd(x)));
  } else if constexpr (__is_same(To, BF16)) {
    return round_to_bf16(round_to_odd(x));
  } else if constexpr (!kIsFloat<V> || kIsFloat<To>) {
    return convert<To>(x);
  } else if constexpr (sizeof(To) < 4) {
    return convert<To>(convert<i32>(x));
  } else if constexpr (kIsSigned<To>) {
    return convert<To>(x);
  } else {
    // A negative value wraps, as it does for the narrow types.
    const auto size = convert<To>(absolute(x));
    return convert<Lane<Signed<To>>>(x < 0) != 0 ? -size : size;
  }
}

/// NumPy's `view`, between types of one size.
template <class To, class From, class V>
TILESTITCH_INLINE auto bitcast(V x) {
  const auto stored = encode<From>(x);
  return decode<To>(reinterpret<Like<Stored<To>, decltype(encode<From>(x))>>(stored));
}

}  // namespace tilestitch::tile
