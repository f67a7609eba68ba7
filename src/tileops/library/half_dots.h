// Units that multiply bfloat16s, and add them two at a time to float32 lanes. An operand's lane
// holds the bits of a pair. They take subnormal numbers for zero, and give zero in their place.
#pragma once

#include "tileops/library/target.h"

namespace tilestitch::tile::TILESTITCH_TARGET {

/// What any such unit computes. Tests run the kernels on this model.
struct HalfDotsModel {
  static TILESTITCH_INLINE Wide<f32> flushed(Wide<u32> bits) {
    return reinterpret<Wide<f32>>((bits & 0x7f800000) == 0 ? bits & 0x80000000 : bits);
  }

  __attribute__((noinline)) static Wide<f32> add(Wide<f32> sums, Wide<f32> left, Wide<f32> right) {
    const auto a = reinterpret<Wide<u32>>(left);
    const auto b = reinterpret<Wide<u32>>(right);
    const auto add_term = [&](Wide<u32> x, Wide<u32> y) TILESTITCH_LAMBDA {
      sums = flushed(reinterpret<Wide<u32>>(fma(flushed(x), flushed(y), sums)));
    };
    add_term(a & 0xffff0000, b & 0xffff0000);
    add_term(a << 16, b << 16);
    return sums;
  }
};

#if defined(TILESTITCH_AVX512) && !defined(TILESTITCH_VECTOR_BYTES)
#define TILESTITCH_HALF_DOTS 1

struct HalfDots {
  static TILESTITCH_INLINE Wide<f32> add(Wide<f32> sums, Wide<f32> left, Wide<f32> right) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(left), "v"(right));
    return sums;
  }
};
#endif

}  // namespace tilestitch::tile::TILESTITCH_TARGET
