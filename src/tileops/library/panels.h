// Packed weights, and the ways to multiply the words of their panels.
//
// A method takes `kSteps` steps for a word. Each multiplies 32 bits of a row of `a`, in all lanes,
// by a `part` of the words of a vector of columns.
#pragma once

#include "tileops/library/block.h"

namespace tilestitch::tile::TILESTITCH_TARGET {

/// The type of a term that is half a byte.
struct Nibble {};

template <class B>
constexpr int kTermsInWord = __is_same(B, Nibble) ? 8 : sizeof(u32) / sizeof(B);
template <class B>
constexpr bool kHasScales = __is_same(B, Nibble) || __is_same(B, i8);

template <class B>
struct Panels {
  static constexpr Index kGroupWords = kGroupTerms / kTermsInWord<B> * kPanelWidth;
  static constexpr Index kGroupBytes = kGroupWords * sizeof(u32);

  const u32* words;
  const BF16* scales;
  Index groups;  ///< From one panel to the next.

  /// Those of a column and a group.
  Panels from(Index column, Index group) const {
    const Index before = column / kPanelWidth * groups + group;
    return {words + before * kGroupWords + column % kPanelWidth,
            kHasScales<B> ? scales + before * kPanelWidth + column % kPanelWidth : nullptr, groups};
  }
};

/// Term `i` of each word, unscaled.
template <class B>
TILESTITCH_INLINE Wide<f32> term_of(Wide<u32> words, int i) {
  if constexpr (__is_same(B, f32)) {
    return reinterpret<Wide<f32>>(words);
  } else if constexpr (__is_same(B, BF16)) {
    return reinterpret<Wide<f32>>(i == 0 ? words << 16 : words & 0xffff0000);
  } else if constexpr (__is_same(B, F16)) {
    return decode_f16(convert<u16>(words >> 16 * i));
  } else if constexpr (__is_same(B, i8)) {
    return convert<f32>(Wide<i32>(words << (24 - 8 * i)) >> 24);
  } else {
    const int shift = i % 4 * 8 + i / 4 * 4;
#if defined(TILESTITCH_AVX512) && !defined(TILESTITCH_VECTOR_BYTES)
    // The instruction looks only at the low four bits of each lane.
    const Wide<f32> values{-8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7};
    Wide<f32> found;
    asm("vpermps %2, %1, %0" : "=v"(found) : "v"(words >> shift), "v"(values));
    return found;
#else
    return convert<f32>(Wide<i32>((words ^ 0x88888888) << (28 - shift)) >> 28);
#endif
  }
}

/// `a` is float32.
template <class B>
struct ByFma {
  using Term = B;
  using Sum = f32;
  static constexpr int kSteps = kTermsInWord<B>;

  static TILESTITCH_INLINE Wide<f32> part(Wide<u32> words, int step) {
    return term_of<B>(words, step);
  }
  static TILESTITCH_INLINE Wide<f32> add(Wide<f32> sums, Wide<u32> left, Wide<f32> right) {
    return fma(reinterpret<Wide<f32>>(left), right, sums);
  }
};

/// `a` is bfloat16.
template <class Unit>
struct ByHalfDots {
  using Term = BF16;
  using Sum = f32;
  static constexpr int kSteps = 1;

  static TILESTITCH_INLINE Wide<f32> part(Wide<u32> words, int /*step*/) {
    return reinterpret<Wide<f32>>(words);
  }
  static TILESTITCH_INLINE Wide<f32> add(Wide<f32> sums, Wide<u32> left, Wide<f32> right) {
    return Unit::add(sums, reinterpret<Wide<f32>>(left), right);
  }
};

/// `a` is int8. The weights go in as `kBias` more than they are, so each sum starts from what that
/// will add, negated.
template <class B, class Unit>
struct ByByteDots {
  using Term = B;
  using Sum = i32;
  static constexpr int kSteps = kTermsInWord<B> / 4;
  static constexpr int kBias = __is_same(B, Nibble) ? 8 : Unit::kBias;

  static TILESTITCH_INLINE Wide<i8> part(Wide<u32> words, int step) {
    if constexpr (__is_same(B, Nibble)) return Wide<i8>(words >> 4 * step & 0x0f0f0f0f);
    return Wide<i8>(words ^ 0x01010101U * kBias);
  }
  static TILESTITCH_INLINE Wide<i32> add(Wide<i32> sums, Wide<u32> left, Wide<i8> right) {
    return Unit::add(sums, right, Wide<i8>(left));
  }
};

/// The float32 panels that `groups` groups of some stand for.
template <class B>
Panels<f32> widen(const Panels<B>& from, Index columns, Index groups, f32* to) {
  constexpr int kTerms = kTermsInWord<B>;
  for (Index column = 0; column < columns; column += kWidth<f32>) {
    const Panels<B> strip = from.from(column, 0);
    const u32* words = strip.words;
    f32* out =
        to + column / kPanelWidth * groups * kGroupTerms * kPanelWidth + column % kPanelWidth;
    for (Index group = 0; group < groups; ++group) {
      Wide<f32> scale{};
      if constexpr (kHasScales<B>) scale = load_as<f32>(strip.scales + group * kPanelWidth, Full{});
      for (int word = 0; word < kGroupTerms / kTerms; ++word, words += kPanelWidth) {
        const auto packed = read_lanes<Wide<u32>>(words, Full{});
        TILESTITCH_UNROLL
        for (int i = 0; i < kTerms; ++i, out += kPanelWidth) {
          const Wide<f32> term = term_of<B>(packed, i);
          write_lanes(out, kHasScales<B> ? term * scale : term, Full{});
        }
      }
    }
  }
  return {reinterpret_cast<const u32*>(to), nullptr, groups};
}

}  // namespace tilestitch::tile::TILESTITCH_TARGET
