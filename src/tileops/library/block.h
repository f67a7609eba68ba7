// Typed blocks of matrices, and copies that change their layout and element type.
#pragma once

#include "tileops/library/target.h"

namespace tilestitch::tile::TILESTITCH_TARGET {

template <class T>
struct Block {
  T* data;
  Index rows, columns;
  Index row_stride, column_stride;

  T* at(Index row, Index column) const { return data + row * row_stride + column * column_stride; }
  Block transposed() const { return {data, columns, rows, column_stride, row_stride}; }
  bool has_adjacent_columns() const { return column_stride == 1 || columns == 1; }
  bool has_adjacent_rows() const { return row_stride == 1 || rows == 1; }

  /// At most `count` rows, from `first`.
  Block row_range(Index first, Index count) const {
    return {at(first, 0), smaller(count, rows - first), columns, row_stride, column_stride};
  }
  Block column_range(Index first, Index count) const {
    return {at(0, first), rows, smaller(count, columns - first), row_stride, column_stride};
  }
};

template <class T>
Block<const T> block_of(const Matrix& matrix, Index rows, Index columns) {
  return {static_cast<const T*>(matrix.data), rows, columns, matrix.row_stride,
          matrix.column_stride};
}

template <class T>
Block<T> result_of(const Product& product) {
  return {static_cast<T*>(product.c), product.m, product.n, product.c_row_stride, 1};
}

/// Computes a product that has no results or no terms, and tells whether it was one.
template <class T>
bool finish_if_empty(const Product& product) {
  if (product.m == 0 || product.n == 0) return true;
  for (Index i = 0; product.k == 0 && i < product.m; ++i) {
    __builtin_memset(result_of<T>(product).at(i, 0), 0, product.n * sizeof(T));
  }
  return product.k == 0;
}

/// The unit that multiplies floats, one term to a lane.
struct Fma {
  template <class V>
  static TILESTITCH_INLINE V add(V sums, V left, V right) {
    return fma(left, right, sums);
  }
};

/// A product in type T, whose `b` is converted from B. No extent is 0.
template <class T, class B, class Unit = Fma>
struct Operands {
  Block<const T> a;
  Block<const B> b;
  Block<T> c;
  bool adds;  ///< To what `c` holds.

