// Products of int8 into int32, as dot products that multiply two or four terms in each lane.
#pragma once

#include "tileops/library/byte_dots.h"
#include "tileops/library/dot.h"

namespace tilestitch::tile::TILESTITCH_TARGET {

/// Stands in for a unit of `byte_dots.h`, on terms that are widened to int16.
struct PairDots {
  using Term = i16;
  static constexpr int kBias = 0;

  static TILESTITCH_INLINE Wide<i32> add(Wide<i32> sums, Wide<i16> left, Wide<i16> right) {
    return add_pair_products(left, right, sums);
  }
};

constexpr int kIntegerRows = kRegisters == 32 ? 6 : 2;
/// A block of either operand has at most so many rows or columns, of at most this depth.
constexpr Index kIntegerSide = 128;
constexpr Index kIntegerDepth = 2048;
/// The rows of a copy do not crowd a few sets of the cache.
constexpr Index kIntegerStride = kIntegerDepth + kLineBytes;

/// The rows of `a` and of `b` are adjacent terms, and those of `b` give the columns of `c`. The
/// rows of `a` have whole vectors to read, and those of `c` have room for whole kernels.
template <class Unit, int Rows>
void integer_kernel(Block<const typename Unit::Term> a, Block<const i8> b, Block<i32> c) {
  if constexpr (Rows > 1) {
    if (c.rows < Rows) return integer_kernel<Unit, Rows - 1>(a, b, c);
  }
  using Term = typename Unit::Term;
  for (Index column = 0; column < c.columns; column += kDotColumns) {
    // Columns past the end repeat the last one.
    const i8* terms[kDotColumns];
    TILESTITCH_UNROLL
    for (int j = 0; j < kDotColumns; ++j) terms[j] = b.at(smaller(column + j, c.columns - 1), 0);
    Wide<i32> sums[Rows][kDotColumns] = {};
    each_vector<kWidth<Term>>(a.columns, [&](Index k, auto count) TILESTITCH_LAMBDA {
      Wide<Term> right[kDotColumns];
      TILESTITCH_UNROLL
      for (int j = 0; j < kDotColumns; ++j) right[j] = load_as<Term>(terms[j] + k, count);
      TILESTITCH_UNROLL
      for (int i = 0; i < Rows; ++i) {
        const Wide<Term> left = load_as<Term>(a.data + i * kIntegerStride + k, Full{});
        TILESTITCH_UNROLL
        for (int j = 0; j < kDotColumns; ++j) sums[i][j] = Unit::add(sums[i][j], left, right[j]);
      }
    });
    TILESTITCH_UNROLL
    for (int i = 0; i < Rows; ++i) write_lanes(c.at(i, column), totals(sums[i]), Full{});
  }
}

/// Copies a block to rows that are `kIntegerStride` apart, adding a bias that may wrap.
template <class Term>
Block<const Term> copy_terms(Block<const i8> from, Term* to, int bias) {
  const auto put = [&](Index i, Index j, auto v) TILESTITCH_LAMBDA {
    write_lanes(to + i * kIntegerStride + j, cast<Term>(v) + static_cast<Term>(bias), Full{});
  };
  if (from.has_adjacent_columns()) {
    for (Index i = 0; i < from.rows; ++i) {
      each_vector<kWidth<Term>>(from.columns, [&](Index j, auto count) TILESTITCH_LAMBDA {
        put(i, j, load<kWidth<Term>>(from.at(i, 0) + j, count));
      });
    }
    return {to, from.rows, from.columns, kIntegerStride, 1};
  }
  // Squares go through 32-bit lanes, where they can be transposed in registers.
  constexpr int kStep = kWidth<i32>;
  i32 square[kStep * kStep];
  for (Index j = 0; j < from.columns; j += kStep) {
    for (Index i = 0; i < from.rows; i += kStep) {
      const Index rows = pack(from.row_range(i, kStep).column_range(j, kStep), square, kStep).rows;
      for (Index row = 0; row < rows; ++row)
        put(i + row, j, load<kStep>(square + row * kStep, Full{}));
    }
  }
  return {to, from.rows, from.columns, kIntegerStride, 1};
}

template <class Unit>
struct IntegerWorkspace {
  using Term = typename Unit::Term;
  /// With a bias, `left` starts with a row that stands for zeros. Its sums are what the bias adds.
  static constexpr Index kExtra = Unit::kBias != 0 ? 1 : 0;

  Term left[(kIntegerSide + kExtra) * kIntegerStride];
  i8 right[kIntegerSide * kIntegerStride];
  i32 sums[(kIntegerSide + kExtra) * kIntegerSide];

  /// The rows of `b` give the columns of `c`.
  void multiply(Block<const i8> a, Block<const i8> b, Block<i32> c, bool adds) {
    __builtin_memset(left, Unit::kBias, kExtra * a.columns);
    copy_terms(a, left + kExtra * kIntegerStride, Unit::kBias);
    const Block<const Term> terms{left, a.rows + kExtra, a.columns, kIntegerStride, 1};
    const Block<i32> all{sums, terms.rows, c.columns, kIntegerSide, 1};
    for (Index i = 0, rows = 0; i < all.rows; i += rows) {
      rows = next_rows(all.rows - i, kIntegerRows);
      integer_kernel<Unit, kIntegerRows>(terms.row_range(i, rows), b, all.row_range(i, rows));
    }
    for (Index i = 0; i < c.rows; ++i) {
      each_vector<kWidth<i32>>(c.columns, [&](Index j, auto count) TILESTITCH_LAMBDA {
        Wide<i32> results = load_as<i32>(all.at(i + kExtra, j), Full{});
        if constexpr (kExtra > 0) results -= load_as<i32>(all.at(0, j), Full{});
        update_lanes(c.at(i, j), results, adds, count);
      });
    }
  }
};

template <class Unit>
void integer_matmul(const Product& product, void* spare) {
  static_assert(sizeof(IntegerWorkspace<Unit>) <= kWorkspaceBytes);
  if (finish_if_empty<i32>(product)) return;
  const auto a = block_of<i8>(product.a, product.m, product.k);
  const auto b = block_of<i8>(product.b, product.k, product.n).transposed();
  const Block<i32> c = result_of<i32>(product);
  auto& workspace = *static_cast<IntegerWorkspace<Unit>*>(spare);
  for (Index k = 0; k < a.columns; k += kIntegerDepth) {
    for (Index j = 0; j < c.columns; j += kIntegerSide) {
      Block<const i8> right = b.row_range(j, kIntegerSide).column_range(k, kIntegerDepth);
      if (!right.has_adjacent_columns()) right = copy_terms(right, workspace.right, 0);
      for (Index i = 0; i < c.rows; i += kIntegerSide) {
        workspace.multiply(a.row_range(i, kIntegerSide).column_range(k, kIntegerDepth), right,
                           c.row_range(i, kIntegerSide).column_range(j, kIntegerSide), k > 0);
      }
    }
  }
}

}  // namespace tilestitch::tile::TILESTITCH_TARGET
