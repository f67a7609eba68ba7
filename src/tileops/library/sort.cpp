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
      [&](Index run, Key* to) { make_keys(elements + window.firsts[run], window.length(run), to); });
  make_elements(keys, count, out);
  if constexpr (kHasNaN<T>) {
    ZerosAndNans<T> special(keys, count, out);
    for (Index run = 0; run < window.runs; ++run) {
      special.restore_from(elements + window.firsts[run], window.length(run));
    }
  }
}

/// Merges words that hold a key above its place in the window. A key that does not fit loses its
/// low bits, and those that then seem equal are sorted afterwards.
template <class Key>
void merge_items(Items<Key, true> items, const Window& window, const Merging& merging, i64* words) {
  constexpr int kStep = kWidth<i64>;
  const Index count = merging.length;
  Key least = kLargest<Key>;
  Key greatest = ~least;
  for (Index run = 0; run < window.runs; ++run) {
    least = smaller(least, items.keys[window.starts[run]]);
    greatest = larger(greatest, items.keys[window.starts[run + 1] - 1]);
  }
  const int place_bits = bit_count(count);
  const int lost_bits = larger(0, bit_count(Unsigned<Key>(greatest - least)) + place_bits - 63);
  const auto make_words = [&](Index run, i64* to) {
    const Index start = window.starts[run];
    each_vector<kStep>(window.length(run), [&](Index i, auto lanes) TILESTITCH_LAMBDA {
      const auto key = cast<Unsigned<Key>>(load<kStep>(items.keys + start + i, lanes) - least);
      const auto high = cast<i64>(key >> lost_bits) << place_bits;
      store<kStep>(to + i, high | (iota<kStep>() + (start + i)), lanes);
    });
  };
  merge_tree(
      0, window.runs, words, words + count, [&](Index run) { return window.starts[run]; },
      make_words);

  const auto place = [&](Index i) { return words[i] & ((i64{1} << place_bits) - 1); };
  i64* const out = static_cast<i64*>(merging.out);
  for (Index i = 0; i < count; ++i) out[i] = items.positions[place(i)];
  if (lost_bits == 0) return;
  const Items<Key, true> ties{reinterpret_cast<Key*>(words + count), words + 2 * count};
  Key* const other_keys = reinterpret_cast<Key*>(words + 3 * count);
  const Sorting endless{};
  Poll poll(endless);
  Index counters[kCounters];
  for (Index first = 0, end = 1; first < count; first = end++) {
    while (end < count && (words[end] ^ words[first]) >> place_bits == 0) ++end;
    if (end == first + 1) continue;
    for (Index i = first; i < end; ++i) ties.set(i - first, items, place(i));
    const Items<Key, true> result{other_keys, out + first};
    sort_items(ties, result, result, end - first, counters, poll);
  }
}

template <class T>
void merge_labels(const T* elements, const Merging& merging) {
  using Key = KeyOf<T>;
  const Window window(elements, merging);
  i64* const spare = static_cast<i64*>(merging.spare);
  const Items<Key, true> items{reinterpret_cast<Key*>(spare + merging.length), spare};
  for (Index run = 0; run < window.runs; ++run) {
    const Items<Key, true> piece = items.from(window.starts[run]);
    const Index first = window.firsts[run];
    make_keys(elements + first, window.length(run), piece.keys);
    __builtin_memcpy(piece.positions, merging.labels + first, window.length(run) * sizeof(i64));
  }
  merge_items(items, window, merging, spare + 2 * merging.length);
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
