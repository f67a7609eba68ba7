// Sorting and merging elements of any type, stably and with NaN last.
#include "tileops/library/keys.h"
#include "tileops/library/radix.h"
#include "tileops/library/window.h"

namespace tilestitch::tile::TILESTITCH_TARGET {
namespace {

/// The least `kept` keys, or the greatest if it is negative, are no further from their end of the
/// order than the result: among many groups of keys, that many have a key as near as this.
template <class Key>
Key bound_of_kept(const Key* keys, Index count, Index kept, Key* spare, Index* counters,
                  Poll& poll) {
  constexpr int kStep = kWidth<Key>;
  const Key flip = kept < 0 ? -1 : 0;
  const Index groups = round_up(2 * absolute(kept), kStep);
  for (Index j = 0; j < groups; ++j) spare[j] = kLargest<Key>;
  for (Index i = 0; i + groups <= count; i += groups) {
    for (Index j = 0; j < groups; j += kStep) {
      const auto next = load<kStep>(keys + i + j, Full{}) ^ flip;
      store<kStep>(spare + j, smaller(load<kStep>(spare + j, Full{}), next), Full{});
    }
  }
  const Items<Key, false> nearest{spare, nullptr};
  sort_items(nearest, nearest.from(groups), nearest, groups, counters, poll);
  return spare[absolute(kept) - 1] ^ flip;
}

/// Whether so few outputs are kept that it pays to drop keys before sorting.
bool keeps_few(const Sorting& sorting) {
  return sorting.kept != 0 && sorting.count >= 16 * (absolute(sorting.kept) + 8);
}

/// Drops keys that cannot be kept, records the positions of the rest, and returns their number.
template <class Key>
Index shortlist(Items<Key, true> items, Index count, Index kept, Index* counters, Poll& poll) {
  constexpr int kStep = kWidth<Key>;
  Key* const keys = items.keys;
  const Key flip = kept < 0 ? -1 : 0;
  const Key bound = bound_of_kept(keys, count, kept, keys + count, counters, poll) ^ flip;
  Index found = 0;
  each_vector<kStep>(count, [&](Index first, auto lanes) TILESTITCH_LAMBDA {
    if (!any_lane((load<kStep>(keys + first, lanes) ^ flip) <= bound)) return;
    for (Index i = first; i < smaller(first + kStep, count); ++i) {
      items.positions[found] = i;
      keys[found] = keys[i];
      found += (keys[i] ^ flip) <= bound;
    }
  });
  return found;
}

/// A stable order by way of words that hold a key above its place. A key that does not fit loses
/// its low bits, and those that then seem equal are sorted again. It takes under 2^31 keys.
template <class Key>
class PlacedKeys {
 public:
  PlacedKeys(const Key* keys, Index count, KeyRange<Key> range)
      : keys_(keys),
        count_(count),
        least_(range.least),
        place_bits_(bit_count(count)),
        lost_bits_(larger(0, bit_count(range.spread) + place_bits_ - 63)) {}

  void make_words(Index first, Index count, i64* words) const {
    each_vector<kStep>(count, [&, self = *this](Index i, auto lanes) TILESTITCH_LAMBDA {
      const auto key = load<kStep>(self.keys_ + first + i, lanes) - self.least_;
      const auto high = cast<i64>(cast<Unsigned<Key>>(key) >> self.lost_bits_) << self.place_bits_;
      store<kStep>(words + i, high | (iota<kStep>() + (first + i)), lanes);
    });
  }

  /// Turns the sorted words into the places of the keys in order.
  void leave_places(i64* words, i64* other) const {
    if (lost_bits_ > 0) break_ties(words, other);
    const i64 mask = (i64{1} << place_bits_) - 1;
    each_vector<kStep>(count_, [&](Index i, auto lanes) TILESTITCH_LAMBDA {
      store<kStep>(words + i, load<kStep>(words + i, lanes) & mask, lanes);
    });
  }

 private:
  static constexpr int kStep = kWidth<i64>;

  void break_ties(i64* words, i64* other) const {
    for (Index first = 0, end = 1; first < count_; first = end++) {
      while (end < count_ && (words[end] ^ words[first]) >> place_bits_ == 0) ++end;
      if (end == first + 1) continue;
      bool sorted = true;
      for (Index i = first; i < end; ++i) {
        const i64 place = words[i] & ((i64{1} << place_bits_) - 1);
        const i64 lost = (keys_[place] - least_) & ((i64{1} << lost_bits_) - 1);
        words[i] = lost << place_bits_ | place;
        sorted &= i == first || words[i - 1] < words[i];
      }
      if (!sorted) sort_words(words + first, other, words + first, end - first);
    }
  }

