#include "builder/slices.h"

#include "builder/python_ints.h"
#include "ir/overflow.h"

namespace tilestitch::builder {
namespace {

Expr is_negative(Expr e) { return ir::below(e, e->pool->integer(0)); }

/// No axis is this long, so a longer step means the same.
constexpr i64 kLongestStep = i64{1} << 60;

/// Raises a bound that may be anywhere in int64, so that lengths computed from it cannot wrap.
Expr at_least(Expr bound, i64 lowest) {
  return bound->range.low < -kLongestStep ? ir::greatest(bound, lowest) : bound;
}

/// The bounds as the user gave them; null where they were left out.
struct Bounds {
  Expr start, stop, step;
};

// A start beyond the end is not clamped: the length is then 0, and the index stays linear.
Run forwards(const Bounds& given, Expr size) {
  const Expr start = given.start ? given.start : size->pool->integer(0);
  const Expr stop = given.stop ? given.stop : size;
  const Expr first = ir::choice(is_negative(start), ir::greatest(start + size, 0), start);
  const Expr end = ir::choice(is_negative(stop), at_least(stop + size, 0), ir::least(stop, size));
  Expr length = ir::ceil_quotient(end - first, given.step);

  // Wrapping hides that x[i : i + 64] has at most 64 elements, which decides how tasks are formed.
  const bool is_tail = !given.stop && is_negative(start).is(1);
  const ir::Range span = ir::prove_range(is_tail ? -start : stop - start);
  const bool bounds_length = span.low >= 0 || (is_negative(start).is(0) && is_negative(stop).is(0));
  if (bounds_length && span.high < kLongestStep && given.step.constant()) {
    length = ir::least(length, ir::ceil_quotient(size->pool->integer(span.high), given.step));
  }
  return {first, given.step, length};
}

Run backwards(const Bounds& given, Expr size) {
  Expr first = size - 1;
  Expr end = size->pool->integer(-1);
  if (const Expr start = given.start) {
    first = ir::choice(is_negative(start), at_least(start + size, -1), ir::least(start, first));
  }
  if (const Expr stop = given.stop) {
    end = ir::choice(is_negative(stop), ir::greatest(stop + size, end), stop);
  }
  return {first, given.step, ir::ceil_quotient(first - end, -given.step)};
}

Run either_way(const Bounds& given, Expr size) {
  const Expr reversed = is_negative(given.step);
  if (reversed.constant()) return reversed.is(1) ? backwards(given, size) : forwards(given, size);
  const Run down = backwards(given, size);
  const Run up = forwards(given, size);
  return {ir::choice(reversed, down.start, up.start), given.step,
          ir::choice(reversed, down.length, up.length)};
}

/// A short window such as `x[a : a + 3]` is empty if an end has wrapped, and so it is in Python.
Slice without_harmless_doubts(Slice slice) {
  const auto is_int = [](const std::optional<Value>& bound) {
    return bound && bound->data().scalar && bound->dtype() == DType::Int64;
  };
  if (slice.step || !is_int(slice.start) || !is_int(slice.stop)) return slice;
  const Expr start = slice.start->data().scalar;
  const Expr stop = slice.stop->data().scalar;
  const ir::Reach span = ir::reach_of(stop - start);
  // A sign that has been proved would be wrong after a wrap.
  if (span.low < 0 || !span.is_small() || is_negative(start).constant() ||
      is_negative(stop).constant()) {
    return slice;
  }
  return {for_bounds_check(*slice.start), for_bounds_check(*slice.stop)};
}

}  // namespace

Run resolve_slice(State& state, const Slice& unchecked, Expr size) {
  const Slice slice = without_harmless_doubts(unchecked);
  const auto bound = [&](const std::optional<Value>& value) {
    return value ? integer_of(state, *value) : Expr();
  };
  const Bounds given{
      bound(slice.start), bound(slice.stop),
      at_least(ir::least(bound(slice.step.value_or(1)), kLongestStep), -kLongestStep)};
  state.require(ir::negation(ir::same(given.step, state.pool().integer(0))), ErrorKind::Value,
                "slice step cannot be zero");
  Run run = either_way(given, size);
  if (run.length == size) return run;
  run.length = ir::extent(run.length);
  const bool is_argument_axis =
      run.length->op == ir::Op::Var && run.length->var->kind == ir::Var::Kind::Size;
  if (!run.length.constant() && !is_argument_axis) state.slice_lengths.insert(run.length);
  return run;
}

Expr steps_within(Expr distance, Expr step) {
  return ir::reach_of(step).is_small() ? ir::ceil_quotient(distance, step)
                                       : ir::quotient(distance - 1, step) + 1;
}

Expr range_length(Expr start, Expr stop, Expr step) {
  return ir::extent(ir::choice(is_negative(step), steps_within(start - stop, -step),
                               steps_within(stop - start, step)));
}

void check_range_length(State& state, Expr start, Expr stop, Expr step) {
  const Expr zero = state.pool().integer(0);
  const bool descends = step->range.low <= 0;
  const Expr distance = descends ? start - stop : stop - start;
  const Message error = Message("the range from ") + start + " to " + stop + " by " + step +
                        " is too wide; its bounds must be within 2**62 of zero";
  const auto check = [&](Expr fits) { state.check(fits, ErrorKind::Overflow, error); };
  check(descends ? ir::difference_fits(start, stop) : ir::difference_fits(stop, start));
  if (descends) check(ir::difference_fits(zero, step));
  const bool goes_either_way = descends && step->range.high >= 0;
  if (goes_either_way) check(ir::difference_fits(stop, start));
  if (!ir::reach_of(step).is_small()) {
    check(ir::difference_fits(distance, state.pool().integer(1)));
  } else if (goes_either_way) {
    check(ir::sum_fits(ir::greatest(distance, -distance), ir::greatest(step, -step) - 1));
  } else {
    check(ir::sum_fits(distance, (descends ? -step : step) - 1));
  }
}

Expr wrap_index(Expr index, Expr size) {
  return ir::choice(is_negative(index), index + size, index);
}

Expr clamp_index(Expr index, Expr size) { return ir::greatest(ir::least(index, size - 1), 0); }

Message axis_text(const std::string& name, int axis, Expr size) {
  return Message("axis " + std::to_string(axis) + " of " + name + " with size ") + size;
}

void check_indices(State& state, const Value& indices, Expr size, const Message& where) {
  const std::vector<ir::Axis>& axes = indices.data().view.axes;
  const Expr index = axes.empty() ? integer_of(state, indices)
                                  : ir::cast(element(indices, position_of(axes)), DType::Int64);
  state.check(ir::in_range(wrap_index(index, size), size), ErrorKind::Index,
              Message("index ") + index + " is out of bounds for " + where, axes);
  if (axes.empty()) return;
  // An empty axis has nothing to clamp an index to.
  const Expr zero = state.pool().integer(0);
  const Expr count = integer_of(state, indices.size());
  state.check(ir::either(ir::below(zero, size), ir::same(count, zero)), ErrorKind::Index,
              "every index is out of bounds for " + where);
}

Value narrow(const Value& x, int axis, const Run& run) {
  Extents extents = extents_of(x);
  std::vector<Expr> strides = x.data().view.strides;
  extents[axis] = run.length;
  strides[axis] = strides[axis] * run.step;
  return remap(x, extents, strides, [&](Position at) {
    at[axis] = run.start + at[axis] * run.step;
    return at;
  });
}

}  // namespace tilestitch::builder
