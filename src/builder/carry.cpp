#include "builder/carry.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "builder/complex.h"
#include "tilestitch/ops.h"

namespace tilestitch::builder {
namespace {

constexpr ScalarType kPythonInt{DType::Int64, Value::Kind::Weak};

const void* declared_by(const ir::Stmt& statement) {
  if (const auto* let = statement.as<ir::Let>()) return let->var;
  if (const auto* allocate = statement.as<ir::Allocate>()) return allocate->buffer;
  return nullptr;
}

std::vector<Value> present(const Flow::Variable& variable) {
  std::vector<Value> values;
  for (const std::optional<Value>& value : variable.values) {
    if (value) values.push_back(*value);
  }
  return values;
}

std::optional<Value> in_pairs(const std::optional<Value>& value) {
  return value ? std::optional(as_pairs(*value)) : std::nullopt;
}

Message type_text(const Value& value) {
  const std::string dtype(name_of(value.dtype()));
  if (!value.is_array()) return "a scalar of " + dtype;
  Message text = dtype + "[";
  const char* separator = "";
  for (const Expr length : extents_of(value)) {
    text = text + std::exchange(separator, ", ") + length;
  }
  return text + "]";
}

Message mismatch(const std::string& name, const Value& a, const Value& b) {
  return name + " is " + type_text(a) + " on one path and " + type_text(b) +
         " on another; a carried array keeps its dtype and rank, and lengths that come from the "
         "arguments. Give it its final dtype and shape before the loop or branch, and write into "
         "it.";
}

/// A value that is not a whole buffer reaches its slot as a new, dense one.
Layout layout_in_slot(const std::optional<Value>& value) {
  const ir::Buffer* buffer = value ? whole_buffer(*value) : nullptr;
  if (buffer == nullptr) return {};
  return {.dense = buffer->layout.dense, .unit_axis = buffer->layout.unit_axis};
}

Layout common_layout(const Layout& a, const Layout& b, int rank) {
  if (a == b || rank == 0) return a;
  const auto unit_axis = [&](const Layout& layout) {
    return layout.dense ? std::optional(rank - 1) : layout.unit_axis;
  };
  return {.dense = false, .unit_axis = unit_axis(a) == unit_axis(b) ? unit_axis(a) : std::nullopt};
}

/// The length, and all that operations have matched with it, directly or not.
ir::ExprSet matched_with(const State& state, Expr length) {
  ir::ExprSet found{length};
  for (std::vector pending{length}; !pending.empty();) {
    const auto others = state.compared_lengths.find(pending.back());
    pending.pop_back();
    if (others == state.compared_lengths.end()) continue;
    for (const Expr other : others->second) {
      if (found.insert(other).second) pending.push_back(other);
    }
  }
  return found;
}

/// Whether a slot must carry its length to hold both, as after `x = x[x > 0]`. That costs fusion,
/// so it is not done for lengths that broadcasting has matched (`h = h + y`), or that both come
/// from the arguments' shapes (`h = w @ h`): those are only checked.
bool may_differ(const State& state, Expr a, Expr b) {
  if (const auto is_same = ir::same(a, b).constant()) return *is_same == 0;
  const auto is_given = [](Expr length) {
    return length.constant() ||
           (length->var != nullptr && length->var->kind == ir::Var::Kind::Size);
  };
  const ir::ExprSet like_a = matched_with(state, a);
  return !like_a.contains(b) && !(std::ranges::any_of(like_a, is_given) &&
                                  std::ranges::any_of(matched_with(state, b), is_given));
}

/// A strided argument brings its own strides to a slot, and those are NumPy's.
AxisOrder order_in_slot(const std::vector<Value>& values) {
  std::optional<AxisOrder> order;
  for (const Value& value : values) {
    const ir::Buffer* whole = whole_buffer(value);
    const AxisOrder own = whole != nullptr ? value.data().state->numpy_orders.of(whole)
                                           : order_like({value}, value.ndim());
    order = common_order(order.value_or(own), own);
  }
  return order.value();
}

/// A length is null where it depends on the path.
std::vector<Expr> slot_shape(State& state, const Flow::Variable& variable, const Ended& ended,
                             Carrier::Shaped shaped) {
  const std::vector<Value> values = present(variable);
  std::vector<Expr> shape(values.front().ndim());
  for (const Value& value : values) {
    const std::vector<Expr> lengths = extents_of(value);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      // A path may give the constant that a run-time length equals there, as in `if n == 0`.
      const bool improves = !shape[axis] || (shaped == Carrier::Shaped::LikeMostGeneral &&
                                             shape[axis].constant() && !lengths[axis].constant());
      if (improves && !ended.affects(lengths[axis])) shape[axis] = lengths[axis];
    }
  }
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const auto differs = [&](const Value& value) {
      const Expr length = extents_of(value)[axis];
      return variable.any_shape ? !ir::same(length, shape[axis]).is(1)
                                : may_differ(state, shape[axis], length);
    };
    if (shape[axis] && std::ranges::any_of(values, differs)) shape[axis] = Expr();
  }
  return shape;
}

}  // namespace

