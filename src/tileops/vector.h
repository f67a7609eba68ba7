// Element types, vector types and the operations that move lanes about.
//
// Generated kernels embed these headers, so they include no system header. They assume -fwrapv,
// -ffp-contract=off and -fno-strict-aliasing. Every function is inlined, so units built for
// different processors share no code.
#pragma once

#define TILESTITCH_INLINE inline __attribute__((always_inline))
#define TILESTITCH_LAMBDA __attribute__((always_inline))

#if defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
#define TILESTITCH_AVX2 1
#if defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__) && defined(__BMI2__)
#define TILESTITCH_AVX512 1
#endif
#endif

namespace tilestitch::tile {

using i8 = __INT8_TYPE__;
using i16 = __INT16_TYPE__;
using i32 = __INT32_TYPE__;
using i64 = __INT64_TYPE__;
using u8 = __UINT8_TYPE__;
using u16 = __UINT16_TYPE__;
using u32 = __UINT32_TYPE__;
using u64 = __UINT64_TYPE__;
using f32 = float;
using f64 = double;

// These three exist in memory alone. In registers the halves are f32, and Bool8 is bool or a Mask.
struct F16 {
  u16 bits;
};
struct BF16 {
  u16 bits;
};
struct Bool8 {
  u8 bits;
};

/// The size of the processor's vector registers.
#if defined(TILESTITCH_AVX512)
constexpr int kRegisterBytes = 64;
#elif defined(TILESTITCH_AVX2)
constexpr int kRegisterBytes = 32;
#else
constexpr int kRegisterBytes = 16;
#endif

/// The size of the vectors that loops use. Tests override it to run wide paths on narrow hosts.
#ifdef TILESTITCH_VECTOR_BYTES
constexpr int kVectorBytes = TILESTITCH_VECTOR_BYTES;
#else
constexpr int kVectorBytes = kRegisterBytes;
#endif

template <class T, int N>
struct VectorOf {
  using Type __attribute__((vector_size(sizeof(T) * N))) = T;
};
template <class T, int N>
using Vec = typename VectorOf<T, N>::Type;

template <class V>
concept Vector = requires(V v) {
  v[0];
};

template <class T>
T by_value(T);

/// Lets one template serve a scalar, which has one lane, and a vector.
template <class V>
struct Layout {
  using Lane = V;
  template <class T>
  using With = T;
};
template <Vector V>
struct Layout<V> {
  using Lane = decltype(by_value(V{}[0]));
  template <class T>
  using With = Vec<T, sizeof(V) / sizeof(Lane)>;
};

template <class V>
using Lane = typename Layout<V>::Lane;
template <class V>
constexpr int kLanes = sizeof(V) / sizeof(Lane<V>);
/// As many lanes of T as V has.
template <class T, class V>
using Like = typename Layout<V>::template With<T>;

template <class V>
constexpr bool kIsF32 = __is_same(Lane<V>, f32);
template <class V>
constexpr bool kIsFloat = kIsF32<V> || __is_same(Lane<V>, f64);
template <class V>
constexpr bool kIsSigned = Lane<V>(-1) < Lane<V>(0);
/// Whether V is a vector that one register holds whole, under one of its names.
template <class V>
constexpr bool kIsRegister = sizeof(V) >= 16 && sizeof(V) <= kRegisterBytes;

template <int Bytes>
struct Integers;
template <>
struct Integers<1> {
  using Signed = i8;
  using Unsigned = u8;
};
template <>
struct Integers<2> {
  using Signed = i16;
  using Unsigned = u16;
};
template <>
struct Integers<4> {
  using Signed = i32;
  using Unsigned = u32;
};
template <>
struct Integers<8> {
  using Signed = i64;
  using Unsigned = u64;
};

/// Integers with the size and the lanes of V.
template <class V>
using Signed = Like<typename Integers<sizeof(Lane<V>)>::Signed, V>;
template <class V>
using Unsigned = Like<typename Integers<sizeof(Lane<V>)>::Unsigned, V>;

/// A truth value in each lane of a vector of signed integers: all ones or all zeros.
template <class V>
struct Mask {
  V bits;
};

template <class V>
concept Truth = __is_same(V, bool) || requires(V v) {
  v.bits[0];
};

/// The lanes of a mask that comes from no comparison: they fill a vector, as the loop's widest do.
template <int N>
using MaskBits = Vec<typename Integers<(N >= kVectorBytes       ? 1
                                        : N * 8 <= kVectorBytes ? 8
                                                                : kVectorBytes / N)>::Signed,
                     N>;

/// A count of lanes is this tag, or an int from 1 to N - 1.
struct Full {};

template <class T, T... I>
struct Sequence {};
#ifdef __clang__
template <int N>
using UpTo = __make_integer_seq<Sequence, int, N>;
#else
template <int N>
using UpTo = Sequence<int, __integer_pack(N)...>;
#endif

template <class To, class From>
TILESTITCH_INLINE To reinterpret(From x) {
  return __builtin_bit_cast(To, x);
}

/// The scalar or vector V with `x` in every lane. Subtracting zero keeps the sign of a zero.
template <class V, class T>
TILESTITCH_INLINE V filled(T x) {
  return V(static_cast<Lane<V>>(x) - V{});
}

template <int N, class T>
TILESTITCH_INLINE auto splat(T x) {
  if constexpr (__is_same(T, bool)) {
    return Mask<MaskBits<N>>{filled<MaskBits<N>>(-int{x})};
  } else {
    return filled<Vec<T, N>>(x);
  }
}

template <class V, int... I>
TILESTITCH_INLINE V lane_numbers(Sequence<int, I...>) {
  return V{I...};
}

template <int N, class T = i64>
TILESTITCH_INLINE Vec<T, N> iota() {
  return lane_numbers<Vec<T, N>>(UpTo<N>{});
}

template <class V>
TILESTITCH_INLINE auto lane(V v, int i) {
  if constexpr (Truth<V>) {
    return v.bits[i] != 0;
  } else {
    return v[i];
  }
}

/// Lanes First, First + Step, ... of `a` followed by `b`.
template <int First, int Step, class V, int... I>
TILESTITCH_INLINE auto pick(V a, V b, Sequence<int, I...>) {
  return __builtin_shufflevector(a, b, (First + Step * I)...);
}

template <class V>
TILESTITCH_INLINE auto low_half(V v) {
  return pick<0, 1>(v, v, UpTo<kLanes<V> / 2>{});
}

template <class V>
TILESTITCH_INLINE auto high_half(V v) {
  return pick<kLanes<V> / 2, 1>(v, v, UpTo<kLanes<V> / 2>{});
}

template <class V>
TILESTITCH_INLINE auto concatenate(V low, V high) {
  return pick<0, 1>(low, high, UpTo<kLanes<V> * 2>{});
}

template <class V>
TILESTITCH_INLINE V reversed(V v) {
  return pick<kLanes<V> - 1, -1>(v, v, UpTo<kLanes<V>>{});
}

/// Whether any lane of a vector of integers is not zero.
template <class V>
TILESTITCH_INLINE bool any_lane(V v) {
  if constexpr (sizeof(V) <= 8) {
    return reinterpret<typename Integers<sizeof(V)>::Unsigned>(v) != 0;
  } else {
    return any_lane(low_half(v) | high_half(v));
  }
}

/// Applies a function of scalars to scalars, or to vectors one lane at a time.
template <class F, class V, class... Rest>
TILESTITCH_INLINE V each_lane(F function, V v, Rest... rest) {
  if constexpr (Vector<V>) {
    V result{};
    for (int i = 0; i < kLanes<V>; ++i) result[i] = function(v[i], rest[i]...);
    return result;
  } else {
    return function(v, rest...);
  }
}

}  // namespace tilestitch::tile
