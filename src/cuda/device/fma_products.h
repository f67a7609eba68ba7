// A block's matrix products on FMA units. Few rows stream the right operand once, and many go
// through shared memory.
#pragma once

#include "cuda/device/block.h"
#include "cuda/device/packs.h"

namespace tilestitch::gpu {

/// Strides count elements. That of an axis of length 1 is meaningless. Scratch may lie in shared
/// memory or in the device's, and only a generic address can stand for both.
template <class T, bool kIsScratch>
struct Matrix {
  using Element = T;

  T* data;
  i64 row_stride;
  i64 column_stride;

  static TILESTITCH_DEVICE T* located(T* address) {
    return kIsScratch ? address : in_global(address);
  }
  TILESTITCH_DEVICE T* at(i64 row, i64 column) const {
    return located(data) + row * row_stride + column * column_stride;
  }
};

/// c[m, n] = a[m, k] @ b[n, k].T, accumulated in C. `Left` and `Right` are matrices.
template <class Left, class Right, class C>
struct Product {
  i64 m, n, k;
  Left a;
  Right b;
  Matrix<C, true> c;
};

/// Leaves a product in shared memory, where its sizes and addresses take no registers.
template <class P>
TILESTITCH_DEVICE void set_product(const P& product) {
  static_assert(sizeof(P) == sizeof(Shared::product));
  barrier();
  if (is_leader()) *reinterpret_cast<P*>(shared().product) = product;
  barrier();
}
template <class P>
TILESTITCH_DEVICE const P& product_of_block() {
  return *reinterpret_cast<const P*>(shared().product);
}

/// The rows whose sums a thread keeps at once. Later ones find the right operand in the cache.
constexpr int kRowsAtOnce = 4;

/// Whether every pack of N along its rows is one access, if the rows are `length` long.
template <int N, class T, bool kIsScratch>
TILESTITCH_DEVICE bool has_whole_packs(const Matrix<T, kIsScratch>& matrix, i64 rows, i64 length) {
  return length % N == 0 && (rows == 1 || matrix.row_stride % N == 0) &&
         Pack<T, N>::moves_whole(matrix.data, N, matrix.column_stride);
}

/// A thread's sums of some rows of `a` by two of `b`.
template <class C>
using Dots = C[kRowsAtOnce][2];

/// Adds a lane's packs along k to the sums of the rows from `i` on.
template <int N, class L, class R, class C>
TILESTITCH_DEVICE void add_packs(const Product<L, R, C>& p, int i, const i64 (&columns)[2],
                                 Dots<C>& sums) {
  using Left = Pack<typename L::Element, N>;
  using Right = Pack<typename R::Element, N>;
  for_overlapped<(N > 8 ? 2 : 3)>(thread_index() % kWarp * N, kWarp * N, p.k, [&](i64 x) {
    const Right first = *reinterpret_cast<const Right*>(p.b.at(columns[0], 0) + x);
    const Right second = *reinterpret_cast<const Right*>(p.b.at(columns[1], 0) + x);
    // Often the only row: all loads then overlap.
    const Left top = *reinterpret_cast<const Left*>(p.a.at(i, 0) + x);
    return [=, &p, &sums] {
      TILESTITCH_UNROLL
      for (int r = 0; r < kRowsAtOnce; ++r) {
        if (i + r >= p.m) break;
        const Left row = r == 0 ? top : *reinterpret_cast<const Left*>(p.a.at(i + r, 0) + x);
        TILESTITCH_UNROLL
        for (int l = 0; l < N; ++l) {
          sums[r][0] = fma(C(row[l]), C(first[l]), sums[r][0]);
          sums[r][1] = fma(C(row[l]), C(second[l]), sums[r][1]);
        }
      }
    };
  });
}

/// The same terms in the same order, one at a time, where packs are not whole or not aligned.
template <int N, class L, class R, class C>
TILESTITCH_DEVICE void add_terms(const Product<L, R, C>& p, int i, const i64 (&columns)[2],
                                 Dots<C>& sums) {
  TILESTITCH_ROLLED
  for (i64 x = thread_index() % kWarp * N; x < p.k;
       x += (x + 1) % N == 0 ? (kWarp - 1) * N + 1 : 1) {
    const C first = C(load(p.b.at(columns[0], x)));
    const C second = C(load(p.b.at(columns[1], x)));
    TILESTITCH_UNROLL
    for (int r = 0; r < kRowsAtOnce; ++r) {
      const C factor = C(load(p.a.at(minimum<i64>(i + r, p.m - 1), x)));
      sums[r][0] = fma(factor, first, sums[r][0]);
      sums[r][1] = fma(factor, second, sums[r][1]);
    }
  }
}

/// Few rows, with `b` adjacent along k. A warp takes two rows of `b` at a time.
template <class L, class R, class C>
TILESTITCH_ROUTINE void multiply_by_dots() {
  const auto& p = product_of_block<Product<L, R, C>>();
  constexpr int N = 16 / sizeof(typename R::Element);
  const bool is_whole = has_whole_packs<N>(p.a, p.m, p.k) && has_whole_packs<N>(p.b, p.n, p.k);
  const int lane = thread_index() % kWarp;
  for (i64 j = thread_index() / kWarp * 2; j < p.n; j += kThreads / kWarp * 2) {
    const i64 columns[] = {j, minimum(j + 1, p.n - 1)};
    for (int i = 0; i < p.m; i += kRowsAtOnce) {
      Dots<C> sums = {};
      if (is_whole) {
        add_packs<N>(p, i, columns, sums);
      } else {
        add_terms<N>(p, i, columns, sums);
      }
      // Even lanes add up the first column, and odd ones the second.
      const bool odd = lane % 2 != 0;
      TILESTITCH_UNROLL
      for (int r = 0; r < kRowsAtOnce; ++r) {
        if (i + r >= p.m) break;
        const C pair =
            add(odd ? sums[r][1] : sums[r][0], from_lane(odd ? sums[r][0] : sums[r][1], 1));
        const C sum = combine_group(pair, 2, kWarp / 2, [](C x, C y) { return add(x, y); });
        if (lane < 2 && j + lane < p.n) *p.c.at(i + r, j + lane) = sum;
      }
    }
  }
}

/// Few rows, with `b` adjacent along n. Threads share k, and add their parts in shared memory.
template <class L, class R, class C>
TILESTITCH_ROUTINE void multiply_by_strips() {
  const auto& p = product_of_block<Product<L, R, C>>();
  using B = typename R::Element;
  constexpr int N = sizeof(B) == 1 ? 8 : 16 / sizeof(B);
  int packs = 1;
  while (packs < kWarp && packs * N < p.n) packs *= 2;
  const int parts = kThreads / packs;
  C* partial = reinterpret_cast<C*>(shared().workspace);
  for (i64 j = 0; j < p.n; j += packs * N) {
    const i64 column = j + (thread_index() & (packs - 1)) * N;
    const int count = lanes_within<N>(p.n - column);
    for (int i = 0; i < p.m; i += kRowsAtOnce) {
      C sums[kRowsAtOnce][N] = {};
      for_overlapped<4>(thread_index() / packs, parts, count > 0 ? p.k : 0, [&](i64 x) {
        const Pack<B, N> strip = load_pack<N>(p.b.at(0, x) + column, count);
        return [=, &p, &sums] {
          TILESTITCH_UNROLL
          for (int r = 0; r < kRowsAtOnce; ++r) {
            if (i + r >= p.m) continue;
            const C factor = C(load(p.a.at(i + r, x)));
            TILESTITCH_UNROLL
            for (int l = 0; l < N; ++l) sums[r][l] = fma(factor, C(strip[l]), sums[r][l]);
          }
        };
      });
      TILESTITCH_UNROLL
      for (int r = 0; r < kRowsAtOnce; ++r) {
        if (i + r >= p.m) continue;
        TILESTITCH_UNROLL
        for (int l = 0; l < N; ++l) partial[thread_index() * N + l] = sums[r][l];
        barrier();
        if (thread_index() < minimum<i64>(packs * N, p.n - j)) {
          C sum = 0;
          for (int at = thread_index(); at < kThreads * N; at += packs * N)
            sum = add(sum, partial[at]);
          *p.c.at(i + r, j + thread_index()) = sum;
        }
        barrier();
      }
    }
  }
}

/// `kSide` rows and `kDepth` columns of an operand, in registers on their way to shared memory.
/// Its packs lie along whichever axis memory does, and what is outside the operand is zero.
template <class M, int N, int kDepth>
class Panel {
  using T = typename M::Element;

