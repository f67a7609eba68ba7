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

}  // namespace tilestitch::ir
