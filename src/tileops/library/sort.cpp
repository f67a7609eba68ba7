// A stable sort. Elements become signed integer keys in the same order, a radix sort splits them
// by their leading bits, and each short run goes through a sorting network, or is placed by
// counting the keys that precede each key.
#include "tileops/library/network.h"

namespace tilestitch::tile::TILESTITCH_TARGET {
namespace {

constexpr int kDigitBits = 11;
/// Room for the counters of every level: the digits of one key add up to at most 64 bits.
constexpr Index kCounters = (64 / kDigitBits + 1) << kDigitBits;

template <class Key>
constexpr Key kLargest = Unsigned<Key>(-1) >> 1;

/// Runs up to this length are placed by counting, which is quadratic but has no branch.
template <class Key>
constexpr int kShortRun = kWidth<Key> >= 8 ? 48 : 24;

/// The network takes up to this many keys, if vectors are wide enough for it to pay.
constexpr int kNetworkBits = 11;
template <class Key>
constexpr Index kNetworkRun = kWidth<Key> >= 4 ? 1 << kNetworkBits : 0;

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

/// Sorts the words that `word_at(first, lanes)` makes, and then calls `use(sorted words)`.
template <class Word, class Make, class Use>
__attribute__((noinline)) void sort_words(int count, Make word_at, Use use) {
  constexpr int kStep = kWidth<Word>;
  Wide<Word> words[(1 << kNetworkBits) / kStep];
  each_vector<kStep>(count, [&](Index i, auto lanes) TILESTITCH_LAMBDA {
    words[i / kStep] = first_lanes(word_at(i, lanes), lanes, kLargest<Word>);
  });
  sort_vectors(words, divide_up(count, kStep));
  use(reinterpret_cast<Word*>(words));
}

/// The network is not stable, so each word holds a key's place in the run below the key. Does
/// nothing, and returns false, if they do not fit.
template <class Word, class Key>
bool order_by_network(Items<Key, true> in, Index count, KeyRange<Key> range, i64* out) {
  if (count > kNetworkRun<Word> || range.spread >> (8 * sizeof(Word) - 1 - kNetworkBits)) {
    return false;
  }
  constexpr int kStep = kWidth<Word>;
  const auto word_at = [&](Index i, auto lanes) TILESTITCH_LAMBDA {
    const auto key = cast<Unsigned<Key>>(load<kStep>(in.keys + i, lanes) - range.least);
    return cast<Word>(key) << kNetworkBits | (iota<kStep, Word>() + static_cast<Word>(i));
  };
  sort_words<Word>(count, word_at, [&](const Word* words) {
    i64 positions[1 << kNetworkBits];
    __builtin_memcpy(positions, in.positions, count * sizeof(i64));
    for (Index i = 0; i < count; ++i) out[i] = positions[words[i] & ((1 << kNetworkBits) - 1)];
  });
  return true;
}

/// Sorts `in`, with the help of `other`, into `out`, which is one of the two. With Positions, only
/// the positions arrive.
template <class Key, bool Positions>
void sort_items(Items<Key, Positions> in, Items<Key, Positions> other, Items<Key, Positions> out,
                Index count, Index* counters, Poll& poll) {
  if (!Positions && count <= kNetworkRun<Key>) {
    return sort_words<Key>(
        count,
        [&](Index i, auto lanes)
            TILESTITCH_LAMBDA { return load<kWidth<Key>>(in.keys + i, lanes); },
        [&](const Key* sorted) { __builtin_memcpy(out.keys, sorted, count * sizeof(Key)); });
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

template <class T>
using KeyOf = typename Integers<sizeof(T) == 8 ? 8 : 4>::Signed;

/// Flips the order of negative floats' bits. It is its own inverse.
template <class V>
TILESTITCH_INLINE V flip_negative(V bits) {
  return bits < 0 ? bits ^ kLargest<Lane<V>> : bits;
}

/// Both zeros get the key 0, and every NaN the largest.
template <class T, class V>
TILESTITCH_INLINE auto key_of(V x) {
  using Key = KeyOf<T>;
  if constexpr (Truth<V>) {
    return cast<Key>(x);
  } else if constexpr (kIsFloat<V>) {
    return x != x ? filled<Signed<V>>(kLargest<Key>) : flip_negative(Signed<V>(x + 0));
  } else if constexpr (__is_same(T, Unsigned<Key>)) {
    return cast<Key>(x) ^ ~kLargest<Key>;
  } else {
    return cast<Key>(x);
  }
}

template <class T>
constexpr bool kHasNaN = kIsHalf<T> || __is_same(T, f32) || __is_same(T, f64);

template <class T, class V>
TILESTITCH_INLINE auto element_of(V key) {
  if constexpr (kHasNaN<T>) {
    return reinterpret<Like<decltype(decode<T>(Stored<T>{})), V>>(flip_negative(key));
  } else if constexpr (__is_same(T, Unsigned<Lane<V>>)) {
    return cast<T>(key ^ ~kLargest<Lane<V>>);
  } else {
    return cast<T>(key);
  }
}

template <class T>
void make_keys(const T* elements, Index count, KeyOf<T>* keys) {
  constexpr int kStep = kWidth<KeyOf<T>>;
  each_vector<kStep>(count, [&](Index i, auto lanes) TILESTITCH_LAMBDA {
    store<kStep>(keys + i, key_of<T>(load<kStep>(elements + i, lanes)), lanes);
  });
}

/// How many of the sorted keys are less than `key`.
template <class Key>
Index count_below(const Key* keys, Index count, Key key) {
  Index low = 0;
  while (low < count) {
    const Index middle = (low + count) / 2;
    if (keys[middle] < key) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

/// Keys lose the signs of zeros and the bits of NaNs, so those are copied in their first order.
template <class T>
void restore_zeros_and_nans(const T* elements, const KeyOf<T>* keys, Index count, T* out) {
  using Key = KeyOf<T>;
  Index zero = count_below(keys, count, Key{0});
  Index nan = count_below(keys, count, kLargest<Key>);
  if (nan == count && (zero == count || keys[zero] != 0)) return;
  for (Index i = 0; i < count; ++i) {
    const auto x = load(elements + i);
    if (x == 0) out[zero++] = elements[i];
    if (x != x) out[nan++] = elements[i];
  }
}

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
  constexpr int kStep = kWidth<Key>;
  Key* const keys = static_cast<Key*>(spare);
  make_keys(elements, count, keys);
  Index counters[kCounters];
  const Items<Key, false> items{keys, nullptr};
  sort_items(items, items.from(count), items, count, counters, poll);
  if (poll.stopped()) return;
  each_vector<kStep>(count, [&](Index i, auto lanes) TILESTITCH_LAMBDA {
    store<kStep>(out + i, element_of<T>(load<kStep>(keys + i, lanes)), lanes);
  });
  if constexpr (kHasNaN<T>) restore_zeros_and_nans(elements, keys, count, out);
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

/// Calls `body` with `elements` as a pointer to their type.
template <class Body>
void with_type(const void* elements, Element type, Body body) {
  switch (type) {
    case Element::Bool: return body(static_cast<const Bool8*>(elements));
    case Element::Int8: return body(static_cast<const i8*>(elements));
    case Element::Int16: return body(static_cast<const i16*>(elements));
    case Element::Int32: return body(static_cast<const i32*>(elements));
    case Element::Int64: return body(static_cast<const i64*>(elements));
    case Element::UInt8: return body(static_cast<const u8*>(elements));
    case Element::UInt16: return body(static_cast<const u16*>(elements));
    case Element::UInt32: return body(static_cast<const u32*>(elements));
    case Element::UInt64: return body(static_cast<const u64*>(elements));
    case Element::Float16: return body(static_cast<const F16*>(elements));
    case Element::BFloat16: return body(static_cast<const BF16*>(elements));
    case Element::Float32: return body(static_cast<const f32*>(elements));
    case Element::Float64: return body(static_cast<const f64*>(elements));
  }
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

}  // namespace tilestitch::tile::TILESTITCH_TARGET
