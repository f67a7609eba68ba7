#include "builder/numpy_order.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "builder/complex.h"
#include "builder/elements.h"
#include "tilestitch/ops.h"

namespace tilestitch::builder {
namespace {

/// For strides that are known only at run time: Fortran's order or C's, with the unit axis last.
AxisOrder guessed_order(const ir::Buffer* buffer) {
  const int rank = static_cast<int>(buffer->shape.size());
  const std::optional<int> unit = buffer->layout.unit_axis;
  AxisOrder order = c_order(rank);
  if (unit == 0) std::ranges::reverse(order.axes);
  std::stable_partition(order.axes.begin(), order.axes.end(),
                        [&](int axis) { return axis != unit; });
  if (rank < 2 || (rank == 2 && unit == 1)) return order;
  // A slot's strides may have changed by the time that they would be checked.
  order.is_known = buffer->storage == ir::Buffer::Storage::Argument;
  if (order.is_known) order.guesses.insert(buffer);
  return order;
}

Expr guess_holds(ir::Pool& pool, const ir::Buffer* argument) {
  const std::vector<int> axes = guessed_order(argument).axes;
  const auto size = [&](int axis) {
    return ir::greatest(pool.stride(argument, axis), -pool.stride(argument, axis));
  };
  const auto is_short = [&](int axis) {
    return ir::at_most(argument->shape[axis], pool.integer(1));
  };
  Expr holds = pool.boolean(true);
  for (auto outer = axes.begin(); outer != axes.end(); ++outer) {
    for (auto inner = outer + 1; inner != axes.end(); ++inner) {
      // NumPy keeps C's order, unless the later axis has the longer stride, and neither has none.
      const auto [first, second] = std::minmax(*outer, *inner);
      const Expr swaps =
          ir::both(ir::below(pool.integer(0), size(first)), ir::below(size(first), size(second)));
      const Expr is_right = *outer == first ? ir::negation(swaps) : swaps;
      holds = ir::both(holds, ir::either(is_right, ir::either(is_short(first), is_short(second))));
    }
  }
  return holds;
}

/// A stand-in for the size of a step in an index, good enough to compare two of one axis.
double typical_size(Expr step) {
  const std::vector<Expr>& args = step->args;
  switch (step->op) {
    case ir::Op::Const: return std::abs(static_cast<double>(step->value.integer));
    case ir::Op::Product: return typical_size(args[0]) * typical_size(args[1]);
    case ir::Op::Quotient: return args[0].constant() ? 0 : 2;
    case ir::Op::Modulo: return typical_size(args[0]);
    case ir::Op::Choice: return std::max(typical_size(args[1]), typical_size(args[2]));
    case ir::Op::Sum: {
      double total = std::abs(static_cast<double>(step->value.integer));
      for (std::size_t i = 0; i < args.size(); ++i) {
        total += std::abs(static_cast<double>(step->factors[i])) * typical_size(args[i]);
      }
      return total;
    }
    default: return 2;
  }
}

/// Numbers that are in the order of the strides of `x`; 0 where an axis is broadcast.
std::vector<double> typical_strides(const Value& x, const AxisOrder& of_buffer) {
  constexpr double kTypicalLength = 0x1p40;
  const View& view = x.data().view;
  ir::Pool& pool = x.data().state->pool();
  const Position origin(x.ndim(), pool.integer(0));
  std::vector<double> strides(x.ndim());
  for (int axis = 0; axis < x.ndim(); ++axis) {
    const ir::Var* var = view.axes[axis].var;
    if (view.axes[axis].extent->range.high <= 1) continue;
    for (const int own : of_buffer.axes) {
      strides[axis] *= kTypicalLength;
      std::optional<Expr> step = ir::slope(view.index[own], var);
      if (!step) {
        Position next = origin;
        next[axis] = pool.integer(1);
        step = load_of(x, next)->args[own] - load_of(x, origin)->args[own];
      }
      strides[axis] += typical_size(*step);
    }
  }
  return strides;
}

/// Whether `axis` goes inside `other`: only if every operand that moves along both says so. Nothing
/// if none does.
std::optional<bool> goes_inside(const std::vector<std::vector<double>>& operands, int axis,
                                int other) {
  std::optional<bool> inside;
  for (const std::vector<double>& strides : operands) {
    if (strides[axis] == 0 || strides[other] == 0) continue;
    inside = inside.value_or(true) && strides[axis] < strides[other];
  }
  return inside;
}

void use_true_buffers(ir::Stmt& stmt, const ViewNames& views) {
  const auto resolve = [&](const ir::Buffer*& buffer) {
    while (buffer != nullptr && views.contains(buffer)) buffer = views.at(buffer);
  };
  const auto renamed = [&](Expr node) {
    const ir::Buffer* buffer = node->buffer;
    resolve(buffer);
    if (buffer == node->buffer) return node;
    return node->op == ir::Op::Load
               ? node->pool->load(buffer, node->args)
               : node->pool->stride(buffer, static_cast<int>(node->value.integer));
  };
  ir::for_each_expr(stmt, [&](Expr& e) {
    if (e) e = ir::transform(e, renamed);
  });
  if (auto* rebind = stmt.as<ir::Rebind>()) std::ranges::for_each(rebind->sources, resolve);
  if (auto* exchange = stmt.as<ir::Exchange>()) std::ranges::for_each(exchange->buffers, resolve);
  if (auto* task = stmt.as<ir::Task>()) {
    for (ir::Task::Argument& argument : task->arguments) resolve(argument.buffer);
    for (ir::Access& access : task->accesses) resolve(access.buffer);
  }
  if (auto* result = stmt.as<ir::Return>()) {
    for (ir::Output& output : result->outputs) resolve(output.buffer);
  }
}

}  // namespace

AxisOrder c_order(int rank) {
  AxisOrder order{std::vector<int>(rank)};
  std::iota(order.axes.begin(), order.axes.end(), 0);
  return order;
}

AxisOrder order_like(const std::vector<Value>& operands, int rank) {
  AxisOrder order = c_order(rank);
  std::vector<std::vector<double>> strides;
  for (const Value& x : operands) {
    if (x.ndim() < 2 || x.ndim() > rank) continue;
    const ir::Buffer* buffer = x.data().view.buffer;
    const AxisOrder own =
        buffer->layout.dense ? x.data().state->numpy_orders.of(buffer) : guessed_order(buffer);
    order.is_known &= own.is_known && x.data().state->numpy_orders.of(buffer).is_known;
    order.guesses.insert(own.guesses.begin(), own.guesses.end());
    std::vector<double>& padded = strides.emplace_back(typical_strides(x, own));
    padded.insert(padded.begin(), rank - x.ndim(), 0);
  }
  // From the innermost outwards, each axis moves in for as long as no operand objects.
  for (int from = rank - 2; from >= 0; --from) {
    int to = from;
    for (int other = from + 1; other < rank; ++other) {
      const std::optional<bool> inside = goes_inside(strides, order.axes[from], order.axes[other]);
      if (inside == false) break;
      if (inside) to = other;
    }
    const auto moved = order.axes.begin() + from;
    std::rotate(moved, moved + 1, order.axes.begin() + to + 1);
  }
  return order;
}

AxisOrder fortran_order_or_c(const Value& x) {
  AxisOrder order = order_like({x}, x.ndim());
  const ir::Buffer* base = x.data().view.buffer;
  ir::Pool& pool = x.data().state->pool();
  Expr is_packed = pool.boolean(std::ranges::is_sorted(order.axes, std::greater<>()));
  if (is_packed.is(1) &&
      (!base->layout.dense || ir::product(pool, base->shape) != ir::product(pool, extents_of(x)))) {
    const std::optional<std::vector<Expr>> strides = numpy_strides(x);
    Expr size = pool.integer(is_complex(x) ? 2 : 1);
    for (int axis = 0; strides && axis < x.ndim(); ++axis) {
      const Expr length = extents_of(x)[axis];
      is_packed = ir::both(is_packed, ir::either(ir::same(length, pool.integer(1)),
                                                 ir::same((*strides)[axis], size)));
      size = size * length;
    }
    order.is_known &= strides && is_packed.constant();
  }
  if (is_packed.is(0)) std::ranges::sort(order.axes);
  return order;
}

AxisOrder without_axes(AxisOrder order, const std::vector<bool>& dropped) {
  std::erase_if(order.axes, [&](int axis) { return dropped[axis]; });
  for (int& axis : order.axes) {
    axis = static_cast<int>(std::count(dropped.begin(), dropped.begin() + axis, false));
  }
  return order;
}

AxisOrder common_order(AxisOrder a, const AxisOrder& b) {
  a.is_known &= b.is_known && a.axes == b.axes;
  a.guesses.insert(b.guesses.begin(), b.guesses.end());
  return a;
}

Value ordered(const Value& result, AxisOrder order) {
  if (result.ndim() > 1) {
    if (is_complex(result)) order.axes.push_back(result.ndim());
    result.data().state->numpy_orders.set(result.data().view.buffer, std::move(order));
  }
  return result;
}

Value ordered_like(const Value& result, const std::vector<Value>& operands) {
  return result.ndim() > 1 ? ordered(result, order_like(operands, result.ndim())) : result;
}

std::optional<std::vector<Expr>> numpy_strides(const Value& x) {
  const View& view = x.data().view;
  State& state = *x.data().state;
  const AxisOrder order = state.numpy_orders.of(view.buffer);
  if (!order.is_known) return std::nullopt;
  if (std::ranges::is_sorted(order.axes)) return view.strides;
  Extents shape;
  Position index;
  for (const int axis : order.axes) {
    shape.push_back(view.buffer->shape[axis]);
    index.push_back(view.index[axis]);
  }
  const ir::Buffer* twin = state.pool().temporary("", view.buffer->dtype, shape);
  const Expr offset = ir::offset_of(state.pool().load(twin, index));
  std::vector<Expr> strides;
  for (const ir::Axis& axis : view.axes) {
    const std::optional<Expr> stride = ir::slope(offset, axis.var);
    if (!stride) return std::nullopt;
    strides.push_back(*stride);
  }
  return strides;
}

AxisOrder NumpyOrders::of(const ir::Buffer* buffer) const {
  const auto found = orders_.find(buffer);
  return found != orders_.end() ? found->second : c_order(static_cast<int>(buffer->shape.size()));
}

void NumpyOrders::set(const ir::Buffer* buffer, AxisOrder order) {
  orders_.erase(buffer);
  if (order != of(buffer)) orders_[buffer] = std::move(order);
}

Value NumpyOrders::rely_on(State& state, const Value& x, bool is_view) {
  const ir::Buffer* source = x.data().view.buffer;
  const AxisOrder order = of(source);
  Value result = is_view ? x : copy(x);
  if (order.guesses.empty()) return result;
  if (is_view) {
    // As a slot, it is taken to overlap whatever it may.
    ir::Buffer twin = *source;
    twin.storage = ir::Buffer::Storage::Slot;
    View view = x.data().view;
    view.buffer = state.pool().add_buffer(std::move(twin));
    views_[view.buffer] = source;
    set(view.buffer, order);
    state.append(ir::Allocate{view.buffer});
    result = make_view(state, std::move(view), x.dtype(), x.name());
  }
  const Expr is_unwritten = state.pool().local("", DType::Bool)->expr;
  reliances_.push_back({is_unwritten, {source, result.data().view.buffer}});
  for (const ir::Buffer* argument : order.guesses) {
    state.check(ir::either(is_unwritten, guess_holds(state.pool(), argument)), ErrorKind::Value,
                "whether NumPy would give a view of " + name_or(x, "this array") +
                    " depends on the unusual strides of " + argument->name +
                    ", and a write could show it. Call .copy() on either first.");
  }
  return result;
}

void NumpyOrders::finish(ir::Block& body) const {
  if (reliances_.empty()) return;
  ir::ExprMap<Expr> decided;
  for (const auto& [is_unwritten, sides] : reliances_) {
    decided[is_unwritten] = is_unwritten->pool->boolean(!telling_write(sides, body, views_));
  }
  ir::for_each_block(body, [&](ir::Block& block, bool /*in_kernel*/) {
    std::erase_if(block, [&](const ir::Stmt& stmt) {
      const auto* allocate = stmt.as<ir::Allocate>();
      return allocate != nullptr && views_.contains(allocate->buffer);
    });
    for (ir::Stmt& stmt : block) {
      if (!views_.empty()) use_true_buffers(stmt, views_);
      auto* check = stmt.as<ir::Check>();
      if (check != nullptr) check->condition = ir::substitute(check->condition, decided);
    }
  });
}

}  // namespace tilestitch::builder
