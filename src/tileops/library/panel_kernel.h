// Outer products on packed panels, by any method of `panels.h`.
#pragma once

#include "tileops/library/panels.h"

namespace tilestitch::tile::TILESTITCH_TARGET {

/// Rows of adjacent terms in whole groups.
struct Left {
  const char* data;
  Index row_bytes;
  /// For int8, by row and group: the scales, and what the sums start from.
  const f32* scales;
  const i32* starts;
  Index row_groups;

  template <class Method>
  Left from(Index row, Index group) const {
    constexpr Index kGroupBytes =
        kGroupTerms / kTermsInWord<typename Method::Term> * Method::kSteps * 4;
    Left rest = *this;
    rest.data += row * row_bytes + group * kGroupBytes;
    if constexpr (__is_same(typename Method::Sum, i32)) {
      rest.scales += row * row_groups + group;
      rest.starts += row * row_groups + group;
    }
    return rest;
  }
};

/// Weights with scales need a total beside each sum, and so get half as many sums.
template <class Method>
constexpr int kPanelVectors = kHasScales<typename Method::Term> ? 2 : kRegisters / 8;
template <class Method>
constexpr int kPanelRows = kHasScales<typename Method::Term>&& kRegisters == 16 ? 3 : 6;

constexpr int kWordsAtOnce = 4;

/// What to prefetch next in each of a kernel's panels.
struct Ahead {
  const char* next;
  Index stride;   ///< The bytes from one panel to the next.
  Index advance;  ///< The bytes by which `next` moves for each `kWordsAtOnce`.
};

template <class B>
struct PanelTile {
  Left a;
  Panels<B> b;
  Index groups;
  Block<f32> c;
  bool adds;
  Ahead ahead;
};

template <class Method, int Rows, int Vectors>
void panel_kernel(PanelTile<typename Method::Term>& tile) {
  using B = typename Method::Term;
  using Sums = Wide<typename Method::Sum>;
  constexpr int kStep = kWidth<f32>;
  constexpr bool kInIntegers = __is_same(typename Method::Sum, i32);
  // One row has too few sums to cover the latency of an addition.
  constexpr int kChains = Rows > 1 ? 1 : Vectors > 2 ? 2 : 4;
  const Index groups = tile.groups;
  const Index panel_words = tile.b.groups * Panels<B>::kGroupWords;
  const Index row_bytes = tile.a.row_bytes;
  const char* a = tile.a.data;
  const u32* b = tile.b.words;
  Ahead ahead = tile.ahead;
  Sums sums[kChains][Rows][Vectors] = {};
  Wide<f32> totals[Rows][Vectors] = {};

  const auto prefetch = [&](int line) TILESTITCH_LAMBDA {
    TILESTITCH_UNROLL
    for (int j = 0; j < Vectors * kStep; j += kPanelWidth) {
      __builtin_prefetch(ahead.next + j / kPanelWidth * ahead.stride + line * kLineBytes);
    }
  };
  const auto add_words = [&]() TILESTITCH_LAMBDA {
    prefetch(0);
    if (ahead.advance > kLineBytes) {
      TILESTITCH_UNROLL
      for (int line = 1; line < kWordsAtOnce; ++line) prefetch(line);
    }
    ahead.next += ahead.advance;
    TILESTITCH_UNROLL
    for (int word = 0; word < kWordsAtOnce; ++word, b += kPanelWidth) {
      TILESTITCH_UNROLL
      for (int step = 0; step < Method::kSteps; ++step, a += sizeof(u32)) {
        auto& into = sums[(word * Method::kSteps + step) % kChains];
        decltype(Method::part(Wide<u32>{}, 0)) right[Vectors];
        TILESTITCH_UNROLL
        for (int j = 0; j < Vectors; ++j) {
          const u32* words = b + j * kStep / kPanelWidth * panel_words + j * kStep % kPanelWidth;
          right[j] = Method::part(read_lanes<Wide<u32>>(words, Full{}), step);
        }
        TILESTITCH_UNROLL
        for (int i = 0; i < Rows; ++i) {
          const Wide<u32> left = splat<kStep>(read_lanes<u32>(a + i * row_bytes, Full{}));
          TILESTITCH_UNROLL
          for (int j = 0; j < Vectors; ++j) into[i][j] = Method::add(into[i][j], left, right[j]);
        }
      }
    }
  };
  const auto each_sum = [](auto visit) TILESTITCH_LAMBDA {
    TILESTITCH_UNROLL
    for (int i = 0; i < Rows; ++i) {
      TILESTITCH_UNROLL
      for (int j = 0; j < Vectors; ++j) visit(i, j);
    }
  };
  const auto take_sum = [&](int i, int j) TILESTITCH_LAMBDA {
    Sums sum = sums[0][i][j];
    TILESTITCH_UNROLL
    for (int chain = 1; chain < kChains; ++chain) sum += sums[chain][i][j];
    TILESTITCH_UNROLL
    for (int chain = 0; chain < kChains; ++chain) sums[chain][i][j] = Sums{};
    return convert<f32>(sum);
  };

  constexpr Index kRounds = kGroupTerms / kTermsInWord<B> / kWordsAtOnce;
  if constexpr (kHasScales<B>) {
    const Left& left = tile.a;
    for (Index group = 0; group < groups; ++group) {
      if constexpr (kInIntegers) {
        each_sum([&](int i, int j) TILESTITCH_LAMBDA {
          sums[0][i][j] = splat<kStep>(left.starts[i * left.row_groups + group]);
        });
      }
      TILESTITCH_UNROLL
      for (int round = 0; round < kRounds; ++round) add_words();
      each_sum([&](int i, int j) TILESTITCH_LAMBDA {
        const BF16* scales = tile.b.from(j * kStep, group).scales;
        if (i == 0) __builtin_prefetch(scales + 8 * kPanelWidth);
        Wide<f32> sum = take_sum(i, j);
        if constexpr (kInIntegers) sum *= left.scales[i * left.row_groups + group];
        totals[i][j] = fma(sum, load_as<f32>(scales, Full{}), totals[i][j]);
      });
    }
  } else {
    for (Index round = 0; round < groups * kRounds; ++round) add_words();
    each_sum([&](int i, int j) TILESTITCH_LAMBDA { totals[i][j] = take_sum(i, j); });
  }
  tile.ahead = ahead;

  const Block<f32> c = tile.c;
  const bool adds = tile.adds;
  const int last = c.columns - (Vectors - 1) * kStep;
  each_sum([&](int i, int j) TILESTITCH_LAMBDA {
    f32* const out = c.data + i * c.row_stride + j * kStep;
    if (j + 1 < Vectors || last == kStep) {
      update_lanes(out, totals[i][j], adds, Full{});
    } else {
      update_lanes(out, totals[i][j], adds, last);
    }
  });
}

/// Calls the kernel of the size of `tile.c`, whose vectors are a power of two.
template <class Method, int Rows = kPanelRows<Method>, int Vectors = kPanelVectors<Method>>
TILESTITCH_INLINE void panel_tile(PanelTile<typename Method::Term>& tile) {
  if constexpr (Vectors > 1 && Rows == kPanelRows<Method>) {
    if (tile.c.columns <= Vectors / 2 * kWidth<f32>) {
      return panel_tile<Method, Rows, Vectors / 2>(tile);
    }
  }
  if constexpr (Rows > 1) {
    if (tile.c.rows < Rows) return panel_tile<Method, Rows - 1, Vectors>(tile);
  }
  panel_kernel<Method, Rows, Vectors>(tile);
}

/// The columns for one kernel to take next.
template <class Method>
Index next_columns(Index left) {
  Index width = kPanelVectors<Method> * kWidth<f32>;
  while (width - kWidth<f32> >= left) width /= 2;
  return smaller(width, left);
}

/// Passes all the rows over some groups of the columns of one kernel, and shares among the passes
/// the fetching of `bytes` of each panel from `tile.ahead`.
template <class Method>
void pass_rows(PanelTile<typename Method::Term> tile, Index bytes) {
  constexpr Index kRounds = kGroupTerms / kTermsInWord<typename Method::Term> / kWordsAtOnce;
  const Left a = tile.a;
  const Block<f32> c = tile.c;
  tile.ahead.advance =
      divide_up(bytes, divide_up(c.rows, kPanelRows<Method>) * tile.groups * kRounds);
  for (Index i = 0; i < c.rows; i += tile.c.rows) {
    tile.a = a.from<Method>(i, 0);
    tile.c = c.row_range(i, next_rows(c.rows - i, kPanelRows<Method>));
    panel_tile<Method>(tile);
  }
}

}  // namespace tilestitch::tile::TILESTITCH_TARGET
