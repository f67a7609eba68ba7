// Fourier transforms of one length, each in a lane of its own, so that no step moves lanes.
#pragma once

#include "tileops/library/tables.h"
#include "tileops/library/target.h"

namespace tilestitch::tile::TILESTITCH_TARGET {

/// A larger prime factor costs more than Bluestein's convolution does.
constexpr int kLargestRadix = 61;

/// Of scalars, or of vectors.
template <class V>
struct Pair {
  V re, im;

  friend TILESTITCH_INLINE Pair operator+(Pair a, Pair b) { return {a.re + b.re, a.im + b.im}; }
  friend TILESTITCH_INLINE Pair operator-(Pair a, Pair b) { return {a.re - b.re, a.im - b.im}; }
  friend TILESTITCH_INLINE Pair operator*(Pair a, Lane<V> factor) {
    return {a.re * factor, a.im * factor};
  }
  friend TILESTITCH_INLINE Pair operator*(Pair a, Pair b) {
    return {fma(a.re, b.re, -(a.im * b.im)), fma(a.re, b.im, a.im * b.re)};
  }
  TILESTITCH_INLINE Pair conjugate() const { return {re, -im}; }
  /// Times -i.
  TILESTITCH_INLINE Pair turned() const { return {im, -re}; }
};

template <class T>
using Term = Pair<Wide<T>>;

template <class T>
TILESTITCH_INLINE Term<T> in_all_lanes(Pair<T> z) {
  return {filled<Wide<T>>(z.re), filled<Wide<T>>(z.im)};
}

template <class T>
Pair<T> unit_root(Index k, Index n) {
  const Root root = root_of_unity(k, n);
  return {T(root.re), T(root.im)};
}

/// A table of `count` items, which `fill` writes if this thread has none.
template <class Item, class T, class Fill>
const Item* table_of(TableKind kind, Index length, Index count, Fill fill) {
  const KeptTable table = kept_table(kind, length, sizeof(T), kWidth<T>, count * sizeof(Item));
  if (table.is_new) fill(static_cast<Item*>(table.data));
  return static_cast<const Item*>(table.data);
}

template <class T>
const Pair<T>* roots_of(Index n) {
  return table_of<Pair<T>, T>(TableKind::Roots, n, n, [&](Pair<T>* roots) {
    for (Index k = 0; k < n; ++k) roots[k] = unit_root<T>(k, n);
  });
}

/// `exp(-pi i k^2 / n)`. With it, a transform of any length is a convolution of a smooth one.
template <class T>
const Pair<T>* chirp_of(Index n) {
  return table_of<Pair<T>, T>(TableKind::Chirp, n, n, [&](Pair<T>* chirp) {
    for (Index k = 0, square = 0; k < n; square = (square + 2 * k++ + 1) % (2 * n)) {
      chirp[k] = unit_root<T>(square, 2 * n);
    }
  });
}

/// That of the first step, or 0 if there is only a large prime.
constexpr int radix_of(Index n) {
  if (n % 8 == 0 && n % 32 != 16) return 8;
  if (n % 4 == 0) return 4;
  for (int radix = 2; radix <= kLargestRadix; ++radix) {
    if (n % radix == 0) return radix;
  }
  return 0;
}

constexpr bool is_smooth(Index n) {
  while (radix_of(n) != 0) n /= radix_of(n);
  return n == 1;
}

/// The length of the convolution for `n`: a power of two times 4, 5 or 6.
constexpr Index convolved_length(Index n) {
  for (Index power = 1;; power *= 2) {
    for (int factor = 4; factor <= 6; ++factor) {
      if (factor * power >= 2 * n - 1) return factor * power;
    }
  }
}

template <class Z>
TILESTITCH_INLINE void butterfly_of_four(Z& a, Z& b, Z& c, Z& d) {
  const Z even = a + c;
  const Z odd = b + d;
  const Z gap = a - c;
  const Z cross = (b - d).turned();
  a = even + odd;
  b = gap + cross;
  c = even - odd;
  d = gap - cross;
}

/// Transforms `v`. `roots[j * spacing]` is root j of an odd radix, which is `Radix` unless that is
/// 0.
template <int Radix, class T>
TILESTITCH_INLINE void butterfly(Term<T>* v, int radix, const Pair<T>* roots, Index spacing) {
  using Z = Term<T>;
  if constexpr (Radix == 2) {
    const Z gap = v[0] - v[1];
    v[0] = v[0] + v[1];
    v[1] = gap;
  } else if constexpr (Radix == 4) {
    butterfly_of_four(v[0], v[1], v[2], v[3]);
  } else if constexpr (Radix == 8) {
    constexpr T kHalfRoot = T(0.70710678118654752440);
    butterfly_of_four(v[0], v[2], v[4], v[6]);
    butterfly_of_four(v[1], v[3], v[5], v[7]);
    const Z even[] = {v[0], v[2], v[4], v[6]};
    const Z odd[] = {v[1], (v[3] + v[3].turned()) * kHalfRoot, v[5].turned(),
                     (v[7].turned() - v[7]) * kHalfRoot};
    TILESTITCH_UNROLL
    for (int k = 0; k < 4; ++k) {
      v[k] = even[k] + odd[k];
      v[k + 4] = even[k] - odd[k];
    }
  } else {
    // Terms j and radix - j meet each cosine as a sum, and each sine as a difference.
    constexpr int kMost = (Radix != 0 ? Radix : kLargestRadix) / 2 + 1;
    Z sums[kMost], gaps[kMost];
    const Z first = v[0];
    TILESTITCH_UNROLL
    for (int j = 1; j <= radix / 2; ++j) {
      sums[j] = v[j] + v[radix - j];
      gaps[j] = v[j] - v[radix - j];
      v[0] = v[0] + sums[j];
    }
    _Pragma("GCC unroll 3") for (int k = 1; k <= radix / 2; ++k) {
      Z along = first;
      Z across{};
      _Pragma("GCC unroll 3") for (int j = 1, turn = k; j <= radix / 2; ++j) {
        const Z root = in_all_lanes(roots[turn * spacing]);
        along = {fma(sums[j].re, root.re, along.re), fma(sums[j].im, root.re, along.im)};
        across = {fma(gaps[j].re, root.im, across.re), fma(gaps[j].im, root.im, across.im)};
        turn += turn + k < radix ? k : k - radix;
      }
      v[k] = along - across.turned();
      v[radix - k] = along + across.turned();
    }
  }
}

/// A transform of a smooth length, in place, by decimation in frequency.
template <class T>
class SmoothLanes {
 public:
  explicit SmoothLanes(Index n) : n_(n), roots_(roots_of<T>(n)) {
    places_ = table_of<Index, T>(TableKind::Places, n, n, [&](Index* places) {
      for (Index k = 0; k < n; ++k) {
        places[k] = 0;
        for (Index length = n, digits = k; length > 1;) {
          const int radix = radix_of(length);
          length /= radix;
          places[k] += digits % radix * length;
          digits /= radix;
        }
      }
    });
    for (int* next = radices_; n > 1; n /= *next++) *next = radix_of(n);
  }

