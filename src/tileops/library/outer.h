// Products as sums of outer products: an element of `a` times a row of `b`, into rows of `c`.
#pragma once

#include "tileops/library/block.h"
#include "tileops/library/kept.h"

namespace tilestitch::tile::TILESTITCH_TARGET {

// The sums of one kernel fill three quarters of the registers.
constexpr int kOuterRows = 6;
constexpr int kOuterVectors = kRegisters / 8;
template <class T>
constexpr Index kPanelColumns = kOuterVectors* kWidth<T>;

// A packed block of `b` stays in the second-level cache while all the rows of `a` pass over it.
constexpr Index kOuterDepth = 512;
constexpr Index kPackedBytes = 128 << 10;
constexpr Index kPackedRows = 8 * kOuterRows;
constexpr Index kCrowdedStrideBytes = 1024;
constexpr Index kPageBytes = 4096;

/// Fetches a block into the cache, a little at each step, while a kernel works on the one before.
class Prefetcher {
 public:
  Prefetcher() = default;

  template <class B>
  explicit Prefetcher(Block<const B> block) {
    if (block.column_stride != 1) block = block.transposed();
    if (block.column_stride != 1) return;
    run_ = reinterpret_cast<const char*>(block.data);
    run_bytes_ = block.columns * sizeof(B);
    run_stride_ = block.row_stride * sizeof(B);
    runs_ = block.rows;
  }

  bool done() const { return runs_ == 0; }

  template <int Lines>
  TILESTITCH_INLINE void step() {
    TILESTITCH_UNROLL
    for (int i = 0; i < Lines; ++i) __builtin_prefetch(run_ + offset_ + i * kLineBytes, 0, 2);
    offset_ += Lines * kLineBytes;
    if (offset_ < run_bytes_) return;
    // A run that starts inside a line ends in one more.
    __builtin_prefetch(run_ + run_bytes_ - 1, 0, 2);
    offset_ = 0;
    run_ += run_stride_;
    --runs_;
  }

