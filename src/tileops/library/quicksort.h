// A quicksort of integers, for processors that can gather chosen lanes at one end of a vector.
#pragma once

#include "tileops/library/merge.h"

namespace tilestitch::tile::TILESTITCH_TARGET {

#if defined(TILESTITCH_AVX512) && !defined(TILESTITCH_VECTOR_BYTES)
constexpr bool kPartitions = true;

/// A bit for each lane of `v` that is less than that of `bound`.
template <class V>
TILESTITCH_INLINE u32 lanes_less(V v, V bound) {
  u32 bits;
  if constexpr (sizeof(Lane<V>) == 8) {
    asm("vpcmpgtq %1, %2, %0" : "=k"(bits) : "v"(v), "v"(bound));
  } else {
    asm("vpcmpgtd %1, %2, %0" : "=k"(bits) : "v"(v), "v"(bound));
  }
  return bits;
}

/// The lanes whose bits are set, and then whatever else was in `v`.
template <class V>
TILESTITCH_INLINE V chosen_first(V v, u32 bits) {
  if constexpr (sizeof(Lane<V>) == 8) {
    asm("vpcompressq %0, %0%{%1%}" : "+v"(v) : "Yk"(bits));
  } else {
    asm("vpcompressd %0, %0%{%1%}" : "+v"(v) : "Yk"(bits));
  }
  return v;
}
#else
constexpr bool kPartitions = false;
#endif

/// Copies the keys less than `bound` to the start of `to` and the others to its end. Returns the
/// number of the first.
template <class Key>
Index partition(const Key* from, Index count, Key bound, Key* to) {
  constexpr int kStep = kWidth<Key>;
  const auto bounds = splat<kStep>(bound);
  Key* low = to;
  Key* high = to + count;
  Index i = 0;
  // The gap holds two vectors, so each store of a whole vector spoils nothing outside it.
  for (; i + 2 * kStep <= count; i += kStep) {
    const auto v = load<kStep>(from + i, Full{});
    const u32 less = lanes_less(v, bounds);
    const int lows = __builtin_popcount(less);
    write_lanes(low, chosen_first(v, less), Full{});
    write_lanes(high - kStep, reversed(chosen_first(v, ~less)), Full{});
    low += lows;
    high -= kStep - lows;
  }
  for (; i < count; i += kStep) {
    const int lanes = smaller<Index>(kStep, count - i);
    const auto v = read_lanes<Wide<Key>>(from + i, lanes);
    const u32 less = lanes_less(v, bounds) & ((1U << lanes) - 1);
    const int lows = __builtin_popcount(less);
    high -= lanes - lows;
    write_lanes(low, chosen_first(v, less), lows);
    write_lanes(high, chosen_first(v, ~less), lanes - lows);
    low += lows;
  }
  return low - to;
}

template <class Key>
Key median_of_sample(const Key* keys, Index count) {
  constexpr int kStep = kWidth<Key>;
  const Index gap = count / kStep;
  const auto sample = collect<Wide<Key>>(keys + gap / 2, Spaced{gap}, Full{}, UpTo<kStep>{});
  return sort_lanes<kStep>(sample)[kStep / 2];
}

/// Sorts `from`, with the help of `other`, into `to`, which is one of the two. After `depth`
/// partitions it gives way to the merge sort, which no order of keys can slow.
template <class Key>
void quicksort(Key* from, Key* other, Key* to, Index count, int depth) {
  constexpr int kVectors = 16;
  if (count <= kVectors * kWidth<Key>) {
    if (count > 0) sort_in_registers<kVectors>(from, count, to);
    return;
  }
  if (depth == 0) return merge_sort(from, count, to, to == from ? other : from);
  const Key pivot = median_of_sample(from, count);
  Index lows = partition(from, count, pivot, other);
  if (lows > 0) {
    quicksort(other, from, to, lows, depth - 1);
  } else {
    // The pivot is the least key, and likely a common one. Its copies need no sorting.
    lows = pivot == kLargest<Key> ? count : partition<Key>(from, count, pivot + 1, other);
    if (to != other) __builtin_memcpy(to, other, lows * sizeof(Key));
  }
  quicksort(other + lows, from + lows, to + lows, count - lows, depth - 1);
}

/// The faster of the two sorts on vectors, with the arguments of `quicksort`.
template <class Key>
void sort_words(Key* from, Key* other, Key* to, Index count) {
  if constexpr (kPartitions) {
    quicksort(from, other, to, count, 2 * bit_count(count));
  } else {
    merge_sort(from, count, to, to == from ? other : from);
  }
}

}  // namespace tilestitch::tile::TILESTITCH_TARGET
