// Reading and writing through subscripts.
#include <algorithm>

#include "builder/blocks.h"
#include "builder/broadcast.h"
#include "builder/complex.h"
#include "builder/promotion.h"
#include "builder/selection.h"
#include "builder/slices.h"
#include "builder/ufuncs.h"

namespace tilestitch {

using namespace builder;

namespace {

void begin_store(State& state, const Value& x) {
  if (!x.is_array()) state.fail(ErrorKind::Type, "a scalar cannot be written to");
  if (!x.data().view.writable) {
    state.fail(ErrorKind::Value, name_or(x, "the target") +
                                     " is read-only, as a broadcast, a diagonal or a window is");
  }
  ++state.stores;
}

/// A stored value may have extra leading axes of length 1.
Value fitted(State& state, const Value& value, const Extents& extents, const Message& target) {
  Value result = value;
  while (result.ndim() > std::ssize(extents)) {
    state.require(ir::same(extents_of(result).front(), state.pool().integer(1)), ErrorKind::Value,
                  "shapes cannot be broadcast: " + describe(value, "the value") + " but " + target);
    std::vector<std::optional<int>> rest;
    for (int axis = 1; axis < result.ndim(); ++axis) rest.emplace_back(axis);
    result = rearrange(result, rest);
  }
  require_broadcast_to(state, result, extents, target);
  return scalar_if_possible(result);
}

/// Whether `value` is a temporary that a store into `x` cannot change.
bool is_apart(const Value& value, const Value& x) {
  using enum ir::Buffer::Storage;
  const ir::Buffer* source = whole_buffer(value);
  const ir::Buffer* target = x.data().view.buffer;
  return source != nullptr && source != target && source->storage == Temporary &&
         target->storage != Slot;
}

/// The value for each selected element, as a scalar or in memory that a store into `x` leaves
/// alone.
Value snapshot(const Value& value, const Value& x, const Extents& extents, DType dtype,
               const Message& target) {
  State& state = state_of({x});
  check_fits(state, value, dtype);
  Value source = fitted(state, value, extents, target);
  if (!source.is_array() || is_apart(source, x)) return source;
  return tabulate(state, extents, [&](const Position& at) {
    return broadcast_element(state, source, extents, at, dtype);
  });
}

/// NumPy stores its own scalars in signed integers by way of Python numbers, so they must fit.
Value as_stored(State& state, const Value& value, DType dtype) {
  const bool narrows = is_signed(dtype) && promote(value.dtype(), dtype) != dtype;
  return narrows && value.kind() == Value::Kind::Scalar ? item(adopt(state, value)) : value;
}

Message describe_selection(const Value& x, const Selection& selection) {
  return "the selection of " + name_or(x, "the array") + " is " + shape_text(selection.extents());
}

bool is_same_view(const Value& a, const Value& b) {
  const View& x = a.data().view;
  const View& y = b.data().view;
  return a.dtype() == b.dtype() && x.buffer == y.buffer && x.axes == y.axes && x.index == y.index;
}

/// Gives `store` each part of `x` and the same part of the value, which no store can change.
void store_parts(const Value& x, const Value& value,
                 const std::function<void(const Value&, const Value&)>& store) {
  const Parts from = parts_of(adopt(state_of({x}), value));
  const Value im = from.im.is_array() ? copy(from.im) : from.im;
  store(parts_of(x).re, from.re);
  store(parts_of(x).im, im);
}

/// What of a complex value goes into a real array.
Value real_to_store(State& state, const Value& value, DType dtype) {
  return is_complex(value) ? astype(adopt(state, value), dtype) : value;
}

/// `update_at` in a loop, for what cannot be done to each part alone.
void update_in_turn(Ufunc ufunc, const Value& x, const std::vector<Index>& items,
                    const Value& value) {
  const Value chosen = subscript(reshape(arange(context_of(x), 0, x.size()), x.shape()), items);
  const Value places = ravel(copy(chosen));
  const Value operands = ravel(copy(broadcast_to(adopt(state_of({x}), value), chosen.shape())));
  const Value work = ravel(copy(x));
  for_each(places.size(), [&](const Value& i) {
    assign(work, {places(i)}, call(ufunc, {work(places(i)), operands(i)}));
  });
  assign(x, reshape(work, x.shape()));
}

/// `x[mask] = scalar` needs no list of positions.
bool assign_where(State& state, const Value& x, const std::vector<Index>& items,
                  const Value& value) {
  const Value* mask = items.size() == 1 ? std::get_if<Value>(&items.front()) : nullptr;
  if (mask == nullptr || mask->dtype() != DType::Bool || mask->ndim() == 0 ||
      mask->ndim() > x.ndim() || value.ndim() > 0) {
    return false;
  }
  const Extents extents = extents_of(x);
  const Extents lengths = extents_of(*mask);
  for (int axis = 0; axis < mask->ndim(); ++axis) {
    state.require(ir::same(lengths[axis], extents[axis]), ErrorKind::Index,
                  describe(*mask, "the boolean index") + " but " + describe(x, "the array"));
  }
  check_fits(state, value, x.dtype());
  const Expr stored = ir::cast(scalar_of(state, value), x.dtype());
  assign(x, tabulate(state, extents, [&](const Position& at) {
           const Expr chosen = element(*mask, {at.begin(), at.begin() + mask->ndim()});
           return ir::apply(ir::Op::Where, {chosen, stored, element(x, at)});
         }));
  return true;
}

}  // namespace

Value subscript(const Value& x, const std::vector<Index>& items) {
  const Selection selection(x, items);
  if (selection.has_arrays()) return selection.gather();
  const auto is_ellipsis = [](const Index& item) { return std::holds_alternative<Ellipsis>(item); };
  return std::ranges::any_of(items, is_ellipsis) ? selection.view()
                                                 : scalar_if_possible(selection.view());
}

void assign(const Value& x, const Value& value) {
  State& state = state_of({x, value});
  begin_store(state, x);
  if (is_same_view(x, value)) return;
  if (is_complex(x)) {
    return store_parts(x, value, [](const Value& part, const Value& from) { assign(part, from); });
  }
  if (is_complex(value)) return assign(x, real_to_store(state, value, x.dtype()));
  const Extents extents = extents_of(x);
  const Value source = snapshot(value, x, extents, x.dtype(), describe(x, "the target"));
  fill(x, [&](const Position& at) {
    return broadcast_element(state, source, extents, at, x.dtype());
  });
}

void assign(const Value& x, const std::vector<Index>& items, const Value& value) {
  State& state = state_of({x, value});
  begin_store(state, x);
  if (is_complex(x)) {
    return store_parts(x, value,
                       [&](const Value& part, const Value& from) { assign(part, items, from); });
  }
  if (is_complex(value)) return assign(x, items, real_to_store(state, value, x.dtype()));
  if (assign_where(state, x, items, value)) return;
  const Selection selection(x, items);
  if (!selection.has_arrays()) return assign(selection.view(), as_stored(state, value, x.dtype()));
  const Extents& extents = selection.extents();
  const Value source = snapshot(value, x, extents, x.dtype(), describe_selection(x, selection));
  selection.scatter([&](const Position& at, Expr) {
    return broadcast_element(state, source, extents, at, x.dtype());
  });
}

void assign_result(const Value& out, const Value& result) {
  State& state = state_of({out, result});
  require_same_kind(state, result.dtype(), out.dtype(), "storing in " + name_or(out, "the output"));
  if (result.ndim() > out.ndim()) {
    state.fail(ErrorKind::Value,
               describe(result, "the result") + " but " + describe(out, "the output"));
  }
  assign(out, result);
}

void update_at(Ufunc ufunc, const Value& x, const std::vector<Index>& items, const Value& value) {
  State& state = state_of({x, value});
  begin_store(state, x);
  if (is_complex(x) && (ufunc == Ufunc::Add || ufunc == Ufunc::Subtract)) {
    return store_parts(x, value, [&](const Value& part, const Value& from) {
      update_at(ufunc, part, items, from);
    });
  }
  if (is_complex(x) || is_complex(value)) return update_in_turn(ufunc, x, items, value);
  const Selection selection(x, items);
  const Extents& extents = selection.extents();
  // Here NumPy makes an array of a Python number first, so it is not weak.
  const Value operand =
      is_weak(value) ? make_scalar(state, scalar_of(state, value), value.dtype()) : value;
  const std::vector<DType> dtypes = operand_dtypes(state, ufunc, {x, operand}, std::nullopt);
  const Value source =
      snapshot(operand, x, extents, dtypes.back(), describe_selection(x, selection));
  selection.scatter([&](const Position& at, Expr old) {
    const Expr given = broadcast_element(state, source, extents, at, dtypes.back());
    return ir::cast(apply_ufunc(ufunc, {ir::cast(old, dtypes.front()), given}), x.dtype());
  });
}

Value take(const Value& x, const Value& indices, std::optional<int> axis) {
  State& state = state_of({x, indices});
  const auto [source, taken] = along(state, x, axis);
  if (is_inexact(indices.dtype())) state.fail(ErrorKind::Type, "take: indices must be integers");
  Value positions = adopt(state, indices);
  if (positions.dtype() == DType::Bool) positions = astype(positions, DType::Int64);
  std::vector<Index> items(taken, Slice{});
  items.emplace_back(positions);
  const Value result = subscript(source, items);
  if (!result.is_array()) return result;
  return positions.is_array() ? ordered(result, c_order(result.ndim())) : copy(result);
}

Value take_along_axis(const Value& x, const Value& indices, std::optional<int> axis) {
  State& state = state_of({x, indices});
  if (is_complex(x))
    return by_parts(x, [&](const Value& part) { return take_along_axis(part, indices, axis); });
  const Along line = along(state, x, axis);
  const Value& source = line.array;
  const int taken = line.axis;
  if (!is_integer(indices.dtype())) {
    state.fail(ErrorKind::Index, "take_along_axis: indices must be integers");
  }
  const Message shapes = "take_along_axis: " + describe(source, "the array") + " but " +
                         describe(indices, "the index array");
  if (indices.ndim() != source.ndim()) state.fail(ErrorKind::Value, shapes);
  Extents others = extents_of(source);
  const Expr size = std::exchange(others[taken], state.pool().integer(1));
  const Extents extents = broadcast(state, others, extents_of(indices), shapes, ErrorKind::Index);
  check_indices(state, indices, size, axis_text(name_or(x, "the array"), taken, size));
  return tabulate(state, extents, [&](const Position& at) {
    Position from = broadcast_position(state, others, extents, at);
    const Expr index = broadcast_element(state, indices, extents, at, DType::Int64);
    from[taken] = clamp_index(wrap_index(index, size), size);
    return element(source, from);
  });
}

Value flatnonzero(const Value& x) {
  State& state = state_of({x});
  const Value chosen = along(state, astype(x, DType::Bool), std::nullopt).array;
  const Value ends = cumsum(chosen);
  const Expr count = ir::extent(integer_of(state, sum(chosen)));
  Value positions = make_array(state, state.allocate(DType::Int64, {count}));
  const std::vector<ir::Axis>& axes = chosen.data().view.axes;
  const Position at = position_of(axes);
  const Expr slot = element(ends, at) - 1;
  state.append(ir::Compute{
      .kind = ir::Compute::Kind::Scatter,
      .axes = axes,
      .target = load_of(positions, {slot}),
      .operands = {at.front(), ir::both(element(chosen, at), ir::in_range(slot, count))}});
  return positions;
}

std::vector<Value> nonzero(const Value& x) {
  State& state = state_of({x});
  if (x.ndim() == 0) state.fail(ErrorKind::Value, "nonzero needs at least one axis");
  const Value flat = flatnonzero(x);
  if (x.ndim() == 1) return {flat};
  std::vector<Value> positions;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    positions.push_back(tabulate(state, extents_of(flat), [&](const Position& at) {
      return unravel(element(flat, at), extents_of(x))[axis];
    }));
  }
  return positions;
}

}  // namespace tilestitch
