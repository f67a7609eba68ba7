// Chooses how to multiply by packed weights, and lays `a` out for that method.
#pragma once

#include "tileops/library/flushing.h"
#include "tileops/library/matrix_products.h"
#include "tileops/library/panel_kernel.h"

namespace tilestitch::tile::TILESTITCH_TARGET {

/// `a` is laid out in pieces of at most this size, in the first three quarters of the workspace.
constexpr Index kPieceRows = 72;
constexpr Index kPieceGroups = 64;
constexpr Index kPieceStride = kPieceGroups * kGroupTerms + kLineBytes;
/// Several passes of rows go over so many groups, while the next are prefetched.
constexpr Index kBlockGroups = 16;
constexpr Index kWidenedGroups = 8;
/// How far a single pass prefetches in each panel.
constexpr Index kPanelLeadBytes = 2 << 10;

/// Part of a product, whose columns start at a panel's first.
template <class B>
struct PanelProduct {
  Left a;
  Panels<B> b;
  Index groups;
  Block<f32> c;
  bool adds;
};

/// Calls `multiply(tile, next, bytes)` for blocks of at most `most` groups of the columns of one
/// kernel. The next block has so many bytes in each panel.
template <class Method, class B, class Multiply>
void each_block(const PanelProduct<B>& p, Index most, Multiply multiply) {
  const Index depth = even_piece(p.groups, most);
  for (Index j = 0, width = 0; j < p.c.columns; j += width) {
    width = next_columns<Method>(p.c.columns - j);
    for (Index group = 0; group < p.groups; group += depth) {
      const bool is_last = group + depth >= p.groups;
      const Panels<B> next = is_last ? p.b.from(j + width, 0) : p.b.from(j, group + depth);
      const Ahead ahead{reinterpret_cast<const char*>(next.words),
                        next.groups * Panels<B>::kGroupBytes};
      multiply(PanelTile<B>{p.a.template from<Method>(0, group), p.b.from(j, group),
                            smaller(depth, p.groups - group), p.c.column_range(j, width),
                            p.adds || group > 0, ahead},
               depth * Panels<B>::kGroupBytes);
    }
  }
}

/// Takes the terms out of their words in registers, once for each pass of rows.
template <class Method, class B>
void multiply_in_place(const PanelProduct<B>& p) {
  const bool is_one_pass = p.c.rows <= kPanelRows<Method>;
  each_block<Method>(p, is_one_pass ? p.groups : kBlockGroups, [&](PanelTile<B> tile, Index bytes) {
    if (is_one_pass) {
      tile.ahead.next = reinterpret_cast<const char*>(tile.b.words) + kPanelLeadBytes;
    }
    pass_rows<Method>(tile, bytes);
  });
}

/// Multiplies by the very float32s that the weights stand for, a block at a time.
template <class B>
void multiply_widened(const PanelProduct<B>& p, f32* block) {
  each_block<ByFma<f32>>(p, kWidenedGroups, [&](const PanelTile<B>& tile, Index bytes) {
    const Panels<f32> wide = widen(tile.b, tile.c.columns, tile.groups, block);
    pass_rows<ByFma<f32>>({tile.a, wide, tile.groups, tile.c, tile.adds, tile.ahead}, bytes);
  });
}

/// Rows of `Term`, in place if they are whole groups of adjacent terms.
template <class Term, class A>
Left lay_out(const Block<const A>& a, void* spare) {
  if (__is_same(Term, A) && a.column_stride == 1 && a.columns % kGroupTerms == 0) {
    return {reinterpret_cast<const char*>(a.data), a.row_stride * Index{sizeof(A)}};
  }
  auto* const to = static_cast<Term*>(spare);
  for (Index i = 0; i < a.rows; ++i) {
    Term* const row = to + i * kPieceStride;
    __builtin_memset(row + (a.columns - 1) / kGroupTerms * kGroupTerms, 0,
                     kGroupTerms * sizeof(Term));
    each_vector<kWidth<f32>>(a.columns, [&](Index k, auto count) TILESTITCH_LAMBDA {
      const auto terms = load_strided<kWidth<f32>>(a.at(i, k), a.column_stride, count);
      store<kWidth<f32>>(row + k, cast<Term>(terms), count);
    });
  }
  return {static_cast<const char*>(spare), kPieceStride * Index{sizeof(Term)}};
}

/// The sums of `kWidth<i32>` groups, of which only `terms` terms exist.
template <class Unit, int Vectors = kGroupTerms / 4>
TILESTITCH_INLINE Wide<i32> group_sums(const char* first, Index terms) {
  if constexpr (Vectors == 1) {
    const int count = larger<Index>(0, smaller<Index>(terms, kVectorBytes));
    const auto bytes = count == kVectorBytes ? read_lanes<Wide<i8>>(first, Full{})
                                             : read_lanes<Wide<i8>>(first, count);
    return Unit::add(Wide<i32>{}, filled<Wide<i8>>(1), bytes);
  } else {
    constexpr Index kHalf = Vectors / 2 * kVectorBytes;
    const Wide<i32> low = group_sums<Unit, Vectors / 2>(first, terms);
    const Wide<i32> high = group_sums<Unit, Vectors / 2>(first + kHalf, terms - kHalf);
    return pick<0, 2>(low, high, UpTo<kWidth<i32>>{}) + pick<1, 2>(low, high, UpTo<kWidth<i32>>{});
  }
}

/// One product, and the ways to compute it. Each goes through it a piece of `a` at a time.
template <class B>
class PackedMatmul {
 public:
  PackedMatmul(const PackedProduct& product, void* workspace)
      : product_(product),
        workspace_(static_cast<char*>(workspace)),
        b_(Panels<B>{static_cast<const u32*>(product.panels),
                     static_cast<const BF16*>(product.scales), divide_up(product.k, kGroupTerms)}
               .from(product.first, 0)),
        c_{product.c, product.m, product.n, product.c_row_stride, 1} {}

