#include "passes/invariants.h"

#include <algorithm>

#include "ir/divergence.h"
#include "passes/build.h"
#include "passes/footprint.h"
#include "passes/scalar_nests.h"
#include "passes/typical.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// Each takes a register.
constexpr std::size_t kMostPromoted = 12;

std::vector<Expr> elements_of(const Stmt& stmt) {
  std::vector<Expr> elements = reads_of(stmt);
  if (const auto* store = stmt.as<Compute>()) elements.push_back(store->target);
  return elements;
}

class Hoister {
 public:
  Hoister(Function& function, Stmt& stmt, const Aliases& aliases)
      : function_(function),
        stmt_(stmt),
        loop_(*stmt.as<For>()),
        aliases_(aliases),
        effects_(Effects::of(stmt)),
        changing_(bound_by(stmt)) {}

  Hoisted run(bool may_guard) {
    result_.guard = function_.pool.boolean(true);
    hoist_reads();
    if (effects_.exits.empty()) promote_elements(may_guard);
    return std::move(result_);
  }

 private:
  bool is_invariant(Expr e) const {
    return !uses_any(e, changing_) && std::ranges::none_of(loads_in(e), [&](Expr load) {
      return aliases_.may_alias(load->buffer, effects_.written) ||
             effects_.declared.contains(load->buffer);
    });
  }

  /// Whether what follows may be safe only because this has been passed. A check that changes with
  /// the loop says nothing of an index that does not.
  bool protects(const Stmt& stmt) const {
    bool checks = false;
    for_each_stmt(stmt, [&](const Stmt& inner) {
      const auto* check = inner.as<Check>();
      if (!check) return;
      for (const Expr part : conjuncts_of(check->condition)) checks |= !uses_any(part, changing_);
    });
    return checks || !Effects::of(stmt).exits.empty();
  }

  void hoist_reads() {
    Block kept;
    bool is_certain = true;
    for (Stmt& stmt : loop_.body) {
      const auto* let = stmt.as<Let>();
      if (is_certain && let && is_invariant(let->value) && !uses_any(let->var->low, changing_) &&
          !uses_any(let->var->high, changing_)) {
        changing_.erase(let->var);
        result_.reads.push_back(std::move(stmt));
        continue;
      }
      is_certain &= !protects(stmt);
      for (const Expr element : is_certain ? elements_of(stmt) : std::vector<Expr>())
        certain_.insert(element);
      kept.push_back(std::move(stmt));
    }
    loop_.body = std::move(kept);
  }

  void promote_elements(bool may_guard) {
    std::set<Expr> all;
    std::set<Expr> written;
    for_each_stmt(loop_.body, [&](const Stmt& stmt) {
      for (const Expr element : elements_of(stmt)) all.insert(element);
      if (const auto* store = stmt.as<Compute>()) written.insert(store->target);
    });
    std::erase_if(written, [&](Expr element) {
      const Buffer* buffer = element->buffer;
      return is_cell(buffer, aliases_) || effects_.declared.contains(buffer) ||
             !aliases_.partners(buffer).empty() ||
             !std::ranges::all_of(element->args, [&](Expr index) {
               return !index->has_load && is_invariant(index);
             });
    });
    if (written.empty() || written.size() > kMostPromoted) return;
    Ranges ranges{{loop_.var, span_of(loop_.start, loop_.step, loop_.count)}};
    add_ranges(loop_.body, {}, ranges);
    for (const Expr element : written) {
      const Expr safe = is_alone(element, all, ranges);
      if (!safe.is(1) && !(may_guard && holds_typically(safe, loop_))) continue;
      result_.guard = both(result_.guard, safe);
      Writer before(function_, result_.before, stmt_.place);
      Writer after = before.in(result_.after);
      const Expr cell = before.materialise({}, element->buffer->name, before.let("", element));
      after.map({}, element, after.let("", cell));
      rewrite(stmt_, [&](Expr node) { return node == element ? cell : node; });
    }
  }

