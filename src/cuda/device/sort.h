// A block's stable sort of the rows of a tile: short runs by counting, then merges in which each
// thread finds its own stretch of the output.
#pragma once

#include "cuda/device/loops.h"

namespace tilestitch::gpu {

/// No two of a row are equal.
struct alignas(16) SortEntry {
  u64 key;
  i64 position;
};
static_assert(2 * sizeof(SortEntry) == kSortBytes);

TILESTITCH_DEVICE bool precedes(const SortEntry& a, const SortEntry& b) {
  return a.key < b.key || (a.key == b.key && a.position < b.position);
}

/// An integer that orders as `x` does, with NaN last and both zeros alike.
template <class T>
TILESTITCH_DEVICE u64 sort_key(T x) {
  constexpr u64 kSign = u64{1} << 63;
  if constexpr (kIsFloat<T>) {
    const u64 size = reinterpret<u64>(absolute(f64(x)));
    return x != x ? ~u64{0} : x < 0 ? kSign - size : kSign + size;
  } else {
    return kIsSigned<T> ? u64(i64(x)) ^ kSign : u64(x);
  }
}

/// Writes elements `first` to `last` of the merge of `left` and `right`.
TILESTITCH_DEVICE void merge_stretch(const SortEntry* left, i64 left_count, const SortEntry* right,
                                     i64 right_count, i64 first, i64 last, SortEntry* out) {
  i64 taken = extent(first - right_count);
  for (i64 most = minimum(first, left_count); taken < most;) {
    const i64 middle = (taken + most) / 2;
    if (precedes(left[middle], right[first - middle - 1])) {
      taken = middle + 1;
    } else {
      most = middle;
    }
  }
  for (i64 i = first; i < last; ++i) {
    const i64 other = i - taken;
    const bool from_left =
        other >= right_count || (taken < left_count && precedes(left[taken], right[other]));
    out[i] = from_left ? left[taken] : right[other];
    taken += from_left;
  }
}

/// Gives whichever of the two arrays ends up sorted, or null if the task is cancelled.
TILESTITCH_ROUTINE const SortEntry* sort_entries(SortEntry* from, SortEntry* to, i64 rows,
                                                 i64 length) {
  constexpr i64 kRun = 32;
  constexpr i64 kStretch = 8;
  for (i64 point = thread_index(); point < rows * length; point += kThreads) {
    i64 row = point;
    const i64 x = peel(row, length);
    const i64 run = point - x % kRun;
    const int count = lanes_within<kRun>(length - x / kRun * kRun);
    const SortEntry mine = from[point];
    int place = 0;
    for (int i = 0; i < count; ++i) place += precedes(from[run + i], mine);
    to[run + place] = mine;
    if (point % (kThreads * kThreads) == 0) tell_watchdog();
  }
  const i64 stretches = (length + kStretch - 1) / kStretch;
  for (i64 width = kRun; width < length; width *= 2) {
    barrier();
    if (rows * length > kPollBudget && must_stop()) return nullptr;
    SortEntry* const sorted = to;
    to = from;
    from = sorted;
    for (i64 stretch = thread_index(); stretch < rows * stretches; stretch += kThreads) {
      i64 row = stretch;
      const i64 x = peel(row, stretches) * kStretch;
      const i64 first = x & (2 * width - 1);
      const i64 count = minimum(2 * width, length - (x - first));
      const i64 left_count = minimum(width, count);
      const i64 pair = row * length + x - first;
      merge_stretch(from + pair, left_count, from + pair + left_count, count - left_count, first,
                    minimum(first + kStretch, count), to + pair);
    }
  }
  barrier();
  return to;
}

/// Calls `store_result(row, x, position)` with the position of the key that belongs at `x`. `spare`
/// has two entries for each key. Returns false if the task is cancelled.
template <class Key, class Store>
TILESTITCH_DEVICE bool sort(i64 rows, i64 length, SortEntry* spare, Key key, Store store_result) {
  const i64 points = rows * length;
  for (i64 point = thread_index(); point < points; point += kThreads) {
    i64 row = point;
    const i64 x = peel(row, length);
    spare[point] = {sort_key(key(row, x)), x};
  }
  barrier();
  const SortEntry* sorted = sort_entries(spare, spare + points, rows, length);
  if (sorted == nullptr) return false;
  for (i64 point = thread_index(); point < points; point += kThreads) {
    i64 row = point;
    const i64 x = peel(row, length);
    store_result(row, x, sorted[point].position);
  }
  barrier();
  return true;
}

}  // namespace tilestitch::gpu