void Ended::add(std::span<const ir::Stmt> statements) {
  for (const ir::Stmt& statement : statements) declarations_.insert(declared_by(statement));
}

void Ended::remove(std::span<const ir::Stmt> statements) {
  for (const ir::Stmt& statement : statements) declarations_.erase(declared_by(statement));
}

bool Ended::affects(Expr e) const {
  return std::ranges::any_of(e->vars,
                             [&](const ir::Var* var) { return declarations_.contains(var); });
}

bool Ended::affects(const Value& value) const {
  const ValueData& data = value.data();
  if (!value.is_array()) {
    const auto is_affected = [&](const Doubt& doubt) {
      return affects(doubt.holds) || affects(doubt.good_bits);
    };
    if (data.imaginary && affects(data.imaginary)) return true;
    return data.scalar && (affects(data.scalar) || std::ranges::any_of(data.doubts, is_affected));
  }
  const auto affected = [&](Expr e) { return affects(e); };
  return declarations_.contains(data.view.buffer) ||
         std::ranges::any_of(data.view.index, affected) ||
         std::ranges::any_of(extents_of(value), affected);
}

bool identical(const Value& a, const Value& b) {
  if (a.kind() != b.kind() || a.dtype() != b.dtype()) return false;
  if (!a.is_array()) {
    const std::optional<Scalar> first = a.constant();
    const std::optional<Scalar> second = b.constant();
    if (first && second) {
      return first->integer == second->integer &&
             std::bit_cast<i64>(first->imag) == std::bit_cast<i64>(second->imag);
    }
    return !first && !second && a.data().scalar == b.data().scalar &&
           a.data().imaginary == b.data().imaginary;
  }
  const View& x = a.data().view;
  const View& y = b.data().view;
  return x.buffer == y.buffer && x.axes == y.axes && x.index == y.index && x.writable == y.writable;
}

bool is_settled(const Flow::Variable& variable, const Ended& ended) {
  const std::vector<Value> values = present(variable);
  const auto is_first = [&](const Value& value) { return identical(value, values.front()); };
  return !variable.changes && std::ranges::all_of(values, is_first) &&
         !ended.affects(values.front());
}

std::optional<ScalarType> scalar_type(State& state, const Flow::Variable& variable) {
  const std::vector<Value> values = present(variable);
  const bool arrays = std::ranges::all_of(values, &Value::is_array);
  const Value& first = values.front();
  for (const Value& value : values) {
    if (value.ndim() != first.ndim() || (arrays && value.dtype() != first.dtype())) {
      state.fail(ErrorKind::Compile, mismatch(variable.name, first, value));
    }
  }
  if (arrays) return std::nullopt;
  const bool weak = std::ranges::all_of(
      values, [](const Value& value) { return value.kind() == Value::Kind::Weak; });
  return ScalarType{result_type(values), weak ? Value::Kind::Weak : Value::Kind::Scalar};
}

Value convert(State& state, const Value& value, ScalarType type) {
  if (is_complex(type.dtype)) {
    const Value number = astype(scalar_if_possible(adopt(state, value)), type.dtype);
    return type.kind == Value::Kind::Weak ? item(number) : number;
  }
  // A cast to a narrow integer checks that a Python int fits. An int32 has room for any.
  const bool narrows = value.dtype() != type.dtype && held_as(type.dtype) != DType::Int64;
  const Value adopted = Context(state.shared_from_this()).adopt(value);
  const Expr number = scalar_of(state, narrows ? astype(adopted, type.dtype) : adopted);
  return make_scalar(state, number, type.dtype, type.kind);
}

Carrier::Carrier(State& state, Flow::Variable variable, const Ended& ended, Shaped shaped)
    : name_(variable.name), scalar_(scalar_type(state, variable)) {
  if (scalar_) {
    buffer_ = state.pool().temporary(name_, held_as(part_of(scalar_->dtype)), {});
    if (is_complex(scalar_->dtype)) imaginary_ = state.allocate(buffer_->dtype, {});
    if (*scalar_ == kPythonInt) flag_ = CarriedInts::declare(state);
  } else {
    holds_pairs_ = is_complex(present(variable).front());
    for (std::optional<Value>& value : variable.values) value = in_pairs(value);
    std::vector<Expr> shape = slot_shape(state, variable, ended, shaped);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis]) continue;
      // Nothing binds this variable: the slot only hands its buffer on, in `read`.
      shape[axis] = state.pool().local("length", DType::Int64, state.pool().integer(0))->expr;
      lengths_[axis] = state.allocate(DType::Int64, {});
    }
    Layout layout = layout_in_slot(variable.values.front());
    for (const std::optional<Value>& value : variable.values) {
      layout = common_layout(layout, layout_in_slot(value), static_cast<int>(shape.size()));
    }
    buffer_ = state.pool().add_buffer({.storage = ir::Buffer::Storage::Slot,
                                       .name = name_,
                                       .dtype = present(variable).front().dtype(),
                                       .shape = std::move(shape),
                                       .layout = layout});
    state.numpy_orders.set(buffer_, order_in_slot(present(variable)));
  }
  state.append(ir::Allocate{buffer_});
}

