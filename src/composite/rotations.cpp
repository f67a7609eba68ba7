#include "composite/rotations.h"

#include "composite/factorisations.h"
#include "composite/stacks.h"

namespace tilestitch::composite {
namespace {

constexpr double kRoundoff = std::numeric_limits<double>::epsilon() / 2;
constexpr int kMostStepsForEachValue = 30;

/// The one that takes (x, y) to (length, 0).
struct Rotation {
  Rotation(const Value& x, const Value& y)
      : length(hypot(x, y)),
        c(where(length == 0, 1.0, x / length)()),
        s(where(length == 0, 0.0, y / length)()) {}

  Value first(const Value& x, const Value& y) const { return c * x + s * y; }
  Value second(const Value& x, const Value& y) const { return c * y - s * x; }

  void turn(const Maybe& rows, const Value& i, const Value& j) const {
    if (!rows) return;
    const Value upper = (*rows)(i);
    const Value lower = (*rows)(j);
    for_each(upper.shape(0), [&](const Value& k) {
      const Value x = upper(k);
      const Value y = lower(k);
      assign(upper, {k}, first(x, y));
      assign(lower, {k}, second(x, y));
    });
  }

  Value length, c, s;
};

/// The eigenvalue of [[a, b], [b, c]] that is nearer to c.
Value shift_of(const Value& a, const Value& b, const Value& c) {
  const Value half = (a - c) / 2;
  return c - b * (b / (half + copysign(hypot(half, b), half)));
}

/// A diagonal and the one beside it, which ends with a zero.
struct Band {
  explicit Band(const Value& a)
      : d(copy(real_part(main_diagonal(a)))), e(zeros(context_of(a), d.shape())) {
    assign(e(Slice{0, -1}), real_part(main_diagonal(a(kAll, Slice{1}))));
  }

  using Step = std::function<void(const Value& low, const Value& high)>;

  /// Repeats `step` on the last run of rows that are joined to the next, until there is none.
  /// `part` comes first if there is a row before the run, whose `e` is then cleared.
  void converge(const std::function<Value(const Value&)>& is_joined, const Step& part,
                const Step& step) const {
    const Value last = full(context_of(d), {}, d.shape(0) - 1);
    const Value steps = zeros(context_of(d), {}, DType::Int64);
    while_holds(
        d, [&] { return last > 0; },
        [&] {
          const Value high = to_int(last);
          const Value start = copy(last);
          while_holds(
              d, [&] { return (start > 0) & is_joined(to_int(start) - 1); },
              [&] { assign(start, start - 1); });
          const Value low = to_int(start);
          when(low > 0, [&] {
            part(low, high);
            assign(e, {low - 1}, 0);
          });
          when(low == high, [&] { assign(last, high - 1); });
          when(low < high, [&] {
            assign(steps, steps + 1);
            require(steps <= kMostStepsForEachValue * d.shape(0),
                    {"the decomposition did not converge"}, ErrorKind::LinAlg);
            step(low, high);
          });
        });
  }

  /// Moves a bulge from row `low` off the end of the run. `next` gets the rotation that clears it
  /// at a row, and gives the pair that the next one acts on.
  void chase(const Value& low, const Value& high, const Values& first,
             const std::function<Values(const Value&, const Rotation&)>& next) const {
    const Value pair = stack(first);
    for_each(high - low, [&](const Value& i) {
      const Value k = low + i;
      const Rotation rotation(pair(0), pair(1));
      when(i > 0, [&] { assign(e, {k - 1}, rotation.length); });
      const Values moved = next(k, rotation);
      for (const int j : {0, 1}) assign(pair, {j}, moved[j]);
    });
  }

  /// Gives what the rotation moves out of the band, from `e[k]`.
  Value spill(const Value& k, const Rotation& rotation) const {
    const Value old = e(k);
    assign(e, {k}, rotation.c * old);
    return rotation.s * old;
  }

