// Products of bfloat16 into float32. To the kernels of floats, a pair of terms is one element.
#pragma once

#include "tileops/library/floats.h"
#include "tileops/library/half_dots.h"

namespace tilestitch::tile::TILESTITCH_TARGET {

/// Fewer rows wait for memory whichever unit multiplies them.
constexpr Index kFewestHalfRows = 4;
constexpr Index kShortestHalfSum = 32;
constexpr Index kWidenedRows = 256;

/// The bits of 2 to this power, as a bfloat16.
constexpr u16 half_power(int exponent) { return (exponent + 127) << 7; }

/// Multiplies with FMA, after converting `a` a block at a time.
inline void widened_matmul(const Product& product, void* spare) {
  if (finish_if_empty<f32>(product)) return;
  const auto a = block_of<BF16>(product.a, product.m, product.k);
  const auto b = block_of<BF16>(product.b, product.k, product.n);
  f32* const workspace = static_cast<f32*>(spare);
  f32* const copy = workspace + kWorkspaceBytes / sizeof(f32) * 3 / 4;
  const Index height = even_piece(product.m, kWidenedRows);
  const Index depth = kWorkspaceBytes / sizeof(f32) / 4 / height / kWidth<f32> * kWidth<f32>;
  for (Index i = 0; i < product.m; i += height) {
    for (Index k = 0; k < product.k; k += depth) {
      const Block<const BF16> part = a.row_range(i, height).column_range(k, depth);
      multiply_blocks<f32, BF16>(
          {pack(part, copy, round_up(part.columns, kWidth<f32>)), b.row_range(k, depth),
           result_of<f32>(product).row_range(i, height), k > 0},
          workspace);
    }
  }
}

/// The first of a pair whose second is in the next row. A block of them has every other row.
struct SplitPair {
  u16 bits;
};

inline Block<const f32> pack(const Block<const SplitPair> from, f32* to, Index stride) {
  for (Index i = 0; i < from.rows; ++i) {
    const u16* const first = &from.at(i, 0)->bits;
    const u16* const second = first + from.row_stride / 2;
    each_vector<kWidth<u32>>(from.columns, [&](Index j, auto count) TILESTITCH_LAMBDA {
      write_lanes(to + i * stride + j,
                  load_as<u32>(first + j, count) | load_as<u32>(second + j, count) << 16, Full{});
    });
  }
  return {to, from.rows, from.columns, stride, 1};
}

/// The bits of the least and the greatest magnitude, zeros aside, in a block of adjacent rows or
/// columns.
struct Magnitudes {
  u32 least, greatest;

  static Magnitudes of(Block<const u16> block) {
    if (block.column_stride != 1) block = block.transposed();
    Wide<u16> low = ~Wide<u16>{};
    Wide<u16> high{};
    for (Index i = 0; i < block.rows; ++i) {
      each_vector<kWidth<u16>>(block.columns, [&](Index j, auto count) TILESTITCH_LAMBDA {
        const Wide<u16> size = read_lanes<Wide<u16>>(block.at(i, j), count) & 0x7fff;
        low = smaller<Wide<u16>>(low, size - 1);
        high = larger(high, size);
      });
    }
    Magnitudes all{0x10000, 0};
    for (int i = 0; i < kWidth<u16>; ++i) {
      all = {smaller<u32>(all.least, low[i] + 1), larger<u32>(all.greatest, high[i])};
    }
    return all;
  }
};

inline bool has_result_below(const Block<f32>& c, f32 bound) {
  Signed<Wide<f32>> found{};
  for (Index i = 0; i < c.rows; ++i) {
    each_vector<kWidth<f32>>(c.columns, [&](Index j, auto count) TILESTITCH_LAMBDA {
      found |= absolute(first_lanes(load_as<f32>(c.at(i, j), count), count, bound)) < bound;
    });
  }
  return any_lane(found);
}

/// Whether what a unit has flushed to zero is less than the rounding of every result. As a rule
/// only the smaller operand is read.
inline bool flushing_was_harmless(const Product& product) {
  const auto a = block_of<u16>(product.a, product.m, product.k);
  const auto b = block_of<u16>(product.b, product.k, product.n);
  const Magnitudes known = Magnitudes::of(product.m <= product.n ? a : b);
  // Each term has then lost less than 2^-94.
  if (known.least >= half_power(-126) && known.greatest <= half_power(32) &&
      !has_result_below(result_of<f32>(product), 0x1p-68F * static_cast<f32>(product.k))) {
    return true;
  }
  // Every term and every sum is then a multiple of 2^-126, so nothing was flushed.
  return known.least >= half_power(-56) &&
         Magnitudes::of(product.m <= product.n ? b : a).least >= half_power(-56);
}

/// Returns false, having done nothing, if the operands do not suit the unit.
template <class Unit>
bool multiply_pairs(const Product& product, f32* workspace) {
  const auto [m, n, k, a, b, c, c_row_stride, streamed] = product;
  if (m < kFewestHalfRows || n == 0 || k < kShortestHalfSum || k % 2 != 0 || a.column_stride != 1 ||
      a.row_stride % 2 != 0) {
    return false;
  }
  const auto left = block_of<f32>({a.data, a.row_stride / 2, 1}, m, k / 2);
  if (b.row_stride == 1 && b.column_stride % 2 == 0) {
    const auto right = block_of<f32>({b.data, 1, b.column_stride / 2}, k / 2, n);
    const Operands<f32, f32, Unit> p{left, right, result_of<f32>(product), false};
    has_few_rows<f32>(m, k / 2) || 2 * n <= kWidth<f32> ? dot_products(p)
                                                        : outer_packed(p, workspace);
    return true;
  }
  if (b.column_stride != 1 || m <= 2 * kOuterRows) return false;
  const auto right = block_of<SplitPair>({b.data, 2 * b.row_stride, 1}, k / 2, n);
  outer_packed<f32, SplitPair, Unit>({left, right, result_of<f32>(product), false}, workspace);
  return true;
}

template <class Unit>
void half_matmul(const Product& product, void* workspace) {
  if (!multiply_pairs<Unit>(product, static_cast<f32*>(workspace)) ||
      !flushing_was_harmless(product)) {
    widened_matmul(product, workspace);
  }
}

}  // namespace tilestitch::tile::TILESTITCH_TARGET