Value Carrier::array_in(State& state, const ir::Buffer* slot) const {
  return holds_pairs_ ? from_pairs(make_array(state, slot)) : make_array(state, slot);
}

bool Carrier::suits(State& state, const std::optional<Value>& given) const {
  const Value example = scalar_ ? convert(state, false, *scalar_) : array_in(state, buffer_);
  if (scalar_type(state, {name_, {example, given}}) != scalar_) return false;
  const Value held = as_pairs(example);
  const std::optional<Value> value = in_pairs(given);
  for (std::size_t axis = 0; value && axis < buffer_->shape.size(); ++axis) {
    if (!lengths_.contains(axis) &&
        may_differ(state, buffer_->shape[axis], extents_of(*value)[axis])) {
      return false;
    }
  }
  if (!scalar_ && value && order_in_slot({held, *value}) != state.numpy_orders.of(buffer_)) {
    return false;
  }
  return scalar_ ||
         common_layout(buffer_->layout, layout_in_slot(value), held.ndim()) == buffer_->layout;
}

Value Carrier::read(State& state) const {
  if (!lengths_.empty()) {
    ir::Buffer shaped = *buffer_;
    for (const auto& [axis, length] : lengths_) {
      shaped.shape[axis] = ir::extent(state.let(state.pool().load(length, {})));
    }
    const ir::Buffer* slot = state.pool().add_buffer(std::move(shaped));
    state.numpy_orders.set(slot, state.numpy_orders.of(buffer_));
    state.append(ir::Allocate{slot});
    state.append(ir::Rebind{{slot}, {buffer_}});
    return array_in(state, slot).named(name_);
  }
  if (!scalar_) return array_in(state, buffer_).named(name_);
  if (imaginary_ != nullptr) {
    const auto part = [&](const ir::Buffer* cell) {
      return make_scalar(state, state.pool().load(cell, {}), cell->dtype, scalar_->kind);
    };
    return complex_of({part(buffer_), part(imaginary_)}).named(name_);
  }
  const Expr number = state.let(state.pool().load(buffer_, {}));
  const Value scalar = make_scalar(state, number, scalar_->dtype, scalar_->kind).named(name_);
  return flag_ != nullptr ? with_doubts(scalar, state.carried_ints.read(state, flag_)) : scalar;
}

void Carrier::store(State& state, std::span<const std::optional<Carrier>> carriers,
                    const Flow::Values& values) {
  ir::Rebind rebind;
  for (std::size_t i = 0; i < carriers.size(); ++i) {
    const std::optional<Carrier>& carrier = carriers[i];
    if (!carrier) continue;
    if (carrier->scalar_) {
      carrier->store_scalar(state, values[i]);
    } else if (const ir::Buffer* source = carrier->source_for_slot(state, in_pairs(values[i]));
               source != carrier->buffer_) {
      rebind.slots.push_back(carrier->buffer_);
      rebind.sources.push_back(source);
    }
  }
  if (!rebind.slots.empty()) state.append(std::move(rebind));
}

void Carrier::store_scalar(State& state, const std::optional<Value>& value) const {
  Value stored = value.value_or(false);
  if (flag_ != nullptr) {
    state.carried_ints.store(state, flag_, stored.data().doubts);
    stored = with_doubts(stored, {});
  }
  const Value number = convert(state, stored, *scalar_);
  const auto put = [&](const ir::Buffer* cell, Expr part) {
    state.append(ir::Compute{.target = state.pool().load(cell, {}), .operands = {part}});
  };
  put(buffer_, number.data().scalar);
  if (imaginary_ != nullptr) put(imaginary_, number.data().imaginary);
}

const ir::Buffer* Carrier::source_for_slot(State& state, const std::optional<Value>& value) const {
  std::vector<Expr> lengths = value ? extents_of(*value) : buffer_->shape;
  for (const auto& [axis, length] : lengths_) {
    if (!value) lengths[axis] = state.pool().integer(0);
    state.append(ir::Compute{.target = state.pool().load(length, {}), .operands = {lengths[axis]}});
  }
  if (!value) return state.allocate(buffer_->dtype, lengths);
  for (std::size_t axis = 0; axis < lengths.size(); ++axis) {
    if (lengths_.contains(axis)) continue;
    const Expr is_kept = ir::same(lengths[axis], buffer_->shape[axis]);
    const Message changed = lengths_.empty() ? mismatch(name_, make_array(state, buffer_), *value)
                                             : name_ + " must have the same length along axis " +
                                                   std::to_string(axis) + " on every path";
    state.check(is_kept, ErrorKind::Value, changed);
  }
  if (const ir::Buffer* whole = whole_buffer(*value)) return whole;
  const ir::Buffer* copied = whole_buffer(copy(*value));
  state.assume_copy(value->data().view.buffer, copied,
                    "carrying the view " + name_ + " through a loop or branch");
  return copied;
}

}  // namespace tilestitch::builder
