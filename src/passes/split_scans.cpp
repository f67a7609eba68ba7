// Cuts a long scan into parts that run in parallel.
//
//                              launch p:  starts[p + 1] = the last of scan(x[part p])
//   y = scan(x)        ->      launch:    starts[p + 1] += starts[p], for each p in turn
//                              launch p:  y[part p] = starts[p] + scan(x[part p])
//
// The first kernel scans where a sum would do, so that a part starts from the very bits with which
// the one before it ends. A running sum of floats then never falls unless a term is negative.
#include <algorithm>

#include "passes/cutting.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// Writes the scan of one part into scratch, and gives the Map that would copy it to its target.
Compute scan_part(Stmt scan, const Parts& parts, Expr part, Writer& writer) {
  scan = parts.narrowed(std::move(scan), part);
  Compute& compute = *scan.as<Compute>();
  const Expr whole = compute.target;
  std::vector<Axis> axes = all_axes(scan);
  if (!is_contiguous(whole, compute.inner[0]))
    std::rotate(axes.begin(), axes.end() - 1, axes.end());
  compute.target = writer.allocate_over(axes, "running", whole->dtype);
  Compute copy{.axes = std::move(axes), .target = whole, .operands = {compute.target}};
  writer.append(std::move(scan));
  return copy;
}

}  // namespace

void split_scan(const Stmt& stmt, const Cutting& cutting, Writer& writer) {
  constexpr int kCheapToRepeat = 6;
  Pool& pool = cutting.function.pool;
  Stmt scan = stmt;
  Compute& whole = *scan.as<Compute>();
  if (cost_of(whole.operands[0]) > kCheapToRepeat) {
    writer.map(all_axes(scan), whole.target, whole.operands[0]);
    whole.operands = {whole.target};
  }
  const Axis axis = whole.inner[0];
  const Expr work = work_of_step(scan, axis);
  const Parts parts = parts_of_length(axis, steps_per_grain(work, cutting.target), work, writer);
  const Expr seams = extent(parts.number.extent - 1);
  std::vector<Axis> axes = whole.axes;
  axes.insert(axes.begin(), pool.axis(axis.var->axis, seams + 1));
  const Expr starts = writer.allocate_over(axes, "starts", whole.target->dtype);
  const auto start = [&](Expr part) {
    std::vector<Expr> index = starts->args;
    index[0] = part;
    return pool.load(starts->buffer, std::move(index));
  };

  const auto write_total = [&](Expr part, Writer& kernel) {
    const Expr running = scan_part(scan, parts, part, kernel).operands[0];
    const Axis along = pool.axis(axis.var->axis, length_of_part(parts, part));
    kernel.map(whole.axes, start(part + 1),
               substitute(running, {{along.var->expr, along.extent - 1}}));
  };
  const auto write_chain = [&](Expr /*tile*/, Writer& kernel) {
    const Expr zero = pool.integer(0);
    kernel.map(whole.axes, start(zero), pool.constant(identity_of(whole.combine, starts->dtype)));
    For& loop = kernel.loop(zero, seams);
    const Expr next = start(loop.var->expr + 1);
    kernel.in(loop.body).map(whole.axes, next, apply(whole.combine, {start(loop.var->expr), next}));
  };
  const auto write_results = [&](Expr part, Writer& kernel) {
    Compute shift = scan_part(scan, parts, part, kernel);
    shift.operands = {apply(whole.combine, {start(part), shift.operands[0]})};
    kernel.add(std::move(shift));
  };
  const Aliases& aliases = cutting.aliases;
  add_launch(writer, seams, parts.cost, "totals each part of a long scan", aliases, write_total);
  add_launch(writer, pool.integer(1), (seams + 1) * work, "finds where each part starts", aliases,
             write_chain);
  add_launch(writer, parts.number.extent, parts.cost, "scans each part from its start", aliases,
             write_results);
}

}  // namespace tilestitch::passes
