// Moves rows of complex numbers into the lanes of vectors, and back.
#pragma once

#include "tileops/library/block.h"
#include "tileops/library/butterflies.h"

namespace tilestitch::tile::TILESTITCH_TARGET {

/// One part of some rows. Null stands for zeros, or for a part that is not wanted.
template <class T>
struct Plane {
  T* data;
  Index row_stride, stride;

  T& at(Index row, Index k) const { return data[row * row_stride + k * stride]; }
  Plane from(Index row) const {
    return {data ? data + row * row_stride : data, row_stride, stride};
  }
};

template <class T>
struct Rows {
  Plane<T> re, im;

  static Rows dense(Pair<T>* data, Index row_stride, Index stride) {
    return {{&data->re, 2 * row_stride, 2 * stride}, {&data->im, 2 * row_stride, 2 * stride}};
  }
  Rows from(Index row) const { return {re.from(row), im.from(row)}; }
  /// The first row, as a matrix.
  Rows folded(Index row_step, Index step) const {
    return {{re.data, re.stride * row_step, re.stride * step},
            {im.data, im.stride * row_step, im.stride * step}};
  }
  /// The real numbers of each row, two to a complex one.
  Rows paired() const {
    return {{re.data, re.row_stride, 2 * re.stride},
            {re.data + re.stride, re.row_stride, 2 * re.stride}};
  }
  bool is_interleaved() const {
    return im.data == re.data + 1 && im.row_stride == re.row_stride && im.stride == re.stride;
  }
};

/// Columns are fetched so many terms early, since the processor does not look across pages.
constexpr Index kTermsAhead = 12;

/// Gives `put(k, vector)` element k of `lanes` rows.
template <class T, class Put>
TILESTITCH_INLINE void read_plane(Plane<T> plane, Index count, int lanes, Put put) {
  using V = Wide<T>;
  constexpr int kSide = kWidth<T>;
  Index k = 0;
  for (; plane.data && plane.stride == 1 && k + kSide <= count; k += kSide) {
    V square[kSide];
    TILESTITCH_UNROLL
    for (int i = 0; i < kSide; ++i)
      square[i] = read_lanes<V>(&plane.at(i < lanes ? i : 0, k), Full{});
    transpose(square);
    TILESTITCH_UNROLL
    for (int i = 0; i < kSide; ++i) put(k + i, square[i]);
  }
  for (; k < count; ++k) {
    if (!plane.data) {
      put(k, V{});
    } else if (lanes == kSide) {
      put(k, read_strided<V>(&plane.at(0, k), plane.row_stride, Full{}));
    } else {
      put(k, read_strided<V>(&plane.at(0, k), plane.row_stride, lanes));
    }
  }
}

template <class T>
void read_rows(Rows<T> rows, Index count, int lanes, Term<T>* x) {
  using V = Wide<T>;
  constexpr int kSide = kWidth<T>;
  if (rows.is_interleaved() && rows.re.stride == 2) {
    V* parts = &x->re;
    read_plane<T>({rows.re.data, rows.re.row_stride, 1}, 2 * count, lanes,
                  [&](Index j, V v) TILESTITCH_LAMBDA { parts[j] = v; });
  } else if (rows.is_interleaved() && rows.re.row_stride == 2 && lanes == kSide) {
    for (Index k = 0; k < count; ++k) {
      __builtin_prefetch(&rows.re.at(0, k + kTermsAhead));
      __builtin_prefetch(&rows.re.at(kSide / 2, k + kTermsAhead));
      const V a = read_lanes<V>(&rows.re.at(0, k), Full{});
      const V b = read_lanes<V>(&rows.re.at(kSide / 2, k), Full{});
      x[k] = {unzip<1, kSide, 0>(a, b, UpTo<kSide>{}), unzip<1, kSide, 1>(a, b, UpTo<kSide>{})};
    }
  } else {
    read_plane(rows.re, count, lanes, [&](Index k, V v) TILESTITCH_LAMBDA { x[k].re = v; });
    read_plane(rows.im, count, lanes, [&](Index k, V v) TILESTITCH_LAMBDA { x[k].im = v; });
  }
}

/// Stores `get(k)` in element k of `lanes` rows.
template <class T, class Get>
TILESTITCH_INLINE void write_rows(Rows<T> rows, Index count, int lanes, Get get) {
  using V = Wide<T>;
  constexpr int kSide = kWidth<T>;
  Index k = 0;
  if (rows.is_interleaved() && rows.re.stride == 2) {
    for (; k + kSide / 2 <= count; k += kSide / 2) {
      V square[kSide];
      TILESTITCH_UNROLL
      for (int i = 0; i < kSide / 2; ++i) {
        const Term<T> term = get(k + i);
        square[2 * i] = term.re;
        square[2 * i + 1] = term.im;
      }
      transpose(square);
      TILESTITCH_UNROLL
      for (int i = 0; i < kSide; ++i) {
        if (i < lanes) write_lanes(&rows.re.at(i, k), square[i], Full{});
      }
    }
  } else if (rows.is_interleaved() && rows.re.row_stride == 2 && lanes == kSide) {
    for (; k < count; ++k) {
      __builtin_prefetch(&rows.re.at(0, k + kTermsAhead), 1);
      __builtin_prefetch(&rows.re.at(kSide / 2, k + kTermsAhead), 1);
      const Term<T> term = get(k);
      write_lanes(&rows.re.at(0, k), zip<0>(term.re, term.im, UpTo<kSide>{}), Full{});
      write_lanes(&rows.re.at(kSide / 2, k), zip<1>(term.re, term.im, UpTo<kSide>{}), Full{});
    }
  }
  for (; k < count; ++k) {
    const Term<T> term = get(k);
    for (int i = 0; i < lanes; ++i) rows.re.at(i, k) = term.re[i];
    for (int i = 0; rows.im.data && i < lanes; ++i) rows.im.at(i, k) = term.im[i];
  }
}

}  // namespace tilestitch::tile::TILESTITCH_TARGET
