// Views that reorder, add, drop or stretch axes.
#include <algorithm>
#include <numeric>

#include "builder/broadcast.h"
#include "builder/front_end.h"
#include "builder/slices.h"
#include "tilestitch/ops.h"

namespace tilestitch {

using namespace builder;

namespace {

std::vector<int> axes_in_order(const Value& x) {
  std::vector<int> axes(x.ndim());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Value slice_axis(const Value& x, int axis, const Slice& slice) {
  return narrow(x, axis, resolve_slice(state_of({x}), slice, extents_of(x)[axis]));
}

}  // namespace

Value transpose(const Value& x, const std::optional<std::vector<int>>& axes) {
  State& state = state_of({x});
  if (axes && std::ssize(*axes) != x.ndim()) {
    state.fail(ErrorKind::Value, "transpose: axes don't match array: " + describe(x, "it"));
  }
  listed_axes(state, axes, x.ndim());
  std::vector<std::optional<int>> order;
  for (int i = 0; i < x.ndim(); ++i) {
    order.emplace_back(normal_axis(state, axes ? (*axes)[i] : -1 - i, x.ndim()));
  }
  return x.is_array() ? rearrange(x, order) : x;
}

Value swapaxes(const Value& x, int first, int second) {
  const State& state = state_of({x});
  std::vector<int> order = axes_in_order(x);
  std::swap(order[normal_axis(state, first, x.ndim())],
            order[normal_axis(state, second, x.ndim())]);
  return transpose(x, order);
}

Value moveaxis(const Value& x, int source, int destination) {
  const State& state = state_of({x});
  const int moved = normal_axis(state, source, x.ndim());
  std::vector<int> order = axes_in_order(x);
  std::erase(order, moved);
  order.insert(order.begin() + normal_axis(state, destination, x.ndim()), moved);
  return transpose(x, order);
}

Value squeeze(const Value& x, const std::optional<std::vector<int>>& axes) {
  State& state = state_of({x});
  const std::vector<bool> listed = listed_axes(state, axes, x.ndim());
  const Extents extents = extents_of(x);
  std::vector<std::optional<int>> order;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    const Expr is_one = ir::same(extents[axis], state.pool().integer(1));
    if (!axes && !is_one.constant()) {
      state.fail(ErrorKind::Compile,
                 "squeeze: the rank of the result would depend on a length "
                 "that is known only at run time; name the axis");
    }
    if (!listed[axis] || (!axes && is_one.is(0))) {
      order.emplace_back(axis);
    } else if (!is_one.is(1)) {
      state.require(
          is_one, ErrorKind::Value,
          "cannot squeeze axis " + std::to_string(axis) + ": " + describe(x, "the array"));
    }
  }
  return x.is_array() ? rearrange(x, order) : x;
}

Value expand_dims(const Value& x, const std::vector<int>& axes) {
  State& state = state_of({x});
  std::vector<std::optional<int>> order;
  int next = 0;
  for (const bool added : listed_axes(state, axes, x.ndim() + static_cast<int>(axes.size()))) {
    order.push_back(added ? std::nullopt : std::optional(next++));
  }
  return rearrange(as_array(state, x), order);
}

Value broadcast_to(const Value& x, const Shape& shape) {
  std::vector<Value> involved = shape;
  involved.push_back(x);
  State& state = state_of(involved);
  const Value array = as_array(state, x);
  const Extents own = extents_of(array);
  const Extents extents = checked_shape(state, shape);
  require_broadcast_to(state, array, extents, "the requested shape is " + shape_text(extents));
  std::vector<Expr> strides(extents.size() - own.size(), state.pool().integer(0));
  for (std::size_t axis = 0; axis < own.size(); ++axis) {
    const Expr step = broadcast_step(state, own[axis], extents[strides.size()]);
    strides.push_back(array.data().view.strides[axis] * step);
  }
  const Value stretched = remap(array, extents, strides, [&](const Position& at) {
    return broadcast_position(state, own, extents, at);
  });
  View view = stretched.data().view;
  view.writable = false;
  return make_view(state, std::move(view), x.dtype(), stretched.name());
}

Value builder::sliding_windows(const Value& x, int axis, const Value& length) {
  State& state = state_of({x, length});
  const Value array = as_array(state, x);
  axis = normal_axis(state, axis, array.ndim());
  const Expr window = checked_shape(state, {length})[0];
  Extents extents = extents_of(array);
  state.require(ir::at_most(window, extents[axis]), ErrorKind::Value,
                "a window of " + Message(window) + " is longer than " +
                    axis_text(name_or(x, "the array"), axis, extents[axis]));
  extents[axis] = ir::extent(extents[axis] - window + 1);
  extents.push_back(window);
  std::vector<Expr> strides = array.data().view.strides;
  strides.push_back(strides[axis]);
  const Value windows = remap(array, extents, strides, [&](Position at) {
    at[axis] = at[axis] + at.back();
    at.pop_back();
    return at;
  });
  View view = windows.data().view;
  view.writable = false;
  return make_view(state, std::move(view), array.dtype(), windows.name());
}

Value builder::strided_view(const Value& x, const Shape& shape, const std::vector<Value>& strides) {
  State& state = state_of({x});
  ir::Pool& pool = state.pool();
  if (shape.size() != strides.size())
    state.fail(ErrorKind::Value, "as_strided needs a stride for each axis");
  Expr is_dense = pool.boolean(true);
  Expr size = pool.integer(1);
  const i64 unit = is_complex(x.dtype()) ? 2 : 1;
  for (int axis = x.ndim() - 1; axis >= 0; --axis) {
    const Expr length = extents_of(x)[axis];
    is_dense = ir::both(is_dense, ir::either(ir::at_most(length, pool.integer(1)),
                                             ir::same(x.data().view.strides[axis], size * unit)));
    size = size * length;
  }
  state.require(is_dense, ErrorKind::Value, "as_strided is compiled only for a contiguous array");
  const Extents extents = checked_shape(state, shape);
  std::vector<Expr> steps, real_steps;
  Expr last = pool.integer(0);
  const Expr is_empty = ir::same(ir::product(pool, extents), pool.integer(0));
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Expr bytes = integer_of(state, strides[axis]);
    const Expr step = ir::quotient(bytes, pool.integer(size_of(x.dtype())));
    const Expr is_near =
        ir::both(ir::at_most(step, size),
                 ir::at_most(extents[axis],
                             ir::choice(ir::same(step, pool.integer(0)), extents[axis], size)));
    const Expr is_whole =
        ir::both(ir::at_most(pool.integer(0), step), ir::same(step * size_of(x.dtype()), bytes));
    const Expr is_unused = ir::either(is_empty, ir::same(extents[axis], pool.integer(1)));
    state.require(ir::both(is_whole, ir::either(is_unused, is_near)), ErrorKind::Value,
                  "as_strided takes strides that are whole elements, and not negative");
    steps.push_back(ir::extent(step));
    real_steps.push_back(steps.back() * unit);
    last = last + steps.back() * (extents[axis] - 1);
  }
  state.require(ir::either(is_empty, ir::below(last, size)), ErrorKind::Value,
                "as_strided would reach beyond " + name_or(x, "the array"));
  View view = remap(x, extents, real_steps,
                    [&](const Position& at) {
                      Expr flat = pool.integer(0);
                      for (std::size_t axis = 0; axis < at.size(); ++axis)
                        flat = flat + at[axis] * steps[axis];
                      return unravel(flat, extents_of(x));
                    })
                  .data()
                  .view;
  view.writable = false;
  return make_view(state, std::move(view), x.dtype(), x.name());
}