 public:
  TILESTITCH_DEVICE Panel(const M& matrix, i64 first_row, i64 rows)
      : along_depth_(matrix.column_stride == 1 || matrix.row_stride != 1),
        rows_(lanes_within<kSide>(rows - first_row)),
        next_(matrix.at(first_row + row_of(0), column_of(0))),
        column_stride_(matrix.column_stride),
        pack_stride_(along_depth_ ? kRowsInPass * matrix.row_stride
                                  : kColumnsInPass * matrix.column_stride),
        whole_(row_of(kPacks - 1) + (along_depth_ ? 1 : N) <= rows_ && pack_stride_ % N == 0 &&
               Pack<T, N>::moves_whole(next_, N, lane_stride())) {}

  /// Loads the next panel, of which so many columns exist.
  TILESTITCH_DEVICE void fetch(int depth) {
    if (whole_ && depth == kDepth) {
      TILESTITCH_UNROLL
      for (int i = 0; i < kPacks; ++i) {
        packs_[i] = *reinterpret_cast<const Pack<T, N>*>(M::located(next_) + i * pack_stride_);
      }
    } else {
      TILESTITCH_UNROLL
      for (int i = 0; i < kPacks; ++i) {
        const int rows = rows_ - row_of(i);
        const int columns = depth - column_of(i);
        const int count = rows > 0 && columns > 0 ? minimum(N, along_depth_ ? columns : rows) : 0;
        packs_[i] = load_pack<N>(M::located(next_) + i * pack_stride_, count, lane_stride());
      }
    }
    next_ += kDepth * column_stride_;
  }

