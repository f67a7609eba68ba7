#include "builder/selection.h"

#include "builder/broadcast.h"
#include "builder/complex.h"
#include "builder/python_ints.h"
#include "builder/slices.h"
#include "tilestitch/ops.h"

namespace tilestitch::builder {
namespace {

int axes_taken(const Index& item) {
  if (const auto* value = std::get_if<Value>(&item)) {
    return value->dtype() == DType::Bool ? value->ndim() : 1;
  }
  return std::holds_alternative<Slice>(item) ? 1 : 0;
}

/// How many axes an ellipsis stands for.
int axes_left(const State& state, const Value& x, const std::vector<Index>& items) {
  int taken = 0;
  int ellipses = 0;
  for (const Index& item : items) {
    taken += axes_taken(item);
    ellipses += std::holds_alternative<Ellipsis>(item) ? 1 : 0;
  }
  if (ellipses > 1) state.fail(ErrorKind::Index, "an index can only have a single ellipsis");
  if (taken > x.ndim()) {
    state.fail(ErrorKind::Index, "too many indices: " + describe(x, "the array") + ", but " +
                                     std::to_string(taken) + " axes were indexed");
  }
  return x.ndim() - taken;
}

}  // namespace

/// How far the items have got.
struct Selection::Cursor {
  std::string name;
  int axis = 0;         ///< Of the view so far.
  int source_axis = 0;  ///< Of the array that is indexed.
  /// Integers count as index arrays here. If other items lie between them, their axes come first.
  std::optional<int> first_array_axis;
  bool interrupted = false;
  bool separated = false;

