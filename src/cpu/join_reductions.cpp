// Makes the reductions of a kernel that read one array neighbours, and marks them to share a loop.
//
//   s = sum(x)                   s, t = sum(x), max(x)
//   m = s / n           ->       m = s / n
//   t = max(x)
#include <algorithm>

#include "codegen/lane_printer.h"
#include "cpu/lower_kernels.h"
#include "ir/lanes.h"
#include "ir/search.h"
#include "passes/aliases.h"

namespace tilestitch::cpu {
namespace {

using namespace ir;

/// How far ahead it looks.
constexpr std::size_t kMostPassed = 16;
/// The vector registers that a total may need, with its accumulators and its operands.
constexpr i64 kRegistersPerTotal = 8;

/// A search stops early, and so keeps a loop of its own.
bool may_share_loop(const Stmt& stmt) {
  const auto* compute = stmt.as<Compute>();
  return compute && compute->kind == Compute::Kind::Reduce && !compute->inner.empty() &&
         !is_search(stmt);
}

/// Whether one schedule suits both, and saves a load.
bool are_alike(const Compute& a, const Compute& b) {
  if (a.axes != b.axes || a.inner != b.inner || a.shares_products != b.shares_products ||
      runs_across_inner(a) != runs_across_inner(b)) {
    return false;
  }
  const std::vector<Axis>& candidates = runs_across_inner(a) ? a.axes : a.inner;
  const auto lanes = cheapest_lanes(a, candidates);
  const auto others = cheapest_lanes(b, candidates);
  if (!lanes || !others || lanes->axis != others->axis) return false;
  const auto width = [&](const Compute& compute) {
    return codegen::widest_lane_bytes(compute.operands[0], lanes->axis);
  };
  const std::vector<Expr> loads = loads_in(b.operands[0]);
  return width(a) == width(b) && std::ranges::any_of(loads_in(a.operands[0]), [&](Expr load) {
           return uses(load, lanes->axis.var) && std::ranges::count(loads, load) > 0;
         });
}

/// Whether `later` may run before `earlier`, or beside it.
bool may_pass(const Stmt& later, const Stmt& earlier, const passes::Aliases& aliases) {
  if (earlier.as<Allocate>()) return true;
  if (!earlier.as<Compute>()) return false;
  const Effects first = Effects::of(earlier);
  return !aliases.may_alias(earlier.as<Compute>()->target->buffer, Effects::of(later).touched()) &&
         !aliases.may_alias(later.as<Compute>()->target->buffer, first.read);
}

/// Moves partners up behind `block[first]`, and Allocates ahead of it. Gives the end of the tuple.
std::size_t gather_tuple(Block& block, std::size_t first, i64 most,
                         const passes::Aliases& aliases) {
  const auto at = [&](std::size_t i) { return block.begin() + static_cast<std::ptrdiff_t>(i); };
  std::size_t end = first + 1;
  for (std::size_t i = end; i < block.size() && i < end + kMostPassed; ++i) {
    if (static_cast<i64>(end - first) >= most) break;
    if (!may_share_loop(block[i]) ||
        !are_alike(*block[first].as<Compute>(), *block[i].as<Compute>()) ||
        !std::all_of(at(first), at(i),
                     [&](const Stmt& earlier) { return may_pass(block[i], earlier, aliases); })) {
      continue;
    }
    block[end - 1].as<Compute>()->joins_next = true;
    std::rotate(at(end), at(i), at(i + 1));
    const auto allocates = [](const Stmt& stmt) { return stmt.as<Allocate>() != nullptr; };
    const auto moved = std::stable_partition(at(first), at(i + 1), allocates) - at(first);
    first += moved;
    end += moved + 1;
  }
  return end;
}

}  // namespace

void join_reductions(ir::Function& function, const passes::Target& target) {
  if (!target.fuse) return;
  const passes::Aliases aliases(function);
  const i64 most = target.machine.vector_registers / kRegistersPerTotal;
  for_each_block(function.body, [&](Block& block, bool /*in_kernel*/) {
    for (std::size_t i = 0; i < block.size();) {
      i = may_share_loop(block[i]) ? gather_tuple(block, i, most, aliases) : i + 1;
    }
  });
}

}  // namespace tilestitch::cpu