  /// Writes `convert(element)` to `out[place(row, column)]`. Within a pack, that place must move by
  /// these steps.
  template <int kRowStep, int kColumnStep, class S, class Place, class Convert>
  TILESTITCH_DEVICE void stage(S* out, Place place, Convert convert) const {
    TILESTITCH_UNROLL
    for (int i = 0; i < kPacks; ++i) {
      Pack<S, N> pack{};
      TILESTITCH_UNROLL
      for (int l = 0; l < N; ++l) pack.put(l, convert(packs_[i].stored(l)));
      S* const first = out + place(row_of(i), column_of(i));
      if (along_depth_ == (kColumnStep == 1)) {
        *reinterpret_cast<Pack<S, N>*>(first) = pack;
        continue;
      }
      TILESTITCH_UNROLL
      for (int l = 0; l < N; ++l) first[l * kRowStep * kColumnStep] = pack.stored(l);
    }
  }

 private:
  static constexpr int kPacks = kSide * kDepth / N / kThreads;
  // What one pack of each thread covers.
  static constexpr int kRowsInPass = kSide / kPacks;
  static constexpr int kColumnsInPass = kDepth / kPacks;

  TILESTITCH_DEVICE int row_of(int i) const {
    const u32 first = thread_index() * N;
    return along_depth_ ? first / kDepth + i * kRowsInPass : first % kSide;
  }
  TILESTITCH_DEVICE int column_of(int i) const {
    const u32 first = thread_index() * N;
    return along_depth_ ? first % kDepth : first / kSide + i * kColumnsInPass;
  }
  TILESTITCH_DEVICE i64 lane_stride() const { return along_depth_ ? column_stride_ : 1; }

