// Products of int8 into int32, as dot products that multiply two terms in each lane.
#pragma once

#include "tileops/library/dot.h"

namespace tilestitch::tile::TILESTITCH_TARGET {

constexpr int kIntegerRows = kRegisters == 32 ? 5 : 2;
/// A block of either operand has at most so many rows or columns, of at most this depth.
constexpr Index kIntegerSide = 120;
constexpr Index kIntegerDepth = 2048;

/// The rows of `a` and of `b` are adjacent terms, and those of `b` give the columns of `c`.
template <int Rows>
void integer_kernel(Block<const i8> a, Block<const i8> b, Block<i32> c, bool adds) {
  if constexpr (Rows > 1) {
    if (c.rows < Rows) return integer_kernel<Rows - 1>(a, b, c, adds);
  }
  constexpr int kStep = kWidth<i16>;
  for (Index column = 0; column < c.columns; column += kDotColumns) {
    // Columns past the end repeat the last one, and are not stored.
    const i8* terms[kDotColumns];
    TILESTITCH_UNROLL
    for (int j = 0; j < kDotColumns; ++j) terms[j] = b.at(smaller(column + j, c.columns - 1), 0);
    Wide<i32> sums[Rows][kDotColumns] = {};
    each_vector<kStep>(a.columns, [&](Index k, auto count) TILESTITCH_LAMBDA {
      Wide<i16> left[Rows];
      TILESTITCH_UNROLL
      for (int i = 0; i < Rows; ++i) left[i] = load_as<i16>(a.data + i * a.row_stride + k, count);
      TILESTITCH_UNROLL
      for (int j = 0; j < kDotColumns; ++j) {
        const Wide<i16> right = load_as<i16>(terms[j] + k, count);
        TILESTITCH_UNROLL
        for (int i = 0; i < Rows; ++i) sums[i][j] = add_pair_products(left[i], right, sums[i][j]);
      }
    });
    const int count = smaller<Index>(kDotColumns, c.columns - column);
    TILESTITCH_UNROLL
    for (int i = 0; i < Rows; ++i) update_lanes(c.at(i, column), totals(sums[i]), adds, count);
  }
}

/// The block itself if its columns are adjacent, and otherwise a copy in `spare`.
inline Block<const i8> with_adjacent_columns(Block<const i8> from, i8* spare) {
  if (from.has_adjacent_columns()) return from;
  constexpr int kStep = kWidth<i32>;
  const Index stride = round_up(from.columns, kLineBytes) + kLineBytes;
  // Squares go through 32-bit lanes, where they can be transposed in registers.
  i32 square[kStep * kStep];
  for (Index j = 0; j < from.columns; j += kStep) {
    for (Index i = 0; i < from.rows; i += kStep) {
      const Index rows = pack(from.row_range(i, kStep).column_range(j, kStep), square, kStep).rows;
      for (Index row = 0; row < rows; ++row) {
        store<kStep>(spare + (i + row) * stride + j,
                     cast<i8>(load<kStep>(square + row * kStep, Full{})), Full{});
      }
    }
  }
  return {spare, from.rows, from.columns, stride, 1};
}

inline void integer_products(Block<const i8> a, Block<const i8> b, Block<i32> c, i8* workspace) {
  for (Index k = 0; k < a.columns; k += kIntegerDepth) {
    for (Index j = 0; j < c.columns; j += kIntegerSide) {
      const Block<const i8> right = with_adjacent_columns(
          b.row_range(k, kIntegerDepth).column_range(j, kIntegerSide).transposed(), workspace);
      for (Index first = 0; first < c.rows; first += kIntegerSide) {
        const Block<const i8> left =
            with_adjacent_columns(a.row_range(first, kIntegerSide).column_range(k, kIntegerDepth),
                                  workspace + kWorkspaceBytes / 2);
        for (Index i = 0; i < left.rows; i += kIntegerRows) {
          const Block<i32> out = c.row_range(first + i, kIntegerRows).column_range(j, kIntegerSide);
          integer_kernel<kIntegerRows>(left.row_range(i, kIntegerRows), right, out, k > 0);
        }
      }
    }
  }
}

}  // namespace tilestitch::tile::TILESTITCH_TARGET
