// The loops of generated kernels. Each runs its body on full vectors, then once on a partial one.
#pragma once

#include "tileops/elementwise.h"

namespace tilestitch::tile {

/// The lanes of a loop whose widest value has `bytes` and whose length is at most `longest`.
constexpr int lanes_for(int bytes, i64 longest = kVectorBytes) {
  int lanes = kVectorBytes / bytes;
  while (lanes > 2 && lanes / 2 >= longest) lanes /= 2;
  return lanes;
}

/// Calls `body(first, count)` over `length` elements.
template <int N, class Body>
TILESTITCH_INLINE void for_lanes(i64 length, Body body) {
  i64 i = 0;
  for (; i + N <= length; i += N) body(i, Full{});
  if (i < length) body(i, static_cast<int>(length - i));
}

/// Folds `total = step(total, first, count)` over `length` elements. A short step is bound by the
/// latency of its accumulator, so if `kInterleave` there are four, which `merge` joins.
template <int N, bool kInterleave, class V, class Step, class Merge>
TILESTITCH_INLINE V fold_lanes(i64 length, V total, Step step, Merge merge) {
  i64 i = 0;
  if constexpr (kInterleave) {
    constexpr i64 kStep = N;
    if (length >= 4 * kStep) {
      V second = total;
      V third = total;
      V fourth = total;
      for (; i + 4 * kStep <= length; i += 4 * kStep) {
        total = step(total, i, Full{});
        second = step(second, i + kStep, Full{});
        third = step(third, i + 2 * kStep, Full{});
        fourth = step(fourth, i + 3 * kStep, Full{});
      }
      total = merge(merge(total, second), merge(third, fourth));
    }
  }
  for (; i + N <= length; i += N) total = step(total, i, Full{});
  return i < length ? step(total, i, static_cast<int>(length - i)) : total;
}

/// The product of sizes that are not negative, or one that no allocation can meet.
template <class... Sizes>
TILESTITCH_INLINE i64 checked_product(Sizes... sizes) {
  i64 total = 1;
  const bool overflow = (__builtin_mul_overflow(total, sizes, &total) || ...);
  return ((sizes == 0) || ...) ? 0 : overflow ? i64{1} << 62 : total;
}

}  // namespace tilestitch::tile
