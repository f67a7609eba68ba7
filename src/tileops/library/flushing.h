// Tells whether a result may differ from what FMA gives, because a unit took subnormal numbers for
// zero or because a partial sum was not finite.
#pragma once

#include "tileops/library/block.h"

namespace tilestitch::tile::TILESTITCH_TARGET {

/// The bits of 2 to this power, as a float32.
constexpr u32 power_of_two(int exponent) { return (exponent + 127) << 23; }

/// The least and the greatest magnitude, zeros aside, as the bits of a float32.
struct Magnitudes {
  u32 least, greatest;

  /// Of float32s or bfloat16s.
  template <class T>
  static Magnitudes of(Block<const T> block) {
    using Bits = typename Integers<sizeof(T)>::Unsigned;
    constexpr Bits kSize = Bits(-1) >> 1;
    if (block.column_stride != 1) block = block.transposed();
    Wide<Bits> low = ~Wide<Bits>{};
    Wide<Bits> high{};
    const auto scan = [&](Index stride) TILESTITCH_LAMBDA {
      for (Index i = 0; i < block.rows; ++i) {
        const auto* row = reinterpret_cast<const Bits*>(block.at(i, 0));
        each_vector<kWidth<T>>(block.columns, [&](Index j, auto count) TILESTITCH_LAMBDA {
          const auto size = read_strided<Wide<Bits>>(row + j * stride, stride, count) & kSize;
          low = smaller<Wide<Bits>>(low, size - 1);
          high = larger<Wide<Bits>>(high, size);
        });
      }
    };
    block.column_stride == 1 ? scan(1) : scan(block.column_stride);
    Bits least = kSize;
    Bits greatest = 0;
    for (int i = 0; i < kWidth<T>; ++i) {
      least = smaller(least, low[i]);
      greatest = larger(greatest, high[i]);
    }
    constexpr int kShift = 32 - 8 * sizeof(T);
    return {(least + 1U) << kShift, u32{greatest} << kShift};
  }
};

/// `test` takes a vector of magnitudes, and gives a comparison.
template <class Test>
bool any_result(const Block<f32>& c, Test test) {
  Wide<i32> found{};
  for (Index i = 0; i < c.rows; ++i) {
    each_vector<kWidth<f32>>(c.columns, [&](Index j, auto count) TILESTITCH_LAMBDA {
      found |= first_lanes(Wide<i32>(test(absolute(load_as<f32>(c.at(i, j), count)))), count, 0);
    });
  }
  return any_lane(found);
}

inline bool is_finite(const Block<f32>& c) {
  return !any_result(c,
                     [](Wide<f32> size) TILESTITCH_LAMBDA { return ~(size < __builtin_inff()); });
}

/// Whether what a unit has flushed to zero is less than the rounding of every result. As a rule
/// only the smaller operand is read. A float32 `a` was multiplied as three bfloat16s.
template <class A>
bool flushing_was_harmless(const Block<const A>& a, const Block<const BF16>& b,
                           const Block<f32>& c) {
  // The last part of a float32 may be this many binary places below its first.
  constexpr int kPlaces = __is_same(A, f32) ? 23 : 0;
  const bool knows_a = a.rows <= c.columns || kPlaces > 0;
  const Magnitudes known = knows_a ? Magnitudes::of(a) : Magnitudes::of(b);
  const f32 bound = 0x1p-66F * static_cast<f32>(a.columns);
  // Each term has then lost less than 2^-92.
  if (known.least >= power_of_two(kPlaces - 126) && known.greatest <= power_of_two(32) &&
      !any_result(c, [&](Wide<f32> size) TILESTITCH_LAMBDA { return size < bound; })) {
    return true;
  }
  // Every term and every sum is then a multiple of 2^-126, so nothing was flushed.
  return known.least >= power_of_two(kPlaces - 56) &&
         (knows_a ? Magnitudes::of(b) : Magnitudes::of(a)).least >= power_of_two(-56);
}

}  // namespace tilestitch::tile::TILESTITCH_TARGET
