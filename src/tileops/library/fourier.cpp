// Fourier transforms. Many rows run side by side, one in each lane. A long or lonely row is folded
// into a matrix, whose columns and then rows do.
#include "tileops/library/rows_in_lanes.h"

namespace tilestitch::tile::TILESTITCH_TARGET {
namespace {

using Form = Transform::Form;

/// Beyond this length, a vector of rows outgrows the second cache.
constexpr Index kLongestInLanes = 8192;
constexpr Index kShortestFolded = 128;
constexpr Index kFewestFoldedRows = 8;

/// The largest factor that is no more than the square root.
Index shorter_side(Index n) {
  Index side = 1;
  for (Index i = 2; i * i <= n; ++i) side = n % i == 0 ? i : side;
  return side;
}

template <class T, class Body>
TILESTITCH_INLINE void for_batches(Index rows, Body body) {
  for (Index row = 0; row < rows; row += kWidth<T>) {
    body(row, rows - row < kWidth<T> ? static_cast<int>(rows - row) : kWidth<T>);
  }
}

/// One row. With n = a * b, it is b transforms of length a, a twist, and a transforms of length b.
template <class T>
class Folded {
 public:
  static Index room_for(Index n) {
    const Index a = shorter_side(n);
    return lane_room(a, n / a) + divide_up(n, kWidth<T>);
  }

  Folded(Index n, Term<T>* room)
      : a_(shorter_side(n)),
        b_(n / a_),
        x_(room),
        first_(a_, room),
        second_(b_, room),
        middle_(reinterpret_cast<Pair<T>*>(room + lane_room(a_, b_))) {
    twists_ = table_of<Term<T>, T>(TableKind::Twists, n, divide_up(b_, kWidth<T>) * a_,
                                   [&](Term<T>* twist) {
                                     for (Index column = 0; column < b_; column += kWidth<T>) {
                                       for (Index k = 0; k < a_; ++k, ++twist) {
                                         for (int i = 0; i < kWidth<T>; ++i) {
                                           const Pair<T> root = unit_root<T>((column + i) * k, n);
                                           twist->re[i] = root.re;
                                           twist->im[i] = root.im;
                                         }
                                       }
                                     }
                                   });
  }

  /// `out` may be `in`.
  void run(Rows<T> in, Rows<T> out, T scale, bool is_inverse) const {
    const T sign = is_inverse ? -1 : 1;
    for_batches<T>(b_, [&](Index column, int lanes) {
      read_rows(in.folded(1, b_).from(column), a_, lanes, x_);
      for (Index k = 0; is_inverse && k < a_; ++k) x_[k].im = -x_[k].im;
      first_.run(x_);
      const Term<T>* twists = twists_ + column / kWidth<T> * a_;
      write_rows(Rows<T>::dense(middle_, 1, b_).from(column), a_, lanes,
                 [&](Index k) TILESTITCH_LAMBDA { return x_[first_.places()[k]] * twists[k]; });
    });
    for_batches<T>(a_, [&](Index row, int lanes) {
      read_rows(Rows<T>::dense(middle_, b_, 1).from(row), b_, lanes, x_);
      second_.run(x_);
      write_rows(out.folded(1, a_).from(row), b_, lanes, [&](Index k) TILESTITCH_LAMBDA {
        const Term<T>& term = x_[second_.places()[k]];
        return Term<T>{term.re * scale, term.im * (sign * scale)};
      });
    });
  }

 private:
  static Index lane_room(Index a, Index b) {
    return maximum(LaneTransform<T>::room_for(a), LaneTransform<T>::room_for(b));
  }

  Index a_, b_;
  Term<T>* x_;
  LaneTransform<T> first_, second_;
  Pair<T>* middle_;
  const Term<T>* twists_;
};

template <class T>
class Transformer {
 public:
  explicit Transformer(const Transform& job)
      : job_(job), n_(job.n), scale_(T(job.scale)), in_{plane(job.re), plane(job.im)} {
    T* out = static_cast<T*>(job.out);
    out_ = {{out, job.out_row_stride, job.out_stride},
            {job.form == Form::ToReal ? nullptr : out + job.out_part_stride, job.out_row_stride,
             job.out_stride}};
    if (n_ > kLongestInLanes || (n_ >= kShortestFolded && 4 * job.rows <= kWidth<T>)) {
      folded_ = shorter_side(n_) >= kFewestFoldedRows ? n_ : convolved_length(n_);
    }
  }