  Operands row_range(Index first, Index count) const {
    return {a.row_range(first, count), b, c.row_range(first, count), adds};
  }
  Operands column_range(Index first, Index count) const {
    return {a, b.column_range(first, count), c.column_range(first, count), adds};
  }
  /// Some terms of each sum. Those before `first` are already in `c`.
  Operands depth_range(Index first, Index count) const {
    return {a.column_range(first, count), b.row_range(first, count), c, adds || first > 0};
  }
};

/// The size of the fewest, nearly equal pieces of at most `most` that cover `total`.
TILESTITCH_INLINE Index even_piece(Index total, Index most) {
  return total <= most ? total : divide_up(total, divide_up(total, most));
}

/// The rows for a kernel of at most `most` to take next, so that the last is not left with few.
TILESTITCH_INLINE Index next_rows(Index left, Index most) {
  return left > most && left < 2 * most ? (left + 1) / 2 : smaller(left, most);
}

template <class T, class From, class Count>
TILESTITCH_INLINE Wide<T> load_as(const From* p, Count count) {
  return cast<T>(load<kWidth<T>>(p, count));
}

template <class V, class Count>
TILESTITCH_INLINE void update_lanes(Lane<V>* c, V sums, bool adds, Count count) {
  if (adds) sums += read_lanes<V>(c, count);
  write_lanes(c, sums, count);
}

/// Within each Span of lanes, the even (or odd) groups of Unit lanes of `a`, then those of `b`.
/// It is one instruction everywhere if either Unit or Span makes 16 bytes.
template <int Unit, int Span, int Odd, class V, int... I>
TILESTITCH_INLINE V unzip(V a, V b, Sequence<int, I...>) {
  constexpr int kHalf = Span / 2;
  return __builtin_shufflevector(a, b,
                                 (I / Span * Span + I % Span / kHalf * kLanes<V> +
                                  (I % kHalf / Unit * 2 + Odd) * Unit + I % Unit)...);
}

/// Transposes, within each Span of lanes, a square of groups of Unit lanes. Its rows are every
/// Unit-th vector of `v`.
template <int Unit, int Span, class V>
TILESTITCH_INLINE void transpose_groups(V* v) {
  constexpr int kSide = Span / Unit;
  if constexpr (kSide > 1) {
    TILESTITCH_UNROLL
    for (int stage = 1; stage < kSide; stage *= 2) {
      V next[kSide];
      TILESTITCH_UNROLL
      for (int i = 0; i < kSide / 2; ++i) {
        const V a = v[2 * i * Unit];
        const V b = v[(2 * i + 1) * Unit];
        next[i] = unzip<Unit, Span, 0>(a, b, UpTo<kLanes<V>>{});
        next[i + kSide / 2] = unzip<Unit, Span, 1>(a, b, UpTo<kLanes<V>>{});
      }
      TILESTITCH_UNROLL
      for (int i = 0; i < kSide; ++i) v[i * Unit] = next[i];
    }
  }
}

template <class V>
TILESTITCH_INLINE void transpose(V (&v)[kLanes<V>]) {
  constexpr int kGroup = 16 / sizeof(Lane<V>);
  TILESTITCH_UNROLL
  for (int i = 0; i < kLanes<V>; i += kGroup) transpose_groups<1, kGroup>(v + i);
  TILESTITCH_UNROLL
  for (int i = 0; i < kGroup; ++i) transpose_groups<kGroup, kLanes<V>>(v + i);
}

/// Packs a block of adjacent rows that is at most one vector wide.
template <class T, class From>
void pack_strip(const Block<const From>& from, T* to, Index stride) {
  constexpr int kSide = kWidth<T>;
  const auto [data, rows, columns, row_stride, column_stride] = from;
  Wide<T> v[kSide];
  Index row = 0;
  for (; columns == kSide && row + kSide <= rows; row += kSide) {
    TILESTITCH_UNROLL
    for (int i = 0; i < kSide; ++i) v[i] = load_as<T>(data + i * column_stride + row, Full{});
    transpose(v);
    TILESTITCH_UNROLL
    for (int i = 0; i < kSide; ++i) write_lanes(to + (row + i) * stride, v[i], Full{});
  }
  for (; row < rows; row += kSide) {
    const int count = smaller<Index>(kSide, rows - row);
    Wide<T> edge[kSide] = {};
    for (int i = 0; i < columns; ++i) edge[i] = load_as<T>(data + i * column_stride + row, count);
    transpose(edge);
    for (int i = 0; i < count; ++i) write_lanes(to + (row + i) * stride, edge[i], Full{});
  }
}

/// Copies `from` to rows of adjacent columns, `stride` apart and padded with zeros to whole
/// vectors.
template <class T, class From>
Block<const T> pack(const Block<const From> from, T* to, Index stride) {
  constexpr int kStep = kWidth<T>;
  if (from.row_stride == 1 && from.column_stride != 1 && from.rows > 1) {
    for (Index j = 0; j < from.columns; j += kStep) {
      pack_strip(from.column_range(j, kStep), to + j, stride);
    }
  } else {
    for (Index i = 0; i < from.rows; ++i) {
      each_vector<kStep>(from.columns, [&](Index j, auto count) TILESTITCH_LAMBDA {
        const auto v = load_strided<kStep>(from.at(i, j), from.column_stride, count);
        write_lanes(to + i * stride + j, first_lanes(cast<T>(v), count, 0), Full{});
      });
    }
  }
  return {to, from.rows, from.columns, stride, 1};
}

}  // namespace tilestitch::tile::TILESTITCH_TARGET