  /// When an element exists, and the loop has no other name for it.
  Expr is_alone(Expr element, const std::set<Expr>& all, const Ranges& ranges) const {
    Pool& pool = function_.pool;
    Expr alone = pool.boolean(true);
    for (std::size_t axis = 0; axis < element->args.size() && !certain_.contains(element); ++axis) {
      alone = both(alone, in_range(element->args[axis], element->buffer->shape[axis]));
    }
    for (const Expr other : all) {
      if (other == element || other->buffer != element->buffer) continue;
      Expr apart = pool.boolean(false);
      for (std::size_t axis = 0; axis < element->args.size(); ++axis) {
        const auto [low, high] = bounds(other->args[axis], ranges);
        if (low) apart = either(apart, below(element->args[axis], low));
        if (high) apart = either(apart, below(high, element->args[axis]));
      }
      alone = both(alone, apart);
    }
    return alone;
  }

  Function& function_;
  Stmt& stmt_;
  For& loop_;
  const Aliases& aliases_;
  const Effects effects_;
  VarSet changing_;
  ExprSet certain_;  ///< The elements that the first iteration is sure to find in range.
  Hoisted result_;
};

/// Puts `before` and `after` around a loop, for when it has an iteration.
Stmt surrounded(Block before, Stmt loop, Block after) {
  if (before.empty() && after.empty()) return loop;
  const Expr count = loop.as<For>()->count;
  Stmt result{If{below(count->pool->integer(0), count), std::move(before), {}}, loop.place};
  Block& block = result.as<If>()->yes;
  block.push_back(std::move(loop));
  std::ranges::move(after, std::back_inserter(block));
  return result;
}

/// The reads of `row` that `repeating` makes again and again become reads of a packed copy.
void pack_row(Function& function, For& row, const Stmt& repeating, const Divergence& divergence,
              const Aliases& aliases, Writer before) {
  VarSet changing = bound_by(repeating);
  const Effects effects = Effects::of(repeating);
  if (!row.step.is(1) || uses_any(row.start, changing) || uses_any(row.count, changing) ||
      divergence.varies(row.count)) {
    return;
  }
  changing.erase(row.var);
  for (Stmt& stmt : row.body) {
    auto* let = stmt.as<Let>();
    if (stmt.as<Check>() || !blocks_of(stmt).empty()) return;
    const std::vector<Expr> loads = let ? loads_in(let->value) : std::vector<Expr>();
    if (loads.size() != 1) continue;
    const Expr load = loads[0];
    const auto stride = divergence.stride(offset_of(load));
    if (!uses(load, row.var) || uses_any(load, changing) ||
        aliases.may_alias(load->buffer, effects.written) || divergence.is_private(load->buffer) ||
        (stride && (stride->is(0) || stride->is(1)))) {
      continue;
    }
    const Buffer* packed = before.allocate(load->buffer->name, load->dtype, {row.count});
    For& each = before.loop(function.pool.integer(0), row.count);
    Writer step = before.in(each.body);
    const Expr value =
        step.let("", substitute(load, {{row.var->expr, row.start + each.var->expr}}));
    step.map({}, function.pool.load(packed, {each.var->expr}), value);
    let->value =
        substitute(let->value, {{load, function.pool.load(packed, {row.var->expr - row.start})}});
  }
}

}  // namespace

Hoisted hoist_invariants(Function& function, Stmt& loop, const Aliases& aliases, bool may_guard) {
  return Hoister(function, loop, aliases).run(may_guard);
}

void hoist_inner_invariants(Function& function, Block& outermost, const Aliases& aliases) {
  for_each_block(outermost, [&](Block& block, bool /*in_kernel*/) {
    for (Stmt& stmt : block) {
      if (!stmt.as<For>()) continue;
      auto [reads, guard, before, after] = hoist_invariants(function, stmt, aliases, false);
      std::ranges::move(before, std::back_inserter(reads));
      stmt = surrounded(std::move(reads), std::move(stmt), std::move(after));
    }
  });
}

void pack_rows(Function& function, For& loop, const Aliases& aliases) {
  const Divergence divergence(loop);
  for (Stmt& repeating : loop.body) {
    if (!repeating.as<For>()) continue;
    Block before;
    for (Stmt& stmt : repeating.as<For>()->body) {
      if (auto* row = stmt.as<For>()) {
        pack_row(function, *row, repeating, divergence, aliases, {function, before, stmt.place});
      }
      if (has_check({stmt}) || !Effects::of(stmt).exits.empty()) break;
    }
    if (!before.empty()) repeating = surrounded(std::move(before), std::move(repeating), {});
  }
}

}  // namespace tilestitch::passes