  void advance(int count) {
    axis += count;
    source_axis += count;
  }
  Message where(Expr size) const { return axis_text(name, source_axis, size); }
};

Selection::Selection(const Value& x, const std::vector<Index>& items)
    : state_(state_of({x})), view_(as_array(state_, x)) {
  const int skipped = axes_left(state_, x, items);
  Cursor cursor{name_or(x, "the array")};
  for (const Index& item : items) {
    if (const auto* index = std::get_if<Value>(&item)) {
      apply(for_bounds_check(*index), cursor);
      continue;
    }
    cursor.interrupted = cursor.first_array_axis.has_value();
    if (const auto* slice = std::get_if<Slice>(&item)) {
      const Run run = resolve_slice(state_, *slice, extents_of(view_)[cursor.axis]);
      view_ = narrow(view_, cursor.axis, run);
      cursor.advance(1);
    } else if (std::holds_alternative<NewAxis>(item)) {
      view_ = expand_dims(view_, {cursor.axis++});
    } else {
      cursor.advance(skipped);
    }
  }
  place_arrays(cursor);
}

void Selection::apply(const Value& index, Cursor& cursor) {
  state_of({view_, index});
  if (is_inexact(index.dtype())) {
    state_.fail(ErrorKind::Index, "an index must be an integer or a boolean mask, but " +
                                      name_or(index, "this one") + " is " +
                                      std::string(name_of(index.dtype())));
  }
  cursor.separated = cursor.separated || cursor.interrupted;
  cursor.first_array_axis = cursor.first_array_axis.value_or(cursor.axis);
  if (index.dtype() == DType::Bool) return apply_mask(index, cursor);

  const Expr size = extents_of(view_)[cursor.axis];
  check_indices(state_, index, size, cursor.where(size));
  if (index.is_array()) {
    arrays_.push_back({index, cursor.axis});
    return cursor.advance(1);
  }
  const Expr at = integer_of(state_, index);
  const Expr one = state_.pool().integer(1);
  view_ = squeeze(narrow(view_, cursor.axis, {wrap_index(at, size), one, one}), {{cursor.axis}});
  ++cursor.source_axis;
}

void Selection::apply_mask(const Value& mask, Cursor& cursor) {
  if (mask.ndim() == 0) {
    // A single bool selects from a new axis of length 1.
    view_ = expand_dims(view_, {cursor.axis});
    const Value adopted = adopt(state_, mask);
    arrays_.push_back({flatnonzero(adopted), cursor.axis++});
    return;
  }
  const Extents lengths = extents_of(mask);
  const Value flat = flatnonzero(mask);
  const Expr points = ir::product(state_.pool(), lengths);
  for (int i = 0; i < mask.ndim(); ++i) {
    const Expr size = extents_of(view_)[cursor.axis];
    state_.require(
        ir::same(lengths[i], size), ErrorKind::Index,
        describe(mask, "the boolean index") + ", which does not match " + cursor.where(size));
    // The clamp matters only if another thread changes the mask while it is read.
    const Value positions = tabulate(state_, extents_of(flat), [&](const Position& at) {
      return unravel(clamp_index(element(flat, at), points), lengths)[i];
    });
    arrays_.push_back({positions, cursor.axis, true});
    cursor.advance(1);
  }
}

void Selection::place_arrays(const Cursor& cursor) {
  extents_ = extents_of(view_);
  if (arrays_.empty()) return;
  std::vector<Value> indices;
  for (const IndexArray& array : arrays_) {
    extents_.erase(extents_.begin() + (array.axis - std::ssize(indices)));
    indices.push_back(array.indices);
  }
  array_extents_ = broadcast(state_, indices, "index arrays", ErrorKind::Index);
  array_axis_ = cursor.separated ? 0 : cursor.first_array_axis.value_or(0);
  extents_.insert(extents_.begin() + array_axis_, array_extents_.begin(), array_extents_.end());
}

Position Selection::source_of(const Position& at, const std::vector<IndexArray>& arrays) const {
  const auto begin = at.begin() + array_axis_;
  const auto end = begin + std::ssize(array_extents_);
  Position source(at.begin(), begin);
  source.insert(source.end(), end, at.end());
  for (const auto& [indices, axis, in_range] : arrays) {
    const Expr index =
        broadcast_element(state_, indices, array_extents_, Position(begin, end), DType::Int64);
    source.insert(source.begin() + axis,
                  in_range ? index : wrap_index(index, extents_of(view_)[axis]));
  }
  return source;
}

// NumPy puts the axes of the index arrays outermost, wherever they stand in the shape.
AxisOrder Selection::gathered_order() const {
  const int count = static_cast<int>(array_extents_.size());
  std::vector<Value> indices;
  std::vector<bool> indexed(view_.ndim());
  for (const IndexArray& array : arrays_) {
    indices.push_back(array.indices);
    indexed[array.axis] = true;
  }
  AxisOrder order = order_like(indices, count);
  for (int& axis : order.axes) axis += array_axis_;
  const AxisOrder rest = without_axes(order_like({view_}, view_.ndim()), indexed);
  for (const int axis : rest.axes) order.axes.push_back(axis < array_axis_ ? axis : axis + count);
  if (rest.axes.size() > 1) {
    order.is_known &= rest.is_known;
    order.guesses.insert(rest.guesses.begin(), rest.guesses.end());
  }
  return order;
}

Selection Selection::of(const Value& part) const {
  Selection same = *this;
  same.view_ = part;
  return same;
}

Value Selection::gather() const {
  if (is_complex(view_))
    return by_parts(view_, [&](const Value& part) { return of(part).gather(); });
  const Value result = tabulate_or_scalar(state_, extents_, [&](const Position& at) {
    Position source = source_of(at, arrays_);
    for (const auto& [indices, axis, in_range] : arrays_) {
      if (!in_range) source[axis] = clamp_index(source[axis], extents_of(view_)[axis]);
    }
    return element(view_, source);
  });
  return result.ndim() > 1 ? ordered(result, gathered_order()) : result;
}

void Selection::scatter(const std::function<Expr(const Position&, Expr)>& formula) const {
  // The indices may lie in the memory that is written.
  std::vector<IndexArray> arrays = arrays_;
  for (IndexArray& array : arrays) array.indices = copy(array.indices);

  const std::vector<ir::Axis> axes = axes_over(extents_);
  const Position at = position_of(axes);
  const Position source = source_of(at, arrays);
  Expr guard = state_.pool().boolean(true);
  for (const auto& [indices, axis, in_range] : arrays) {
    if (!in_range) guard = ir::both(guard, ir::in_range(source[axis], extents_of(view_)[axis]));
  }
  const Expr target = load_of(view_, source);
  const Expr value = reinterpret(formula(at, element(view_, source)), target->dtype);
  state_.append(ir::Compute{.kind = ir::Compute::Kind::Scatter,
                            .axes = axes,
                            .target = target,
                            .operands = {value, guard}});
}

}  // namespace tilestitch::builder
