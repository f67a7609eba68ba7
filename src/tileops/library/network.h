// Sorts a short run of integers with a bitonic network on vectors. It takes no branch on the keys.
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

/// Every comparison moves the smaller key down, so those past the end are simply left out.
template <class V>
void sort_vectors(V* v, int count) {
  for (int i = 0; i < count; ++i) v[i] = sort_lanes<kLanes<V>>(v[i]);
  for (int half = 1; half < count; half *= 2) {
    for (int middle = half; middle < count; middle += 2 * half) {
      for (int i = 0, end = smaller(half, count - middle); i < end; ++i) {
        const V low = v[middle - 1 - i];
        const V high = reversed(v[middle + i]);
        v[middle - 1 - i] = smaller(low, high);
        v[middle + i] = larger(low, high);  // Left reversed, which the lanes' merge does not mind.
      }
    }
    for (int gap = half / 2; gap > 0; gap /= 2) {
      for (int i = gap; i < count; i = (i + 1) | gap) {
        const V low = v[i - gap];
        v[i - gap] = smaller(low, v[i]);
        v[i] = larger(low, v[i]);
      }
    }
    for (int i = 0; i < count; ++i) v[i] = merge_lanes<kLanes<V>>(v[i]);
  }
}

}  // namespace tilestitch::tile::TILESTITCH_TARGET