 private:
  const char* run_ = nullptr;
  Index offset_ = 0;
  Index run_bytes_ = 0;
  Index run_stride_ = 0;
  Index runs_ = 0;
};

/// Needs adjacent columns in `b` and whole vectors to read there, and columns of `a` that ascend.
template <int Rows, int Vectors, class T, class B, class Unit>
void outer_kernel(const Operands<T, B, Unit>& p, Prefetcher& ahead) {
  constexpr int kStep = kWidth<T>;
  Wide<T> sums[Rows][Vectors] = {};
  const T* a = p.a.data;
  const B* b = p.b.data;
  const Index a_step = p.a.columns == 1 ? 1 : p.a.column_stride;
  const auto add_term = [&](auto& into) TILESTITCH_LAMBDA {
    Wide<T> row[Vectors];
    TILESTITCH_UNROLL
    for (int j = 0; j < Vectors; ++j) row[j] = load_as<T>(b + j * kStep, Full{});
    TILESTITCH_UNROLL
    for (int i = 0; i < Rows; ++i) {
      const Wide<T> factor = splat<kStep>(read_lanes<T>(a + i * p.a.row_stride, Full{}));
      TILESTITCH_UNROLL
      for (int j = 0; j < Vectors; ++j) into[i][j] = Unit::add(into[i][j], factor, row[j]);
    }
    a += a_step;
    b += p.b.row_stride;
  };
  // A kernel of few rows is the only pass over its block, so it must fetch as much as it reads.
  constexpr int kLines =
      Rows == kOuterRows ? 1 : divide_up(Vectors * kStep * sizeof(B), kLineBytes);
  const T* const end = a + p.a.columns * a_step;
  if (!ahead.done()) {
    Prefetcher local = ahead;
    for (; a != end && !local.done(); local.step<kLines>()) add_term(sums);
    ahead = local;
  }
  if constexpr (Rows == 1) {
    // One row has too few sums to cover the latency of an FMA.
    Wide<T> others[1][Vectors] = {};
    while (end - a > a_step) {
      add_term(sums);
      add_term(others);
    }
    TILESTITCH_UNROLL
    for (int j = 0; j < Vectors; ++j) sums[0][j] += others[0][j];
  }
  while (a != end) add_term(sums);

  const Block<T> c = p.c;
  const bool adds = p.adds;
  const int last = c.columns - (Vectors - 1) * kStep;
  TILESTITCH_UNROLL
  for (int i = 0; i < Rows; ++i) {
    T* out = c.data + i * c.row_stride;
    TILESTITCH_UNROLL
    for (int j = 0; j < Vectors; ++j) {
      if (j + 1 < Vectors || last == kStep) {
        update_lanes(out + j * kStep, sums[i][j], adds, Full{});
      } else {
        update_lanes(out + j * kStep, sums[i][j], adds, last);
      }
    }
  }
}

/// Calls the kernel of the size of `p.c`. Only whole panels of `b` are converted as they are read.
template <class T, class B, class Unit, int Rows = kOuterRows, int Vectors = kOuterVectors>
TILESTITCH_INLINE void outer_tile(const Operands<T, B, Unit>& p, Prefetcher& ahead) {
  if constexpr (Vectors > 1 && Rows == kOuterRows && __is_same(T, B)) {
    if (p.c.columns <= (Vectors - 1) * kWidth<T>) {
      return outer_tile<T, B, Unit, Rows, Vectors - 1>(p, ahead);
    }
  }
  if constexpr (Rows > 1) {
    if (p.c.rows < Rows) return outer_tile<T, B, Unit, Rows - 1, Vectors>(p, ahead);
  }
  outer_kernel<Rows, Vectors>(p, ahead);
}

/// The panels of `p.b` start `panel_stride` elements apart.
template <class T, class B, class Unit>
void outer_tiles(const Operands<T, B, Unit>& p, Index panel_stride, Prefetcher& ahead) {
  Operands<T, B, Unit> tile = p;
  for (Index i = 0; i < p.c.rows; i += tile.c.rows) {
    tile.a.data = p.a.at(i, 0);
    tile.b.data = p.b.data;
    tile.c.rows = next_rows(p.c.rows - i, kOuterRows);
    for (Index j = 0; j < p.c.columns; j += kPanelColumns<T>) {
      tile.c.data = p.c.data + i * p.c.row_stride + j;
      tile.c.columns = smaller(kPanelColumns<T>, p.c.columns - j);
      outer_tile(tile, ahead);
      tile.b.data += panel_stride;
    }
  }
}

/// The same, for an `a` with any strides. It leaves the first `kPackedBytes` of the workspace.
template <class T, class Unit>
void outer_panels(const Operands<T, T, Unit>& p, Index panel_stride, Prefetcher ahead,
                  T* workspace) {
  // The columns of a transposed `a` are read in place, unless they would crowd a few cache sets.
  const bool spreads = p.a.row_stride == 1 && p.a.column_stride > 0 &&
                       p.a.column_stride * sizeof(T) % kCrowdedStrideBytes != 0 &&
                       p.a.column_stride * sizeof(T) < kPageBytes;
  if (p.a.has_adjacent_columns() || spreads) return outer_tiles(p, panel_stride, ahead);
  for (Index i = 0, count = 0; i < p.c.rows; i += count) {
    // A kernel of one row adds in another order, which would set mirrored results apart.
    count = p.c.rows - i == kPackedRows + 1 ? kPackedRows - kOuterRows : kPackedRows;
    Operands<T, T, Unit> rows = p.row_range(i, count);
    rows.a = pack(rows.a, workspace + kPackedBytes / sizeof(T), kOuterDepth + kWidth<T>);
    outer_tiles(rows, panel_stride, ahead);
  }
}

template <class T, class B>
Block<const T> pack_panels(const Block<const B>& b, T* to) {
  constexpr Index kPanel = kPanelColumns<T>;
  for (Index j = 0; j < b.columns; j += kPanel) {
    pack(b.column_range(j, kPanel), to + j * b.rows, kPanel);
  }
  return {to, b.rows, b.columns, kPanel, 1};
}

/// One block of `b`, which fits `kPackedBytes`.
template <class T, class B, class Unit>
void outer_block(const Operands<T, B, Unit>& p, Prefetcher ahead, T* workspace) {
  outer_panels<T, Unit>({p.a, pack_panels(p.b, workspace), p.c, p.adds},
                        kPanelColumns<T> * p.b.rows, ahead, workspace);
}

/// The terms of each block that is packed at once.
template <class T>
Index outer_depth(Index terms) {
  return round_up(even_piece(terms, kOuterDepth), kWidth<T>);
}

/// Multiplies by a strip of a constant, which is packed at its first use and kept in its own type.
/// The bits are those of packing it each time. Returns false if it cannot be kept.
template <class T, class B, class Unit>
bool outer_kept(const Operands<T, B, Unit>& p, T* workspace) {
  constexpr bool kWidens = kIsHalf<B> || __is_same(B, i8);
  using Kept = typename Either<kWidens, B, T>::Type;
  const Index width = round_up(p.b.columns, kPanelColumns<T>);
  const Index depth = outer_depth<T>(p.b.rows);
  const auto fill = [&](Kept* to) {
    for (Index k = 0; k < p.b.rows; k += depth) {
      const Index count = pack_panels(p.b.row_range(k, depth), workspace).rows * width;
      for (Index i = 0; i < count; i += kWidth<T>) {
        store<kWidth<T>>(to + k * width + i, cast<Kept>(load_as<T>(workspace + i, Full{})), Full{});
      }
    }
  };
  const Kept* const kept = kept_strip<Kept>(p.b, kPanelColumns<T>, p.b.rows * width, fill);
  if (kept == nullptr) return false;
  for (Index k = 0; k < p.b.rows; k += depth) {
    const Operands<T, B, Unit> part = p.depth_range(k, depth);
    const Index count = part.b.rows * width;
    const Kept* const block = kept + k * width;
    Block<const T> panels{workspace, part.b.rows, part.b.columns, kPanelColumns<T>, 1};
    if constexpr (kWidens) {
      pack<T, Kept>({block, 1, count, 0, 1}, workspace, 0);
    } else {
      panels.data = block;
    }
    const Index next = smaller(depth, p.b.rows - k - part.b.rows);
    const Prefetcher ahead(Block<const Kept>{block + count, next > 0, next * width, 0, 1});
    outer_panels<T, Unit>({part.a, panels, part.c, part.adds}, kPanelColumns<T> * part.b.rows,
                          ahead, workspace);
  }
  return true;
}

/// Whether its rows are short, near each other, and whole vectors that straddle no cache line.
template <class T>
bool is_as_good_as_packed(const Block<const T>& b) {
  return b.column_stride == 1 && b.columns % kWidth<T> == 0 && b.row_stride % kWidth<T> == 0 &&
         b.row_stride > 0 && b.row_stride * sizeof(T) <= kKeptColumns * sizeof(f32) &&
         reinterpret_cast<u64>(b.data) % kVectorBytes == 0;
}

/// Takes any strides.
template <class T, class B, class Unit>
void outer_packed(Operands<T, B, Unit> p, T* workspace) {
  constexpr Index kStrip = kKeptColumns * sizeof(f32) / sizeof(T);
  if constexpr (__is_same(T, B)) {
    if (is_as_good_as_packed(p.b)) {
      for (Index k = 0, depth = outer_depth<T>(p.b.rows); k < p.b.rows; k += depth) {
        outer_panels(p.depth_range(k, depth), kPanelColumns<T>, Prefetcher(), workspace);
      }
      return;
    }
  }
  while (p.b.rows >= kShortestKeptSum && outer_kept(p.column_range(0, kStrip), workspace)) {
    if (p.c.columns <= kStrip) return;
    p = p.column_range(kStrip, p.c.columns);
  }
  const Index depth = outer_depth<T>(p.b.rows);
  const Index width = kPackedBytes / (sizeof(T) * kPanelColumns<T> * depth) * kPanelColumns<T>;
  for (Index j = 0; j < p.c.columns; j += width) {
    const Operands<T, B, Unit> strip = p.column_range(j, width);
    for (Index k = 0; k < p.b.rows; k += depth) {
      Prefetcher ahead;
      if (k + depth < p.b.rows) {
        ahead = Prefetcher(strip.b.row_range(k + depth, depth));
      } else if (j + width < p.c.columns) {
        ahead = Prefetcher(p.b.column_range(j + width, width).row_range(0, depth));
      }
      outer_block(strip.depth_range(k, depth), ahead, workspace);
    }
  }
}

/// For a square `c` that is known to be symmetric. Both of two mirrored results would get the same
/// bits, so it computes the panels down to the diagonal and copies the rest.
template <class T>
void outer_symmetric(const Operands<T, T>& p, T* workspace) {
  constexpr Index kPanel = kPanelColumns<T>;
  const Index depth = outer_depth<T>(p.b.rows);
  for (Index k = 0; k < p.b.rows; k += depth) {
    for (Index j = 0; j < p.c.columns; j += kPanel) {
      const Operands<T, T> panel = p.column_range(j, kPanel).row_range(0, j + kPanel);
      Prefetcher ahead;
      if (k + depth < p.b.rows) ahead = Prefetcher(panel.b.row_range(k + depth, depth));
      outer_block(panel.depth_range(k, depth), ahead, workspace);
    }
  }
  for (Index i = kPanel; i < p.c.rows; ++i) {
    for (Index j = 0; j < i / kPanel * kPanel; ++j) *p.c.at(i, j) = *p.c.at(j, i);
  }
}

/// One row of `c` at a time, on operands in place with any strides. It is for products so narrow or
/// so shallow that any copy would cost more than they do.
template <class T, class B>
void outer_rows(const Operands<T, B> p) {
  constexpr int kStep = kWidth<T>;
  constexpr int kSums = 4;
  for (Index i = 0; i < p.c.rows; ++i) {
    each_vector<kStep>(p.c.columns, [&](Index j, auto count) TILESTITCH_LAMBDA {
      const auto add_term = [&](Index k, Wide<T>& sum) TILESTITCH_LAMBDA {
        const auto row = cast<T>(load_strided<kStep>(p.b.at(k, j), p.b.column_stride, count));
        sum = fma(splat<kStep>(*p.a.at(i, k)), row, sum);
      };
      Wide<T> sums[kSums] = {};
      Index k = 0;
      for (; k + kSums <= p.b.rows; k += kSums) {
        TILESTITCH_UNROLL
        for (int s = 0; s < kSums; ++s) add_term(k + s, sums[s]);
      }
      for (; k < p.b.rows; ++k) add_term(k, sums[0]);
      update_lanes(p.c.at(i, j), (sums[0] + sums[1]) + (sums[2] + sums[3]), p.adds, count);
    });
  }
}

/// `outer_rows` for a `b` with adjacent columns, in bands that stay in cache for all the rows.
template <class T, class B>
void outer_narrow(const Operands<T, B>& p) {
  for (Index k = 0; k < p.b.rows; k += kOuterDepth) outer_rows(p.depth_range(k, kOuterDepth));
}

/// Reads `b` in place, for too few rows to repay packing it. Needs adjacent columns in both.
template <class T, class B>
void outer_direct(const Operands<T, B>& p, T* workspace) {
  constexpr Index kUnit = __is_same(T, B) ? kWidth<T> : kPanelColumns<T>;
  constexpr Index kBandRows = 32;
  const Index whole = p.c.columns / kUnit * kUnit;
  if (whole < p.c.columns) {
    const Operands<T, B> tail = p.column_range(whole, kUnit);
    p.c.rows == 1 ? outer_narrow(tail) : outer_packed(tail, workspace);
  }
  if (whole == 0) return;
  const Operands<T, B> body = p.column_range(0, whole);
  if (p.b.rows <= 2 * kBandRows) {
    Prefetcher nothing;
    return outer_tiles(body, kPanelColumns<T>, nothing);
  }
  // Bands of rows keep the reads of a wide `b` near the order of memory.
  for (Index k = 0; k < p.b.rows; k += kBandRows) {
    Prefetcher ahead;
    if (k + kBandRows < p.b.rows) ahead = Prefetcher(body.b.row_range(k + kBandRows, kBandRows));
    outer_tiles(body.depth_range(k, kBandRows), kPanelColumns<T>, ahead);
  }
}

}  // namespace tilestitch::tile::TILESTITCH_TARGET
