#include "passes/loop_facts.h"

#include <algorithm>

#include "ir/search.h"
#include "passes/cost.h"
#include "passes/footprint.h"
#include "passes/scalar_nests.h"
#include "passes/verdict.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

constexpr i64 kTileLength = 256;        // A length with such a bound is taken to reach it.
constexpr i64 kGuessedLength = 16;      // For a length of which nothing is known.
constexpr i64 kGuessedSearch = 4096;    // For the work before a search has a hit.
constexpr i64 kWalkedIteration = 1024;  // What it costs the control program to run one.
constexpr i64 kStatementWork = 4;       // Beside that of the statement's elements.
constexpr i64 kEndless = i64{1} << 30;  // Estimates stop here, so that products cannot overflow.

class Estimator {
 public:
  Estimator(const Block& block, const VarSet& known, Pool& pool, const Aliases& aliases)
      : pool_(pool), known_(known), aliases_(aliases) {
    add_ranges(block, known, ranges_);
  }

  Estimate of(const Block& block, Expr repeats) {
    Estimate total{pool_.integer(0), pool_.integer(1), 0};
    for (const Stmt& stmt : block) {
      const Estimate part = of(stmt, repeats);
      total = {total.work + part.work, greatest(total.width, part.width),
               total.least_work + part.least_work};
    }
    return total;
  }

 private:
  Expr length(Expr e, Expr repeats) const {
    if (e->range.high <= kTileLength) return pool_.integer(e->range.high);
    const Expr high = bounds(e, ranges_).high;
    if (!high) return pool_.integer(kGuessedLength);
    return uses_any(e, data_) ? quotient(high, repeats) + 1 : high;
  }

  static i64 least_length(Expr e) {
    return e->range.high <= kTileLength ? e->range.high
                                        : std::clamp<i64>(e->range.low, 1, kEndless);
  }

  Estimate of_operation(const Stmt& stmt, Expr repeats) {
    const Expr work = work_of(stmt, [&](const Axis& axis) { return length(axis.extent, repeats); });
    const Expr least =
        work_of(stmt, [&](const Axis& axis) { return pool_.integer(least_length(axis.extent)); });
    const auto* compute = stmt.as<Compute>();
    const bool serial = all_axes(stmt).empty() || (compute && compute->axes.empty() &&
                                                   compute->kind != Compute::Kind::Reduce);
    // A search stops at its first hit, so its size is only an upper bound.
    if (is_search(stmt)) {
      return {ir::least(work, kGuessedSearch) + kStatementWork, pool_.integer(1), kStatementWork};
    }
    return {work + kStatementWork, serial ? pool_.integer(1) : work,
            std::clamp<i64>(least->range.low, 0, kEndless) + kStatementWork};
  }

  Estimate of_loop(const Stmt& stmt, Expr repeats) {
    const auto* loop = stmt.as<For>();
    if (loop && (uses_any(loop->start, data_) || uses_any(loop->count, data_))) {
      data_.insert(loop->var);
    }
    const Expr count = loop ? length(loop->count, repeats) : pool_.integer(kGuessedLength);
    const Verdict verdict = Verdict::of(stmt, aliases_);
    // A loop of array operations that reduces has its width in those.
    const bool reduces = !verdict.reductions.empty() || !verdict.accumulated.empty();
    const bool parallel = verdict.is_wide() && !(reduces && has_array_operation(loop->body));
    // The middle iteration stands for all, unless what it does could be shared out anyway.
    if (loop && (!parallel || !has_array_operation(loop->body)) && !data_.contains(loop->var)) {
      const Interval middle = bounds(middle_of(*loop), ranges_);
      if (middle.low && middle.low == middle.high) ranges_[loop->var] = middle;
    }
    const Expr outer_steps =
        std::exchange(steps_, loop && !parallel ? least(count, kEndless) : Expr());
    const Estimate body = of(*blocks_of(stmt)[0], loop ? repeats * count : repeats);
    steps_ = outer_steps;
    const Expr work = least(count, kEndless) * least(body.work, kEndless);
    const i64 least_work = body.least_work * (loop ? least_length(loop->count) : 1);
    return {work, parallel ? work : body.width, std::min(least_work, kEndless)};
  }

  Estimate of(const Stmt& stmt, Expr repeats) {
    if (stmt.as<Compute>() || stmt.as<Check>()) return of_operation(stmt, repeats);
    if (stmt.as<For>() || stmt.as<Loop>()) return of_loop(stmt, repeats);
    if (const auto* let = stmt.as<Let>(); let && !known_.contains(let->var)) data_.insert(let->var);
    Estimate result{pool_.integer(stmt.as<Allocate>() ? 0 : 1), pool_.integer(1), 0};
    Expr narrowest;
    for (const Block* block : blocks_of(stmt)) {
      const Estimate part = of(*block, repeats);
      if (block->empty() || !block->back().as<Exit>())
        narrowest = narrowest ? least(narrowest, part.width) : part.width;
      result = {greatest(result.work, part.work), greatest(result.width, part.width),
                std::max(result.least_work, part.least_work)};
    }
    // A branch may be taken only once. Its width counts if that would pay for walking the loop.
    const auto* branch = stmt.as<If>();
    const auto changes = [&](const Var* var) { return ranges_.contains(var); };
    if (branch && steps_ && narrowest && std::ranges::any_of(branch->condition->vars, changes)) {
      result.width =
          choice(at_most(steps_ * kWalkedIteration, result.width), result.width, narrowest);
    }
    return result;
  }

  Pool& pool_;
  const VarSet& known_;
  const Aliases& aliases_;
  Ranges ranges_;
  VarSet data_;
  Expr steps_;  ///< Of the innermost loop around the statement, if that is sequential.
};

}  // namespace

Readable Readable::of(const Block& body, const Var* counter, const Aliases& aliases) {
  Effects effects = Effects::of(body);
  BufferSet& changed = effects.written;
  changed.merge(effects.rebound);
  changed.merge(effects.declared);
  Readable result;
  if (counter) result.varying.insert(counter);
  VarSet hidden;
  for_each_stmt(body, [&](const Stmt& stmt) {
    if (const auto* loop = stmt.as<For>()) hidden.insert(loop->var);
    const auto* let = stmt.as<Let>();
    if (!let) return;
    const bool readable =
        !is_float(let->value->dtype) &&
        std::ranges::none_of(vars_of(stmt), [&](const Var* var) { return hidden.contains(var); }) &&
        std::ranges::none_of(reads_of(stmt),
                             [&](Expr load) { return aliases.may_alias(load->buffer, changed); });
    (readable ? result.vars : hidden).insert(let->var);
    if (!readable) return;
    result.lets.push_back(stmt);
    if (result.varies(let->value)) result.varying.insert(let->var);
  });
  return result;
}

bool Readable::varies(Expr e) const { return uses_any(e, varying); }

void Readable::keep(VarSet wanted) {
  for (auto stmt = lets.rbegin(); stmt != lets.rend(); ++stmt) {
    if (wanted.contains(stmt->as<Let>()->var)) wanted.merge(vars_of(*stmt));
  }
  std::erase_if(lets, [&](const Stmt& stmt) { return !wanted.contains(stmt.as<Let>()->var); });
  std::erase_if(vars, [&](const Var* var) { return !wanted.contains(var); });
}

Estimate Estimate::of(const Block& block, const VarSet& known, Expr repeats,
                      const Aliases& aliases) {
  return Estimator(block, known, *repeats->pool, aliases).of(block, repeats);
}

}  // namespace tilestitch::passes
