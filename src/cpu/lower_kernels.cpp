// Leaves in kernels only what the emitter prints directly: a scan that has no vector form becomes
// a loop of scalars, and the operands of the tile library's routines become plain strided memory.
#include "cpu/lower_kernels.h"

#include "cpu/lower_product.h"
#include "ir/lanes.h"
#include "passes/operands.h"

namespace tilestitch::cpu {
namespace {

using namespace ir;
using namespace passes;

void lower_scan(Stmt stmt, Block& out, const Writer& writer) {
  Compute& compute = *stmt.as<Compute>();
  Pool& pool = *compute.target->pool;
  Block& row = open_loops(stmt, std::vector(compute.axes), out, writer);
  const Expr start = pool.constant(identity_of(compute.combine, compute.target->dtype));
  const Expr total = writer.in(row).allocate_over(compute.axes, "total", start->dtype);
  writer.in(row).map(compute.axes, total, start);
  Writer step = writer.in(open_loops(stmt, std::vector(compute.inner), row, writer));
  step.map(compute.axes, total, apply(compute.combine, {total, compute.operands[0]}));
  step.map(compute.axes, compute.target, total);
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

void lower_merge(Stmt stmt, Block& out, const Writer& outer) {
  const std::vector<Axis> axes = stmt.as<Compute>()->axes;
  Writer writer = outer.in(open_loops(stmt, {axes.begin(), axes.end() - 1}, out, outer));
  append_with_adjacent_target(std::move(stmt), {axes.back()}, writer);
}

void lower(Stmt stmt, Block& out, const Writer& writer) {
  using enum Compute::Kind;
  const auto* compute = stmt.as<Compute>();
  const Compute::Kind kind = compute ? compute->kind : Map;
  if (kind == Scan && !scans_in_lanes(*compute) && !runs_across_inner(*compute)) {
    lower_scan(std::move(stmt), out, writer);
  } else if (kind == Matmul) {
    lower_product(std::move(stmt), out, writer);
  } else if (kind == Sort || kind == ArgSort) {
    lower_sort(std::move(stmt), out, writer);
  } else if (kind == Merge) {
    lower_merge(std::move(stmt), out, writer);
  } else {
    out.push_back(std::move(stmt));
  }
}

}  // namespace

void lower_kernels(Function& function, const Target& /*target*/) {
  rewrite_kernel_statements(function, lower);
}

}  // namespace tilestitch::cpu