  const Key* keys_;
  Index count_;
  Key least_;
  int place_bits_, lost_bits_;
};

template <class T>
void sort_elements(const T* elements, Index count, T* out, void* spare, Poll& poll) {
  using Key = KeyOf<T>;
  Key* const keys = static_cast<Key*>(spare);
  make_keys(elements, count, keys);
  Index counters[kCounters];
  const Items<Key, false> items{keys, nullptr};
  sort_items(items, items.from(count), items, count, counters, poll);
  if (poll.stopped()) return;
  make_elements(keys, count, out);
  if constexpr (kHasNaN<T>) ZerosAndNans<T>(keys, count, out).restore_from(elements, count);
}

template <class T>
void sort_positions(const T* elements, const Sorting& sorting, Poll& poll) {
  using Key = KeyOf<T>;
  const Index count = sorting.count;
  i64* const positions = static_cast<i64*>(sorting.spare);
  const Items<Key, true> items{reinterpret_cast<Key*>(positions + count), positions};
  make_keys(elements, count, items.keys);
  Index counters[kCounters];
  Index listed = count;
  if (keeps_few(sorting)) {
    listed = shortlist(items, count, sorting.kept, counters, poll);
  } else if (count > kShortRun<Key> && count <= kLongestQuicksort) {
    i64* const words = static_cast<i64*>(sorting.out);
    const PlacedKeys<Key> placed(items.keys, count, range_of(items.keys, count));
    placed.make_words(0, count, words);
    sort_words(words, positions, words, count);
    return placed.leave_places(words, positions);
  } else {
    each_vector<kWidth<i64>>(count, [&](Index i, auto lanes) TILESTITCH_LAMBDA {
      store<kWidth<i64>>(positions + i, iota<kWidth<i64>>() + i, lanes);
    });
  }
  i64* const out = static_cast<i64*>(sorting.out) + (sorting.kept < 0 ? count - listed : 0);
  const Items<Key, true> result{items.keys + count, out};
  sort_items(items, result, result, listed, counters, poll);
}

template <class T>
void merge_elements(const T* elements, const Merging& merging) {
  using Key = KeyOf<T>;
  const Window window(elements, merging);
  const Index count = merging.length;
  Key* const keys = static_cast<Key*>(merging.spare);
  T* const out = static_cast<T*>(merging.out);
  merge_tree(
      0, window.runs, keys, keys + count, [&](Index run) { return window.starts[run]; },
      [&](Index run, Key* to) {
        make_keys(elements + window.firsts[run], window.length(run), to);
      });
  make_elements(keys, count, out);
  if constexpr (kHasNaN<T>) {
    ZerosAndNans<T> special(keys, count, out);
    for (Index run = 0; run < window.runs; ++run) {
      special.restore_from(elements + window.firsts[run], window.length(run));
    }
  }
}

template <class T>
void merge_labels(const T* elements, const Merging& merging) {
  using Key = KeyOf<T>;
  const Window window(elements, merging);
  const Index count = merging.length;
  i64* const out = static_cast<i64*>(merging.out);
  i64* const labels = static_cast<i64*>(merging.spare);
  i64* const other = labels + count;
  Key* const keys = reinterpret_cast<Key*>(other + count);
  Key least = kLargest<Key>;
  Key greatest = ~least;
  for (Index run = 0; run < window.runs; ++run) {
    const Index start = window.starts[run];
    const Index length = window.length(run);
    make_keys(elements + window.firsts[run], length, keys + start);
    __builtin_memcpy(labels + start, merging.labels + window.firsts[run], length * sizeof(i64));
    least = smaller(least, keys[start]);
    greatest = larger(greatest, keys[start + length - 1]);
  }
  const PlacedKeys<Key> placed(keys, count, {least, Unsigned<Key>(greatest - least)});
  merge_tree(
      0, window.runs, out, other, [&](Index run) { return window.starts[run]; },
      [&](Index run, i64* to) { placed.make_words(window.starts[run], window.length(run), to); });
  placed.leave_places(out, other);
  for (Index i = 0; i < count; ++i) out[i] = labels[out[i]];
}

}  // namespace

bool sort(const Sorting& sorting) {
  Poll poll(sorting);
  with_type(sorting.keys, sorting.type, [&]<class T>(const T* elements) {
    sort_elements(elements, sorting.count, static_cast<T*>(sorting.out), sorting.spare, poll);
  });
  return !poll.stopped();
}

bool argsort(const Sorting& sorting) {
  Poll poll(sorting);
  with_type(sorting.keys, sorting.type,
            [&](const auto* elements) { sort_positions(elements, sorting, poll); });
  return !poll.stopped();
}

void merge(const Merging& merging) {
  with_type(merging.keys, merging.type, [&](const auto* elements) {
    merging.labels ? merge_labels(elements, merging) : merge_elements(elements, merging);
  });
}

}  // namespace tilestitch::tile::TILESTITCH_TARGET