  /// Term k of the result is left in `x[places()[k]]`.
  void run(Term<T>* x) const { descend(x, n_, radices_); }
  const Index* places() const { return places_; }

 private:
  static constexpr Index kTermsInCache = (Index{16} << 10) / sizeof(Term<T>);

  /// Depth first, until a part fits the first cache.
  void descend(Term<T>* x, Index length, const int* radix) const {
    if (length <= kTermsInCache) {
      for (Index part = length; part > 1; part /= *radix++) step(x, length, part, *radix);
      return;
    }
    step(x, length, length, *radix);
    const Index part = length / *radix;
    for (Index first = 0; first < length; first += part) descend(x + first, part, radix + 1);
  }

  void step(Term<T>* x, Index total, Index length, int radix) const {
    switch (radix) {
      case 2: return step_of<2>(x, total, length, 2);
      case 3: return step_of<3>(x, total, length, 3);
      case 4: return step_of<4>(x, total, length, 4);
      case 5: return step_of<5>(x, total, length, 5);
      case 7: return step_of<7>(x, total, length, 7);
      case 8: return step_of<8>(x, total, length, 8);
      default: return step_of<0>(x, total, length, radix);
    }
  }

  /// Splits each transform of `length` among the `total` terms into `radix` shorter ones.
  template <int Radix>
  void step_of(Term<T>* x, Index total, Index length, int given) const {
    const int radix = Radix != 0 ? Radix : given;
    const Index part = length / radix;
    const Index spacing = n_ / length;
    for (Term<T>* block = x; block != x + total; block += length) {
      for (Index j = 0; j < part; ++j) {
        Term<T> v[Radix != 0 ? Radix : kLargestRadix];
        TILESTITCH_UNROLL
        for (int k = 0; k < radix; ++k) v[k] = block[j + k * part];
        butterfly<Radix, T>(v, radix, roots_, part * spacing);
        if (j > 0) {
          TILESTITCH_UNROLL
          for (int k = 1; k < radix; ++k) v[k] = v[k] * in_all_lanes(roots_[j * k * spacing]);
        }
        TILESTITCH_UNROLL
        for (int k = 0; k < radix; ++k) block[j + k * part] = v[k];
      }
    }
  }

