// Leaves in kernels only what the emitter prints directly: scans, and reductions across rows,
// become loops of Maps, and the operands of the tile library's routines become plain strided
// memory. A GPU's emitter needs only the last, and only for products.
#include <algorithm>

#include "ir/lanes.h"
#include "passes/build.h"
#include "passes/passes.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// Wraps `stmt` in a For for each of `axes`, which it no longer has, and gives the innermost body.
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

/// Keeps a running total for each point of the axis that memory lies along, if there is one.
void lower_accumulation(Stmt stmt, Block& out, const Writer& writer) {
  Compute& compute = *stmt.as<Compute>();
  Pool& pool = *compute.target->pool;
  std::vector<Axis> outer = compute.axes;
  if (runs_across_inner(compute)) std::erase(outer, cheapest_lanes(compute, outer)->axis);
  Block& row = open_loops(stmt, outer, out, writer);
  const Expr start = pool.constant(identity_of(compute.combine, compute.target->dtype));
  const bool scan = compute.kind == Compute::Kind::Scan;
  const Expr total =
      scan ? writer.in(row).allocate_over(compute.axes, "total", start->dtype) : compute.target;
  writer.in(row).map(compute.axes, total, start);
  Writer step = writer.in(open_loops(stmt, std::vector(compute.inner), row, writer));
  step.map(compute.axes, total, apply(compute.combine, {total, compute.operands[0]}));
  if (scan) step.map(compute.axes, compute.target, total);
}

/// Those of `axes` that `e` uses, with the one that its memory lies along last.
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

/// Whether the library reads it as the right operand, converting in registers.
bool is_narrow_operand(Expr e, const std::vector<Axis>& axes) {
  if (e->op != Op::Cast || e->dtype != DType::Float32) return false;
  const Expr load = e->args[0];
  return (is_half(load->dtype) || load->dtype == DType::Int8) && is_strided_load(load, axes);
}

/// Appends a routine that writes adjacent elements along `axes.back()`, by way of scratch if the
/// target is laid out otherwise.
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

void lower_matmul(Stmt stmt, Block& out, const Writer& outer) {
  Compute& compute = *stmt.as<Compute>();
  Writer writer = outer.in(
      open_loops(stmt, std::vector(compute.axes.begin(), compute.axes.end() - 2), out, outer));
  const std::vector<Axis> axes = all_axes(stmt);
  auto& operands = compute.operands;
  if (is_narrow_operand(operands[0], axes) && compute.axes[1].extent.is(1)) {
    std::swap(operands[0], operands[1]);
    std::swap(compute.axes[0], compute.axes[1]);
  }
  for (std::size_t i = 0; i < 2 && is_float(compute.target->dtype); ++i) {
    if (is_strided_load(operands[i], axes) || (i == 1 && is_narrow_operand(operands[i], axes))) {
      continue;
    }
    operands[i] = writer.materialise(storage_order(operands[i], axes), "operand", operands[i]);
  }
  const std::vector<Axis> result_axes = compute.axes;
  append_with_adjacent_target(std::move(stmt), result_axes, writer);
}

/// A block reads either operand as it is stored, and writes any strided target. Its threads share a
/// small product, batch and all, better as a reduction.
void lower_block_matmul(Stmt stmt, Block& out, const Writer& outer, const BlockTarget& block) {
  constexpr i64 kSmallProduct = 1 << 14;
  Compute& compute = *stmt.as<Compute>();
  auto& operands = compute.operands;
  const Expr rows = compute.axes[compute.axes.size() - 2].extent;
  const Expr columns = compute.axes.back().extent;
  const bool small = (rows * columns * compute.inner[0].extent)->range.high <= kSmallProduct;
  const std::vector batch(compute.axes.begin(),
                          small ? compute.axes.begin() : compute.axes.end() - 2);
  Writer writer = outer.in(open_loops(stmt, batch, out, outer));
  const std::vector<Axis> axes = all_axes(stmt);
  for (Expr& operand : operands) {
    const bool as_stored = is_strided_load(operand, axes) || is_narrow_operand(operand, axes);
    if (as_stored || !is_float(operand->dtype)) continue;
    operand = writer.materialise(storage_order(operand, axes), "operand", operand);
  }
  if (small) {
    compute.kind = Compute::Kind::Reduce;
    operands = {apply(Op::Multiply, operands)};
  } else if (columns->range.high <= block.few_rows && columns->range.high < rows->range.high) {
    std::swap(operands[0], operands[1]);
    std::swap(compute.axes[0], compute.axes[1]);
  }
  if (small || is_strided_load(compute.target, axes)) return writer.append(std::move(stmt));
  const std::vector<Axis> result_axes = compute.axes;
  append_with_adjacent_target(std::move(stmt), result_axes, writer);
}

void lower_sort(Stmt stmt, Block& out, const Writer& outer) {
  Compute& compute = *stmt.as<Compute>();
  Writer writer = outer.in(open_loops(stmt, std::vector(compute.axes), out, outer));
  const std::vector<Axis> axes = compute.inner;
  Expr& keys = compute.operands[0];
  if (keys->op != Op::Load || !is_adjacent(keys, axes[0])) {
    keys = writer.materialise(axes, "keys", keys);
  }
  append_with_adjacent_target(std::move(stmt), axes, writer);
}

void lower(Stmt stmt, Block& out, Function& function, const Target& target) {
  using enum Compute::Kind;
  const Writer writer(function, out, stmt.place);
  const auto* compute = stmt.as<Compute>();
  const Compute::Kind kind = compute ? compute->kind : Map;
  if (target.block) {
    if (kind == Matmul) return lower_block_matmul(std::move(stmt), out, writer, *target.block);
    out.push_back(std::move(stmt));
  } else if (kind == Scan || (kind == Reduce && runs_across_inner(*compute))) {
    lower_accumulation(std::move(stmt), out, writer);
  } else if (kind == Matmul) {
    lower_matmul(std::move(stmt), out, writer);
  } else if (kind == Sort || kind == ArgSort) {
    lower_sort(std::move(stmt), out, writer);
  } else {
    out.push_back(std::move(stmt));
  }
}

}  // namespace

void lower_kernels(Function& function, const Target& target) {
  for_each_block(function.body, [&](Block& block, bool in_kernel) {
    if (!in_kernel) return;
    Block result;
    for (Stmt& stmt : block) lower(std::move(stmt), result, function, target);
    block = std::move(result);
  });
}

}  // namespace tilestitch::passes
