#include "passes/operands.h"

#include <algorithm>

#include "ir/lanes.h"

namespace tilestitch::passes {

using namespace ir;

void rewrite_kernel_statements(Function& function, Rewrite rewrite) {
  for_each_block(function.body, [&](Block& block, bool in_kernel) {
    if (!in_kernel) return;
    Block result;
    for (Stmt& stmt : block) {
      const Writer writer(function, result, stmt.place);
      rewrite(std::move(stmt), result, writer);
    }
    block = std::move(result);
  });
}

Block& open_loops(Stmt& stmt, const std::vector<Axis>& axes, Block& block, const Writer& writer) {
  Block* body = &block;
  for (const Axis& axis : axes) {
    For& loop = writer.in(*body).loop(axis.var->low, axis.extent);
    substitute_in(stmt, {{axis.var->expr, loop.var->expr}});
    std::erase(stmt.as<Compute>()->axes, axis);
    std::erase(stmt.as<Compute>()->inner, axis);
    body = &loop.body;
  }
  return *body;
}

std::vector<Axis> storage_order(Expr e, std::vector<Axis> axes) {
  std::erase_if(axes, [&](const Axis& axis) { return !uses(e, axis.var); });
  const std::vector<Expr> loads = loads_in(e);
  const auto rank = [&](const Axis& axis) {
    return std::ranges::count_if(loads, [&](Expr load) {
      return is_contiguous(load, axis) &&
             std::ranges::all_of(axes, [&](const Axis& other) { return uses(load, other.var); });
    });
  };
  std::vector<Axis> sorted = axes;
  std::ranges::stable_sort(sorted, {}, rank);
  return sorted;
}

bool is_adjacent(Expr load, const Axis& axis) {
  const auto step = slope(offset_of(load), axis.var);
  return axis.extent->range.high <= 1 || (step && step->is(1));
}

bool is_narrow_operand(Expr e, const std::vector<Axis>& axes) {
  if (e->op != Op::Cast || e->dtype != DType::Float32) return false;
  const Expr load = e->args[0];
  return (is_half(load->dtype) || load->dtype == DType::Int8) && is_strided_load(load, axes);
}

void append_with_adjacent_target(Stmt stmt, const std::vector<Axis>& axes, Writer& writer) {
  Compute& compute = *stmt.as<Compute>();
  const Expr target = compute.target;
  if (is_strided_load(target, axes) && is_adjacent(target, axes.back())) {
    writer.append(std::move(stmt));
    return;
  }
  const Expr result = compute.target = writer.allocate_over(axes, "result", target->dtype);
  writer.append(std::move(stmt));
  writer.map(axes, target, result);
}

}  // namespace tilestitch::passes
