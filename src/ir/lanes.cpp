#include "ir/lanes.h"

#include <algorithm>

namespace tilestitch::ir {
namespace {

constexpr i64 kShortestVector = 4;
constexpr i64 kLanes = 16;
/// Beside 1 for a vector of adjacent elements.
constexpr int kScatteredCost = 12;
constexpr int kHorizontalCost = 8;

int access_cost(Expr element, const Axis& axis) {
  const auto step = slope(offset_of(element), axis.var);
  if (!step) return kScatteredCost;
  if (step->is(0)) return 0;
  return (*step)->range.low >= -1 && (*step)->range.high <= 1 ? 1 : kScatteredCost;
}

bool continues(Expr e, const Axis& outer, const Axis& inner, ExprSet& seen) {
  if ((!uses(e, outer.var) && !uses(e, inner.var)) || !seen.insert(e).second) return true;
  if (e->op == Op::Var) return false;
  if (e->op != Op::Load) {
    return std::ranges::all_of(e->args,
                               [&](Expr arg) { return continues(arg, outer, inner, seen); });
  }
  const Expr offset = offset_of(e);
  const auto long_step = slope(offset, outer.var);
  const auto short_step = slope(offset, inner.var);
  return long_step && short_step && *long_step == *short_step * inner.extent &&
         !uses(*short_step, outer.var);
}

}  // namespace

std::optional<LaneChoice> cheapest_lanes(const Compute& compute,
                                         const std::vector<Axis>& candidates) {
  std::optional<LaneChoice> best;
  for (const Axis& axis : candidates) {
    const i64 longest = axis.extent->range.high;
    if (longest < kShortestVector || !slope(offset_of(compute.target), axis.var)) continue;
    int cost = 1 + access_cost(compute.target, axis) * 3 / 2;
    for (Expr load : loads_in(compute.operands[0])) cost += access_cost(load, axis);
    cost = static_cast<int>(cost * kLanes * kLanes / std::min(longest, kLanes));
    if (!best || cost <= best->cost) best = {axis, cost};
  }
  return best;
}

bool runs_across_inner(const Compute& compute) {
  const auto across = cheapest_lanes(compute, compute.axes);
  if (!across || compute.inner.empty()) return false;
  const auto along = cheapest_lanes(compute, compute.inner);
  if (!along) return true;
  if (compute.kind == Compute::Kind::Scan) return across->cost < along->cost;
  return across->cost <
         along->cost + kHorizontalCost * kLanes * kLanes / along->axis.extent->range.high;
}

bool scans_in_lanes(const Compute& scan) {
  // Regrouping a product of floats could meet zero times infinity.
  if (scan.combine == Op::Multiply && is_float(scan.target->dtype)) return false;
  const auto along = cheapest_lanes(scan, scan.inner);
  return along && along->cost < kScatteredCost * kLanes && !runs_across_inner(scan);
}

bool continues(Expr e, const Axis& outer, const Axis& inner) {
  ExprSet seen;
  return continues(e, outer, inner, seen);
}

}  // namespace tilestitch::ir