  bool run() {
    const Index terms = folded_ != 0 ? Folded<T>::room_for(folded_) + divide_up(folded_, kWidth<T>)
                                     : LaneTransform<T>::room_for(is_halved() ? n_ / 2 : n_) + 1;
    const Index bytes = terms * Index{sizeof(Term<T>)};
    x_ = static_cast<Term<T>*>(
        bytes <= kWorkspaceBytes ? job_.workspace : job_.scratch(job_.context, job_.site, bytes));
    if (!x_) return false;
    if (with_tables([](void* self) { static_cast<Transformer*>(self)->transform(); }, this))
      return true;
    job_.scratch(job_.context, job_.site, kLargest<Index>);  // Records that memory has run out.
    return false;
  }

 private:
  static Plane<T> plane(const Matrix& m) {
    return {static_cast<T*>(const_cast<void*>(m.data)), m.row_stride, m.column_stride};
  }

  /// An even number of reals is transformed as half as many complex numbers.
  bool is_halved() const {
    const bool from_real = job_.form == Form::Forward && !in_.im.data && job_.count <= n_ / 2 + 1;
    return n_ % 2 == 0 && (from_real || job_.form == Form::ToReal);
  }

  void transform() const {
    if (folded_ != 0) return row_by_row();
    if (!is_halved()) return in_lanes();
    return job_.form == Form::ToReal ? to_real() : from_real();
  }

  void in_lanes() const {
    const LaneTransform<T> lanes_of(n_, x_);
    const Index* places = lanes_of.places();
    const bool is_inverse = job_.form != Form::Forward;
    for_batches<T>(job_.rows, [&](Index row, int lanes) {
      const Index given = job_.form == Form::ToReal ? n_ / 2 + 1 : n_;
      read_rows(in_.from(row), given, lanes, x_);
      if (job_.form == Form::ToReal) x_[0].im = Wide<T>{};
      for (Index k = given; k < n_; ++k) x_[k] = x_[n_ - k].conjugate();
      lanes_of.run(x_);
      // The inverse is the same transform, read backwards.
      write_rows(out_.from(row), job_.count, lanes, [&](Index k) TILESTITCH_LAMBDA {
        return x_[places[is_inverse && k > 0 ? n_ - k : k]] * scale_;
      });
    });
  }

  void from_real() const {
    const Index half = n_ / 2;
    const LaneTransform<T> lanes_of(half, x_);
    const Index* places = lanes_of.places();
    const Pair<T>* roots = roots_of<T>(n_);
    for_batches<T>(job_.rows, [&](Index row, int lanes) {
      read_rows(in_.paired().from(row), half, lanes, x_);
      lanes_of.run(x_);
      write_rows(out_.from(row), job_.count, lanes, [&](Index k) TILESTITCH_LAMBDA {
        const Term<T> own = x_[places[k < half ? k : 0]];
        const Term<T> mirror = x_[places[k > 0 ? half - k : 0]].conjugate();
        return (own + mirror + (own - mirror).turned() * in_all_lanes(roots[k])) * (scale_ / 2);
      });
    });
  }

  void to_real() const {
    const Index half = n_ / 2;
    const LaneTransform<T> lanes_of(half, x_);
    const Index* places = lanes_of.places();
    const Pair<T>* roots = roots_of<T>(n_);
    for_batches<T>(job_.rows, [&](Index row, int lanes) {
      read_rows(in_.from(row), half + 1, lanes, x_);
      x_[0].im = x_[half].im = Wide<T>{};
      for (Index k = 0; k <= half / 2; ++k) {
        const Term<T> mirror = x_[half - k].conjugate();
        const Term<T> even = x_[k] + mirror;
        const Term<T> odd = (x_[k] - mirror).turned() * in_all_lanes(roots[k].conjugate());
        x_[half - k] = (even + odd).conjugate();
        x_[k] = even - odd;
      }
      lanes_of.run(x_);
      write_rows(out_.paired().from(row), half, lanes, [&](Index k) TILESTITCH_LAMBDA {
        return x_[places[k > 0 ? half - k : 0]] * scale_;
      });
    });
  }

