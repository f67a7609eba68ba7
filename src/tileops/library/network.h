// Bitonic networks that sort and merge a few vectors of integers in registers.
#pragma once

#include "tileops/library/target.h"

namespace tilestitch::tile::TILESTITCH_TARGET {

/// Orders each pair of lanes whose numbers differ by the bits of Partner.
template <int Partner, class V, int... I>
TILESTITCH_INLINE V order_lanes(V v, Sequence<int, I...>) {
  const V other = __builtin_shufflevector(v, v, (I ^ Partner)...);
  return __builtin_shufflevector(smaller(v, other), larger(v, other),
                                 (I < (I ^ Partner) ? I : I + kLanes<V>)...);
}

/// Sorts each Size lanes, which must rise and then fall, or be a rotation of such.
template <int Size, class V>
TILESTITCH_INLINE V merge_lanes(V v) {
  if constexpr (Size > 1) v = merge_lanes<Size / 2>(order_lanes<Size / 2>(v, UpTo<kLanes<V>>{}));
  return v;
}

template <int Size, class V>
TILESTITCH_INLINE V sort_lanes(V v) {
  if constexpr (Size > 1) {
    v = merge_lanes<Size / 2>(order_lanes<Size - 1>(sort_lanes<Size / 2>(v), UpTo<kLanes<V>>{}));
  }
  return v;
}

template <class V>
TILESTITCH_INLINE void order(V& low, V& high) {
  const V least = smaller(low, high);
#if defined(TILESTITCH_AVX512) && !defined(TILESTITCH_VECTOR_BYTES)
  // Intel runs 64-bit extrema on its one port for shuffles. The other key is `low ^ high ^ least`.
  if constexpr (sizeof(Lane<V>) == 8) {
    asm("vpternlogq $0x96, %2, %1, %0" : "+v"(high) : "v"(low), "v"(least));
  } else {
    high = larger(low, high);
  }
#else
  high = larger(low, high);
#endif
  low = least;
}

/// Sorts Count vectors whose keys rise and then fall, or are a rotation of such.
template <int Count, class V>
TILESTITCH_INLINE void sort_bitonic(V* v) {
  if constexpr (Count == 1) {
    v[0] = merge_lanes<kLanes<V>>(v[0]);
  } else if constexpr (Count == 2) {
    // A perfect shuffle brings the next pairs into opposite lanes, and the last restores the order.
    TILESTITCH_UNROLL
    for (int size = 1; size <= kLanes<V>; size *= 2) {
      order(v[0], v[1]);
      const V first = zip<0>(v[0], v[1], UpTo<kLanes<V>>{});
      v[1] = zip<1>(v[0], v[1], UpTo<kLanes<V>>{});
      v[0] = first;
    }
  } else {
    TILESTITCH_UNROLL
    for (int i = 0; i < Count / 2; ++i) order(v[i], v[i + Count / 2]);
    sort_bitonic<Count / 2>(v);
    sort_bitonic<Count / 2>(v + Count / 2);
  }
}

/// Sorts Count vectors, each half of which is sorted.
template <int Count, class V>
TILESTITCH_INLINE void merge_halves(V* v) {
  V* const high = v + Count / 2;
  V falling[Count / 2];
  TILESTITCH_UNROLL
  for (int i = 0; i < Count / 2; ++i) falling[i] = reversed(v[Count - 1 - i]);
  TILESTITCH_UNROLL
  for (int i = 0; i < Count / 2; ++i) high[i] = falling[i];
  sort_bitonic<Count>(v);
}

template <int Count, class V>
TILESTITCH_INLINE void sort_vectors(V* v) {
  if constexpr (Count == 1) {
    v[0] = sort_lanes<kLanes<V>>(v[0]);
  } else {
    sort_vectors<Count / 2>(v);
    sort_vectors<Count / 2>(v + Count / 2);
    merge_halves<Count>(v);
  }
}

}  // namespace tilestitch::tile::TILESTITCH_TARGET