  /// If `decodes_freely`, other pipes than those of FMA take the terms out of their words.
  void by_fma(bool decodes_freely) const {
    // Beyond so many rows, storing the float32s costs less than making them again for each pass.
    constexpr Index kFewRows = __is_same(B, BF16) ? 36 : __is_same(B, F16) ? 6 : 12;
    if (__is_same(B, f32) || c_.rows <= kFewRows || (decodes_freely && !__is_same(B, F16))) {
      each_piece([&](PanelProduct<B> p, Index row, Index k) {
        p.a = floats(p, row, k);
        multiply_in_place<ByFma<B>>(p);
      });
      // A sum that is scaled afterwards may overflow sooner.
      if (!kHasScales<B> || is_finite(c_)) return;
    }
    if constexpr (!__is_same(B, f32)) by_widening();
  }

  void by_widening() const {
    each_piece([&](PanelProduct<B> p, Index row, Index k) {
      p.a = floats(p, row, k);
      multiply_widened(p, spare<f32>());
    });
  }

  template <class Unit>
  bool try_half_dots() const {
    each_piece([&](PanelProduct<B> p, Index row, Index k) {
      p.a = lay_out<BF16>(piece<BF16>(p, row, k), workspace_);
      multiply_in_place<ByHalfDots<Unit>>(p);
    });
    return flushing_was_harmless(whole<BF16>(), halves(), c_);
  }

  template <class Unit, class A>
  bool try_matrix_unit() const {
    multiply_tiles<Unit>(whole<A>(), c_, workspace_, [&](Index column, Index k) {
      const Panels<B> strip = b_.from(column, k / kGroupTerms);
      return WordPanels{strip.words, strip.groups * Panels<B>::kGroupWords};
    });
    return matrix_result_holds(whole<A>(), halves(), c_);
  }

  template <class Unit>
  bool try_byte_dots() const {
    using Method = ByByteDots<B, Unit>;
    f32* const scales = spare<f32>();
    i32* const starts = spare<i32>() + kPieceRows * kPieceGroups;
    each_piece([&](PanelProduct<B> p, Index row, Index k) {
      p.a = lay_out<i8>(piece<i8>(p, row, k), workspace_);
      p.a = {p.a.data, p.a.row_bytes, scales, starts, kPieceGroups};
      pack(scales_of(p, row, k), scales, kPieceGroups);
      for (Index i = 0; i < p.c.rows; ++i) {
        for (Index group = 0; group < p.groups; group += kWidth<i32>) {
          const Wide<i32> sums = group_sums<Unit>(p.a.template from<Method>(i, group).data,
                                                  (p.groups - group) * kGroupTerms);
          write_lanes(starts + i * kPieceGroups + group, sums * -Method::kBias, Full{});
        }
      }
      multiply_in_place<Method>(p);
    });
    return is_finite(c_);
  }

 private:
  template <class Multiply>
  void each_piece(Multiply multiply) const {
    const Index height = even_piece(c_.rows, kPieceRows);
    const Index depth = even_piece(b_.groups, kPieceGroups);
    for (Index row = 0; row < c_.rows; row += height) {
      for (Index group = 0; group < b_.groups; group += depth) {
        multiply({{},
                  b_.from(0, group),
                  smaller(depth, b_.groups - group),
                  c_.row_range(row, height),
                  group > 0},
                 row, group * kGroupTerms);
      }
    }
  }

  template <class T>
  T* spare() const {
    static_assert(kPieceRows * kPieceStride * sizeof(f32) <= kWorkspaceBytes / 4 * 3);
    return reinterpret_cast<T*>(workspace_ + kWorkspaceBytes / 4 * 3);
  }

  template <class A>
  Block<const A> whole() const {
    return block_of<A>(product_.a, product_.m, product_.k);
  }

  template <class A>
  Block<const A> piece(const PanelProduct<B>& p, Index row, Index k) const {
    return whole<A>().row_range(row, p.c.rows).column_range(k, p.groups * kGroupTerms);
  }

  Block<const f32> scales_of(const PanelProduct<B>& p, Index row, Index k) const {
    const auto all = block_of<f32>(product_.a_scales, c_.rows, b_.groups);
    return all.row_range(row, p.c.rows).column_range(k / kGroupTerms, p.groups);
  }

