// Loops that search and select. Each turns the masks of 64 elements into the bits of one word.
#pragma once

#include "tileops/loops.h"

namespace tilestitch::tile {

constexpr int kWordLanes = 64;

/// Bit `i` is the truth of lane `i`.
template <class V>
TILESTITCH_INLINE u64 lane_bits(Mask<V> mask) {
  [[maybe_unused]] constexpr int kWidth = sizeof(Lane<V>);
  const V v = mask.bits;
#if defined(TILESTITCH_AVX512)
  if constexpr (kIsRegister<V>) {
    u64 bits;
    if constexpr (kWidth == 1) asm("vpmovb2m %1, %0" : "=k"(bits) : "v"(v));
    if constexpr (kWidth == 2) asm("vpmovw2m %1, %0" : "=k"(bits) : "v"(v));
    if constexpr (kWidth == 4) asm("vpmovd2m %1, %0" : "=k"(bits) : "v"(v));
    if constexpr (kWidth == 8) asm("vpmovq2m %1, %0" : "=k"(bits) : "v"(v));
    return bits;
  }
#elif defined(TILESTITCH_AVX2)
  if constexpr (kIsRegister<V> && kWidth != 2) {
    u32 bits;
    if constexpr (kWidth == 1) asm("vpmovmskb %1, %0" : "=r"(bits) : "x"(v));
    if constexpr (kWidth == 4) asm("vmovmskps %1, %0" : "=r"(bits) : "x"(v));
    if constexpr (kWidth == 8) asm("vmovmskpd %1, %0" : "=r"(bits) : "x"(v));
    return bits;
  }
#endif
  if constexpr (kLanes < V >> 8) {
    return lane_bits(truth(low_half(v))) | lane_bits(truth(high_half(v))) << kLanes<V> / 2;
  } else {
    using U = Unsigned<V>;
    return reduce_add(U(U(v) & U(filled<U>(1) << iota<kLanes<V>, Lane<U>>())));
  }
}

/// The bits of `test(first, count)` over the 64 elements from `first`, in steps of N lanes.
template <int N, class Test>
TILESTITCH_INLINE u64 word_of(i64 first, Full, Test test) {
  u64 word = 0;
#pragma GCC unroll 8
  for (int i = 0; i < kWordLanes; i += N) word |= lane_bits(test(first + i, Full{})) << i;
  return word;
}

/// The same over fewer elements.
template <int N, class Test>
TILESTITCH_INLINE u64 word_of(i64 first, int count, Test test) {
  u64 word = 0;
  for_lanes<N>(count, [&](i64 i, auto lanes)
                          TILESTITCH_LAMBDA { word |= lane_bits(test(first + i, lanes)) << i; });
  return word & ((u64{1} << count) - 1);
}

/// The first of `length` positions at which `test(first, count)` holds, or else `length`.
template <int N, class Test>
TILESTITCH_INLINE i64 find_first(i64 length, Test test) {
  i64 i = 0;
  for (; i + kWordLanes <= length; i += kWordLanes) {
    if (const u64 word = word_of<N>(i, Full{}, test)) return i + __builtin_ctzll(word);
  }
  if (i == length) return length;
  const int rest = static_cast<int>(length - i);
  return i + __builtin_ctzll(word_of<N>(i, rest, test) | u64{1} << rest);
}

/// For each set of N lanes, the numbers of their 32-bit words, in the bytes of a u64.
template <int N>
struct PackingOrders {
  u64 orders[1 << N] = {};
  constexpr PackingOrders() {
    for (int bits = 0; bits < 1 << N; ++bits) {
      for (int word = 7; word >= 0; --word) {
        if (bits >> word / (8 / N) & 1) orders[bits] = orders[bits] << 8 | word;
      }
    }
  }
};

/// Writes the lanes that `bits` names to adjacent elements, and anything to the rest of a vector.
template <class V>
TILESTITCH_INLINE void write_packed(Lane<V>* p, V v, u64 bits) {
  [[maybe_unused]] constexpr int kWidth = sizeof(Lane<V>);
#if defined(TILESTITCH_AVX512)
#ifdef __AVX512VBMI2__
  constexpr int kNarrowest = 1;
#else
  constexpr int kNarrowest = 4;
#endif
  if constexpr (kIsRegister<V> && kWidth >= kNarrowest) {
    // Merging into the source spares some processors a false dependence on the destination.
    if constexpr (kWidth == 1) asm("vpcompressb %0, %0%{%1%}" : "+v"(v) : "Yk"(bits));
    if constexpr (kWidth == 2) asm("vpcompressw %0, %0%{%1%}" : "+v"(v) : "Yk"(bits));
    if constexpr (kWidth == 4) asm("vpcompressd %0, %0%{%1%}" : "+v"(v) : "Yk"(bits));
    if constexpr (kWidth == 8) asm("vpcompressq %0, %0%{%1%}" : "+v"(v) : "Yk"(bits));
    return write_lanes(p, v, Full{});
  }
#elif defined(TILESTITCH_AVX2)
  if constexpr (sizeof(V) == 32 && kWidth >= 4) {
    static constexpr PackingOrders<kLanes<V>> kTable;
    Vec<i32, 8> order;
    asm("vpmovzxbd %1, %0" : "=x"(order) : "m"(kTable.orders[bits]));
    asm("vpermd %0, %1, %0" : "+x"(v) : "x"(order));
    return write_lanes(p, v, Full{});
  }
#endif
#pragma GCC unroll 8
  for (int i = 0; i < kLanes<V>; ++i) {
    *p = v[i];
    p += bits >> i & 1;
  }
}

/// Writes `value(first, count)` at those of `length` positions where `test(first, count)` holds to
/// adjacent elements, of which there are `room`. The test has M lanes, and the value N.
template <int M, int N, class T, class Test, class Value>
TILESTITCH_INLINE void compress(i64 length, T* target, i64 room, Test test, Value value) {
  auto* next = reinterpret_cast<Stored<T>*>(target);
  const auto* const end = next + room;
  const auto append = [&](u64 word, i64 first, auto count) TILESTITCH_LAMBDA {
    u64 bits = word & ~u64{0} >> (kWordLanes - N);
    const Vec<Stored<T>, N> v = encode<T>(value(first, count));
    if (__builtin_expect(end - next >= N, 1)) {
      write_packed(next, v, bits);
      next += __builtin_popcountll(bits);
      return;
    }
    // What follows belongs to another task.
    const auto lanes = v;
    for (; bits != 0 && next != end; bits &= bits - 1) *next++ = lanes[__builtin_ctzll(bits)];
  };
  for_lanes<kWordLanes>(length, [&](i64 first, auto count) TILESTITCH_LAMBDA {
    const u64 word = word_of<M>(first, count, test);
    if (word == 0) return;
    int elements = kWordLanes;
    if constexpr (!__is_same(decltype(count), Full)) elements = count;
    for_lanes<N>(elements,
                 [&](i64 i, auto lanes) TILESTITCH_LAMBDA { append(word >> i, first + i, lanes); });
  });
}

}  // namespace tilestitch::tile
