// Brings each nest of scalar loops to its normal form.
//
//   for k in range(n):                      for k in range(n):
//     for c in range(2):                      out[first + 2 * k] = x[k, 0]
//       out[at] = x[k, c]             ->      out[first + 2 * k + 1] = x[k, 1]
//       at += 1                             at = first + 2 * n
#include "passes/scalar_nests.h"

#include <algorithm>

#include "passes/passes.h"

namespace tilestitch::passes {

using namespace ir;

bool is_cell(const Buffer* buffer, const Aliases& aliases) {
  return buffer->shape.empty() && buffer->storage == Buffer::Storage::Temporary &&
         aliases.partners(buffer).empty();
}

const Compute* scalar_store(const Stmt& stmt) {
  const auto* map = stmt.as<Compute>();
  return map && map->kind == Compute::Kind::Map && map->axes.empty() ? map : nullptr;
}

void rewrite(Stmt& stmt, const std::function<Expr(Expr)>& change) {
  for_each_expr(stmt, [&](Expr& e) { e = transform(e, change); });
  for (Block* block : blocks_of(stmt)) {
    for (Stmt& inner : *block) rewrite(inner, change);
  }
}

std::vector<Expr> conjuncts_of(Expr condition) {
  std::vector<Expr> parts;
  ExprSet seen;
  for (std::vector pending{condition}; !pending.empty();) {
    const Expr part = pending.back();
    pending.pop_back();
    if (!seen.insert(part).second) continue;
    if (part->op == Op::And) {
      pending.insert(pending.end(), part->args.rbegin(), part->args.rend());
    } else {
      parts.push_back(part);
    }
  }
  return parts;
}

bool has_check(const Block& block) {
  bool found = false;
  for_each_stmt(block, [&](const Stmt& stmt) { found |= stmt.as<Check>() != nullptr; });
  return found;
}

bool uses_any(Expr e, const VarSet& vars) {
  return e && std::ranges::any_of(e->vars, [&](const Var* var) { return vars.contains(var); });
}

VarSet bound_by(const Stmt& loop) {
  VarSet vars;
  for_each_stmt(loop, [&](const Stmt& stmt) {
    if (const auto* let = stmt.as<Let>()) vars.insert(let->var);
    if (const auto* inner = stmt.as<For>()) vars.insert(inner->var);
    for (const Axis& axis : all_axes(stmt)) vars.insert(axis.var);
  });
  return vars;
}

Expr iteration_number(const For& loop) {
  const Expr gone = loop.var->expr - loop.start;
  return loop.step.is(-1) ? -gone : quotient(gone, loop.step);
}

Expr middle_of(const For& loop) {
  return loop.start + loop.step * quotient(loop.count, loop.count->pool->integer(2));
}

Stmt part_of(Stmt loop, Expr first, Expr count) {
  For& node = *loop.as<For>();
  node.start = node.start + node.step * first;
  node.count = count;
  return loop;
}

void normalise(Function& function, Block& block, const Aliases& aliases) {
  for (Stmt& nest : block) {
    for (Block* body : blocks_of(nest)) unroll_short_loops(function, *body);
  }
  forward_scalars(block, aliases);
  coalesce_scalars(block, aliases);
  forward_scalars(block, aliases);
  replace_inductions(function, block, aliases);
}

namespace {

void normalise_nests_in(Function& function, Block& block, const Aliases& aliases) {
  Block result;
  for (Stmt& stmt : block) {
    const bool is_loop = stmt.as<For>() || stmt.as<Loop>();
    const Effects effects = is_loop ? Effects::of(stmt) : Effects();
    Block nest;
    nest.push_back(std::move(stmt));
    if (is_loop && !has_array_operation(nest) && effects.rebound.empty() &&
        !effects.has_opaque_tasks) {
      normalise(function, nest, aliases);
    } else {
      for (Block* inner : blocks_of(nest[0])) normalise_nests_in(function, *inner, aliases);
    }
    std::ranges::move(nest, std::back_inserter(result));
  }
  block = std::move(result);
}

}  // namespace

void normalise_loops(Function& function, const Target& target) {
  normalise_nests_in(function, function.body, Aliases(function));
  remove_dead_code(function, target);
}

}  // namespace tilestitch::passes