Value flip(const Value& x, const std::optional<std::vector<int>>& axes) {
  const std::vector<bool> listed = listed_axes(state_of({x}), axes, x.ndim());
  Value result = x;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (listed[axis]) result = slice_axis(result, axis, {.step = -1});
  }
  return scalar_if_possible(result);
}

std::vector<Value> split(const Value& x, std::int64_t sections, int axis) {
  State& state = state_of({x});
  axis = normal_axis(state, axis, x.ndim());
  if (sections <= 0) state.fail(ErrorKind::Value, "split: the number of sections must be positive");
  ir::Pool& pool = state.pool();
  const Expr size = extents_of(x)[axis];
  const Expr length = ir::extent(ir::quotient(size, pool.integer(sections)));
  state.require(ir::same(length * sections, size), ErrorKind::Value,
                "split: " + axis_text(name_or(x, "the array"), axis, size) +
                    " has no equal division into " + std::to_string(sections));
  std::vector<Value> parts;
  for (std::int64_t i = 0; i < sections; ++i) {
    parts.push_back(narrow(x, axis, {length * i, pool.integer(1), length}));
  }
  return parts;
}

std::vector<Value> split_at(const Value& x, const std::vector<Value>& positions, int axis) {
  axis = normal_axis(state_of({x}), axis, x.ndim());
  std::vector<Value> parts;
  std::optional<Value> start;
  for (const Value& position : positions) {
    parts.push_back(slice_axis(x, axis, {start, position}));
    start = position;
  }
  parts.push_back(slice_axis(x, axis, {start}));
  return parts;
}

}  // namespace tilestitch
