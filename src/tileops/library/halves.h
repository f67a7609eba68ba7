// Products of bfloat16 into float32. To the kernels of floats, a pair of terms is one element.
#pragma once

#include "tileops/library/floats.h"
#include "tileops/library/flushing.h"
#include "tileops/library/half_dots.h"

namespace tilestitch::tile::TILESTITCH_TARGET {

/// Fewer rows wait for memory whichever unit multiplies them.
constexpr Index kFewestHalfRows = 4;
constexpr Index kShortestHalfSum = 32;
constexpr Index kWidenedRows = 256;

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
    has_few_rows(p) || 2 * n <= kWidth<f32> ? dot_products(p) : outer_packed(p, workspace);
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
      !flushing_was_harmless(block_of<BF16>(product.a, product.m, product.k),
                             block_of<BF16>(product.b, product.k, product.n),
                             result_of<f32>(product))) {
    widened_matmul(product, workspace);
  }
}

}  // namespace tilestitch::tile::TILESTITCH_TARGET
