// Products on a matrix unit. A float32 is exactly the sum of three bfloat16s, so the unit
// multiplies it by bfloat16 weights with no loss.
#pragma once

#include "tileops/library/halves.h"
#include "tileops/library/matrix_unit.h"

namespace tilestitch::tile::TILESTITCH_TARGET {

/// Fewer rows wait for memory on any unit.
constexpr Index kFewestTileRows = 4;
/// A block of `a` has at most so many rows, of so many tiles' terms.
constexpr Index kTiledRows = 256;
constexpr Index kTiledSteps = 16;

template <class A>
constexpr int kParts = __is_same(A, f32) ? 3 : 1;
/// What the unit multiplies, for an `a` of this type.
template <class A>
using TileTerm = typename Either<__is_same(A, i8), i8, BF16>::Type;
template <class A>
constexpr Index kTileTerms = kTileRowBytes / sizeof(TileTerm<A>);

/// Panels as in `PackedProduct`, in whole tiles.
struct WordPanels {
  const u32* words;
  Index stride;
};

/// Writes one vector of a row of `a`, or each of its parts, one tile apart. Those are cut and not
/// rounded, so that none can overflow.
template <class A, class Count>
TILESTITCH_INLINE void write_parts(const A* from, Index stride, Count count, char* to) {
  if constexpr (__is_same(A, f32)) {
    Wide<f32> rest = first_lanes(load_strided<kWidth<f32>>(from, stride, count), count, 0);
    TILESTITCH_UNROLL
    for (int part = 0; part < kParts<A>; ++part) {
      const Wide<u32> bits = reinterpret<Wide<u32>>(rest) & 0xffff0000;
      write_lanes(to + part * kTileBytes, convert<u16>(bits >> 16), Full{});
      rest -= reinterpret<Wide<f32>>(bits);
    }
  } else {
    using Bits = typename Integers<sizeof(A)>::Unsigned;
    const auto terms = read_strided<Wide<Bits>>(reinterpret_cast<const Bits*>(from), stride, count);
    write_lanes(to, first_lanes(terms, count, 0), Full{});
  }
}

/// Lays `a` out as tiles, by rows of tiles, steps and parts, and pads it with zeros.
template <class A>
void write_tiles(const Block<const A>& a, char* to) {
  constexpr Index kStepBytes = kParts<A> * kTileBytes;
  const Index steps = divide_up(a.columns, kTileTerms<A>);
  for (Index first = 0; first < a.rows; first += kTileRows, to += steps * kStepBytes) {
    const Index rows = smaller(kTileRows, a.rows - first);
    const Index whole = rows < kTileRows ? 0 : a.columns / kTileTerms<A>;
    __builtin_memset(to + whole * kStepBytes, 0, (steps - whole) * kStepBytes);
    for (Index i = 0; i < rows; ++i) {
      each_vector<kWidth<A>>(a.columns, [&](Index k, auto count) TILESTITCH_LAMBDA {
        write_parts(a.at(first + i, k), a.column_stride, count,
                    to + k / kTileTerms<A> * kStepBytes + i * kTileRowBytes +
                        k % kTileTerms<A> * sizeof(TileTerm<A>));
      });
    }
  }
}

/// Up to two by two tiles of `c` stay in the unit, and each tile of `b` serves every part of `a`.
template <class A, bool TwoDown, bool TwoAcross, class Unit, class T>
void tile_kernel(Unit& unit, const char* a, WordPanels b, Index steps, Block<T> c, bool adds) {
  using Term = TileTerm<A>;
  const Index below = steps * kParts<A> * kTileBytes;
  unit.template zero<0>(), unit.template zero<1>(), unit.template zero<2>(),
      unit.template zero<3>();
  for (Index step = 0; step < steps; ++step, b.words += kTileRows * kPanelWidth) {
    unit.template load<6>(b.words);
    if (TwoAcross) unit.template load<7>(b.words + b.stride);
    for (int part = 0; part < kParts<A>; ++part, a += kTileBytes) {
      unit.template load<4>(a);
      unit.template add<Term, 0, 4, 6>();
      if (TwoAcross) unit.template add<Term, 1, 4, 7>();
      if (!TwoDown) continue;
      unit.template load<5>(a + below);
      unit.template add<Term, 2, 5, 6>();
      if (TwoAcross) unit.template add<Term, 3, 5, 7>();
    }
  }
  alignas(64) T sums[2][2][kTileRows][kPanelWidth];
  unit.template store<0>(sums[0][0]);
  if (TwoAcross) unit.template store<1>(sums[0][1]);
  if (TwoDown) unit.template store<2>(sums[1][0]);
  if (TwoDown && TwoAcross) unit.template store<3>(sums[1][1]);
  for (Index i = 0; i < c.rows; ++i) {
    each_vector<kWidth<T>>(c.columns, [&](Index j, auto count) TILESTITCH_LAMBDA {
      const T* own = &sums[i / kTileRows][j / kPanelWidth][i % kTileRows][j % kPanelWidth];
      update_lanes(c.at(i, j), load_as<T>(own, Full{}), adds, count);
    });
  }
}

/// `strip(column, k)` gives `kKeptColumns` columns of `b` for a block of terms. It may use the last
/// quarter of the workspace.
template <class Unit, class A, class T, class Strip>
void multiply_tiles(const Block<const A>& a, const Block<T>& c, char* workspace, Strip strip) {
  static_assert(kTiledRows * kTiledSteps * kTileRowBytes * kParts<A> <= kWorkspaceBytes / 4 * 3);
  constexpr Index kDepth = kTiledSteps * kTileTerms<A>;
  constexpr Index kSide = 2 * kTileRows;
  Unit unit;
  for (Index row = 0; row < a.rows; row += kTiledRows) {
    for (Index k = 0; k < a.columns; k += kDepth) {
      const Block<const A> part = a.row_range(row, kTiledRows).column_range(k, kDepth);
      const Index steps = divide_up(part.columns, kTileTerms<A>);
      write_tiles(part, workspace);
      WordPanels b{};
      for (Index j = 0; j < c.columns; j += kSide) {
        b = j % kKeptColumns == 0 ? strip(j, k) : WordPanels{b.words + 2 * b.stride, b.stride};
        for (Index i = 0; i < part.rows; i += kSide) {
          const Block<T> own = c.row_range(row + i, kSide).column_range(j, kSide);
          const bool across = own.columns > kPanelWidth;
          const auto kernel = own.rows > kTileRows ? across ? tile_kernel<A, true, true, Unit, T>
                                                            : tile_kernel<A, true, false, Unit, T>
                              : across ? tile_kernel<A, false, true, Unit, T>
                                                   : tile_kernel<A, false, false, Unit, T>;
          kernel(unit, workspace + i * steps * kParts<A> * kTileRowBytes, b, steps, own, k > 0);
        }
      }
    }
  }
}

/// A part that is zero makes NaN of an infinite weight, and an infinity has no parts.
template <class A>
bool matrix_result_holds(const Block<const A>& a, const Block<const BF16>& b, const Block<f32>& c) {
  return (kParts<A> == 1 || is_finite(c)) && flushing_was_harmless(a, b, c);
}

/// Multiplies by a `b` whose elements are words, which it packs unless they are a constant's.
template <class Unit, class A, class Word, class T>
void multiply_words(const Block<const A>& a, const Block<const Word>& b, const Block<T>& c,
                    char* workspace) {
  constexpr Index kWords = kTiledSteps * kTileRows;
  multiply_tiles<Unit>(a, c, workspace, [&](Index column, Index k) {
    const Block<const Word> strip =
        b.column_range(column, kKeptColumns).row_range(k / kTileTerms<A> * kTileRows, kWords);
    const Index stride = round_up(strip.rows, kTileRows) * kPanelWidth;
    const Index panels = divide_up(strip.columns, kPanelWidth);
    const auto fill = [&](f32* to) {
      for (Index j = 0; j < strip.columns; j += kPanelWidth, to += stride) {
        const Block<const Word> panel = strip.column_range(j, kPanelWidth);
        const Index whole = panel.columns == kPanelWidth ? panel.rows * kPanelWidth : 0;
        __builtin_memset(to + whole, 0, (stride - whole) * sizeof(f32));
        pack(panel, to, kPanelWidth);
      }
    };
    const f32* words = kept_strip<f32>(strip, -kPanelWidth, panels * stride, fill);
    if (words == nullptr) {
      auto* const spare = reinterpret_cast<f32*>(workspace + kWorkspaceBytes / 4 * 3);
      fill(spare);
      words = spare;
    }
    return WordPanels{reinterpret_cast<const u32*>(words), stride};
  });
}

/// Returns false, having done nothing, if the operands do not suit the unit.
template <class Unit, class A, class T>
bool try_tiles(const Product& product, void* spare) {
  constexpr Index kTerms = sizeof(u32) / sizeof(TileTerm<A>);
  const auto [m, n, k, left, b, results, c_row_stride, streamed] = product;
  // Packing each time costs more than a few rows of dot products.
  if (m < kTileRows || n < kPanelWidth || k < kTileTerms<A> || k % kTerms != 0) return false;
  const auto a = block_of<A>(left, m, k);
  const Block<T> c = result_of<T>(product);
  auto* const workspace = static_cast<char*>(spare);
  if (b.row_stride == 1 && b.column_stride % kTerms == 0) {
    const Matrix words{b.data, 1, b.column_stride / kTerms};
    multiply_words<Unit>(a, block_of<f32>(words, k / kTerms, n), c, workspace);
    return true;
  }
  if constexpr (kTerms == 2) {
    if (b.column_stride != 1) return false;
    const Matrix pairs{b.data, 2 * b.row_stride, 1};
    multiply_words<Unit>(a, block_of<SplitPair>(pairs, k / 2, n), c, workspace);
  }
  return kTerms == 2;
}

/// `a` has type A, and `Otherwise` computes the same with no matrix unit.
template <class Unit, class A, ProductFunction Otherwise>
void tiled_matmul(const Product& product, void* workspace) {
  if constexpr (__is_same(A, i8)) {
    if (try_tiles<Unit, A, i32>(product, workspace)) return;
  } else if (try_tiles<Unit, A, f32>(product, workspace) &&
             matrix_result_holds(block_of<A>(product.a, product.m, product.k),
                                 block_of<BF16>(product.b, product.k, product.n),
                                 result_of<f32>(product))) {
    return;
  }
  Otherwise(product, workspace);
}

}  // namespace tilestitch::tile::TILESTITCH_TARGET