  void row_by_row() const {
    auto* line = reinterpret_cast<Pair<T>*>(x_);
    const Rows<T> staged = Rows<T>::dense(line, 0, 1);
    const Folded<T> folded(folded_, x_ + divide_up(folded_, kWidth<T>));
    const bool is_inverse = job_.form != Form::Forward;
    const Pair<T>* spectrum = folded_ == n_ ? nullptr : chirp_spectrum(folded, line);
    for (Index row = 0; row < job_.rows; ++row) {
      Rows<T> in = in_.from(row);
      const Rows<T> out = out_.from(row);
      if (spectrum || job_.form == Form::ToReal) {
        stage(in, line);
        in = staged;
      }
      if (spectrum) {
        convolve(folded, spectrum, line);
      } else {
        folded.run(in, job_.count == n_ ? out : staged, scale_, is_inverse);
        if (job_.count == n_) continue;
      }
      for (Index k = 0; k < job_.count; ++k) {
        const Pair<T> term = line[spectrum && is_inverse && k > 0 ? n_ - k : k];
        out.re.at(0, k) = term.re;
        if (out.im.data) out.im.at(0, k) = term.im;
      }
    }
  }

  /// Copies the row, with the half of a symmetric spectrum that is not given.
  void stage(Rows<T> in, Pair<T>* line) const {
    const bool is_half = job_.form == Form::ToReal;
    for (Index k = 0; k < (is_half ? n_ / 2 + 1 : n_); ++k) {
      const bool is_real = !in.im.data || (is_half && (k == 0 || 2 * k == n_));
      line[k] = {in.re.at(0, k), is_real ? T(0) : in.im.at(0, k)};
      if (is_half && k > 0) line[n_ - k] = line[k].conjugate();
    }
  }

  const Pair<T>* chirp_spectrum(const Folded<T>& folded, Pair<T>* line) const {
    const Pair<T>* chirp = chirp_of<T>(n_);
    return table_of<Pair<T>, T>(TableKind::LongChirpSpectrum, n_, folded_, [&](Pair<T>* spectrum) {
      for (Index k = 0; k < folded_; ++k) {
        const Index distance = k < n_ ? k : folded_ - k;
        line[k] = distance < n_ ? chirp[distance].conjugate() : Pair<T>{};
      }
      folded.run(Rows<T>::dense(line, 0, 1), Rows<T>::dense(spectrum, 0, 1), 1 / T(folded_), false);
    });
  }

  /// The forward transform of `line`, by Bluestein's convolution.
  void convolve(const Folded<T>& folded, const Pair<T>* spectrum, Pair<T>* line) const {
    const Pair<T>* chirp = chirp_of<T>(n_);
    const Rows<T> row = Rows<T>::dense(line, 0, 1);
    for (Index k = 0; k < folded_; ++k) line[k] = k < n_ ? line[k] * chirp[k] : Pair<T>{};
    folded.run(row, row, 1, false);
    for (Index k = 0; k < folded_; ++k) line[k] = line[k] * spectrum[k];
    folded.run(row, row, scale_, true);
    for (Index k = 0; k < n_; ++k) line[k] = line[k] * chirp[k];
  }

  const Transform& job_;
  Index n_;
  T scale_;
  Rows<T> in_, out_;
  Index folded_ = 0;  ///< The length that is folded, if rows go one by one.
  Term<T>* x_ = nullptr;
};

}  // namespace

bool transform(const Transform& job) {
  if (job.rows == 0) return true;
  return job.type == Element::Float32 ? Transformer<f32>(job).run() : Transformer<f64>(job).run();
}

}  // namespace tilestitch::tile::TILESTITCH_TARGET
