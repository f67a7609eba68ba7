#include "passes/loop_cost.h"

#include <algorithm>
#include <cmath>

namespace tilestitch::passes {
namespace {

using namespace ir;

constexpr double kTripsOverAnAxis = 100;
/// A count that was read, such as that of a sparse row, or that only the loop finds out.
constexpr double kTripsByData = 12;
constexpr double kShortTrips = 5;
constexpr double kLoopOverhead = 2;
/// The instructions that fit in the time that a carried value takes to be ready.
constexpr double kLatency = 10;
constexpr double kBranch = 5;
constexpr double kVectorInstruction = 1.5;
constexpr double kStridedLane = 2.5;
constexpr double kGatherOfALane = 4;
constexpr double kScatterOfALane = 5;
/// Lanes that have left a loop wait for the last.
constexpr double kWaiting = 1.5;
/// An operation that costs this much calls the C library, for each lane.
constexpr int kLibraryCall = 100;

double instructions_of(Expr node) {
  constexpr int kSeries = 4;
  if (node->args.empty()) return 0;
  const int cost = info(node->op).cost;
  return cost >= kSeries && cost < kLibraryCall ? kSeries * cost : std::max(cost, 1);
}

/// Whether it depends on a value that is neither an argument nor a counter.
bool is_read(Expr e) {
  return std::ranges::any_of(e->vars, [](const Var* var) {
    return var->kind == Var::Kind::Local && !var->low && !var->high;
  });
}

/// Visits the nodes that are not yet `seen`. The arithmetic of an address costs nothing.
void for_each_new(Expr e, ExprSet& seen, const std::function<void(Expr)>& visit) {
  if (!seen.insert(e).second) return;
  visit(e);
  for (const Expr arg : e->args) {
    if (e->op != Op::Load || is_read(arg)) for_each_new(arg, seen, visit);
  }
}

class VectorCost {
 public:
  VectorCost(const Divergence& divergence, i64 lanes, int vectors, const ExprSet& short_counts)
      : short_counts_(short_counts),
        divergence_(divergence),
        lanes_(static_cast<double>(lanes)),
        vectors_(vectors) {}

  double of(const Block& block) {
    if (divergence_.leaves(block)) return 0;
    double total = 0;
    for (const Stmt& stmt : block) total += of(stmt);
    return total;
  }

 private:
  double of(const Stmt& stmt) {
    double total = 0;
    const auto* store = stmt.as<Compute>();
    if (store) seen_.erase(store->target);
    for_each_expr(stmt, [&](Expr e) {
      for_each_new(e, seen_, [&](Expr node) { total += of(node, store && node == store->target); });
    });
    if (const auto* branch = stmt.as<If>()) {
      const double sides = of(branch->yes) + of(branch->no);
      return total + (divergence_.varies(branch->condition) ? sides + 2 : sides / 2);
    }
    if (const auto* scope = stmt.as<Scope>()) return of(scope->body);
    if (!label_of(stmt)) return total;
    const double each = iteration_cost(stmt, of(*blocks_of(stmt)[0]), vectors_);
    if (!divergence_.diverges(*label_of(stmt))) return total + trips_of(stmt, short_counts_) * each;
    // The rows of a triangle end at nearly the same time.
    const auto* loop = stmt.as<For>();
    const bool is_even = loop && divergence_.varies(loop->count) && !is_read(loop->count);
    return total +
           trips_of(stmt, short_counts_) * (each + kLoopOverhead) * (is_even ? 1 : kWaiting);
  }

  double of(Expr node, bool is_stored) const {
    const double own = instructions_of(node);
    if (!divergence_.varies(node)) return own / vectors_;
    if (node->op == Op::Load && !node->args.empty()) {
      const Expr offset = offset_of(node);
      const auto stride = divergence_.stride(offset);
      const bool is_adjacent =
          divergence_.is_private(node->buffer)
              ? !divergence_.varies(offset)
              : stride && (*stride)->range.low >= -1 && (*stride)->range.high <= 1;
      if (!is_adjacent)
        return lanes_ * (is_stored ? kScatterOfALane : stride ? kStridedLane : kGatherOfALane);
    }
    const bool by_lane = own >= kLibraryCall || (node->op == Op::Power && !is_float(node->dtype));
    return own * (by_lane ? lanes_ * kVectorInstruction : kVectorInstruction);
  }

  const ExprSet& short_counts_;
  const Divergence& divergence_;
  const double lanes_;
  const int vectors_;
  ExprSet seen_;
};

}  // namespace

double trips_of(const Stmt& stmt, const ExprSet& short_counts) {
  const auto* loop = stmt.as<For>();
  if (!loop) return kTripsByData;
  if (short_counts.contains(loop->count)) return kShortTrips;
  if (const auto count = loop->count.constant()) return static_cast<double>(*count);
  return std::min(static_cast<double>(loop->count->range.high),
                  is_read(loop->count) ? kTripsByData : kTripsOverAnAxis);
}

double ScalarCost::of(const Stmt& stmt) {
  double total = stmt.as<If>() ? kBranch : stmt.as<Check>() ? 1 : 0;
  for_each_expr(stmt, [&](Expr e) {
    for_each_new(e, seen_, [&](Expr node) { total += instructions_of(node); });
  });
  const auto* compute = stmt.as<Compute>();
  if (!compute || all_axes(stmt).empty()) return total;
  double points = 1;
  for (const Axis& axis : all_axes(stmt)) {
    points *= std::min(static_cast<double>(axis.extent->range.high), kTripsOverAnAxis);
  }
  const double bytes = points * size_of(compute->target->dtype);
  const double vectors = std::ceil(bytes / static_cast<double>(std::max<i64>(vector_bytes_, 1)));
  return (total + kLoopOverhead) * kVectorInstruction * vectors +
         (compute->inner.empty() ? 0 : kLatency);
}

double iteration_cost(const Stmt& loop, double body, int side_by_side) {
  const Effects effects = Effects::of(*blocks_of(loop)[0]);
  const bool carries = std::ranges::any_of(effects.written, [&](const Buffer* buffer) {
    return buffer->shape.empty() && effects.read.contains(buffer) &&
           !effects.declared.contains(buffer);
  });
  return std::max(body + kLoopOverhead / side_by_side, carries ? kLatency / side_by_side : 0);
}

double vector_cost(const For& loop, const Divergence& divergence, i64 lanes,
                   const ExprSet& short_counts) {
  return VectorCost(divergence, lanes, loop.lanes->vectors, short_counts).of(loop.body) +
         kLoopOverhead;
}

double plain_cost(const Block& block, const ExprSet& short_counts) {
  ScalarCost scalars(0);
  const auto of = [&](const auto& self, const Block& each) -> double {
    double total = 0;
    for (const Stmt& stmt : each) {
      total += scalars.of(stmt);
      for (const Block* inner : blocks_of(stmt)) {
        const double body = self(self, *inner);
        const bool repeats = stmt.as<For>() || stmt.as<Loop>();
        total += repeats ? kBranch + trips_of(stmt, short_counts) * iteration_cost(stmt, body)
                         : body * share_of(stmt);
      }
    }
    return total;
  };
  return of(of, block);
}

double code_size(const Block& block) {
  double total = 0;
  ScalarCost cost(0);
  for_each_stmt(block, [&](const Stmt& stmt) { total += cost.of(stmt); });
  return total;
}

}  // namespace tilestitch::passes
