#include "cuda/compile/block_nest.h"

#include <algorithm>

#include "codegen/nest.h"
#include "cuda/device/protocol.h"
#include "ir/lanes.h"

namespace tilestitch::cuda {
namespace {

using namespace codegen;
using namespace ir;

constexpr int kAccessBytes = 16;
constexpr int kLongestPack = 8;
constexpr int kLoadsInFlight = 4;
/// Packs and overlap copy a body. They stop at this cost, where arithmetic hides memory anyway.
constexpr int kMostCopiedCost = 192;

/// The pack that makes a whole access of the narrowest array that lies along `lanes`.
int widest_pack(const Compute& compute, const Axis& lanes) {
  std::vector<Expr> elements = loads_in(compute.operands[0]);
  elements.push_back(compute.target);
  int pack = 1;
  for (Expr element : elements) {
    const auto step = slope(offset_of(element), lanes.var);
    if (step && step->is(1)) pack = std::max(pack, kAccessBytes / size_of(element->dtype));
  }
  return std::min(pack, kLongestPack);
}

}  // namespace

Expr points_of(Pool& pool, const std::vector<Axis>& axes) {
  Expr points = pool.integer(1);
  for (const Axis& axis : axes) points = points * axis.extent;
  return points;
}

BlockNest plan_block_nest(const Compute& compute, const IsScratch& is_scratch) {
  Nest merged = plan_nest({compute}, Machine());
  BlockNest nest{.compute = std::move(merged.computes[0]),
                 .lanes = merged.lanes,
                 .across = compute.kind == Compute::Kind::Reduce && runs_across_inner(compute),
                 .fusible = std::move(merged.fusible)};
  std::vector<Axis>& axes = nest.compute.axes;
  if (const auto along = nest.across ? cheapest_lanes(nest.compute, axes) : std::nullopt) {
    std::erase(axes, along->axis);
    axes.push_back(along->axis);
  }

  Pool& pool = *compute.target->pool;
  const i64 most = (points_of(pool, compute.axes) * points_of(pool, compute.inner))->range.high;
  const int copies = kMostCopiedCost / std::max(cost_of(compute.operands[0]), 1);
  if (nest.lanes && !nest.across) nest.pack = widest_pack(nest.compute, *nest.lanes);
  while (nest.pack > 1 && (nest.pack > copies || nest.pack > nest.lanes->extent->range.high ||
                           most / nest.pack < gpu::kThreads / 2)) {
    nest.pack /= 2;
  }
  i64 rounds = (most - 1) / nest.pack / gpu::kThreads + 1;
  if (compute.kind == Compute::Kind::Reduce) {
    // A short sum has too few packs to pay for copies of the body.
    const i64 packs = points_of(pool, compute.inner)->range.high / nest.pack;
    rounds = std::min(rounds, packs / kLoadsInFlight);
  }
  // Scratch is mostly shared memory, whose loads are too quick to be worth a copy of the body.
  const i64 loads = std::ranges::count_if(loads_in(compute.operands[0]),
                                          [&](Expr load) { return !is_scratch(load->buffer); });
  const i64 wanted = loads == 0 ? 1 : (kLoadsInFlight + loads - 1) / loads;
  nest.depth =
      static_cast<int>(std::clamp<i64>(std::min<i64>(rounds, copies / nest.pack), 1, wanted));
  return nest;
}

}  // namespace tilestitch::cuda
