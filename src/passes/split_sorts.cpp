// Cuts a long sort into runs that are sorted in parallel, and windows that are merged in parallel.
//
//   y = sort(x)        ->      launch r:  runs[part r] = sort(x[part r])
//                              launch w:  y[part w] = ranks [part w] of merge(runs)
//
// A stable sort has one right answer, so the result does not depend on the parts.
#include <algorithm>

#include "passes/cutting.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// The keys of a run, in order. For an ArgSort, `positions` then holds where they came from.
void sort_run(Stmt sort, Expr keys, Expr positions, const Parts& runs, Expr run, Writer& writer) {
  if (!positions) sort.as<Compute>()->target = keys;
  sort = runs.narrowed(std::move(sort), run);
  if (!positions) return writer.append(std::move(sort));
  Compute& compute = *sort.as<Compute>();
  const Expr begin = run * runs.length;
  const ExprMap<Expr> in_run{{runs.whole.var->expr, begin + compute.inner[0].index()}};
  const std::vector<Axis> axes = all_axes(sort);
  if (compute.operands[0]->op != Op::Load) {
    // Computed once, a key cannot be rounded in two ways.
    compute.operands = {writer.materialise(axes, "keys", compute.operands[0])};
  }
  const Expr order = compute.target = writer.allocate_over(axes, "order", DType::Int64);
  const Expr sorted = substitute(compute.operands[0], {{axes.back().var->expr, order}});
  writer.append(std::move(sort));
  writer.map(axes, substitute(keys, in_run), sorted);
  writer.map(axes, substitute(positions, in_run), order + begin);
}

}  // namespace

void split_sort(const Stmt& sort, const Cutting& cutting, Writer& writer) {
  Pool& pool = cutting.function.pool;
  const Compute& whole = *sort.as<Compute>();
  const Axis axis = whole.inner[0];
  const i64 grain = cutting.target.grain;
  const Expr work = work_of_step(sort, axis);
  // A pass of the merge costs more than one of the sort, so runs are few until they are a grain
  // long.
  constexpr i64 kFewestRuns = 4;
  const auto share = [&](i64 count) { return ceil_quotient(axis.extent, pool.integer(count)); };
  const Expr length = greatest(share(Compute::kMostRuns), least(share(kFewestRuns), grain));
  const Parts runs = parts_of_length(axis, greatest(length, 2), work, writer);
  const Expr keys = writer.allocate_over(all_axes(sort), "runs", whole.operands[0]->dtype);
  Expr positions;
  if (whole.kind == Compute::Kind::ArgSort) {
    positions = writer.allocate_over(all_axes(sort), "positions", DType::Int64);
  }
  add_launch(writer, runs.number.extent, runs.cost, "sorts each run of a long axis",
             cutting.aliases,
             [&](Expr run, Writer& kernel) { sort_run(sort, keys, positions, runs, run, kernel); });

  int free_position = 0;
  for (const Axis& used : all_axes(sort)) {
    free_position = std::max(free_position, used.var->axis + 1);
  }
  const Axis rank = pool.axis(free_position, axis.extent);
  // The scratch of a window should stay in cache.
  const i64 longest_window = std::min(grain, kDefaultGrain) / 2 + 2;
  const Parts windows = parts_of_length(rank, least(runs.length, longest_window), work, writer);
  Stmt merge = sort;
  Compute& compute = *merge.as<Compute>();
  compute.kind = Compute::Kind::Merge;
  compute.axes.push_back(rank);
  compute.target = substitute(whole.target, {{axis.var->expr, rank.var->expr}});
  compute.operands = {keys, runs.length, rank.var->expr};
  if (positions) compute.operands.push_back(positions);
  add_launch(writer, windows.number.extent, windows.cost, "merges the runs, a window at a time",
             cutting.aliases,
             [&](Expr window, Writer& kernel) { kernel.append(windows.narrowed(merge, window)); });
}

}  // namespace tilestitch::passes
