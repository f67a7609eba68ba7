// Covariance and counting, composed from other operations.
#include "builder/blocks.h"
#include "builder/broadcast.h"
#include "builder/complex.h"
#include "builder/promotion.h"
#include "builder/slices.h"
#include "tilestitch/ops.h"

namespace tilestitch {

using namespace builder;

namespace {

using Bounds = std::pair<Value, Value>;

void require_same_shape(State& state, const Value& x, const Value& weights,
                        const std::string& what) {
  const Message error =
      what + ": " + describe(x, "the input") + " but " + describe(weights, "the weights");
  if (x.ndim() != weights.ndim()) state.fail(ErrorKind::Value, error);
  for (int axis = 0; axis < x.ndim(); ++axis) {
    equal_length(state, extents_of(x)[axis], extents_of(weights)[axis], error);
  }
}

/// The extreme of a vector, or the identity of `combine` if it is empty.
Value extreme_of(State& state, ir::Op combine, const Value& x, DType dtype) {
  return scalar_if_possible(
      reduce_over(state, combine, extents_of(x), {true}, false,
                  [&](const Position& at) { return ir::cast(element(x, at), dtype); }));
}

Bounds range_of(State& state, const Value& x) {
  const DType dtype = is_float(x.dtype()) ? x.dtype() : DType::Float64;
  const auto end = [&](ir::Op combine, int if_empty) {
    const Value extreme = extreme_of(state, combine, x, arithmetic_dtype(dtype));
    return select(x.size() == 0, if_empty, in_dtype(extreme, dtype));
  };
  return {end(ir::Op::Minimum, 0), end(ir::Op::Maximum, 1)};
}

Value equal_edges(State& state, const Value& x, const Value& bins,
                  const std::optional<Bounds>& range) {
  const Bounds given = range ? *range : range_of(state, x);
  const Value low = adopt(state, given.first);
  const Value high = adopt(state, given.second);
  state.require(ir::below(state.pool().integer(0), integer_of(state, bins)), ErrorKind::Value,
                "histogram: the number of bins must be positive");
  state.check(scalar_of(state, isfinite(low) & isfinite(high) & (low <= high)), ErrorKind::Value,
              "histogram: the range must be finite and in order");
  const Value margin = select(low == high, 0.5, 0.0);
  const DType dtype = result_type({low, high, x});
  return linspace(context_of(x), low - margin, high + margin, adopt(state, bins) + 1, true,
                  is_float(dtype) ? dtype : DType::Float64);
}

Value given_edges(State& state, const Value& edges) {
  if (edges.ndim() != 1) state.fail(ErrorKind::Value, "histogram: the edges must have one axis");
  const Value falls = any(edges(Slice{std::nullopt, -1}) > edges(Slice{1}));
  state.check(scalar_of(state, ~falls), ErrorKind::Value,
              "histogram: the edges must increase monotonically");
  return edges;
}

/// Adds each weight, or else 1, to the element of `counts` that `bin` names for it.
void add_to_bins(State& state, const Value& counts, const Extents& extents, const Formula& bin,
                 const std::optional<Value>& weights) {
  const std::vector<ir::Axis> axes = axes_over(extents);
  const Position at = position_of(axes);
  const Expr index = bin(at);
  const Expr target = load_of(counts, {index});
  const Expr amount =
      ir::cast(weights ? element(*weights, at) : state.pool().integer(1), target->dtype);
  state.append(ir::Compute{.kind = ir::Compute::Kind::Scatter,
                           .axes = axes,
                           .target = target,
                           .operands = {ir::apply(ir::Op::Add, {target, amount}),
                                        ir::in_range(index, extents_of(counts).front())}});
}

/// The bin of `sample` among equal ones, counted from 1, or 0 if it is outside. As in NumPy, a
/// proportion gives a guess, and the edges beside the guess correct its rounding.
Expr equal_bin(State& state, const Value& edges, Expr sample) {
  using ir::Op;
  const DType dtype = arithmetic_dtype(edges.dtype());
  const auto edge = [&](Expr at) { return ir::cast(element(edges, {at}), dtype); };
  const Expr zero = state.pool().integer(0);
  const Expr bins = extents_of(edges).front() - 1;
  const Expr low = edge(zero);
  const Expr high = edge(bins);
  const Expr x = ir::cast(ir::cast(sample, edges.dtype()), dtype);
  const Expr part = ir::apply(
      Op::Divide, {ir::apply(Op::Subtract, {x, low}), ir::apply(Op::Subtract, {high, low})});
  const Expr guess = clamp_index(
      ir::cast(ir::apply(Op::Multiply, {part, ir::cast(bins, dtype)}), DType::Int64), bins);
  const Expr too_high = ir::cast(ir::apply(Op::Less, {x, edge(guess)}), DType::Int64);
  const Expr too_low = ir::cast(ir::apply(Op::LessEqual, {edge(guess + 1), x}), DType::Int64);
  const Expr inside =
      ir::both(ir::apply(Op::LessEqual, {low, x}), ir::apply(Op::LessEqual, {x, high}));
  // The last bin includes its upper edge.
  return ir::apply(Op::Where, {inside, ir::least(guess + too_low - too_high + 1, bins), zero});
}

/// The bin of `sample` among any edges, counted from 1. Those outside get 0, or one past the last.
/// It takes the steps of a bisection of `most` edges, so there must be no more, and at least one.
Expr bisected_bin(State& state, const Value& edges, i64 most, Expr sample) {
  using ir::Op;
  const DType dtype = arithmetic_dtype(promote(edges.dtype(), sample->dtype));
  const Expr size = extents_of(edges).front();
  const auto edge = [&](Expr at) { return ir::cast(element(edges, {at}), dtype); };
  const Expr x = ir::cast(sample, dtype);
  Expr passed = state.pool().integer(0);
  for (i64 share = 1; share <= most; share *= 2) {
    const Expr left = ir::quotient(size, state.pool().integer(share));
    const Expr step = ir::quotient(left + 1, state.pool().integer(2));
    const Expr passes = ir::apply(Op::LessEqual, {edge(ir::greatest(passed + step - 1, 0)), x});
    passed = ir::apply(Op::Where, {passes, passed + step, passed});
  }
  return ir::apply(Op::Where, {ir::apply(Op::Equal, {x, edge(size - 1)}), size - 1, passed});
}

/// A bisection of few edges, or of a known number, is one expression, and needs no array of bins.
void add_between_edges(State& state, const Value& counts, const Value& edges, const Value& samples,
                       const std::optional<Value>& weights) {
  constexpr i64 kFewEdges = 255;
  const Expr size = extents_of(edges).front();
  const i64 most = size.constant().value_or(kFewEdges);
  const Value last = edges(-1);
  ir::If forms{ir::at_most(size, state.pool().integer(most)), {}, {}};
  state.open(State::BlockKind::Once);
  const auto bisected = [&](const Position& at) {
    return bisected_bin(state, edges, most, element(samples, at));
  };
  add_to_bins(state, counts, extents_of(samples), bisected, weights);
  forms.yes = state.close();
  state.open(State::BlockKind::Once);
  const Value bins =
      where(samples == last, edges.size() - 1, searchsorted(edges, samples, Side::Right));
  add_to_bins(
      state, counts, extents_of(samples), [&](const Position& at) { return element(bins, at); },
      weights);
  forms.no = state.close();
  state.append(std::move(forms));
}

}  // namespace

Value cov(const Value& x, bool rowvar, std::int64_t ddof) {
  State& state = state_of({x});
  if (x.ndim() != 1 && x.ndim() != 2) {
    state.fail(ErrorKind::Value, "cov needs one or two axes, but " + describe(x, "the input"));
  }
  const Value data = astype(x, promote(x.dtype(), DType::Float64));
  const Value rows = x.ndim() == 1 ? expand_dims(data, {0}) : rowvar ? data : transpose(data);
  const Value centred = rows - mean(rows, 1, true);
  const Value scale = divide(1.0, greater_of(rows.shape(1) - ddof, 0));
  const Value result = matmul(centred, transpose(conjugate(centred))) * scale;
  // NumPy drops the axes of a single variable, which can be followed only if that is known now.
  const Expr variables = extents_of(rows).front();
  if (variables.is(1)) return squeeze(result);
  state.check(ir::negation(ir::same(variables, state.pool().integer(1))), ErrorKind::Value,
              "cov of one variable has no axes; pass it as a vector");
  return result;
}

Value bincount(const Value& x, const std::optional<Value>& weights, const Value& minlength) {
  State& state = state_of({x});
  if (is_inexact(x.dtype())) state.fail(ErrorKind::Type, "bincount needs integers");
  if (x.ndim() != 1) {
    state.fail(ErrorKind::Value, "bincount needs one axis, but " + describe(x, "the input"));
  }
  if (weights) require_same_shape(state, x, *weights, "bincount");
  // Narrow integers fill more lanes.
  const DType dtype = x.dtype() == DType::UInt64 ? DType::Int64 : arithmetic_dtype(x.dtype());
  const Value lowest = extreme_of(state, ir::Op::Minimum, x, dtype);
  const Value highest = extreme_of(state, ir::Op::Maximum, x, dtype);
  state.check(ir::at_most(state.pool().integer(0), integer_of(state, lowest)), ErrorKind::Value,
              Message("bincount: the input has the negative element ") + integer_of(state, lowest));
  const Value least = make_weak(state, checked_extents(state, {minlength}).front());
  const Value length =
      greater_of(select(x.size() == 0, 0, astype(highest, DType::Int64) + 1), least);
  Value counts = zeros(context_of(x), {length}, weights ? DType::Float64 : DType::Int64);
  const auto bin = [&](const Position& at) { return ir::cast(element(x, at), DType::Int64); };
  add_to_bins(state, counts, extents_of(x), bin, weights);
  return counts;
}

std::pair<Value, Value> histogram(const Value& x, const Value& bins,
                                  const std::optional<std::pair<Value, Value>>& range,
                                  const std::optional<Value>& weights) {
  State& state = state_of({x, bins});
  require_real(x);
  if (weights) require_same_shape(state, x, *weights, "histogram");
  if (weights && is_complex(*weights)) {
    const auto [counts, edges] = histogram(x, bins, range, parts_of(*weights).re);
    return {complex_of({counts, histogram(x, bins, range, parts_of(*weights).im).first}), edges};
  }
  const Value samples = along(state, x, std::nullopt).array;
  const Value edges =
      bins.ndim() == 0 ? equal_edges(state, samples, bins, range) : given_edges(state, bins);
  std::optional<Value> amounts;
  if (weights) amounts = along(state, *weights, std::nullopt).array;
  const DType dtype = weights ? weights->dtype() : DType::Int64;
  // Two extra bins take what lies outside.
  const Value counts =
      zeros(context_of(x), {edges.size() + 1}, is_float(dtype) ? DType::Float64 : DType::Int64);
  if (bins.ndim() == 0) {
    const auto bin = [&](const Position& at) {
      return equal_bin(state, edges, element(samples, at));
    };
    add_to_bins(state, counts, extents_of(samples), bin, amounts);
  } else {
    add_between_edges(state, counts, edges, samples, amounts);
  }
  const Value inside = tabulate(state, checked_extents(state, {edges.size() - 1}),
                                [&](const Position& at) { return element(counts, {at[0] + 1}); });
  return {in_dtype(inside, dtype), edges};
}

}  // namespace tilestitch
