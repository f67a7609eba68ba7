// How the threads of a block share the points of a map, a reduction, a scan, a scatter or a check.
// A point is numbered in row-major order.
#pragma once

#include "cuda/device/block.h"
#include "cuda/device/packs.h"

namespace tilestitch::gpu {

/// Takes the position along the last axis, of the given length, out of the number of a point.
/// `Count` holds both.
template <class Count = u64>
TILESTITCH_DEVICE i64 peel(i64& point, i64 length) {
  const i64 whole = point;
  point = Count(whole) / Count(length);
  return Count(whole) - Count(point) * Count(length);
}

/// One warp calls it.
template <class T>
TILESTITCH_DEVICE void prefetch_row(const T* row, i64 length) {
  constexpr int kPieceBytes = 64;
  const u64 first = reinterpret_cast<u64>(row);
  const int bytes = int(length * sizeof(T));
  TILESTITCH_ROLLED
  for (int at = thread_index() % kWarp * kPieceBytes; at < bytes; at += kWarp * kPieceBytes) {
    prefetch(first + at);
  }
}

/// Rows that are cut into packs of N. `Count` is an unsigned type that holds the number of points.
/// The flags say what is known when the kernel is compiled.
template <int N, class Count, bool kIsOneRow, bool kHasWholePacks>
struct Packs {
  i64 rows, length;

  TILESTITCH_DEVICE i64 in_row() const { return (u64(length) + N - 1) / N; }
  TILESTITCH_DEVICE i64 count() const { return rows * in_row(); }

  /// Calls `fetch(row, first, count)` for pack number `at`.
  template <class Fetch>
  TILESTITCH_DEVICE auto fetch_at(i64 at, Fetch fetch) const {
    i64 row = kIsOneRow ? 0 : at;
    const i64 first = N * (kIsOneRow ? at : peel<Count>(row, in_row()));
    return fetch(row, first, kHasWholePacks ? N : int(minimum<Count>(length - first, N)));
  }
};

/// Neighbouring threads take neighbouring packs. `fetch` loads, and returns the rest of the work.
template <int kDepth, class Rows, class Fetch>
TILESTITCH_DEVICE void map(Rows rows, Fetch fetch) {
  for_overlapped<kDepth>(thread_index(), kThreads, rows.count(),
                         [&](i64 at) { return rows.fetch_at(at, fetch); });
}

/// Each result has a group of threads, which are neighbours unless memory lies `kAcross` the
/// results. `fetch(result, total, row, first, count)` returns a function that adds to `total`.
template <int kDepth, bool kAcross, class Rows, class T, class Combine, class Fetch, class Store>
TILESTITCH_DEVICE void reduce(i64 results, Rows rows, T identity, Combine combine, Fetch fetch,
                              Store store_result) {
  const i64 packs = rows.count();
  int size = 1;
  for (int larger = 2; larger <= kThreads; larger *= 2) {
    const bool idle_threads = results * larger <= kThreads && larger / 2 < packs;
    const bool long_rows = !kAcross && larger <= kWarp && larger / 2 * kDepth < packs;
    if (!idle_threads && !long_rows) break;
    size = larger;
  }
  const int groups = kThreads / size;
  const int group = kAcross ? thread_index() & (groups - 1) : thread_index() / size;
  const int member = kAcross ? thread_index() / groups : thread_index() & (size - 1);
  TILESTITCH_ROLLED
  for (i64 first = 0; first < results; first += groups) {
    const i64 result = first + group;
    T total = identity;
    // In stretches, since a long sum of floats drifts if they are added one after another.
    const i64 stretch = i64{size} * kDepth * 64;
    TILESTITCH_ROLLED
    for (i64 begin = 0; result < results && begin < packs; begin += stretch) {
      T part = identity;
      for_overlapped<kDepth>(begin + member, size, minimum(begin + stretch, packs), [&](i64 at) {
        return rows.fetch_at(
            at, [&](i64 row, i64 x, int count) { return fetch(result, part, row, x, count); });
      });
      total = combine(total, part);
    }
    total = combine_group(total, kAcross ? groups : 1, size, combine);
    if (member == 0 && result < results) store_result(result, total);
  }
}

/// Gives each thread `total` combined with the values up to its own, and the leader's `total` takes
/// in all `count` of them. Floats are combined one after another, as NumPy does it.
template <class T, class Combine>
TILESTITCH_DEVICE T scan_threads(T mine, int count, T& total, Combine combine) {
  constexpr int kRun = kIsFloat<T> ? 1 : kWarp;
  T run = mine;
  TILESTITCH_UNROLL
  for (int lanes = 1; lanes < kRun; lanes *= 2) {
    const T other = from_lane(run, lanes);
    if ((thread_index() & lanes) != 0) mine = combine(other, mine);
    run = combine(run, other);
  }
  T* runs = reinterpret_cast<T*>(shared().exchange);
  if (thread_index() % kRun == 0) runs[thread_index() / kRun] = run;
  barrier();
  for (int i = 0; is_leader() && i * kRun < count; ++i) {
    const T before = total;
    total = combine(total, runs[i]);
    runs[i] = before;
  }
  barrier();
  mine = combine(runs[thread_index() / kRun], mine);
  barrier();
  return mine;
}

/// With few rows, the threads share each.
template <class T, class Combine, class Value, class Store>
TILESTITCH_DEVICE void scan(i64 rows, i64 length, T identity, Combine combine, Value value,
                            Store store_result) {
  if (rows >= kWarp || rows >= length) {
    for (i64 row = thread_index(); row < rows; row += kThreads) {
      T total = identity;
      for (i64 x = 0; x < length; ++x) store_result(row, x, total = combine(total, value(row, x)));
    }
    return;
  }
  for (i64 row = 0; row < rows; ++row) {
    T total = identity;
    for (i64 first = 0; first < length; first += kThreads) {
      const i64 x = first + thread_index();
      const int count = lanes_within<kThreads>(length - first);
      const T mine = scan_threads(x < length ? value(row, x) : identity, count, total, combine);
      if (x < length) store_result(row, x, mine);
      tell_watchdog();
    }
  }
}

/// What `place` gives for a point that stores nothing.
constexpr i64 kNowhere = i64{1} << 62;

/// Points whose `place` is the same are applied in order, and all others together.
template <class Place, class Apply>
TILESTITCH_DEVICE void scatter(i64 points, Place place, Apply apply) {
  u64* places = shared().exchange;
  for (i64 first = 0; first < points; first += kThreads) {
    const i64 point = first + thread_index();
    const i64 mine = point < points ? place(point) : kNowhere;
    places[thread_index()] = mine;
    barrier();
    int turn = 0;
    for (int i = 0; mine != kNowhere && i < thread_index(); ++i) turn += places[i] == u64(mine);
    do {
      if (mine != kNowhere && turn == 0) apply(point);
    } while (barrier_or(--turn >= 0));
    tell_watchdog();
  }
}

/// The first point at which `holds` is false, or `points`.
template <class Holds>
TILESTITCH_DEVICE i64 first_failure(i64 points, Holds holds) {
  i64 first = points;
  TILESTITCH_ROLLED
  for (i64 point = thread_index(); point < points; point += kThreads) {
    if (!holds(point)) first = minimum(first, point);
  }
  if (!barrier_or(first < points)) return points;
  return broadcast(combine_group(first, 1, kThreads, [](i64 a, i64 b) { return minimum(a, b); }));
}

}  // namespace tilestitch::gpu
