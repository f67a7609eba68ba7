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

/// The library takes the rows of one axis at a time.
void lower_transform(Stmt stmt, Block& out, const Writer& outer) {
  Compute& compute = *stmt.as<Compute>();
  std::vector<Axis> looped = compute.axes;
  if (!looped.empty()) looped.pop_back();
  Writer writer = outer.in(open_loops(stmt, looped, out, outer));
  std::vector<Axis> read = compute.axes;
  std::vector<Axis> written = compute.axes;
  read.push_back(compute.inner[0]);
  written.insert(written.end(), compute.inner.begin() + 1, compute.inner.end());
  for (const int part : {0, 1}) {
    Expr& e = compute.operands[part];
    const bool is_absent = part == 1 && e->op == Op::Const && e->value.real == 0;
    if (!is_absent && !is_strided_load(e, read))
      e = writer.materialise(storage_order(e, read), "samples", e);
  }
  if (is_strided_load(compute.target, written)) return writer.append(std::move(stmt));
  append_with_adjacent_target(std::move(stmt), written, writer);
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
  } else if (kind == Fourier || kind == InverseFourier) {
    lower_transform(std::move(stmt), out, writer);
  } else if (kind == Merge) {
    lower_merge(std::move(stmt), out, writer);
  } else {
    out.push_back(std::move(stmt));
  }
}

}  // namespace

void lower_kernels(ir::Function& function, const Target& /*target*/) {
  rewrite_kernel_statements(function, lower);
}

}  // namespace tilestitch::cpu
