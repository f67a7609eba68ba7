// New arrays.
#include <algorithm>

#include "builder/broadcast.h"
#include "builder/complex.h"
#include "builder/promotion.h"
#include "builder/slices.h"
#include "ir/overflow.h"
#include "tilestitch/ops.h"

namespace tilestitch {

using namespace builder;

namespace {

Value float_range(const Context& context, const Value& start, const Value& stop, const Value& step,
                  DType dtype) {
  State& state = context.state();
  const Value count = call_math(Ufunc::Ceil, {to_float(stop - start) / to_float(step)});
  // NumPy stores the first two values, and continues with their difference.
  const DType working = arithmetic_dtype(dtype);
  const Value first = astype(astype(start, dtype), working);
  const Value delta = astype(astype(start + step, dtype), working) - first;
  const Value steps = tabulate(state, checked_shape(state, {greater_of(count, 0)}),
                               [&](const Position& at) { return ir::cast(at[0], working); });
  return astype(first + steps * delta, dtype);
}

/// NumPy makes arrays of the Python numbers in a list of arrays.
std::vector<Value> as_arrays(const std::vector<Value>& values, const std::string& what) {
  if (values.empty()) throw Error(ErrorKind::Value, what + " needs at least one array");
  State& state = state_of(values);
  std::vector<Value> arrays;
  for (const Value& value : values) arrays.push_back(as_array(state, value));
  return arrays;
}

std::vector<Value> with_rank_at_least(std::vector<Value> arrays, int rank) {
  for (Value& array : arrays) {
    while (array.ndim() < rank) array = expand_dims(array, {0});
  }
  return arrays;
}

Extents joined_extents(State& state, const std::vector<Value>& parts, int axis) {
  Extents extents = extents_of(parts.front());
  for (std::size_t i = 1; i < parts.size(); ++i) {
    const Message error = "cannot join along axis " + std::to_string(axis) + ": " +
                          describe(parts.front(), "array 0") + " but " +
                          describe(parts[i], "array " + std::to_string(i));
    const Extents own = extents_of(parts[i]);
    if (own.size() != extents.size()) state.fail(ErrorKind::Value, error);
    for (int k = 0; k < std::ssize(own); ++k) {
      if (k == axis) check_size(state, ir::sum_fits(extents[k], own[k]));
      extents[k] = k == axis ? ir::extent(extents[k] + own[k])
                             : equal_length(state, extents[k], own[k], error);
    }
  }
  return extents;
}

/// Of two arrays of one shape, which share no memory.
void fill_from(const Value& target, const Value& source) {
  if (!is_complex(target)) {
    return fill(target,
                [&](const Position& at) { return ir::cast(element(source, at), target.dtype()); });
  }
  const Parts from = parts_of(in_dtype(source, target.dtype()));
  fill_from(parts_of(target).re, from.re);
  fill_from(parts_of(target).im, from.im);
}

/// Clamped, so that an index can be added to it.
Expr diagonal_offset(State& state, const Value& k) {
  const Expr offset = integer_of(state, k);
  return ir::reach_of(offset).is_small() ? offset : ir::least(offset, i64{1} << 62);
}

/// Checks a shape that has been computed.
void check_shape(State& state, const Extents& extents) {
  Shape shape;
  for (const Expr length : extents) shape.push_back(make_weak(state, length));
  checked_shape(state, shape);
}

Value triangle(const Value& x, const Value& k, bool lower) {
  State& state = state_of({x, k});
  if (x.ndim() == 0) state.fail(ErrorKind::Type, "tril and triu need an array");
  if (is_complex(x))
    return by_parts(x, [&](const Value& part) { return triangle(part, k, lower); });
  const Value matrix = x.ndim() == 1 ? broadcast_to(x, {x.shape(0), x.shape(0)}) : x;
  const Expr offset = diagonal_offset(state, k);
  return tabulate(state, extents_of(matrix), [&](const Position& at) {
    const Expr diagonal = at[at.size() - 2] + offset;
    const Expr kept = lower ? ir::at_most(at.back(), diagonal) : ir::at_most(diagonal, at.back());
    return ir::apply(ir::Op::Where,
                     {kept, element(matrix, at), number(state.pool(), 0, x.dtype())});
  });
}

/// The index inside an axis that stands for one outside it.
Expr padded_index(PadMode mode, Expr index, Expr size) {
  if (mode == PadMode::Edge) return clamp_index(index, size);
  if (mode == PadMode::Wrap) return ir::modulo(index, size);
  const bool repeats_edge = mode == PadMode::Symmetric;
  const Expr period = ir::greatest(repeats_edge ? size * 2 : size * 2 - 2, 1);
  const Expr phase = ir::modulo(index, period);
  return ir::least(phase, period - phase - (repeats_edge ? 1 : 0));
}

}  // namespace

Value empty(const Context& context, const Shape& shape, DType dtype) {
  State& state = context.state();
  return new_array(state, dtype, checked_shape(state, shape));
}

Value zeros(const Context& context, const Shape& shape, DType dtype) {
  return full(context, shape, 0, dtype);
}

Value ones(const Context& context, const Shape& shape, DType dtype) {
  return full(context, shape, 1, dtype);
}

Value full(const Context& context, const Shape& shape, const Value& fill,
           std::optional<DType> dtype) {
  Value result = empty(context, shape, dtype.value_or(fill.dtype()));
  assign(result, fill);
  return result;
}

Value arange(const Context& context, const Value& start, const Value& stop, const Value& step,
             std::optional<DType> dtype) {
  State& state = context.state();
  if (dtype && is_complex(*dtype)) return astype(arange(context, start, stop, step), *dtype);
  DType natural = DType::Int64;
  for (const Value& bound : {start, stop, step}) natural = promote(natural, bound.dtype());
  if (is_float(natural) || is_float(dtype.value_or(natural))) {
    return float_range(context, context.adopt(start), context.adopt(stop), context.adopt(step),
                       dtype.value_or(natural));
  }
  const Expr first = integer_of(state, start);
  const Expr delta = integer_of(state, step);
  state.require(ir::negation(ir::same(delta, state.pool().integer(0))), ErrorKind::ZeroDivision,
                "arange: the step is zero");
  const Expr end = integer_of(state, stop);
  check_range_length(state, first, end, delta);
  const Expr count = range_length(first, end, delta);
  check_shape(state, {count});
  return tabulate(state, {count}, [&](const Position& at) {
    return ir::cast(first + at[0] * delta, dtype.value_or(natural));
  });
}

Value linspace(const Context& context, const Value& start, const Value& stop, const Value& count,
               bool endpoint, std::optional<DType> dtype) {
  State& state = context.state();
  if (start.ndim() > 0 || stop.ndim() > 0) {
    state.fail(ErrorKind::Compile, "linspace: start and stop must be scalars");
  }
  const Value length = make_weak(state, checked_extents(state, {count}).front());
  const DType working = result_type({start, stop, 1.0});
  const Value first = astype(context.adopt(start), working);
  const Value last = astype(context.adopt(stop), working);
  const Value steps = arange(context, 0, length);
  const Value intervals = greater_of(endpoint ? length - 1 : length, 1);
  Value result = astype(steps, working) * ((last - first) / intervals) + first;
  if (endpoint) result = where(steps == intervals, last, result);
  if (!dtype) return result;
  return astype(is_integer(*dtype) ? floor(result) : result, *dtype);
}

Value eye(const Context& context, const Value& rows, const Value& columns, const Value& k,
          DType dtype) {
  State& state = context.state();
  if (is_complex(dtype)) return astype(eye(context, rows, columns, k, part_of(dtype)), dtype);
  const Expr offset = diagonal_offset(state, k);
  return tabulate(state, checked_shape(state, {rows, columns}), [&](const Position& at) {
    return ir::cast(ir::same(at[0] + offset, at[1]), dtype);
  });
}

Value copy(const Value& x) {
  if (!x.is_array()) return as_array(state_of({x}), x);
  return ordered(astype(x, x.dtype()), c_order(x.ndim()));
}

Value concatenate(const std::vector<Value>& arrays, std::optional<int> axis) {
  std::vector<Value> parts = as_arrays(arrays, "concatenate");
  State& state = state_of(parts);
  if (!axis) {
    for (Value& part : parts) part = along(state, part, std::nullopt).array;
  }
  const int joined = normal_axis(state, axis.value_or(0), parts.front().ndim());
  const DType dtype = result_type(parts);
  Value result = new_array(state, dtype, joined_extents(state, parts, joined));
  Expr start = state.pool().integer(0);
  for (const Value& part : parts) {
    const Expr length = extents_of(part)[joined];
    fill_from(narrow(result, joined, {start, state.pool().integer(1), length}), part);
    start = start + length;
  }
  return ordered_like(result, parts);
}

Value stack(const std::vector<Value>& arrays, int axis) {
  std::vector<Value> parts = as_arrays(arrays, "stack");
  for (Value& part : parts) part = expand_dims(part, {axis});
  return concatenate(parts, axis);
}

Value hstack(const std::vector<Value>& arrays) {
  const std::vector<Value> parts = with_rank_at_least(as_arrays(arrays, "hstack"), 1);
  return concatenate(parts, parts.front().ndim() == 1 ? 0 : 1);
}

Value vstack(const std::vector<Value>& arrays) {
  return concatenate(with_rank_at_least(as_arrays(arrays, "vstack"), 2));
}

Value repeat(const Value& x, const Value& repeats, std::optional<int> axis) {
  State& state = state_of({x, repeats});
  if (repeats.ndim() > 0) state.fail(ErrorKind::Compile, "repeat: the count must be a scalar");
  if (is_complex(x))
    return by_parts(x, [&](const Value& part) { return repeat(part, repeats, axis); });
  const Along line = along(state, x, axis);
  const Expr count = checked_extents(state, {repeats}).front();
  Extents extents = extents_of(line.array);
  check_size(state, ir::product_fits(extents[line.axis], count));
  extents[line.axis] = ir::extent(extents[line.axis] * count);
  check_shape(state, extents);
  return tabulate(state, extents, [&](Position at) {
    at[line.axis] = ir::quotient(at[line.axis], count);
    return element(line.array, at);
  });
}

Value tril(const Value& x, const Value& k) { return triangle(x, k, true); }
Value triu(const Value& x, const Value& k) { return triangle(x, k, false); }

Value pad(const Value& x, const std::vector<std::pair<Value, Value>>& widths, PadMode mode,
          const Value& fill) {
  State& state = state_of({x, fill});
  if (widths.size() != 1 && std::ssize(widths) != x.ndim()) {
    state.fail(ErrorKind::Value, "pad needs one pair of widths, or one for each axis");
  }
  const Value array = as_array(state, x);
  if (is_complex(x)) {
    const Parts border = parts_of(fill);
    const Parts padded{pad(parts_of(array).re, widths, mode, border.re),
                       pad(parts_of(array).im, widths, mode, border.im)};
    return ordered(complex_of(padded), fortran_order_or_c(array));
  }
  const Extents own = extents_of(array);
  const Expr zero = state.pool().integer(0);
  Extents before, extents;
  for (std::size_t axis = 0; axis < own.size(); ++axis) {
    const auto& [first, second] = widths[std::min(axis, widths.size() - 1)];
    const Extents width = checked_extents(state, {first, second});
    before.push_back(width[0]);
    check_size(state, ir::sum_fits(width[0], own[axis]));
    check_size(state, ir::sum_fits(width[0] + own[axis], width[1]));
    extents.push_back(ir::extent(width[0] + own[axis] + width[1]));
    if (mode == PadMode::Constant) continue;
    state.require(ir::either(ir::below(zero, own[axis]), ir::same(extents[axis], zero)),
                  ErrorKind::Value, "pad: can't extend empty axis " + std::to_string(axis));
  }
  check_shape(state, extents);
  const AxisOrder order = fortran_order_or_c(array);
  if (mode != PadMode::Constant) {
    const Value result = tabulate(state, extents, [&](Position at) {
      for (std::size_t axis = 0; axis < own.size(); ++axis) {
        at[axis] = padded_index(mode, at[axis] - before[axis], own[axis]);
      }
      return element(array, at);
    });
    return ordered(result, order);
  }
  const Expr border = ir::cast(scalar_of(state, fill), x.dtype());
  Value result = tabulate(state, extents, [&](const Position&) { return border; });
  Value inside = result;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    inside = narrow(inside, axis, {before[axis], state.pool().integer(1), own[axis]});
  }
  assign(inside, array);
  return ordered(result, order);
}

}  // namespace tilestitch