  bool along_depth_;
  int rows_;
  T* next_;
  i64 column_stride_;
  i64 pack_stride_;
  bool whole_;  ///< Each of this thread's packs is one access, in a panel of full depth.
  Pack<T, N> packs_[kPacks];
};

/// Steps through k, with the next panels in flight while `use` works on those that `stage` wrote.
template <int N, int kDepth, class L, class R, class C, class Stage, class Use>
TILESTITCH_DEVICE void for_panels(const Product<L, R, C>& p, i64 i, i64 j, Stage stage, Use use) {
  Panel<L, N, kDepth> a(p.a, i, p.m);
  Panel<R, N, kDepth> b(p.b, j, p.n);
  a.fetch(lanes_within<kDepth>(p.k));
  b.fetch(lanes_within<kDepth>(p.k));
  for (i64 left = p.k; left > 0; left -= kDepth) {
    stage(a, b);
    barrier();
    if (left > kDepth) {
      a.fetch(lanes_within<kDepth>(left - kDepth));
      b.fetch(lanes_within<kDepth>(left - kDepth));
    }
    use(lanes_within<kDepth>(left));
    barrier();
  }
}

/// Where an element of a panel lies in shared memory. Fours of rows stay together, but are permuted
/// from one four of columns to the next, so that a warp's stores fall into different banks.
TILESTITCH_DEVICE int swizzled(int row, int column) {
  return column * kSide + (row ^ (column & ~3));
}

/// The square at (i, j), of which a thread keeps `kEach` by `kEach` results. The more it keeps, the
/// fewer loads each needs. With 8, four teams share the summed axis, and add up at the end.
template <int kEach, class L, class R, class C>
TILESTITCH_DEVICE void multiply_square(const Product<L, R, C>& p, i64 i, i64 j) {
  using Four = Pack<C, 4>;
  constexpr int kDepth = 16;  // Deeper panels make every kernel of the program spill.
  constexpr int kAcross = kSide / kEach;
  constexpr int kTeams = kThreads / (kAcross * kAcross);
  static_assert(2 * kDepth * kSide * sizeof(C) <= kWorkspaceBytes);
  C* left = reinterpret_cast<C*>(shared().workspace);
  C* right = left + kDepth * kSide;
  const int team = thread_index() / (kAcross * kAcross);
  const int row = thread_index() / kAcross % kAcross * kEach;
  const auto column = [&](int c) { return (thread_index() % kAcross + c / 4 * kAcross) * 4; };
  const bool has_rows = i + row < p.m;
  C sums[kEach][kEach] = {};
  const auto stage = [&](const auto& a, const auto& b) {
    const auto place = [](int r, int c) { return swizzled(r, c); };
    const auto widen = [](auto element) { return C(decode(element)); };
    a.template stage<1, kSide>(left, place, widen);
    b.template stage<1, kSide>(right, place, widen);
  };
  for_panels<4, kDepth>(p, i, j, stage, [&](int depth) {
    TILESTITCH_ROLLED
    for (int from = 4 * team; from < depth && has_rows; from += 4 * kTeams) {
      TILESTITCH_ROLLED
      for (int x = 0; x < 4; ++x) {
        Four a[kEach / 4], b[kEach / 4];
        TILESTITCH_UNROLL
        for (int s = 0; s < kEach; s += 4) {
          a[s / 4] = *reinterpret_cast<const Four*>(left + swizzled(row + s, from) + x * kSide);
          b[s / 4] = *reinterpret_cast<const Four*>(right + swizzled(column(s), from) + x * kSide);
        }
        TILESTITCH_UNROLL
        for (int s = 0; s < kEach * kEach; ++s) {
          const int r = s / kEach;
          const int c = s % kEach;
          sums[r][c] = fma(a[r / 4][r % 4], b[c / 4][c % 4], sums[r][c]);
        }
      }
    }
  });

  const auto four_sums = [&](int r, int c) {
    Four four{};
    TILESTITCH_UNROLL
    for (int l = 0; l < 4; ++l) four.put(l, sums[r][c + l]);
    return four;
  };
  const auto store_four = [&](int r, int c, const Four& four) {
    const int count = i + r < p.m ? lanes_within<4>(p.n - j - c) : 0;
    store_pack<4>(p.c.at(i + r, j + c), four, count, p.c.column_stride);
  };
  TILESTITCH_UNROLL
  for (int round = 0; round < 4; ++round) {
    if constexpr (kTeams == 1) {
      store_four(row + round, column(0), four_sums(round, 0));
    } else {
      // Every thread passes on four of its fours, and adds up the one that its team's number names.
      Four* const passed = reinterpret_cast<Four*>(left) + thread_index() % (kAcross * kAcross);
      const auto slot = [](int from, int to) { return (from * kTeams + to) * kAcross * kAcross; };
      TILESTITCH_UNROLL
      for (int to = 0; to < kTeams; ++to) {
        passed[slot(team, to)] = four_sums(2 * round + to / 2, to % 2 * 4);
      }
      barrier();
      Four total{};
      TILESTITCH_UNROLL
      for (int l = 0; l < 4; ++l) {
        total.put(l, add(add(passed[slot(0, team)][l], passed[slot(1, team)][l]),
                         add(passed[slot(2, team)][l], passed[slot(3, team)][l])));
      }
      store_four(row + 2 * round + team / 2, column(team % 2 * 4), total);
      barrier();
    }
  }
}

}  // namespace tilestitch::gpu
