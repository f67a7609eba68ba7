// The instructions that vector operators cannot spell. Each function has a portable meaning.
//
// Most are written in assembly, where one line serves every register width and both compilers.
#pragma once

#include "tileops/vector.h"

// Returns the result of one instruction on floats, if V fits a register.
#if defined(TILESTITCH_AVX2)
#define TILESTITCH_X86(name, operands, ...)               \
  if constexpr (kIsRegister<V> && kIsFloat<V>) {          \
    V out;                                                \
    if constexpr (kIsF32<V>) {                            \
      asm(name "ps " operands : "=v"(out) : __VA_ARGS__); \
    } else {                                              \
      asm(name "pd " operands : "=v"(out) : __VA_ARGS__); \
    }                                                     \
    return out;                                           \
  }
#else
#define TILESTITCH_X86(...)
#endif

#if defined(__aarch64__)
#define TILESTITCH_NEON(name, x)                      \
  if constexpr (kIsRegister<V>) {                     \
    V out;                                            \
    if constexpr (kIsF32<V>) {                        \
      asm(name " %0.4s, %1.4s" : "=w"(out) : "w"(x)); \
    } else {                                          \
      asm(name " %0.2d, %1.2d" : "=w"(out) : "w"(x)); \
    }                                                 \
    return out;                                       \
  }
#else
#define TILESTITCH_NEON(...)
#endif

#ifdef TILESTITCH_AVX512
#define TILESTITCH_ROUND "vrndscale"
#else
#define TILESTITCH_ROUND "vround"
#endif

// The C library's function of floats or doubles, as a lambda.
#define TILESTITCH_LIBM(name)                  \
  [](auto x, auto... rest) TILESTITCH_LAMBDA { \
    if constexpr (sizeof(x) == 4) {            \
      return __builtin_##name##f(x, rest...);  \
    } else {                                   \
      return __builtin_##name(x, rest...);     \
    }                                          \
  }

namespace tilestitch::tile {

#if defined(TILESTITCH_AVX2) || defined(__aarch64__)
constexpr bool kHasFma = true;
#else
constexpr bool kHasFma = false;
#endif

/// Whether one instruction converts vectors between i64 and f64.
#if defined(TILESTITCH_AVX512) || defined(__aarch64__)
constexpr bool kConvertsInt64 = true;
#else
constexpr bool kConvertsInt64 = false;
#endif

/// `a * b + c`, rounded once if `kHasFma`.
template <class V>
TILESTITCH_INLINE V fma(V a, V b, V c) {
  if constexpr (!kHasFma || !kIsFloat<V>) {
    return V(a * b + c);
  } else if constexpr (sizeof(V) > kRegisterBytes) {
    return concatenate(fma(low_half(a), low_half(b), low_half(c)),
                       fma(high_half(a), high_half(b), high_half(c)));
  } else if constexpr (!kIsRegister<V>) {
    return each_lane(TILESTITCH_LIBM(fma), a, b, c);
  } else {
#if defined(__clang__)
#pragma clang fp contract(on)
    return a * b + c;
#elif defined(__aarch64__)
    if constexpr (kIsF32<V>) return __builtin_aarch64_fmav4sf(a, b, c);
    if constexpr (!kIsF32<V>) return __builtin_aarch64_fmav2df(a, b, c);
#elif defined(TILESTITCH_AVX2)
    constexpr int kBytes = sizeof(V);
#ifdef TILESTITCH_AVX512
    constexpr int kCurrentRounding = 4;
    if constexpr (kBytes == 64 && kIsF32<V>) {
      return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, kCurrentRounding);
    } else if constexpr (kBytes == 64) {
      return __builtin_ia32_vfmaddpd512_mask(a, b, c, -1, kCurrentRounding);
    }
#endif
    if constexpr (kBytes == 32 && kIsF32<V>) return __builtin_ia32_vfmaddps256(a, b, c);
    if constexpr (kBytes == 32 && !kIsF32<V>) return __builtin_ia32_vfmaddpd256(a, b, c);
    if constexpr (kBytes == 16 && kIsF32<V>) return __builtin_ia32_vfmaddps(a, b, c);
    if constexpr (kBytes == 16 && !kIsF32<V>) return __builtin_ia32_vfmaddpd(a, b, c);
#endif
  }
}

/// Adds the products of int16 lanes to int32 lanes, two to each, in a grouping that may vary.
template <class H, class V>
TILESTITCH_INLINE V add_pair_products(H a, H b, V sums) {
#if defined(TILESTITCH_AVX2)
  if constexpr (kIsRegister<V>) {
    V products;
    asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+v"(sums), "=&v"(products) : "v"(a), "v"(b));
    return sums;
  }
#elif defined(__aarch64__)
  if constexpr (kIsRegister<V>) {
    asm("smlal %0.4s, %1.4h, %2.4h; smlal2 %0.4s, %1.8h, %2.8h" : "+&w"(sums) : "w"(a), "w"(b));
    return sums;
  }
#endif
  const V x = reinterpret<V>(a);
  const V y = reinterpret<V>(b);
  return sums + (x >> 16) * (y >> 16) + (x << 16 >> 16) * (y << 16 >> 16);
}

/// The larger operand, or `b` if either is NaN.
template <class V>
TILESTITCH_INLINE V larger(V a, V b) {
  TILESTITCH_X86("vmax", "%2, %1, %0", "v"(a), "v"(b))
  return a > b ? a : b;
}

/// The smaller operand, or `b` if either is NaN.
template <class V>
TILESTITCH_INLINE V smaller(V a, V b) {
  TILESTITCH_X86("vmin", "%2, %1, %0", "v"(a), "v"(b))
  return a < b ? a : b;
}

template <class V>
TILESTITCH_INLINE V sqrt(V x) {
  TILESTITCH_X86("vsqrt", "%1, %0", "v"(x))
  TILESTITCH_NEON("fsqrt", x)
  return each_lane(TILESTITCH_LIBM(sqrt), x);
}

template <class V>
TILESTITCH_INLINE V rint(V x) {
  TILESTITCH_X86(TILESTITCH_ROUND, "$8, %1, %0", "v"(x))
  TILESTITCH_NEON("frintn", x)
  return each_lane(TILESTITCH_LIBM(rint), x);
}

template <class V>
TILESTITCH_INLINE V floor(V x) {
  TILESTITCH_X86(TILESTITCH_ROUND, "$9, %1, %0", "v"(x))
  TILESTITCH_NEON("frintm", x)
  return each_lane(TILESTITCH_LIBM(floor), x);
}

template <class V>
TILESTITCH_INLINE V ceil(V x) {
  TILESTITCH_X86(TILESTITCH_ROUND, "$10, %1, %0", "v"(x))
  TILESTITCH_NEON("frintp", x)
  return each_lane(TILESTITCH_LIBM(ceil), x);
}

template <class V>
TILESTITCH_INLINE V trunc(V x) {
  TILESTITCH_X86(TILESTITCH_ROUND, "$11, %1, %0", "v"(x))
  TILESTITCH_NEON("frintz", x)
  return each_lane(TILESTITCH_LIBM(trunc), x);
}

}  // namespace tilestitch::tile
