// Units that multiply int8 lanes, and add them four at a time to int32 lanes, which wrap.
#pragma once

#include "tileops/library/target.h"

namespace tilestitch::tile::TILESTITCH_TARGET {

/// What any such unit computes. It takes the bytes of `left` as `a + Bias`, unsigned unless that
/// is 0. Tests run the kernels on this model, for the units that their host lacks.
template <int Bias>
struct ByteDotsModel {
  using Term = i8;
  static constexpr int kBias = Bias;

  static TILESTITCH_INLINE Wide<i32> add(Wide<i32> sums, Wide<i8> left, Wide<i8> right) {
    for (int i = 0; i < kWidth<i8>; ++i) sums[i / 4] += (Bias ? u8(left[i]) : left[i]) * right[i];
    return sums;
  }
};

#if defined(TILESTITCH_AVX2) && !defined(TILESTITCH_VECTOR_BYTES)
#define TILESTITCH_BYTE_DOTS 1
#define TILESTITCH_NIBBLE_DOTS 1

/// Stands in for VNNI where the bytes of `left` are below 16, so that pairs fit 16 bits.
struct NibbleDots {
  static constexpr int kBias = 128;

  static TILESTITCH_INLINE Wide<i32> add(Wide<i32> sums, Wide<i8> left, Wide<i8> right) {
    Wide<i16> pairs;
    asm("vpmaddubsw %2, %1, %0" : "=v"(pairs) : "v"(left), "v"(right));
    return add_pair_products(pairs, filled<Wide<i16>>(1), sums);
  }
};

/// VNNI.
struct ByteDots {
  using Term = i8;
  static constexpr int kBias = 128;

  static TILESTITCH_INLINE Wide<i32> add(Wide<i32> sums, Wide<i8> left, Wide<i8> right) {
#ifdef TILESTITCH_AVX512
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(left), "v"(right));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(left), "x"(right));
#endif
    return sums;
  }
};
#elif defined(__aarch64__) && !defined(TILESTITCH_VECTOR_BYTES)
#define TILESTITCH_BYTE_DOTS 1

// GNU as wants the architecture named, and not just the extension. It holds to the end of the file.
#ifdef __ARM_FEATURE_DOTPROD
#define TILESTITCH_ALLOW_SDOT ""
#else
#define TILESTITCH_ALLOW_SDOT ".arch armv8.2-a+fp16+dotprod\n"
#endif

struct ByteDots {
  using Term = i8;
  static constexpr int kBias = 0;

  static TILESTITCH_INLINE Wide<i32> add(Wide<i32> sums, Wide<i8> left, Wide<i8> right) {
    asm(TILESTITCH_ALLOW_SDOT "sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(left), "w"(right));
    return sums;
  }
};
#endif

}  // namespace tilestitch::tile::TILESTITCH_TARGET
