#include "ir/expr.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <utility>

#include "ir/index.h"
#include "ir/overflow.h"
#include "ir/range.h"
#include "tilestitch/errors.h"

namespace tilestitch::ir {
namespace {

i64 word_of(const Scalar& value) {
  return is_float(value.dtype) ? std::bit_cast<i64>(value.real) : value.integer;
}

std::size_t hash_of(const Node& node) {
  std::size_t hash = static_cast<std::size_t>(node.op) * 16 + static_cast<std::size_t>(node.dtype);
  const auto mix = [&](auto part) {
    hash = (std::rotl(hash, 23) ^ static_cast<std::size_t>(part)) * 0x9e3779b97f4a7c15;
  };
  for (Expr arg : node.args) mix(arg->id);
  for (i64 factor : node.factors) mix(factor);
  mix(word_of(node.value));
  if (node.var) mix(node.var->id);
  if (node.buffer) mix(node.buffer->id);
  return hash;
}

bool equal(const Node& a, const Node& b) {
  return a.op == b.op && a.dtype == b.dtype && a.args == b.args && a.factors == b.factors &&
         word_of(a.value) == word_of(b.value) && a.var == b.var && a.buffer == b.buffer;
}

bool made_earlier(const Var* a, const Var* b) { return a->id < b->id; }

Expr element_op(Op op, DType dtype, std::vector<Expr> operands) {
  Pool& pool = *operands[0]->pool;
  if (!std::ranges::all_of(operands, [](Expr e) { return e->op == Op::Const; })) {
    return pool.intern({.op = op, .dtype = dtype, .args = std::move(operands)});
  }
  std::vector<Scalar> values;
  values.reserve(operands.size());
  for (Expr operand : operands) values.push_back(operand->value);
  return pool.constant(evaluate(op, dtype, values));
}

std::optional<Expr> fold_logic(Op op, const std::vector<Expr>& operands) {
  const Expr a = operands[0];
  if (op == Op::Invert && a->op == Op::Invert) return a->args[0];
  if (op == Op::Invert && a->op == Op::AtMost) return below(a->args[1], a->args[0]);
  if (op == Op::Where) {
    if (a.constant() || operands[1] == operands[2]) return operands[a.is(0) ? 2 : 1];
    // Python's `a and b`, and `a or b`.
    if (operands[2] == a) return both(a, operands[1]);
    if (operands[1] == a) return either(a, operands[2]);
  } else if (op == Op::And || op == Op::Or) {
    const Expr b = operands[1];
    const i64 neutral = op == Op::And ? 1 : 0;
    if (a == b || b.is(neutral) || a.is(1 - neutral)) return a;
    if (a.is(neutral) || b.is(1 - neutral)) return b;
  }
  return std::nullopt;
}

/// Whether every value of `from` is also a value of `to`.
bool holds(DType to, DType from) {
  if (from == DType::Bool) return true;
  if (is_float(from) != is_float(to) || (is_signed(from) && !is_signed(to))) return false;
  return size_of(to) > size_of(from);
}

Expr with_index_args(Expr e, const std::vector<Expr>& args) {
  if (e->op != Op::Sum) return index_operation(e->op, args);
  Expr sum = e->pool->integer(e->value.integer);
  for (std::size_t i = 0; i < args.size(); ++i) sum = sum + args[i] * e->factors[i];
  return sum;
}

/// Rebuilds `e` from `change` of its operands, unless `done` already holds its replacement.
Expr rebuild(Expr e, ExprMap<Expr>& done, const std::function<Expr(Expr)>& change) {
  if (const auto found = done.find(e); found != done.end()) return found->second;
  std::vector<Expr> args;
  args.reserve(e->args.size());
  for (Expr arg : e->args) args.push_back(rebuild(arg, done, change));
  const Expr result = change(with_args(e, std::move(args)));
  done.emplace(e, result);
  return result;
}

}  // namespace

bool Expr::operator<(const Expr& other) const { return node_->id < other->id; }

std::optional<i64> Expr::constant() const {
  if (node_->op != Op::Const || is_float(node_->dtype)) return std::nullopt;
  return node_->value.integer;
}

Expr Axis::index() const { return extent->range.high <= 1 ? extent->pool->integer(0) : var->expr; }

Expr Pool::constant(Scalar value) {
  return intern({.op = Op::Const, .dtype = value.dtype, .value = value});
}

const Var* Pool::add_var(Var description, DType dtype) {
  Var& var = vars_.emplace_back(std::move(description));
  var.id = static_cast<int>(vars_.size()) - 1;
  var.expr = intern({.op = Op::Var, .dtype = dtype, .var = &var});
  return &var;
}

const Var* Pool::local(std::string name, DType dtype, Expr low, Expr high) {
  return add_var({.name = std::move(name), .low = low, .high = high}, dtype);
}

Axis Pool::axis(int position, Expr extent) {
  // Arithmetic folds a variable whose bounds meet, and the extent must agree with the axis's bound.
  extent = (extent - 1) + 1;
  const Var*& var = axes_[{position, extent}];
  if (!var) {
    var = add_var({.kind = Var::Kind::Axis,
                   .name = "i",
                   .axis = position,
                   .low = integer(0),
                   .high = extent - 1},
                  DType::Int64);
  }
  return {var, extent};
}

Buffer* Pool::add_buffer(Buffer description) {
  Buffer& buffer = buffers_.emplace_back(std::move(description));
  buffer.id = static_cast<int>(buffers_.size()) - 1;
  return &buffer;
}

Buffer* Pool::temporary(std::string name, DType dtype, std::vector<Expr> shape) {
  return add_buffer({.name = std::move(name), .dtype = dtype, .shape = std::move(shape)});
}

Expr Pool::load(const Buffer* buffer, std::vector<Expr> index) {
  return intern(
      {.op = Op::Load, .dtype = buffer->dtype, .args = std::move(index), .buffer = buffer});
}

Expr Pool::stride(const Buffer* buffer, int axis) {
  if (buffer->layout.dense) return product(*this, std::span(buffer->shape).subspan(axis + 1));
  if (buffer->layout.unit_axis == axis) return integer(1);
  return intern({.op = Op::Stride, .value = Scalar::of_integer(axis), .buffer = buffer});
}

Expr Pool::intern(Node node) {
  const std::size_t hash = hash_of(node);
  for (auto [it, end] = by_hash_.equal_range(hash); it != end; ++it) {
    if (equal(*it->second, node)) return Expr(it->second);
  }
  node.pool = this;
  node.range = range_of(node);
  node.has_load = node.op == Op::Load;
  if (node.var) node.vars = {node.var};
  for (Expr arg : node.args) {
    node.has_load |= arg->has_load;
    std::vector<const Var*> merged;
    std::ranges::set_union(node.vars, arg->vars, std::back_inserter(merged), made_earlier);
    node.vars = std::move(merged);
  }
  node.id = static_cast<int>(nodes_.size());
  const Node* stored = &nodes_.emplace_back(std::move(node));
  by_hash_.emplace(hash, stored);
  return Expr(stored);
}

Expr apply(Op op, std::vector<Expr> operands) {
  const DType dtype = operands.back()->dtype;
  if (std::ssize(operands) != info(op).operands ||
      operands[op == Op::Where ? 1 : 0]->dtype != dtype) {
    throw InternalError("wrong operands for " + std::string(info(op).name));
  }
  if (operands[0]->dtype == DType::Bool) {
    if (const auto folded = fold_logic(op, operands)) return *folded;
  }
  return element_op(op, is_comparison(op) ? DType::Bool : dtype, std::move(operands));
}

Expr cast(Expr e, DType dtype) {
  if (e->dtype == dtype) return e;
  if (e->op == Op::Cast && holds(e->dtype, e->args[0]->dtype) &&
      (dtype == e->args[0]->dtype || !is_float(e->dtype))) {
    return cast(e->args[0], dtype);
  }
  return element_op(Op::Cast, dtype, {e});
}

Expr bitcast(Expr e, DType dtype) {
  return e->dtype == dtype ? e : element_op(Op::Bitcast, dtype, {e});
}

Expr index_operation(Op op, const std::vector<Expr>& args) {
  switch (op) {
    case Op::Product: return args[0] * args[1];
    case Op::Quotient: return quotient(args[0], args[1]);
    case Op::Modulo: return modulo(args[0], args[1]);
    case Op::Least: return least(args[0], args[1]);
    case Op::Greatest: return greatest(args[0], args[1]);
    case Op::Extent: return extent(args[0]);
    case Op::Choice: return choice(args[0], args[1], args[2]);
    case Op::AtMost: return at_most(args[0], args[1]);
    case Op::Same: return same(args[0], args[1]);
    case Op::SumFits: return sum_fits(args[0], args[1]);
    case Op::ProductFits: return product_fits(args[0], args[1]);
    case Op::InRange: return in_range(args[0], args[1]);
    default: throw InternalError("not an index operation");
  }
}

Expr with_args(Expr e, std::vector<Expr> args) {
  if (args == e->args) return e;
  if (e->op == Op::Load) return e->pool->load(e->buffer, std::move(args));
  if (e->op == Op::Cast) return cast(args[0], e->dtype);
  if (e->op == Op::Bitcast) return bitcast(args[0], e->dtype);
  return is_index_op(e->op) ? with_index_args(e, args) : apply(e->op, std::move(args));
}

Expr substitute(Expr e, const ExprMap<Expr>& replacements) {
  ExprMap<Expr> done = replacements;
  return rebuild(e, done, [](Expr node) { return node; });
}

Expr transform(Expr e, const std::function<Expr(Expr)>& change) {
  ExprMap<Expr> done;
  return rebuild(e, done, change);
}

void for_each_node(Expr e, const std::function<void(Expr)>& visit) {
  ExprSet seen;
  const auto walk = [&](const auto& self, Expr node) -> void {
    if (!seen.insert(node).second) return;
    for (Expr arg : node->args) self(self, arg);
    visit(node);
  };
  walk(walk, e);
}

std::vector<Expr> loads_in(Expr e) {
  std::vector<Expr> loads;
  if (!e->has_load) return loads;
  for_each_node(e, [&](Expr node) {
    if (node->op == Op::Load) loads.push_back(node);
  });
  return loads;
}

int cost_of(Expr e) {
  int cost = 0;
  for_each_node(e, [&](Expr node) { cost += info(node->op).cost; });
  return cost;
}

bool uses(Expr e, const Var* var) { return std::ranges::binary_search(e->vars, var, made_earlier); }

}  // namespace tilestitch::ir
