// A stable sort of integer keys. It splits them by their leading bits, and each short run goes
// through a sort on vectors, or is placed by counting the keys that precede each key.
#pragma once

#include "tileops/library/quicksort.h"

namespace tilestitch::tile::TILESTITCH_TARGET {

constexpr int kDigitBits = 11;
/// Room for the counters of every level: the digits of one key add up to at most 64 bits.
constexpr Index kCounters = (64 / kDigitBits + 1) << kDigitBits;

/// Runs up to this length are placed by counting, which is quadratic but has no branch.
template <class Key>
constexpr int kShortRun = kWidth<Key> >= 8 ? 48 : 24;

/// A sort on vectors takes up to this many keys, if vectors are wide enough for it to pay.
constexpr int kNetworkBits = 11;
template <class Key>
constexpr Index kNetworkRun = kWidth<Key> >= 4 ? 1 << kNetworkBits : 0;
/// The quicksort beats a pass by digits at any length, but cannot be cancelled.
constexpr Index kLongestQuicksort = kPartitions ? 1 << 18 : 0;

/// Keys, with their original positions if the caller wants those.
template <class Key, bool Positions>
struct Items {
  Key* keys;
  i64* positions;

  Items from(Index first) const { return {keys + first, Positions ? positions + first : nullptr}; }
  void set(Index i, Items source, Index j) const {
    keys[i] = source.keys[j];
    if constexpr (Positions) positions[i] = source.positions[j];
  }
};

/// Asks whether to give up, once for each `kStrip` keys that are handled.
class Poll {
 public:
  static constexpr Index kStrip = Index{1} << 18;

  explicit Poll(const Sorting& sorting) : sorting_(sorting) {}

  bool stopped() const { return stopped_; }

  /// Calls `body(i)` for `count` keys. Returns false if it gave up.
  template <class Body>
  TILESTITCH_INLINE bool each_key(Index count, Body body) {
    for (Index i = 0; i < count && spend(smaller(kStrip, count - i));) {
      for (const Index end = smaller(i + kStrip, count); i < end; ++i) body(i);
    }
    return !stopped_;
  }

  bool spend(Index keys) {
    if (!stopped_ && (budget_ -= keys) <= 0) {
      budget_ = kStrip;
      stopped_ = sorting_.cancelled != nullptr && sorting_.cancelled(sorting_.context);
    }
    return !stopped_;
  }

