// A merge sort of integers on vectors. It is not stable, and takes almost no branch on the keys.
#pragma once

#include "tileops/library/network.h"

namespace tilestitch::tile::TILESTITCH_TARGET {

/// A step of a merge takes so many vectors, and holds as many from the step before.
constexpr int kMergedVectors = 4;

/// Past `count`, which is positive, come the largest keys.
template <int Count, class Key>
TILESTITCH_INLINE void read_padded(const Key* from, Index count, Wide<Key>* v) {
  constexpr int kStep = kWidth<Key>;
  if (__builtin_expect(count >= Count * kStep, 1)) {
    TILESTITCH_UNROLL
    for (int i = 0; i < Count; ++i) v[i] = load<kStep>(from + i * kStep, Full{});
    return;
  }
  TILESTITCH_UNROLL
  for (int i = 0; i < Count; ++i) {
    const int lanes = larger<Index>(smaller<Index>(count - i * kStep, kStep), 0);
    v[i] = first_lanes(read_lanes<Wide<Key>>(from + i * kStep, lanes), lanes, kLargest<Key>);
  }
}

template <int Count, class Key>
TILESTITCH_INLINE void write_at_most(Key* to, Index count, const Wide<Key>* v) {
  constexpr int kStep = kWidth<Key>;
  if (__builtin_expect(count >= Count * kStep, 1)) {
    TILESTITCH_UNROLL
    for (int i = 0; i < Count; ++i) write_lanes(to + i * kStep, v[i], Full{});
    return;
  }
  TILESTITCH_UNROLL
  for (int i = 0; i < Count; ++i) {
    const int lanes = larger<Index>(smaller<Index>(count - i * kStep, kStep), 0);
    write_lanes(to + i * kStep, v[i], lanes);
  }
}

/// Sorts the keys of at most Count vectors. `to` may be `from`.
template <int Count, class Key>
void sort_in_registers(const Key* from, Index count, Key* to) {
  if constexpr (Count > 1) {
    if (count <= Count / 2 * kWidth<Key>) return sort_in_registers<Count / 2>(from, count, to);
  }
  Wide<Key> v[Count];
  read_padded<Count>(from, count, v);
  sort_vectors<Count>(v);
  write_at_most<Count>(to, count, v);
}

/// Merges the first `middle` keys with the rest. Neither run is empty.
template <class Key>
void merge_two(const Key* from, Index middle, Index count, Key* to) {
  constexpr Index kBlock = kMergedVectors * kWidth<Key>;
  if (from[middle - 1] <= from[middle]) {
    __builtin_memcpy(to, from, count * sizeof(Key));
    return;
  }
  // Each step takes a block of the run whose next key is less, and holds the greater half back.
  Wide<Key> v[2 * kMergedVectors];
  Wide<Key>* const held = v + kMergedVectors;
  read_padded<kMergedVectors>(from, middle, held);
  Index left = kBlock;
  Index right = middle;
  Index done = 0;
  for (; left < middle || right < count; done += kBlock) {
    bool takes_left = left < middle;
    if (takes_left && right < count) takes_left = from[left] <= from[right];
    const Index mask = -Index{takes_left};
    const Index first = right + ((left - right) & mask);
    read_padded<kMergedVectors>(from + first, count + ((middle - count) & mask) - first, v);
    left += kBlock & mask;
    right += kBlock & ~mask;
    // Reversing the new block, and not the held one, keeps that work off the chain of steps.
    Wide<Key> rising[kMergedVectors];
    TILESTITCH_UNROLL
    for (int i = 0; i < kMergedVectors; ++i) rising[i] = v[kMergedVectors - 1 - i];
    TILESTITCH_UNROLL
    for (int i = 0; i < kMergedVectors; ++i) v[i] = reversed(rising[i]);
    sort_bitonic<2 * kMergedVectors>(v);
    write_at_most<kMergedVectors>(to + done, count - done, v);
  }
  write_at_most<kMergedVectors>(to + done, count - done, held);
}

/// Merges runs `first` to `end` into `to`, depth first so that short merges stay in cache. Run `i`
/// begins at `start(i)` in both arrays, and `make(i, address)` writes it.
template <class Key, class Start, class Make>
void merge_tree(Index first, Index end, Key* to, Key* other, const Start& start, const Make& make) {
  const Index at = start(first);
  if (end - first == 1) return make(first, to + at);
  const Index middle = (first + end) / 2;
  merge_tree(first, middle, other, to, start, make);
  merge_tree(middle, end, other, to, start, make);
  merge_two(other + at, start(middle) - at, start(end) - at, to + at);
}

/// Either `to` or `other` may be `from`.
template <class Key>
void merge_sort(const Key* from, Index count, Key* to, Key* other) {
  constexpr int kVectors = 2 * kMergedVectors;
  constexpr Index kRun = kVectors * kWidth<Key>;
  if (count == 0) return;
  const auto start = [=](Index run) { return smaller(run * kRun, count); };
  merge_tree(0, divide_up(count, kRun), to, other, start, [=](Index run, Key* sorted) {
    sort_in_registers<kVectors>(from + run * kRun, count - run * kRun, sorted);
  });
}

}  // namespace tilestitch::tile::TILESTITCH_TARGET