  Index n_;
  const Pair<T>* roots_;
  const Index* places_;
  int radices_[64];
};

/// The same for any length.
template <class T>
class LaneTransform {
 public:
  /// How many terms `x` must have room for.
  static Index room_for(Index n) { return is_smooth(n) ? n : 2 * convolved_length(n); }

  /// It may overwrite `x`.
  LaneTransform(Index n, Term<T>* x)
      : n_(n), padded_(is_smooth(n) ? n : convolved_length(n)), smooth_(padded_) {
    if (padded_ == n) return;
    chirp_ = chirp_of<T>(n);
    spectrum_ = table_of<Pair<T>, T>(TableKind::ChirpSpectrum, n, padded_, [&](Pair<T>* spectrum) {
      for (Index k = 0; k < padded_; ++k) {
        const Index distance = k < n ? k : padded_ - k;
        x[k] = distance < n ? in_all_lanes(chirp_[distance].conjugate()) : Term<T>{};
      }
      smooth_.run(x);
      for (Index k = 0; k < padded_; ++k) {
        const Term<T>& term = x[smooth_.places()[k]];
        spectrum[k] = {term.re[0] / T(padded_), term.im[0] / T(padded_)};
      }
    });
  }

  void run(Term<T>* x) const {
    if (padded_ == n_) return smooth_.run(x);
    const Index* places = smooth_.places();
    Term<T>* y = x + padded_;
    for (Index k = 0; k < padded_; ++k) x[k] = k < n_ ? x[k] * in_all_lanes(chirp_[k]) : Term<T>{};
    smooth_.run(x);
    // The transform of the conjugate is the conjugate of the inverse.
    for (Index k = 0; k < padded_; ++k)
      y[k] = (x[places[k]] * in_all_lanes(spectrum_[k])).conjugate();
    smooth_.run(y);
    for (Index k = 0; k < n_; ++k)
      x[places[k]] = y[places[k]].conjugate() * in_all_lanes(chirp_[k]);
  }
  const Index* places() const { return smooth_.places(); }

 private:
  Index n_, padded_;
  SmoothLanes<T> smooth_;
  const Pair<T>* chirp_ = nullptr;
  const Pair<T>* spectrum_ = nullptr;
};

}  // namespace tilestitch::tile::TILESTITCH_TARGET