  /// All the terms of the panels, in any order.
  Block<const BF16> halves() const {
    const Index count = round_up(c_.columns, kPanelWidth) * b_.groups * kGroupTerms;
    return {reinterpret_cast<const BF16*>(b_.words), 1, count, 0, 1};
  }

  Left floats(const PanelProduct<B>& p, Index row, Index k) const {
    if (product_.a_type == Element::Float32) return lay_out<f32>(piece<f32>(p, row, k), workspace_);
    if (product_.a_type == Element::BFloat16) {
      return lay_out<f32>(piece<BF16>(p, row, k), workspace_);
    }
    const Block<const i8> terms = piece<i8>(p, row, k);
    const Block<const f32> scales = scales_of(p, row, k);
    const Left left = lay_out<f32>(terms, workspace_);
    for (Index i = 0; i < terms.rows; ++i) {
      f32* const own = reinterpret_cast<f32*>(workspace_) + i * kPieceStride;
      each_vector<kWidth<f32>>(terms.columns, [&](Index j, auto count) TILESTITCH_LAMBDA {
        write_lanes(own + j, load_as<f32>(own + j, count) * *scales.at(i, j / kGroupTerms), count);
      });
    }
    return left;
  }

  const PackedProduct product_;
  char* const workspace_;
  const Panels<B> b_;
  const Block<f32> c_;
};

/// Stands for a unit that the processor lacks.
struct NoUnit {};

template <class Unit>
constexpr bool kHas = !__is_same(Unit, NoUnit);

template <class ByteUnit, class NibbleUnit, class HalfUnit, class MatrixUnit>
struct PackedProducts {
  static void matmul(const PackedProduct& product, void* workspace) {
    if (finish_if_empty<f32>(
            {product.m, product.n, product.k, {}, {}, product.c, product.c_row_stride})) {
      return;
    }
    const Index skipped = product.first % kPanelWidth;
    if (skipped == 0) return from_panel(product, workspace);
    // The first panel is multiplied whole, a few rows at a time, and only some columns are wanted.
    const Index wanted = smaller(kPanelWidth - skipped, product.n);
    f32 results[kPieceRows * kPanelWidth];
    for (Index row = 0; row < product.m; row += kPieceRows) {
      PackedProduct head = rows_from(product, row);
      head.n = kPanelWidth, head.first -= skipped;
      head.c = results, head.c_row_stride = kPanelWidth;
      from_panel(head, workspace);
      for (Index i = 0; i < head.m; ++i) {
        __builtin_memcpy(product.c + (row + i) * product.c_row_stride,
                         results + i * kPanelWidth + skipped, wanted * sizeof(f32));
      }
    }
    PackedProduct rest = product;
    rest.n -= wanted, rest.first += wanted, rest.c += wanted;
    if (rest.n > 0) from_panel(rest, workspace);
  }

 private:
  /// Only AMD's processors are given the unit for halves.
  static constexpr bool kDecodesFreely = kHas<HalfUnit>;

  static PackedProduct rows_from(PackedProduct p, Index row) {
    const Index size = p.a_type == Element::Float32 ? 4 : p.a_type == Element::BFloat16 ? 2 : 1;
    p.m = smaller(kPieceRows, p.m - row);
    p.a.data = static_cast<const char*>(p.a.data) + row * p.a.row_stride * size;
    p.a_scales.data = static_cast<const f32*>(p.a_scales.data) + row * p.a_scales.row_stride;
    return p;
  }

  static void from_panel(const PackedProduct& product, void* workspace) {
    switch (product.b_type) {
      case Element::Float32: return PackedMatmul<f32>(product, workspace).by_fma(kDecodesFreely);
      case Element::Float16: return PackedMatmul<F16>(product, workspace).by_fma(kDecodesFreely);
      case Element::BFloat16: return by_halves(product, workspace);
      case Element::Int8: return by_integers<i8, ByteUnit>(product, workspace);
      default: return by_integers<Nibble, NibbleUnit>(product, workspace);
    }
  }

  static void by_halves(const PackedProduct& product, void* workspace) {
    const PackedMatmul<BF16> p(product, workspace);
    const bool is_half = product.a_type == Element::BFloat16;
    if constexpr (kHas<MatrixUnit>) {
      if (product.m >= kFewestTileRows &&
          (is_half ? p.template try_matrix_unit<MatrixUnit, BF16>()
                   : p.template try_matrix_unit<MatrixUnit, f32>())) {
        return;
      }
    } else if constexpr (kHas<HalfUnit>) {
      if (is_half && product.m >= kFewestHalfRows && p.template try_half_dots<HalfUnit>()) return;
    }
    p.by_fma(kDecodesFreely);
  }

  template <class B, class Unit>
  static void by_integers(const PackedProduct& product, void* workspace) {
    const PackedMatmul<B> p(product, workspace);
    if constexpr (kHas<Unit>) {
      if (product.a_type == Element::Int8 && p.template try_byte_dots<Unit>()) return;
    }
    p.by_fma(kDecodesFreely);
  }
};

}  // namespace tilestitch::tile::TILESTITCH_TARGET
