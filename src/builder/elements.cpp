#include "builder/elements.h"

#include "builder/front_end.h"

#include <algorithm>

#include "builder/complex.h"
#include "ir/overflow.h"
#include "tilestitch/ops.h"

namespace tilestitch::builder {
namespace {

constexpr const char* kViewOf = "a view of ";

}  // namespace

std::vector<ir::Axis> axes_over(const Extents& extents) {
  std::vector<ir::Axis> axes;
  for (const Expr length : extents) {
    axes.push_back(length->pool->axis(static_cast<int>(axes.size()), length));
  }
  return axes;
}

Position position_of(const std::vector<ir::Axis>& axes) {
  Position position;
  for (const ir::Axis& axis : axes) position.push_back(axis.index());
  return position;
}

Position unravel(Expr flat, const Extents& extents) {
  Position position(extents.size());
  for (std::size_t axis = extents.size(); axis-- > 0;) {
    position[axis] = axis == 0 ? flat : ir::modulo(flat, extents[axis]);
    flat = ir::quotient(flat, extents[axis]);
  }
  return position;
}

Expr number(ir::Pool& pool, double value, DType dtype) {
  return ir::cast(pool.constant(Scalar::of_real(value)), dtype);
}

Extents checked_extents(State& state, const Shape& shape) {
  Extents extents;
  for (const Value& value : shape) {
    const Expr length = integer_of(state, value);
    state.require(ir::at_most(state.pool().integer(0), length), ErrorKind::Value,
                  Message("negative dimensions are not allowed, but one is ") + length);
    extents.push_back(ir::extent(length));
  }
  return extents;
}

Extents checked_shape(State& state, const Shape& shape) {
  Extents extents = checked_extents(state, shape);
  const auto is_from_shapes = [](Expr length) {
    const auto is_size = [](const ir::Var* var) { return var->kind == ir::Var::Kind::Size; };
    return length.constant().value_or(0) < (1 << 20) && std::ranges::all_of(length->vars, is_size);
  };
  const bool is_constant = std::ranges::all_of(extents, [](Expr e) { return e->vars.empty(); });
  if (!is_constant && std::ranges::all_of(extents, is_from_shapes)) return extents;
  // The factor leaves room to round the size up to whole tiles.
  Expr size = state.pool().integer(2);
  for (const Expr length : extents) {
    check_size(state, ir::product_fits(size, length));
    size = size * length;
  }
  return extents;
}

void check_size(State& state, Expr fits) {
  state.require(fits, ErrorKind::Value,
                "the array is too big: it would have 2**62 elements or more");
}

int normal_axis(const State& state, int axis, int rank) {
  if (axis < -rank || axis >= rank) {
    state.fail(ErrorKind::Value, "axis " + std::to_string(axis) +
                                     " is out of bounds for an array of dimension " +
                                     std::to_string(rank));
  }
  return axis < 0 ? axis + rank : axis;
}

std::vector<bool> listed_axes(const State& state, const std::optional<std::vector<int>>& axes,
                              int rank) {
  std::vector<bool> listed(rank, !axes);
  for (const int given : axes.value_or(std::vector<int>())) {
    const int axis = normal_axis(state, given, rank);
    if (listed[axis]) state.fail(ErrorKind::Value, "repeated axis " + std::to_string(axis));
    listed[axis] = true;
  }
  return listed;
}

Value remap(const Value& x, const Extents& extents, std::vector<Expr> strides,
            const std::function<Position(const Position&)>& source) {
  State& state = state_of({x});
  if (std::ssize(extents) > kMaxRank) {
    state.fail(ErrorKind::Value, "an array may have at most " + std::to_string(kMaxRank) + " axes");
  }
  View view = x.data().view;
  view.axes = axes_over(extents);
  view.index = load_of(x, source(position_of(view.axes)))->args;
  view.strides = std::move(strides);
  const bool keeps_name = x.name().empty() || x.name().starts_with(kViewOf);
  return make_view(state, std::move(view), x.dtype(), (keeps_name ? "" : kViewOf) + x.name());
}

Value rearrange(const Value& x, const std::vector<std::optional<int>>& order) {
  ir::Pool& pool = state_of({x}).pool();
  const View& view = x.data().view;
  Extents extents;
  std::vector<Expr> strides;
  for (const std::optional<int> axis : order) {
    extents.push_back(axis ? view.axes[*axis].extent : pool.integer(1));
    strides.push_back(axis ? view.strides[*axis] : pool.integer(0));
  }
  return remap(x, extents, strides, [&](const Position& at) {
    Position source(x.ndim(), pool.integer(0));
    for (std::size_t i = 0; i < order.size(); ++i) {
      if (order[i]) source[*order[i]] = at[i];
    }
    return source;
  });
}

Expr load_of(const Value& array, const Position& position) {
  const View& view = array.data().view;
  ir::ExprMap<Expr> moved;
  for (std::size_t axis = 0; axis < position.size(); ++axis) {
    moved[view.axes[axis].var->expr] = position[axis];
  }
  Position index;
  for (const Expr e : view.index) index.push_back(ir::substitute(e, moved));
  return array.data().state->pool().load(view.buffer, std::move(index));
}

Expr element(const Value& array, const Position& position) {
  require_real(array);
  return reinterpret(load_of(array, position), array.dtype());
}

std::vector<ir::Interval> box_of(const Value& array) {
  const View& view = array.data().view;
  std::unordered_map<const ir::Var*, ir::Interval> ranges;
  for (const ir::Axis& axis : view.axes) ranges[axis.var] = {axis.var->low, axis.var->high};
  std::vector<ir::Interval> box;
  for (const Expr index : view.index) box.push_back(ir::bounds(index, ranges));
  return box;
}

Expr reinterpret(Expr e, DType dtype) {
  if (e->dtype == dtype) return e;
  return e->dtype == DType::Bool || dtype == DType::Bool ? ir::cast(e, dtype)
                                                         : ir::bitcast(e, dtype);
}

Value new_array(State& state, DType dtype, Extents extents) {
  if (!is_complex(dtype)) return make_array(state, state.allocate(dtype, std::move(extents)));
  extents.push_back(state.pool().integer(2));
  return from_pairs(new_array(state, part_of(dtype), std::move(extents)));
}

Value tabulate(State& state, const Extents& extents, const Formula& formula) {
  const Expr value = formula(position_of(axes_over(extents)));
  Value result = new_array(state, value->dtype, extents);
  fill(result, [&](const Position&) { return value; });
  return result;
}

Value tabulate_or_scalar(State& state, const Extents& extents, const Formula& formula) {
  if (!extents.empty()) return tabulate(state, extents, formula);
  const Expr value = formula({});
  return make_scalar(state, value, value->dtype);
}

Value scalar_if_possible(const Value& value) {
  if (!value.is_array() || value.ndim() > 0) return value;
  if (is_complex(value)) return by_parts(value, scalar_if_possible);
  State& state = state_of({value});
  return make_scalar(state, scalar_of(state, value), value.dtype());
}

Value as_array(State& state, const Value& value) {
  if (value.is_array()) return value;
  if (is_complex(value)) return complex_of(parts_of(adopt(state, value)), {}, value.dtype());
  return tabulate(
      state, {}, [&](const Position&) { return ir::cast(scalar_of(state, value), value.dtype()); });
}

void fill(const Value& target, const Formula& formula) {
  const View& view = target.data().view;
  const Position at = position_of(view.axes);
  const Expr value = reinterpret(formula(at), view.buffer->dtype);
  state_of({target}).append(
      ir::Compute{.axes = view.axes, .target = load_of(target, at), .operands = {value}});
}

Value assumed_copy(const Value& array, const std::string& what) {
  if (is_complex(array)) return from_pairs(assumed_copy(as_pairs(array), what));
  Value result = copy(array);
  state_of({array}).assume_copy(array.data().view.buffer, whole_buffer(result), what);
  return result;
}

Value watcher_of(const std::vector<Value>& arrays, const std::string& what) {
  State& state = state_of(arrays);
  Value watcher = as_array(state, adopt(state, 0.0));
  for (const Value& array : arrays) {
    state.forget_loads(array.data().view.buffer);
    state.assume_copy(array.data().view.buffer, whole_buffer(watcher), what);
  }
  return watcher;
}

void forbid_changes(const Value& array, const std::string& what) {
  State& state = state_of({array});
  const Value mark = as_array(state, adopt(state, 0.0));
  state.assume_copy(array.data().view.buffer, whole_buffer(mark), what, true);
}

Value diagonal(const Value& x) {
  const View& view = x.data().view;
  Extents extents = extents_of(x);
  std::vector<Expr> strides = view.strides;
  extents.push_back(ir::extent(ir::least(extents[0], extents[1])));
  strides.push_back(strides[0] + strides[1]);
  extents.erase(extents.begin(), extents.begin() + 2);
  strides.erase(strides.begin(), strides.begin() + 2);
  const Value result = remap(x, extents, strides, [](Position at) {
    const Expr along = at.back();
    at.pop_back();
    at.insert(at.begin(), 2, along);
    return at;
  });
  View read_only = result.data().view;
  read_only.writable = false;
  return make_view(*x.data().state, std::move(read_only), x.dtype(), result.name());
}

// The axes keep the positions that they have in the operand, so that its loads are the same nodes
// as those of the elementwise statements around it.
Value reduce_over(State& state, ir::Op combine, const Extents& extents,
                  const std::vector<bool>& reduced, bool keepdims, const Formula& formula) {
  const std::vector<ir::Axis> axes = axes_over(extents);
  ir::Compute compute{.kind = ir::Compute::Kind::Reduce,
                      .operands = {formula(position_of(axes))},
                      .combine = combine};
  Extents shape;
  Position at;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    (reduced[i] ? compute.inner : compute.axes).push_back(axes[i]);
    if (reduced[i] && !keepdims) continue;
    shape.push_back(reduced[i] ? state.pool().integer(1) : extents[i]);
    at.push_back(reduced[i] ? state.pool().integer(0) : axes[i].index());
  }
  if (compute.inner.empty()) compute.kind = ir::Compute::Kind::Map;
  const ir::Buffer* buffer = state.allocate(compute.operands[0]->dtype, shape);
  compute.target = state.pool().load(buffer, at);
  state.append(std::move(compute));
  return make_array(state, buffer);
}

Value compute_along(State& state, ir::Compute::Kind kind, const Extents& extents, int axis,
                    const Formula& formula, ir::Op combine) {
  std::vector<ir::Axis> axes = axes_over(extents);
  const Position at = position_of(axes);
  const Expr operand = formula(at);
  const ir::Axis inner = axes[axis];
  axes.erase(axes.begin() + axis);
  const DType dtype = kind == ir::Compute::Kind::ArgSort ? DType::Int64 : operand->dtype;
  const ir::Buffer* buffer = state.allocate(dtype, extents);
  state.append(ir::Compute{kind, axes, {inner}, state.pool().load(buffer, at), {operand}, combine});
  return make_array(state, buffer);
}

Along along(State& state, const Value& x, std::optional<int> axis) {
  if (axis && x.ndim() > 0) return {x, normal_axis(state, *axis, x.ndim())};
  if (axis) normal_axis(state, *axis, 1);
  if (x.ndim() == 1) return {x, 0};
  return {reshape(copy(adopt(state, x)), {-1}), 0};
}

}  // namespace tilestitch::builder
