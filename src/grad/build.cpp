#include "grad/build.h"

#include <algorithm>

#include "grad/grad.h"
#include "program/limits.h"

namespace tilestitch::autodiff {

using namespace ir;

void refuse(const Stmt& stmt, const std::string& what, const std::string& advice) {
  const std::string place = stmt.place.empty() ? "" : stmt.place + ": ";
  throw Error(ErrorKind::Compile, place + "cannot differentiate " + what + "; " + advice);
}

Expr real(Pool& pool, double value, DType dtype) {
  return cast(pool.constant(Scalar::of_real(value)), dtype);
}

Expr added(Expr a, Expr b) {
  if (a && b) return apply(Op::Add, {a, b});
  return a ? a : b;
}

Axes axes_over(Pool& pool, const Exprs& shape) {
  Axes axes;
  for (Expr length : shape) axes.push_back(pool.axis(static_cast<int>(axes.size()), length));
  return axes;
}

Exprs index_of(const Axes& axes) {
  Exprs index;
  for (const Axis& axis : axes) index.push_back(axis.index());
  return index;
}

Expr point_number(Pool& pool, const Axes& axes) {
  Expr number = pool.integer(0);
  for (const Axis& axis : axes) number = number * axis.extent + axis.index();
  return number;
}

Expr point_count(Pool& pool, const Axes& axes) {
  Expr count = pool.integer(1);
  for (const Axis& axis : axes) count = count * axis.extent;
  return count;
}

const Buffer* reservation(Pool& pool, std::string name, DType dtype) {
  return pool.temporary(std::move(name), dtype, {pool.integer(kReservedBytes / size_of(dtype))});
}

Expr new_cell(Writer& writer, std::string name, Expr value) {
  return writer.materialise({}, std::move(name), value);
}

Expr guarded_target(const Compute& compute) {
  if (compute.kind != Compute::Kind::Scatter) return compute.target;
  Pool& pool = *compute.target->pool;
  Exprs index = compute.target->args;
  for (Expr& at : index) at = choice(compute.operands[1], at, pool.integer(0));
  return pool.load(compute.target->buffer, std::move(index));
}

bool is_whole(Expr element, const Axes& axes) {
  Axes left = axes;
  std::erase_if(left, [](const Axis& axis) { return axis.extent.is(1); });
  for (std::size_t dim = 0; dim < element->args.size(); ++dim) {
    const Expr length = element->buffer->shape[dim];
    if (length.is(1)) continue;
    const auto found = std::ranges::find_if(left, [&](const Axis& axis) {
      return axis.extent == length && axis.index() == element->args[dim];
    });
    if (found == left.end()) return false;
    left.erase(found);
  }
  return left.empty();
}

Axes target_axes(const Compute& compute) {
  Axes axes = compute.axes;
  if (compute.kind == Compute::Kind::Reduce || compute.kind == Compute::Kind::Matmul) return axes;
  axes.insert(axes.end(), compute.inner.begin() + (compute.is_fourier() ? 1 : 0),
              compute.inner.end());
  return axes;
}

bool covers_target(const Compute& compute) {
  return compute.kind != Compute::Kind::Scatter && compute.kind != Compute::Kind::Call &&
         is_whole(compute.target, target_axes(compute));
}

bool reads(const Stmt& stmt, const Buffer* buffer) {
  return std::ranges::any_of(reads_of(stmt), [&](Expr load) { return load->buffer == buffer; });
}

Expr accumulated_term(const Compute& compute) {
  const Expr sum = compute.operands[0];
  const bool stores = compute.kind == Compute::Kind::Map || compute.kind == Compute::Kind::Scatter;
  if (!stores || (sum->op != Op::Add && sum->op != Op::Subtract)) return {};
  const auto is_target = [&](Expr load) { return load->buffer == compute.target->buffer; };
  for (const std::size_t own : {0, 1}) {
    const Expr term = sum->args[1 - own];
    if (sum->args[own] != compute.target || std::ranges::any_of(loads_in(term), is_target))
      continue;
    if (sum->op == Op::Add) return term;
    if (own == 0) return apply(Op::Negative, {term});
  }
  return {};
}

const Block* rule_of(const Stmt& stmt) {
  const auto* branch = stmt.as<If>();
  const bool is_rule = branch && branch->condition->var && branch->condition->var->name == kRule;
  return is_rule ? &branch->yes : nullptr;
}

BufferSet outer_writes(const Effects& effects) {
  BufferSet written = effects.written;
  std::erase_if(written, [&](const Buffer* buffer) { return effects.declared.contains(buffer); });
  return written;
}

VarSet bound_in(const Block& block) {
  VarSet vars;
  for_each_stmt(block, [&](const Stmt& stmt) {
    if (const auto* let = stmt.as<Let>()) vars.insert(let->var);
    if (const auto* loop = stmt.as<For>()) vars.insert(loop->var);
  });
  return vars;
}

bool uses_any(Expr e, const VarSet& vars) {
  return std::ranges::any_of(e->vars, [&](const Var* var) { return vars.contains(var); });
}

void redirect(Stmt& stmt, const std::function<Expr(Expr)>& change) {
  for_each_expr(stmt, [&](Expr& e) {
    if (!e->has_load) return;
    e = transform(e, [&](Expr node) { return node->op == Op::Load ? change(node) : node; });
  });
}

void append(Block& to, Block from) { std::ranges::move(from, std::back_inserter(to)); }

}  // namespace tilestitch::autodiff
