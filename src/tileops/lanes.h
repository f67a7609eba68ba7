// For loops whose iterations are lanes: masks of the lanes that are on, and memory under them.
// A lane that is off touches no array.
#pragma once

#include "tileops/select.h"

namespace tilestitch::tile {

template <int N>
using Active = Mask<MaskBits<N>>;

template <int N, class Bits>
TILESTITCH_INLINE Active<N> as_active(Mask<Bits> mask) {
  return {bits_for<MaskBits<N>>(mask)};
}

/// The first `count` lanes, which may be none or more than all.
template <int N>
TILESTITCH_INLINE Active<N> first_active(i64 count) {
  return {lanes_below<MaskBits<N>>(static_cast<int>(smaller(larger(count, i64{0}), i64{N})))};
}

template <class V>
TILESTITCH_INLINE bool any(Mask<V> mask) {
#ifdef TILESTITCH_AVX2
  if constexpr (sizeof(V) == 32) return lane_bits(Mask<Vec<i8, 32>>{Vec<i8, 32>(mask.bits)}) != 0;
  if constexpr (sizeof(V) == kRegisterBytes) return lane_bits(mask) != 0;
#endif
  return any_lane(mask.bits);
}

template <class V>
TILESTITCH_INLINE bool all(Mask<V> mask) {
  return !any(invert(mask));
}

template <Vector V>
TILESTITCH_INLINE auto sum_fits(V a, V b) {
  const V sum = a + b;
  return truth(((a ^ sum) & (b ^ sum)) >= 0);
}

template <Vector V>
TILESTITCH_INLINE auto product_fits(V a, V b) {
  V fits = ~V{};
  if (any(truth(Unsigned<V>(absolute(a) | absolute(b)) >> 31 != 0))) {
    for (int i = 0; i < kLanes<V>; ++i) fits[i] = -i64{product_fits(a[i], b[i])};
  }
  return Mask<V>{fits};
}

/// What a lane that is off reads in place of an array.
inline constexpr u64 kNothing = 0;

/// Chooses between addresses with no branch, since a mask may be as good as random.
template <class T>
TILESTITCH_INLINE T* address_or(u64 is_on, T* base, i64 offset, const void* otherwise) {
  const u64 address = reinterpret_cast<u64>(base) + offset * sizeof(T);
  const u64 other = reinterpret_cast<u64>(otherwise);
  return reinterpret_cast<T*>(other ^ ((address ^ other) & -is_on));
}

template <class V, class Offsets, int... I>
TILESTITCH_INLINE V collect_where(const Lane<V>* p, Offsets offsets, u64 bits,
                                  Sequence<int, I...>) {
  return V{*address_or(bits >> I & 1, p, offsets[I], &kNothing)...};
}

template <class V, class Offsets, class Bits>
TILESTITCH_INLINE V read_scattered(const Lane<V>* p, Offsets offsets, Mask<Bits> on) {
  if (all(on)) return collect<V>(p, offsets, Full{}, UpTo<kLanes<V>>{});
  return collect_where<V>(p, offsets, lane_bits(on), UpTo<kLanes<V>>{});
}

template <class V, class Offsets>
TILESTITCH_INLINE void write_scattered(Lane<V>* p, Offsets offsets, V v, Full) {
#pragma GCC unroll 16
  for (int i = 0; i < kLanes<V>; ++i) p[offsets[i]] = v[i];
}

template <class V, class Offsets, class Bits>
TILESTITCH_INLINE void write_scattered(Lane<V>* p, Offsets offsets, V v, Mask<Bits> on) {
  for (u64 bits = lane_bits(on); bits != 0; bits &= bits - 1) {
    const int i = __builtin_ctzll(bits);
    p[offsets[i]] = v[i];
  }
}

// One masked move of AVX-512, for lanes of any size.
#define TILESTITCH_MASKED_MOVE(operands, output, input)    \
  if constexpr (sizeof(Lane<V>) == 8) {                    \
    asm("vmovdqu64 " operands:output : input, "Yk"(bits)); \
  } else if constexpr (sizeof(Lane<V>) == 4) {             \
    asm("vmovdqu32 " operands:output : input, "Yk"(bits)); \
  } else if constexpr (sizeof(Lane<V>) == 2) {             \
    asm("vmovdqu16 " operands:output : input, "Yk"(bits)); \
  } else {                                                 \
    asm("vmovdqu8 " operands:output : input, "Yk"(bits));  \
  }

#ifdef TILESTITCH_AVX512
/// Memory of the size of a vector, at any address.
template <class V>
struct Unaligned {
  char bytes[sizeof(V)];
};

template <class V>
TILESTITCH_INLINE V read_masked(const void* p, u64 bits) {
  if constexpr (sizeof(V) < 16) {
    return low_half(read_masked<Vec<Lane<V>, 2 * kLanes<V>>>(p, bits));
  } else {
    V v;
    const auto& memory = *static_cast<const Unaligned<V>*>(p);
    TILESTITCH_MASKED_MOVE("%1, %0%{%2%}%{z%}", "=v"(v), "m"(memory))
    return v;
  }
}

template <class V>
TILESTITCH_INLINE void write_masked(void* p, V v, u64 bits) {
  if constexpr (sizeof(V) < 16) {
    write_masked(p, concatenate(v, v), bits);
  } else {
    static_assert(sizeof(Unaligned<V>) == sizeof(V));  // Clang needs the type instantiated.
    auto& memory = *static_cast<Unaligned<V>*>(p);
    TILESTITCH_MASKED_MOVE("%1, %0%{%2%}", "+m"(memory), "v"(v))
  }
}
#endif

template <class V, class Bits>
TILESTITCH_INLINE V read_adjacent(const Lane<V>* p, Mask<Bits> on) {
#if defined(TILESTITCH_AVX512)
  return read_masked<V>(p, lane_bits(on));
#else
#if defined(TILESTITCH_AVX2)
  if constexpr (sizeof(Lane<V>) >= 4 && kIsRegister<V>) {
    const auto mask = Vec<i32, sizeof(V) / 4>(bits_for<V>(on));
    if constexpr (sizeof(V) == 32) return V(__builtin_ia32_maskloadd256(Address{p}, mask));
    if constexpr (sizeof(V) == 16) return V(__builtin_ia32_maskloadd(Address{p}, mask));
  }
#endif
  if (all(on)) return read_lanes<V>(p, Full{});
  return collect_where<V>(p, Spaced{1}, lane_bits(on), UpTo<kLanes<V>>{});
#endif
}

template <class V, class Bits>
TILESTITCH_INLINE void write_adjacent(Lane<V>* p, V v, Mask<Bits> on) {
#if defined(TILESTITCH_AVX512)
  write_masked(p, v, lane_bits(on));
#else
  // Some processors take dozens of cycles for a masked store.
  if (all(on)) return write_lanes(p, v, Full{});
#if defined(TILESTITCH_AVX2)
  if constexpr (sizeof(Lane<V>) >= 4 && kIsRegister<V>) {
    using Words = Vec<i32, sizeof(V) / 4>;
    const auto mask = Words(bits_for<V>(on));
    if constexpr (sizeof(V) == 32) return __builtin_ia32_maskstored256(Address{p}, mask, Words(v));
    if constexpr (sizeof(V) == 16) return __builtin_ia32_maskstored(Address{p}, mask, Words(v));
  }
#endif
  write_scattered(p, Spaced{1}, v, on);
#endif
}

// Each of these takes `Full`, or a mask of the lanes that are on.

template <int N, class T>
TILESTITCH_INLINE auto gather_lanes(const T* p, Vec<i64, N> offsets, Full) {
  return gather<N>(p, offsets, Full{});
}

template <int N, class T>
TILESTITCH_INLINE auto gather_lanes(const T* p, Vec<i64, N> offsets, Active<N> on) {
  const auto addresses = offsets * i64{sizeof(T)} + reinterpret_cast<i64>(p);
  const auto safe = where(on, addresses, splat<N>(reinterpret_cast<i64>(&kNothing)));
  Vec<Stored<T>, N> v{};
#pragma GCC unroll 16
  for (int i = 0; i < N; ++i) v[i] = *reinterpret_cast<const Stored<T>*>(safe[i]);
  return decode<T>(v);
}

template <int N, class T>
TILESTITCH_INLINE auto load_lanes(const T* p, i64 stride, Full) {
  return load_strided<N>(p, stride, Full{});
}

template <int N, class T>
TILESTITCH_INLINE auto load_lanes(const T* p, i64 stride, Active<N> on) {
  using V = Vec<Stored<T>, N>;
  const auto* stored = reinterpret_cast<const Stored<T>*>(p);
  if constexpr (N * sizeof(i64) == kVectorBytes) {
    if (stride != 1 && !all(on)) return gather_lanes<N>(p, iota<N>() * stride, on);
  }
  return decode<T>(stride == 1 ? read_adjacent<V>(stored, on)
                               : read_scattered<V>(stored, Spaced{stride}, on));
}

template <int N, class T, class V>
TILESTITCH_INLINE void store_lanes(T* p, i64 stride, V v, Full) {
  store_strided<N>(p, stride, v, Full{});
}

template <int N, class T, class V>
TILESTITCH_INLINE void stream_lanes(T* p, i64 /*stride*/, V v, bool bypasses_cache) {
  store_final<N>(p, v, Full{}, bypasses_cache);
}

template <int N, class T, class V>
TILESTITCH_INLINE void store_lanes(T* p, i64 stride, V v, Active<N> on) {
  const Vec<Stored<T>, N> encoded = encode<T>(v);
  auto* stored = reinterpret_cast<Stored<T>*>(p);
  if (stride == 1) return write_adjacent(stored, encoded, on);
  if (all(on)) return write_scattered(stored, Spaced{stride}, encoded, Full{});
  write_scattered(stored, Spaced{stride}, encoded, on);
}

/// Adds the lanes in order, so several may name one element.
template <int N, class T>
TILESTITCH_INLINE void add_lanes(T* p, Vec<i64, N> offsets, Vec<T, N> terms, Full) {
#pragma GCC unroll 8
  for (int i = 0; i < N; ++i) p[offsets[i]] += terms[i];
}

template <int N, class T>
TILESTITCH_INLINE void add_lanes(T* p, Vec<i64, N> offsets, Vec<T, N> terms, Active<N> on) {
  T sinks[N] = {};
  const auto addresses = offsets * i64{sizeof(T)} + reinterpret_cast<i64>(p);
  const auto safe = where(on, addresses, iota<N>() * i64{sizeof(T)} + reinterpret_cast<i64>(sinks));
#pragma GCC unroll 8
  for (int i = 0; i < N; ++i) *reinterpret_cast<T*>(safe[i]) += terms[i];
}

/// Writes the lanes in order.
template <int N, class T, class V, class On>
TILESTITCH_INLINE void scatter_lanes(T* p, Vec<i64, N> offsets, V v, On on) {
  write_scattered<Vec<Stored<T>, N>>(reinterpret_cast<Stored<T>*>(p), offsets, encode<T>(v), on);
}

}  // namespace tilestitch::tile