  Value d, e;
};

/// The product of reflections that leave the first row alone, and lie to the right of the diagonal.
Value inner_reflections(const Value& a, const Value& scales) {
  const Value n = a.shape(1);
  Value rows = eye(context_of(a), n, n, 0, a.dtype());
  assign(rows(Slice{1}, Slice{1}), reflections(a(kAll, Slice{1}), scales, scales.shape(0)));
  return rows;
}

Value room_for_scales(const Value& a) {
  return empty(context_of(a), {greater_of(a.shape(0) - 1, 0)}, a.dtype());
}

}  // namespace

Spectrum diagonalise(const Value& a, bool wants_vectors) {
  const Value scales = room_for_scales(a);
  for_each(scales.shape(0), [&](const Value& j) {
    const Slice later{j + 1};
    const Value scale = make_reflector(a(j, later));
    const Value v = copy(a(j, later));
    assign(v, {0}, 1);
    assign(scales, {j}, scale);
    const Value rest = a(later, later);
    const Value p = scale * conjugate(matmul(rest, conjugate(v)));
    const Value w = p - scale / 2 * matmul(conjugate(p), v) * v;
    assign(rest, rest - (outer(conjugate(v), w) + outer(conjugate(w), v)));
  });
  const Maybe vectors = wants_vectors ? Maybe(inner_reflections(a, scales)) : std::nullopt;
  const Band band(a);
  const Value& d = band.d;
  const Value& e = band.e;
  const auto is_joined = [&](const Value& k) {
    return absolute(e(k)) > kRoundoff * (absolute(d(k)) + absolute(d(k + 1)) + kRoundoff);
  };
  const auto turn_both_sides = [&](const Value& k, const Rotation& r) {
    const Values top{r.first(d(k), e(k)), r.first(e(k), d(k + 1))};
    const Values bottom{r.second(d(k), e(k)), r.second(e(k), d(k + 1))};
    assign(d, {k}, r.first(top[0], top[1]));
    assign(e, {k}, r.second(top[0], top[1]));
    assign(d, {k + 1}, r.second(bottom[0], bottom[1]));
    r.turn(vectors, k, k + 1);
    return Values{e(k), band.spill(k + 1, r)};
  };
  band.converge(
      is_joined, [](const Value&, const Value&) {},
      [&](const Value& low, const Value& high) {
        band.chase(low, high, {d(low) - shift_of(d(high - 1), e(high - 1), d(high)), e(low)},
                   turn_both_sides);
      });
  return {d, vectors, std::nullopt};
}

Spectrum decompose(const Value& columns, const Maybe& count) {
  const Value n = columns.shape(0);
  const Value of_columns = empty(context_of(columns), {n}, columns.dtype());
  const Value of_rows = room_for_scales(columns);
  for_each(n, [&](const Value& j) {
    const Slice later{j + 1};
    assign(of_columns, {j}, make_reflector(columns(j, Slice{j})));
    reflect_rows(columns(later, Slice{j}), copy(columns(j, later)), conjugate(of_columns(j)));
    when(j + 1 < n, [&] {
      assign(of_rows, {j}, make_reflector(columns(later, j)));
      reflect_rows(transpose(columns(later, later)), copy(columns(Slice{j + 2}, j)),
                   conjugate(of_rows(j)));
    });
  });
  const Value corner = copy(transpose(columns(kAll, Slice{0, n})));
  const Maybe left = count ? Maybe(eye(context_of(columns), n, n)) : std::nullopt;
  const Maybe right = count ? Maybe(inner_reflections(corner, of_rows)) : std::nullopt;
  const Band band(corner);
  const Value& d = band.d;
  const Value& e = band.e;
  const Value noise = kRoundoff * reduce(Reduction::Max, absolute(d) + absolute(e), {.initial = 0});
  const auto is_joined = [&](const Value& k) {
    return minimum(absolute(e(k)), absolute(d(k))) > noise;
  };
  // A row whose diagonal is noise hands its other element to the rows below.
  const auto clear_row = [&](const Value& low, const Value& high) {
    const Value stray = copy(e(low - 1));
    when(absolute(stray) > noise, [&] {
      for_each(high - low + 1, [&](const Value& i) {
        const Rotation r(d(low + i), stray());
        assign(d, {low + i}, r.length);
        assign(stray, -band.spill(low + i, r));
        r.turn(left, low + i, low - 1);
      });
    });
  };
  const auto turn_each_side = [&](const Value& k, const Rotation& r) {
    const Rotation back(r.first(d(k), e(k)), r.s * d(k + 1));
    const Values column{r.second(d(k), e(k)), r.c * d(k + 1)};
    assign(d, {k}, back.length);
    assign(e, {k}, back.first(column[0], column[1]));
    assign(d, {k + 1}, back.second(column[0], column[1]));
    r.turn(right, k, k + 1);
    back.turn(left, k, k + 1);
    return Values{e(k), band.spill(k + 1, back)};
  };
  band.converge(is_joined, clear_row, [&](const Value& low, const Value& high) {
    const Value shift = shift_of(square(d(high - 1)) + square(e(high - 2)),
                                 d(high - 1) * e(high - 1), square(d(high)) + square(e(high - 1)));
    band.chase(low, high, {square(d(low)) - shift, d(low) * e(low)}, turn_each_side);
  });
  if (!count) return {d, std::nullopt, std::nullopt};
  const Value basis = reflections(columns, of_columns, *count);
  assign(basis(Slice{0, n}), matmul(*left, basis(Slice{0, n})));
  return {d, basis, right};
}

}  // namespace tilestitch::composite
