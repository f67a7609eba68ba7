// Removes axes of length 1, decided branches, passed checks and branches that only choose an index,
// and unrolls short reductions.
#include <algorithm>

#include "passes/build.h"
#include "passes/passes.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

constexpr i64 kLongestUnrolled = 4;

bool is_unit(const Axis& axis) { return axis.extent.is(1); }
bool is_empty(const Axis& axis) { return axis.extent.is(0); }

/// As a Map, a short reduction vectorises along its other axes and can be inlined.
void unroll_reduction(Compute& compute) {
  if (compute.inner.size() == 1) {
    const Axis axis = compute.inner[0];
    const auto length = axis.extent.constant();
    if (!length || *length > kLongestUnrolled || *length == 0) return;
    Expr total;
    for (i64 i = 0; i < *length; ++i) {
      const Expr term =
          substitute(compute.operands[0], {{axis.var->expr, axis.extent->pool->integer(i)}});
      total = total ? apply(compute.combine, {total, term}) : term;
    }
    compute.operands = {total};
    compute.inner.clear();
  }
  if (compute.inner.empty()) compute.kind = Compute::Kind::Map;
}

/// An axis that may broadcast is read in steps of `length == 1 ? 0 : 1`. Where that is the length
/// of the statement's own axis, a step of 1 reads the same.
void drop_stretching(Stmt& stmt, const Axis& axis) {
  Pool& pool = *axis.extent->pool;
  const Expr one = pool.integer(1);
  const Expr stretched = axis.var->expr * choice(same(axis.extent, one), pool.integer(0), one);
  if (stretched->op == Op::Product) substitute_in(stmt, {{stretched, axis.var->expr}});
}

/// A branch whose sides only store an index in one scalar becomes a store of the chosen index.
void choose_without_branch(Stmt& stmt) {
  const auto* branch = stmt.as<If>();
  if (!branch || branch->yes.size() != 1 || branch->no.size() != 1) return;
  const auto* yes = branch->yes[0].as<Compute>();
  const auto* no = branch->no[0].as<Compute>();
  const auto stores_index = [](const Compute* map) {
    return map && map->kind == Compute::Kind::Map && map->axes.empty() &&
           map->target->args.empty() && map->target->dtype == DType::Int64 &&
           cost_of(map->operands[0]) == 0;
  };
  if (!stores_index(yes) || !stores_index(no) || yes->target != no->target) return;
  const Expr chosen = choice(branch->condition, yes->operands[0], no->operands[0]);
  stmt.node = Compute{.target = yes->target, .operands = {chosen}};
}

/// A Let of the index that was chosen just before names the choice, whose bounds are then known.
void forward_choice(const Stmt& before, Stmt& stmt) {
  const auto* store = before.as<Compute>();
  auto* let = stmt.as<Let>();
  if (let && store && store->kind == Compute::Kind::Map && store->axes.empty() &&
      let->value == store->target && store->operands[0]->op == Op::Choice &&
      !store->operands[0]->has_load) {
    let->value = store->operands[0];
  }
}

/// Returns false if the statement does nothing.
bool simplify_stmt(Stmt& stmt) {
  choose_without_branch(stmt);
  for (const Axis& axis : all_axes(stmt)) {
    if (is_unit(axis)) substitute_in(stmt, {{axis.var->expr, axis.index()}});
    if (!axis.extent.constant()) drop_stretching(stmt, axis);
  }
  if (auto* check = stmt.as<Check>()) {
    std::erase_if(check->axes, is_unit);
    return !check->condition.is(1) && std::ranges::none_of(check->axes, is_empty);
  }
  if (auto* compute = stmt.as<Compute>()) {
    auto& axes = compute->axes;
    const auto kept = axes.end() - (compute->kind == Compute::Kind::Matmul ? 2 : 0);
    axes.erase(std::remove_if(axes.begin(), kept, is_unit), kept);
    if (compute->kind == Compute::Kind::Reduce) {
      std::erase_if(compute->inner, is_unit);
      unroll_reduction(*compute);
    }
    return std::ranges::none_of(axes, is_empty);
  }
  const auto* loop = stmt.as<For>();
  return !loop || !loop->count.is(0);
}

}  // namespace

void simplify(Function& function, const Target& /*target*/) {
  for_each_block(function.body, [](Block& block, bool /*in_kernel*/) {
    Block result;
    for (Stmt& stmt : block) {
      if (auto* branch = stmt.as<If>(); branch && branch->condition.constant()) {
        Block& taken = branch->condition.is(1) ? branch->yes : branch->no;
        std::ranges::move(taken, std::back_inserter(result));
      } else if (simplify_stmt(stmt)) {
        if (!result.empty()) forward_choice(result.back(), stmt);
        result.push_back(std::move(stmt));
      }
    }
    block = std::move(result);
  });
}

}  // namespace tilestitch::passes
