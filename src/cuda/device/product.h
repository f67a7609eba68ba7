// A block's matrix product. Shapes, strides and dtypes choose its path.
#pragma once

#include "cuda/device/tensor_products.h"

namespace tilestitch::gpu {

enum class Squares : int {
  Heavy,  ///< It takes all the registers, so its caller must spill its own.
  Light,
  HalvesInStages,
  HalvesThroughRegisters,
};

template <Squares kWay, class L, class R, class C>
TILESTITCH_ROUTINE void multiply_by_squares(int spare_bytes) {
  const auto& p = product_of_block<Product<L, R, C>>();
  for (i64 i = 0; i < p.m; i += kSide) {
    for (i64 j = 0; j < p.n; j += kSide) {
      tell_watchdog();
      if constexpr (kWay == Squares::HalvesInStages) {
        multiply_halves_in_stages(p, i, j, spare_bytes);
      } else if constexpr (kWay == Squares::HalvesThroughRegisters) {
        multiply_halves_through_registers(p, i, j);
      } else {
        multiply_square<kWay == Squares::Heavy ? 8 : 4>(p, i, j);
      }
    }
  }
}

/// `kIsShallow`: the summed axis is too short to pay for `Squares::Heavy`.
template <bool kIsShallow, class L, class R, class C>
TILESTITCH_DEVICE void matmul(i64 m, i64 n, i64 k, L a, R b, Matrix<C, true> c,
                              const Scratch& room) {
  using B = typename R::Element;
  constexpr bool kHasHalves = kSame<typename L::Element, B> && kIsHalf<B>;
  set_product(Product<L, R, C>{m, n, k, a, b, c});
  const bool few = m <= (kHasHalves ? kRowsAtOnce : kFewRows);
  if (few && b.column_stride == 1) {
    multiply_by_dots<L, R, C>();
  } else if (few && b.row_stride == 1) {
    multiply_by_strips<L, R, C>();
  } else if constexpr (!kHasHalves) {
    multiply_by_squares<sizeof(C) == 4 && !kIsShallow ? Squares::Heavy : Squares::Light, L, R, C>(
        0);
  } else if (a.column_stride == 1 && b.column_stride == 1) {
    multiply_by_squares<Squares::HalvesInStages, L, R, C>(room.spare_shared_bytes());
  } else {
    multiply_by_squares<Squares::HalvesThroughRegisters, L, R, C>(0);
  }
}

}  // namespace tilestitch::gpu
