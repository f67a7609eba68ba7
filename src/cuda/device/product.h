// A block's matrix product. Few rows stream the right operand once, many go through shared memory,
// and two operands of one half type go to the tensor cores. Shapes and strides choose the path.
#pragma once

#include "cuda/device/block.h"
#include "cuda/device/packs.h"

namespace tilestitch::gpu {

/// Strides count elements. That of an axis of length 1 is meaningless.
template <class T>
struct Matrix {
  T* data;
  i64 row_stride;
  i64 column_stride;

  TILESTITCH_DEVICE T* at(i64 row, i64 column) const {
    return data + row * row_stride + column * column_stride;
  }
};

/// c[m, n] = a[m, k] @ b[n, k].T, accumulated in C.
template <class A, class B, class C>
struct Product {
  i64 m, n, k;
  Matrix<A> a;
  Matrix<B> b;
  Matrix<C> c;
};

/// The rows whose sums a thread keeps at once. Later ones find the right operand in the cache.
constexpr int kRowsAtOnce = 4;

/// Few rows, with `b` adjacent along k. A warp takes two rows of `b` at a time.
template <class A, class B, class C>
TILESTITCH_ROUTINE void multiply_by_dots(const Product<A, B, C> p) {
  constexpr int N = 16 / sizeof(B);
  const int lane = thread_index() % kWarp;
  for (i64 j = thread_index() / kWarp * 2; j < p.n; j += kThreads / kWarp * 2) {
    const i64 columns[] = {j, minimum(j + 1, p.n - 1)};
    for (int i = 0; i < p.m; i += kRowsAtOnce) {
      C sums[kRowsAtOnce][2] = {};
      for_overlapped<(N > 8 ? 2 : 3)>(lane * N, kWarp * N, p.k, [&](i64 x) {
        const int count = lanes_within<N>(p.k - x);
        const Pack<B, N> first = load_pack<N>(p.b.at(columns[0], 0) + x, count);
        const Pack<B, N> second = load_pack<N>(p.b.at(columns[1], 0) + x, count);
        const auto load_row = [=, &p](int r) {
          return load_pack<N>(p.a.at(i + r, x), count, p.a.column_stride);
        };
        const Pack<A, N> top = load_row(0);  // Often the only row, and then all loads overlap.
        return [=, &p, &sums] {
          TILESTITCH_UNROLL
          for (int r = 0; r < kRowsAtOnce; ++r) {
            if (i + r >= p.m) continue;
            const Pack<A, N> row = r == 0 ? top : load_row(r);
            TILESTITCH_UNROLL
            for (int l = 0; l < N; ++l) {
              sums[r][0] = fma(C(row[l]), C(first[l]), sums[r][0]);
              sums[r][1] = fma(C(row[l]), C(second[l]), sums[r][1]);
            }
          }
        };
      });
      TILESTITCH_UNROLL
      for (int s = 0; s < 2 * kRowsAtOnce; ++s) {
        if (i + s / 2 >= p.m) continue;
        const C sum =
            combine_group(sums[s / 2][s % 2], 1, kWarp, [](C x, C y) { return add(x, y); });
        if (lane == 0) *p.c.at(i + s / 2, columns[s % 2]) = sum;
      }
    }
  }
}

/// Few rows, with `b` adjacent along n. Threads share k, and add their parts in shared memory.
template <class A, class B, class C>
TILESTITCH_ROUTINE void multiply_by_strips(const Product<A, B, C> p) {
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
        Pack<A, 1> factors[kRowsAtOnce];
        TILESTITCH_UNROLL
        for (int r = 0; r < kRowsAtOnce; ++r)
          factors[r] = load_pack<1>(p.a.at(i + r, x), i + r < p.m);
        return [=, &p, &sums] {
          TILESTITCH_UNROLL
          for (int r = 0; r < kRowsAtOnce; ++r) {
            if (i + r >= p.m) continue;
            const C factor = C(factors[r][0]);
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
template <class T, int N, int kDepth>
class Panel {
 public:
  TILESTITCH_DEVICE Panel(const Matrix<T>& matrix, i64 first_row, i64 rows, i64 depth)
      : matrix_{matrix.at(first_row, 0), matrix.row_stride, matrix.column_stride},
        rows_(lanes_within<kSide>(rows - first_row)),
        depth_(depth),
        along_depth_(matrix.column_stride == 1 || matrix.row_stride != 1) {}

  TILESTITCH_DEVICE void fetch(i64 from) {
    const int depth = lanes_within<kDepth>(depth_ - from);
    TILESTITCH_UNROLL
    for (int i = 0; i < kPacks; ++i) {
      const int row = row_of(i);
      const int column = column_of(i);
      const bool inside = row < rows_ && column < depth;
      const int count = inside ? minimum(N, along_depth_ ? depth - column : rows_ - row) : 0;
      packs_[i] = load_pack<N>(matrix_.at(row, from + column), count,
                               along_depth_ ? matrix_.column_stride : 1);
    }
  }

  /// Writes `convert(element)` to `out[row * kRowStep + column * kColumnStep]`.
  template <int kRowStep, int kColumnStep, class S, class Convert>
  TILESTITCH_DEVICE void stage(S* out, Convert convert) const {
    TILESTITCH_UNROLL
    for (int i = 0; i < kPacks; ++i) {
      Pack<S, N> pack{};
      TILESTITCH_UNROLL
      for (int l = 0; l < N; ++l) pack.put(l, convert(packs_[i].stored(l)));
      store_pack<N>(out + row_of(i) * kRowStep + column_of(i) * kColumnStep, pack, N,
                    along_depth_ ? kColumnStep : kRowStep);
    }
  }

 private:
  static constexpr int kPacks = kSide * kDepth / N / kThreads;

  TILESTITCH_DEVICE int row_of(int i) const {
    const int first = (i * kThreads + thread_index()) * N;
    return along_depth_ ? first / kDepth : first % kSide;
  }
  TILESTITCH_DEVICE int column_of(int i) const {
    const int first = (i * kThreads + thread_index()) * N;
    return along_depth_ ? first % kDepth : first / kSide;
  }

  Matrix<T> matrix_;
  int rows_;
  i64 depth_;
  bool along_depth_;
  Pack<T, N> packs_[kPacks];
};

/// Steps through k, with the next panels in flight while `use` works on those that `stage` wrote.
template <int N, int kDepth, class A, class B, class C, class Stage, class Use>
TILESTITCH_DEVICE void for_panels(const Product<A, B, C>& p, i64 i, i64 j, Stage stage, Use use) {
  Panel<A, N, kDepth> a(p.a, i, p.m, p.k);
  Panel<B, N, kDepth> b(p.b, j, p.n, p.k);
  for (i64 from = -kDepth; from < p.k; from += kDepth) {
    if (from >= 0) {
      stage(a, b);
      barrier();
    }
    a.fetch(from + kDepth);
    b.fetch(from + kDepth);
    if (from >= 0) {
      use(lanes_within<kDepth>(p.k - from));
      barrier();
    }
  }
}

/// The square at (i, j). Each thread keeps 4 by 4 results.
template <class A, class B, class C>
TILESTITCH_DEVICE void multiply_square(const Product<A, B, C>& p, i64 i, i64 j) {
  constexpr int kDepth = 128 / sizeof(C);
  constexpr int kPitch = kSide + 4;
  static_assert(2 * kDepth * kPitch * sizeof(C) <= kWorkspaceBytes);
  C* left = reinterpret_cast<C*>(shared().workspace);
  C* right = left + kDepth * kPitch;
  const int row = thread_index() / 16 * 4;
  const int column = thread_index() % 16 * 4;
  C sums[4][4] = {};
  const auto stage = [&](const auto& a, const auto& b) {
    const auto widen = [](auto element) { return C(decode(element)); };
    a.template stage<1, kPitch>(left, widen);
    b.template stage<1, kPitch>(right, widen);
  };
  for_panels<4, kDepth>(p, i, j, stage, [&](int depth) {
    for (int from = 0; from < depth && i + row < p.m; from += 8) {
      TILESTITCH_UNROLL
      for (int x = from; x < from + 8; ++x) {
        const auto a = *reinterpret_cast<const Pack<C, 4>*>(left + x * kPitch + row);
        const auto b = *reinterpret_cast<const Pack<C, 4>*>(right + x * kPitch + column);
        TILESTITCH_UNROLL
        for (int s = 0; s < 16; ++s)
          sums[s / 4][s % 4] = fma(a[s / 4], b[s % 4], sums[s / 4][s % 4]);
      }
    }
  });
  TILESTITCH_UNROLL
  for (int r = 0; r < 4; ++r) {
    Pack<C, 4> pack{};
    TILESTITCH_UNROLL
    for (int l = 0; l < 4; ++l) pack.put(l, sums[r][l]);
    const int count = i + row + r < p.m ? lanes_within<4>(p.n - j - column) : 0;
    store_pack<4>(p.c.at(i + row + r, j + column), pack, count, p.c.column_stride);
  }
}

/// The square at (i, j) on the tensor cores. Each warp keeps 2 by 2 fragments of 16 by 8 results.
template <class H>
TILESTITCH_DEVICE void multiply_square_of_halves(const Product<H, H, f32>& p, i64 i, i64 j) {
  constexpr int kDepth = 64;
  constexpr int kPitch = kDepth + 8;  // A fragment's rows then lie in different banks.
  static_assert(2 * kSide * kPitch * sizeof(H) <= kWorkspaceBytes);
  H* left = reinterpret_cast<H*>(shared().workspace);
  H* right = left + kSide * kPitch;
  const int warp = thread_index() / kWarp;
  const int g = thread_index() % kWarp / 4;
  const int t = thread_index() % 4 * 2;
  const int row = warp / 4 * 32;
  const int column = warp % 4 * 16;
  f32 sums[4][4] = {};
  const auto stage = [&](const auto& a, const auto& b) {
    const auto keep = [](H element) { return element; };
    a.template stage<kPitch, 1>(left, keep);
    b.template stage<kPitch, 1>(right, keep);
  };
  for_panels<8, kDepth>(p, i, j, stage, [&](int depth) {
    for (int x = 0; x < depth; x += 16) {
      const auto pair = [&](const H* panel, int r, int c) {
        return *reinterpret_cast<const u32*>(panel + (r + g) * kPitch + x + c + t);
      };
      TILESTITCH_UNROLL
      for (int s = 0; s < 4; ++s) {
        const int r = row + s / 2 * 16;
        const int c = column + s % 2 * 8;
        const u32 a[] = {pair(left, r, 0), pair(left, r + 8, 0), pair(left, r, 8),
                         pair(left, r + 8, 8)};
        const u32 b[] = {pair(right, c, 0), pair(right, c, 8)};
        if constexpr (kSame<H, F16>) {
          multiply_f16_fragments(sums[s], a, b);
        } else {
          multiply_bf16_fragments(sums[s], a, b);
        }
      }
    }
  });
  TILESTITCH_UNROLL
  for (int s = 0; s < 16; ++s) {
    const i64 r = i + row + s / 8 * 16 + s % 4 / 2 * 8 + g;
    const i64 c = j + column + s / 4 % 2 * 8 + t + s % 2;
    if (r < p.m && c < p.n) *p.c.at(r, c) = sums[s / 4][s % 4];
  }
}

template <class A, class B, class C>
TILESTITCH_ROUTINE void multiply_by_squares(const Product<A, B, C> p) {
  for (i64 i = 0; i < p.m; i += kSide) {
    for (i64 j = 0; j < p.n; j += kSide) {
      tell_watchdog();
      if constexpr (kSame<A, B> && kIsHalf<A>) {
        multiply_square_of_halves(p, i, j);
      } else {
        multiply_square(p, i, j);
      }
    }
  }
}

template <class A, class B, class C>
TILESTITCH_DEVICE void matmul(i64 m, i64 n, i64 k, Matrix<A> a, Matrix<B> b, Matrix<C> c) {
  const bool few = m <= (kSame<A, B> && kIsHalf<A> ? kRowsAtOnce : kFewRows);
  if (few && b.column_stride == 1) {
    multiply_by_dots<A, B, C>({m, n, k, a, b, c});
  } else if (few && b.row_stride == 1) {
    multiply_by_strips<A, B, C>({m, n, k, a, b, c});
  } else {
    multiply_by_squares<A, B, C>({m, n, k, a, b, c});
  }
}

}  // namespace tilestitch::gpu
