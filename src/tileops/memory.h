// Loads and stores. None touches the memory of a lane at or past its count.
#pragma once

#include "tileops/convert.h"

namespace tilestitch::tile {

#ifdef TILESTITCH_AVX2
/// Converts to any pointer, because compilers disagree on what their masked moves take.
struct Address {
  const void* pointer;
  template <class T>
  TILESTITCH_INLINE operator T*() const {
    return static_cast<T*>(const_cast<void*>(pointer));
  }
};
#endif

/// A mask of the first `count` lanes of V.
template <class V>
TILESTITCH_INLINE Signed<V> lanes_below(int count) {
  return iota<kLanes<V>, Lane<Signed<V>>>() < filled<Signed<V>>(count);
}

template <class V>
TILESTITCH_INLINE V read_lanes(const void* p, Full) {
  V v;
  __builtin_memcpy(&v, p, sizeof(V));
  return v;
}

/// The other lanes are zero. `count` may also be 0 or all the lanes.
template <class V>
TILESTITCH_INLINE V read_lanes(const void* p, int count) {
  [[maybe_unused]] constexpr int kBytes = sizeof(V);
#if defined(TILESTITCH_AVX512)
  using Bytes = Vec<char, kBytes>;
  const u64 mask = __builtin_ia32_bzhi_di(~u64{0}, count * sizeof(Lane<V>));
  if constexpr (kBytes == 64) return V(__builtin_ia32_loaddquqi512_mask(Address{p}, Bytes{}, mask));
  if constexpr (kBytes == 32) return V(__builtin_ia32_loaddquqi256_mask(Address{p}, Bytes{}, mask));
  if constexpr (kBytes == 16) return V(__builtin_ia32_loaddquqi128_mask(Address{p}, Bytes{}, mask));
  if constexpr (kBytes < 16) return low_half(read_lanes<Vec<Lane<V>, 2 * kLanes<V>>>(p, count));
#elif defined(TILESTITCH_AVX2)
  if constexpr (sizeof(Lane<V>) >= 4 && kIsRegister<V>) {
    const auto mask = Vec<i32, kBytes / 4>(lanes_below<V>(count));
    if constexpr (kBytes == 32) return V(__builtin_ia32_maskloadd256(Address{p}, mask));
    if constexpr (kBytes == 16) return V(__builtin_ia32_maskloadd(Address{p}, mask));
  }
#endif
  V v{};
  // The second bound keeps the loop from becoming a call, which would spill every register.
  for (int i = 0; i < kLanes<V>; ++i) {
    if (i < count) v[i] = static_cast<const Lane<V>*>(p)[i];
  }
  return v;
}

template <class V>
TILESTITCH_INLINE void write_lanes(void* p, V v, Full) {
  __builtin_memcpy(p, &v, sizeof(V));
}

/// `count` may also be 0 or all the lanes.
template <class V>
TILESTITCH_INLINE void write_lanes(void* p, V v, int count) {
  [[maybe_unused]] constexpr int kBytes = sizeof(V);
#if defined(TILESTITCH_AVX512)
  using Bytes = Vec<char, kBytes>;
  const u64 mask = __builtin_ia32_bzhi_di(~u64{0}, count * sizeof(Lane<V>));
  if constexpr (kBytes == 64) return __builtin_ia32_storedquqi512_mask(Address{p}, Bytes(v), mask);
  if constexpr (kBytes == 32) return __builtin_ia32_storedquqi256_mask(Address{p}, Bytes(v), mask);
  if constexpr (kBytes == 16) return __builtin_ia32_storedquqi128_mask(Address{p}, Bytes(v), mask);
  if constexpr (kBytes < 16) return write_lanes(p, concatenate(v, v), count);
#elif defined(TILESTITCH_AVX2)
  if constexpr (sizeof(Lane<V>) >= 4 && kIsRegister<V>) {
    using Words = Vec<i32, kBytes / 4>;
    const auto mask = Words(lanes_below<V>(count));
    if constexpr (kBytes == 32) return __builtin_ia32_maskstored256(Address{p}, mask, Words(v));
    if constexpr (kBytes == 16) return __builtin_ia32_maskstored(Address{p}, mask, Words(v));
  }
#endif
  for (int i = 0; i < kLanes<V>; ++i) {
    if (i < count) static_cast<Lane<V>*>(p)[i] = v[i];
  }
}

/// The offsets of evenly spaced lanes.
struct Spaced {
  i64 stride;
  TILESTITCH_INLINE i64 operator[](int i) const { return i * stride; }
};

template <class V, class Offsets, int... I>
TILESTITCH_INLINE V collect(const Lane<V>* p, Offsets offsets, Full, Sequence<int, I...>) {
  return V{p[offsets[I]]...};
}

template <class V, class Offsets, class Lanes>
TILESTITCH_INLINE V collect(const Lane<V>* p, Offsets offsets, int count, Lanes) {
  V v{};
  for (int i = 0; i < count; ++i) v[i] = p[offsets[i]];
  return v;
}

/// Every other element from `p`, reading nothing past the last of them.
template <class V, int... I>
TILESTITCH_INLINE V read_alternate(const Lane<V>* p, Sequence<int, I...>) {
  constexpr int kCount = sizeof...(I);
  return __builtin_shufflevector(read_lanes<V>(p, Full{}), read_lanes<V>(p + kCount - 1, Full{}),
                                 (2 * I < kCount ? 2 * I : 2 * I + 1)...);
}

template <class V, class Count>
TILESTITCH_INLINE V read_strided(const Lane<V>* p, i64 stride, Count count) {
  if (__builtin_expect(stride == 1, 1)) return read_lanes<V>(p, count);
  if (stride == 0) return filled<V>(*p);
  if constexpr (__is_same(Count, Full)) {
    if (__builtin_constant_p(stride)) {
      if (stride == -1) return reversed(read_lanes<V>(p - (kLanes<V> - 1), count));
      if (stride == 2) return read_alternate<V>(p, UpTo<kLanes<V>>{});
    }
  }
  return collect<V>(p, Spaced{stride}, count, UpTo<kLanes<V>>{});
}

template <class T>
TILESTITCH_INLINE auto load(const T* p) {
  return decode<T>(*reinterpret_cast<const Stored<T>*>(p));
}

template <int N, class T, class Count>
TILESTITCH_INLINE auto load(const T* p, Count count) {
  return decode<T>(read_lanes<Vec<Stored<T>, N>>(p, count));
}

template <int N, class T, class Count>
TILESTITCH_INLINE auto load_strided(const T* p, i64 stride, Count count) {
  const auto* stored = reinterpret_cast<const Stored<T>*>(p);
  return decode<T>(read_strided<Vec<Stored<T>, N>>(stored, stride, count));
}

template <int N, class T, class Count>
TILESTITCH_INLINE auto gather(const T* p, Vec<i64, N> offsets, Count count) {
  const auto* stored = reinterpret_cast<const Stored<T>*>(p);
  return decode<T>(collect<Vec<Stored<T>, N>>(stored, offsets, count, UpTo<N>{}));
}

template <class T, class V>
TILESTITCH_INLINE void store(T* p, V x) {
  *reinterpret_cast<Stored<T>*>(p) = encode<T>(x);
}

template <int N, class T, class V, class Count>
TILESTITCH_INLINE void store(T* p, V v, Count count) {
  write_lanes<Vec<Stored<T>, N>>(p, encode<T>(v), count);
}

/// Writes the lanes in order, so that the last one wins at a stride of zero.
template <int N, class T, class V, class Count>
TILESTITCH_INLINE void store_strided(T* p, i64 stride, V v, Count count) {
  const Vec<Stored<T>, N> stored = encode<T>(v);
  if (__builtin_expect(stride == 1, 1)) return write_lanes(p, stored, count);
  int lanes = N;
  if constexpr (!__is_same(Count, Full)) {
    lanes = count;
  } else if (__builtin_constant_p(stride) && stride == -1) {
    return write_lanes(p - (N - 1), reversed(stored), count);
  }
  for (int i = 0; i < lanes; ++i) reinterpret_cast<Stored<T>*>(p)[i * stride] = stored[i];
}

/// `v` with `fill` in the lanes at and past `count`.
template <class V, class Count, class T>
TILESTITCH_INLINE V first_lanes(V v, [[maybe_unused]] Count count, [[maybe_unused]] T fill) {
  if constexpr (__is_same(Count, Full)) {
    return v;
  } else if constexpr (Truth<V>) {
    return {first_lanes(v.bits, count, -int{fill})};
  } else {
    return lanes_below<V>(count) != 0 ? v : filled<V>(fill);
  }
}

}  // namespace tilestitch::tile
