// A block's product of two operands of one half type, on the tensor cores.
#pragma once

#include "cuda/device/fma_products.h"

namespace tilestitch::gpu {

constexpr int kHalfDepth = 64;
constexpr int kHalfPitch = kHalfDepth + 8;  // A fragment's rows then lie in different banks.
/// A panel of each operand.
constexpr int kStageBytes = 2 * kSide * kHalfPitch * 2;
static_assert(kStageBytes <= kWorkspaceBytes);

/// A square of results. Each warp keeps 2 by 2 fragments of 16 by 8.
template <class H>
class Fragments {
 public:
  /// Adds the product of the two panels of a stage, of which so many columns count.
  TILESTITCH_DEVICE void add(const H* stage, int depth) {
    for (int x = 0; x < depth; x += 16) {
      const auto pair = [&](int r, int c) {
        return *reinterpret_cast<const u32*>(stage + (r + g_) * kHalfPitch + x + c + t_);
      };
      TILESTITCH_UNROLL
      for (int s = 0; s < 4; ++s) {
        const int r = row_ + s / 2 * 16;
        const int c = kSide + column_ + s % 2 * 8;
        const u32 a[] = {pair(r, 0), pair(r + 8, 0), pair(r, 8), pair(r + 8, 8)};
        const u32 b[] = {pair(c, 0), pair(c, 8)};
        if constexpr (kSame<H, F16>) {
          multiply_f16_fragments(sums_[s], a, b);
        } else {
          multiply_bf16_fragments(sums_[s], a, b);
        }
      }
    }
  }

  template <class L, class R>
  TILESTITCH_DEVICE void store(const Product<L, R, f32>& p, i64 i, i64 j) const {
    TILESTITCH_UNROLL
    for (int s = 0; s < 16; ++s) {
      const i64 r = i + row_ + s / 8 * 16 + s % 4 / 2 * 8 + g_;
      const i64 c = j + column_ + s / 4 % 2 * 8 + t_ + s % 2;
      if (r < p.m && c < p.n) *p.c.at(r, c) = sums_[s / 4][s % 4];
    }
  }

 private:
  const int g_ = thread_index() % kWarp / 4;
  const int t_ = thread_index() % 4 * 2;
  const int row_ = thread_index() / kWarp / 4 * 32;
  const int column_ = thread_index() / kWarp % 4 * 16;
  f32 sums_[4][4] = {};
};

/// The square at (i, j), for any strides. Registers turn an operand that lies the other way.
template <class L, class R>
TILESTITCH_DEVICE void multiply_halves_through_registers(const Product<L, R, f32>& p, i64 i,
                                                         i64 j) {
  using H = typename L::Element;
  H* const panels = reinterpret_cast<H*>(shared().workspace);
  Fragments<H> fragments;
  const auto stage = [&](const auto& a, const auto& b) {
    const auto keep = [](H element) { return element; };
    const auto place = [](int r, int c) { return r * kHalfPitch + c; };
    a.template stage<kHalfPitch, 1>(panels, place, keep);
    b.template stage<kHalfPitch, 1>(panels + kSide * kHalfPitch, place, keep);
  };
  for_panels<8, kHalfDepth>(p, i, j, stage, [&](int depth) { fragments.add(panels, depth); });
  fragments.store(p, i, j);
}

/// Brings a panel of a matrix that is adjacent along k, with zeros for what lies outside it. Whole
/// packs of the device's memory come by asynchronous copies.
template <class H, bool kIsScratch>
TILESTITCH_DEVICE void start_panel(H* panel, const Matrix<H, kIsScratch>& matrix, i64 first_row,
                                   i64 rows, i64 first_column, i64 columns) {
  constexpr int N = 16 / sizeof(H);
  for (int at = thread_index() * N; at < kSide * kHalfDepth; at += kThreads * N) {
    const int row = at / kHalfDepth;
    const int column = at % kHalfDepth;
    const int count = first_row + row < rows ? lanes_within<N>(columns - first_column - column) : 0;
    const H* const from = matrix.at(first_row + row, 0) + first_column + column;
    H* const to = panel + row * kHalfPitch + column;
    if (!kIsScratch && Pack<H, N>::moves_whole(from, count, 1)) {
      start_copy(to, from);
    } else {
      *reinterpret_cast<Pack<H, N>*>(to) = load_pack<N>(from, count);
    }
  }
}

/// The square at (i, j), for operands that are adjacent along k. The first stage is the workspace,
/// and there are two more if the scratch has left room for them.
template <class L, class R>
TILESTITCH_DEVICE void multiply_halves_in_stages(const Product<L, R, f32>& p, i64 i, i64 j,
                                                 int spare_bytes) {
  using H = typename L::Element;
  const int ahead = minimum(spare_bytes / kStageBytes, 2);
  const auto stage = [&](int number) {
    const int place = number == 0 ? 0 : kReservedSharedBytes + (number - 1) * kStageBytes;
    return reinterpret_cast<H*>(shared_memory() + place);
  };
  Fragments<H> fragments;
  // Each turn starts the panels at `x`, and uses those that it started `ahead` turns before.
  int filling = 0;
  for (i64 x = 0; x < p.k + ahead * kHalfDepth; x += kHalfDepth) {
    if (x < p.k) {
      start_panel(stage(filling), p.a, i, p.m, x, p.k);
      start_panel(stage(filling) + kSide * kHalfPitch, p.b, j, p.n, x, p.k);
    }
    close_copies();
    filling = filling == ahead ? 0 : filling + 1;
    const i64 used = x - ahead * kHalfDepth;
    if (used < 0) continue;
    if (ahead == 0) await_copies<0>();
    if (ahead == 1) await_copies<1>();
    if (ahead == 2) await_copies<2>();
    barrier();
    fragments.add(stage(filling), lanes_within<kHalfDepth>(p.k - used));
    barrier();
  }
  fragments.store(p, i, j);
}

}  // namespace tilestitch::gpu
