// Products as dot products, for operands that both run along the summed axis. Nothing is packed,
// so `b` crosses the memory bus once; the price is a sum across lanes for each result.
#pragma once

#include "tileops/library/block.h"

namespace tilestitch::tile::TILESTITCH_TARGET {

constexpr int kDotRows = kRegisters == 32 ? 6 : 3;
constexpr int kDotColumns = 4;

/// The columns of `b` that stay in the first-level cache while all the rows of `a` pass over them.
constexpr Index kDotGroupBytes = 8 << 10;
constexpr Index kPrefetchBytes = 4 << 10;

/// The next address of `b` to prefetch, and how far it moves at each step of a kernel.
struct Stream {
  const char* next;
  Index advance;
};

/// Into every level of the cache. A non-temporal hint gains little on AMD, and on Intel's servers
/// costs over a third of the bandwidth, so `Product::streamed` is ignored.
template <Index Bytes>
TILESTITCH_INLINE void prefetch(const char* first) {
  TILESTITCH_UNROLL
  for (Index line = 0; line < Bytes; line += kLineBytes) __builtin_prefetch(first + line);
}

/// Adds neighbouring lanes: in each 16 bytes, the sums from `a` and then those from `b`.
template <class V>
TILESTITCH_INLINE V add_pairs(V a, V b) {
  constexpr int kSpan = 16 / sizeof(Lane<V>);
  return unzip<1, kSpan, 0>(a, b, UpTo<kLanes<V>>{}) + unzip<1, kSpan, 1>(a, b, UpTo<kLanes<V>>{});
}

template <class V>
TILESTITCH_INLINE auto fold_to_16_bytes(V v) {
  if constexpr (sizeof(V) == 16) {
    return v;
  } else {
    return fold_to_16_bytes(low_half(v) + high_half(v));
  }
}

/// The sum of the lanes of each vector.
template <class V>
TILESTITCH_INLINE Vec<Lane<V>, kDotColumns> totals(const V (&v)[kDotColumns]) {
  const V low = add_pairs(v[0], v[1]);
  const V high = add_pairs(v[2], v[3]);
  if constexpr (sizeof(Lane<V>) == 4) {
    return fold_to_16_bytes(add_pairs(low, high));
  } else {
    return concatenate(fold_to_16_bytes(low), fold_to_16_bytes(high));
  }
}

/// Computes Rows rows of `p.c` from `row`, in columns `first` to `end`.
template <int Rows, class T, class B, class Unit>
void dot_kernel(const Operands<T, B, Unit>& p, Index row, Index first, Index end, Stream& stream) {
  constexpr int kStep = kWidth<T>;
  constexpr Index kStepBytes = kDotColumns * kStep * sizeof(B);
  const Index depth = p.a.columns;
  const T* const a = p.a.data + row * p.a.row_stride;
  const char* ahead = stream.next;
  for (Index column = first; column < end; column += kDotColumns) {
    // Columns past the end repeat the last one, and are not stored.
    const B* b[kDotColumns];
    TILESTITCH_UNROLL
    for (int j = 0; j < kDotColumns; ++j) b[j] = p.b.at(0, smaller(column + j, end - 1));
    Wide<T> sums[Rows][kDotColumns] = {};
    const auto add_terms = [&](Index k, auto count) TILESTITCH_LAMBDA {
      Wide<T> left[Rows];
      TILESTITCH_UNROLL
      for (int i = 0; i < Rows; ++i) left[i] = load_as<T>(a + i * p.a.row_stride + k, count);
      TILESTITCH_UNROLL
      for (int j = 0; j < kDotColumns; ++j) {
        const Wide<T> right = load_as<T>(b[j] + k, count);
        TILESTITCH_UNROLL
        for (int i = 0; i < Rows; ++i) sums[i][j] = Unit::add(sums[i][j], left[i], right);
      }
    };
    Index k = 0;
    for (; k + kStep <= depth; k += kStep, ahead += stream.advance) {
      prefetch<kStepBytes>(ahead);
      add_terms(k, Full{});
    }
    if (k < depth) {
      add_terms(k, static_cast<int>(depth - k));
      ahead += stream.advance * (depth - k) / kStep;
    }
    T* const out = p.c.data + row * p.c.row_stride + column;
    const Index out_stride = p.c.row_stride;
    const bool adds = p.adds;
    TILESTITCH_UNROLL
    for (int i = 0; i < Rows; ++i) {
      const auto results = totals(sums[i]);
      if (column + kDotColumns <= end) {
        update_lanes(out + i * out_stride, results, adds, Full{});
      } else {
        update_lanes(out + i * out_stride, results, adds, static_cast<int>(end - column));
      }
    }
  }
  stream.next = ahead;
}

template <int Most = kDotRows, class... Arguments>
TILESTITCH_INLINE void dot_rows(Index rows, Arguments&... arguments) {
  if constexpr (Most > 1) {
    if (rows < Most) return dot_rows<Most - 1>(rows, arguments...);
  }
  dot_kernel<Most>(arguments...);
}

/// Needs adjacent columns in `a` and adjacent rows in `b`.
template <class T, class B, class Unit>
void dot_products(const Operands<T, B, Unit>& p) {
  constexpr Index kStepBytes = kDotColumns * kWidth<T> * sizeof(B);
  const Index passes = divide_up(p.c.rows, kDotRows);
  const Index column_bytes = p.b.rows * sizeof(B);
  Index group = p.c.columns;
  Index lead = kPrefetchBytes + kDotColumns * column_bytes;
  // The passes over a group share the fetching of the next, so that memory is never idle.
  // What follows a small operand is as likely to be another's as the next tile's.
  const bool runs_on = p.b.column_stride == p.b.rows && p.c.columns * column_bytes > 2 * lead;
  Stream stream{nullptr, runs_on ? kStepBytes : 0};
  if (passes > 1) {
    group = round_up(divide_up(kDotGroupBytes / 2, column_bytes), kDotColumns);
    lead = kPrefetchBytes + group * column_bytes;
    stream.advance = divide_up(stream.advance, passes);
  }
  for (Index first = 0; first < p.c.columns; first += group) {
    const Index end = smaller(first + group, p.c.columns);
    stream.next = reinterpret_cast<const char*>(p.b.at(0, first)) + (stream.advance ? lead : 0);
    for (Index row = 0, rows = 0; row < p.c.rows; row += rows) {
      rows = next_rows(p.c.rows - row, kDotRows);
      dot_rows(rows, p, row, first, end, stream);
    }
  }
}

}  // namespace tilestitch::tile::TILESTITCH_TARGET