 private:
  const Sorting& sorting_;
  Index budget_ = kStrip;
  bool stopped_ = false;
};

/// `out` may be `in`.
template <class Key, bool Positions>
void place_by_counting(Items<Key, Positions> in, int count, Items<Key, Positions> out) {
  using V = Wide<Key>;
  constexpr int kStep = kWidth<Key>;
  Key keys[kShortRun<Key> + kStep];
  Key ranks[kShortRun<Key> + kStep];
  for (int first = 0; first < count; first += kStep) {
    const int end = smaller(first + kStep, count);
    const V own = read_lanes<V>(in.keys + first, end - first);
    V rank = {};
    V before = iota<kStep, Key>();
    for (int j = 0; j < first; ++j) rank = in.keys[j] <= own ? rank + 1 : rank;
    for (int j = first; j < end; ++j, before -= 1) {
      rank = (in.keys[j] < own) | ((in.keys[j] == own) & (before > 0)) ? rank + 1 : rank;
    }
    for (int j = end; j < count; ++j) rank = in.keys[j] < own ? rank + 1 : rank;
    write_lanes(keys + first, own, Full{});
    write_lanes(ranks + first, rank, Full{});
  }
  if constexpr (Positions) {
    i64 positions[kShortRun<Key>];
    if (in.positions == out.positions) {
      __builtin_memcpy(positions, in.positions, count * sizeof(i64));
      in.positions = positions;
    }
    for (int i = 0; i < count; ++i) out.positions[ranks[i]] = in.positions[i];
  } else {
    for (int i = 0; i < count; ++i) out.keys[ranks[i]] = keys[i];
  }
}

template <class Key>
struct KeyRange {
  Key least;
  u64 spread;
};

template <class Key>
KeyRange<Key> range_of(const Key* keys, Index count) {
  constexpr int kStep = kWidth<Key>;
  // The last vector overlaps the one before it.
  Wide<Key> low = load<kStep>(keys + count - kStep, Full{});
  Wide<Key> high = low;
  for (Index i = 0; i + kStep < count; i += kStep) {
    low = smaller(low, load<kStep>(keys + i, Full{}));
    high = larger(high, load<kStep>(keys + i, Full{}));
  }
  const Key least = reduce_minimum(low);
  return {least, Unsigned<Key>(reduce_maximum(high) - least)};
}

/// The sorts on vectors are not stable, so each word holds a key's place in the run below the key.
/// Does nothing, and returns false, if they do not fit.
template <class Word, class Key>
__attribute__((noinline)) bool order_by_network(Items<Key, true> in, Index count,
                                                KeyRange<Key> range, i64* out) {
  if (count > kNetworkRun<Word> || range.spread >> (8 * sizeof(Word) - 1 - kNetworkBits)) {
    return false;
  }
  constexpr int kStep = kWidth<Word>;
  Word words[1 << kNetworkBits];
  Word other[1 << kNetworkBits];
  each_vector<kStep>(count, [&](Index i, auto lanes) TILESTITCH_LAMBDA {
    const auto key = cast<Word>(cast<Unsigned<Key>>(load<kStep>(in.keys + i, lanes) - range.least));
    const auto place = iota<kStep, Word>() + static_cast<Word>(i);
    store<kStep>(words + i, key << kNetworkBits | place, Full{});
  });
  sort_words(words, other, words, count);
  i64 positions[1 << kNetworkBits];
  __builtin_memcpy(positions, in.positions, count * sizeof(i64));
  for (Index i = 0; i < count; ++i) out[i] = positions[words[i] & ((1 << kNetworkBits) - 1)];
  return true;
}

/// Sorts `in`, with the help of `other`, into `out`, which is one of the two. With Positions, only
/// the positions arrive.
template <class Key, bool Positions>
void sort_items(Items<Key, Positions> in, Items<Key, Positions> other, Items<Key, Positions> out,
                Index count, Index* counters, Poll& poll) {
  if (!Positions && count <= larger(kNetworkRun<Key>, kLongestQuicksort)) {
    return sort_words(in.keys, other.keys, out.keys, count);
  }
  if (count <= kShortRun<Key>) return place_by_counting(in, count, out);
  const KeyRange<Key> range = range_of(in.keys, count);
  if (range.spread == 0) {
    for (Index i = 0; in.keys != out.keys && i < count; ++i) out.set(i, in, i);
    return;
  }
  if constexpr (Positions) {
    if (order_by_network<i32>(in, count, range, out.positions) ||
        order_by_network<i64>(in, count, range, out.positions)) {
      return;
    }
  }
  const int digit_bits = smaller(kDigitBits, 62 - __builtin_clzll(count));
  const Index gathered = count > kNetworkRun<Key> && kNetworkRun<Key> > 0 ? 256 : 16;
  const int shift = larger(0, 64 - __builtin_clzll(range.spread) - digit_bits);
  const Index buckets = (range.spread >> shift) + 1;
  const auto digit = [=](Key key) { return Unsigned<Key>(key - range.least) >> shift; };

  __builtin_memset(counters, 0, buckets * sizeof(Index));
  if (!poll.each_key(count, [=](Index i) { ++counters[digit(in.keys[i])]; })) return;
  for (Index bucket = 0, start = 0; bucket < buckets; ++bucket) {
    const Index size = counters[bucket];
    counters[bucket] = start;
    start += size;
  }
  poll.each_key(count, [=](Index i) { other.set(counters[digit(in.keys[i])]++, in, i); });

  // Each counter is now the end of its bucket. Small neighbours are sorted as one run.
  for (Index bucket = 0, start = 0; start < count && !poll.stopped(); ++bucket) {
    const Index end = counters[bucket];
    if (end == start || (end < count && counters[bucket + 1] - start <= gathered)) continue;
    sort_items(other.from(start), in.from(start), out.from(start), end - start, counters + buckets,
               poll);
    poll.spend(end - start);
    start = end;
  }
}

}  // namespace tilestitch::tile::TILESTITCH_TARGET
