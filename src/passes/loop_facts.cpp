#include "passes/loop_facts.h"

#include <algorithm>

#include "passes/cost.h"
#include "passes/footprint.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

constexpr i64 kTileLength = 256;        // A length with such a bound is taken to reach it.
constexpr i64 kGuessedLength = 16;      // For a length of which nothing is known.
constexpr i64 kStatementWork = 4;       // Beside that of the statement's elements.
constexpr i64 kEndless = i64{1} << 30;  // Estimates stop here, so that products cannot overflow.

bool uses_any(Expr e, const VarSet& vars) {
  return e && std::ranges::any_of(e->vars, [&](const Var* var) { return vars.contains(var); });
}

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
    return {work + kStatementWork, serial ? pool_.integer(1) : work,
            std::clamp<i64>(least->range.low, 0, kEndless) + kStatementWork};
  }

  Estimate of_loop(const Stmt& stmt, Expr repeats) {
    const auto* loop = stmt.as<For>();
    if (loop && (uses_any(loop->start, data_) || uses_any(loop->count, data_))) {
      data_.insert(loop->var);
    }
    const Expr count = loop ? length(loop->count, repeats) : pool_.integer(kGuessedLength);
    const Estimate body = of(*blocks_of(stmt)[0], loop ? repeats * count : repeats);
    const Expr work = least(count, kEndless) * least(body.work, kEndless);
    const i64 least_work = body.least_work * (loop ? least_length(loop->count) : 1);
    const bool parallel = loop && looks_parallel(stmt, aliases_);
    return {work, parallel ? work : body.width, std::min(least_work, kEndless)};
  }

  Estimate of(const Stmt& stmt, Expr repeats) {
    if (stmt.as<Compute>() || stmt.as<Check>()) return of_operation(stmt, repeats);
    if (stmt.as<For>() || stmt.as<Loop>()) return of_loop(stmt, repeats);
    if (const auto* let = stmt.as<Let>(); let && !known_.contains(let->var)) data_.insert(let->var);
    Estimate result{pool_.integer(stmt.as<Allocate>() ? 0 : 1), pool_.integer(1), 0};
    for (const Block* block : blocks_of(stmt)) {
      const Estimate part = of(*block, repeats);
      result = {greatest(result.work, part.work), greatest(result.width, part.width),
                std::max(result.least_work, part.least_work)};
    }
    return result;
  }

  Pool& pool_;
  const VarSet& known_;
  const Aliases& aliases_;
  Ranges ranges_;
  VarSet data_;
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

bool carries_value(const Stmt& loop) {
  const Effects effects = Effects::of(*blocks_of(loop)[0]);
  const auto outer = [&](const Buffer* buffer) { return !effects.declared.contains(buffer); };
  return !effects.exits.empty() || effects.returns || std::ranges::any_of(effects.rebound, outer) ||
         std::ranges::any_of(effects.written, [&](const Buffer* buffer) {
           return outer(buffer) && buffer->shape.empty();
         });
}

bool looks_parallel(const Stmt& loop, const Aliases& aliases) {
  if (carries_value(loop)) return false;
  const For& node = *loop.as<For>();
  const Readable readable = Readable::of(node.body, node.var, aliases);
  const std::vector<Access> accesses = accesses_of(node.body, aliases, readable.vars);
  const auto moves = [&](const Interval& x) {
    return readable.varies(x.low) || readable.varies(x.high);
  };
  // Each write moves along some axis, and no read of its buffer moves otherwise along that axis.
  return std::ranges::all_of(accesses, [&](const Access& write) {
    for (std::size_t axis = 0; write.write && axis < write.box.size(); ++axis) {
      const auto crosses = [&](const Access& read) {
        return !read.write && read.buffer == write.buffer && moves(read.box[axis]) &&
               read.box[axis] != write.box[axis];
      };
      if (moves(write.box[axis]) && std::ranges::none_of(accesses, crosses)) return true;
    }
    return !write.write;
  });
}

Estimate Estimate::of(const Block& block, const VarSet& known, Expr repeats,
                      const Aliases& aliases) {
  return Estimator(block, known, *repeats->pool, aliases).of(block, repeats);
}

}  // namespace tilestitch::passes
