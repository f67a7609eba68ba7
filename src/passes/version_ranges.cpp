#include "passes/version_ranges.h"

#include "ir/clone.h"
#include "ir/overflow.h"
#include "passes/footprint.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

void version_loop(Function& function, Stmt& stmt, const ExprSet& conditions) {
  const For& loop = *stmt.as<For>();
  Ranges ranges{{loop.var, span_of(loop.start, loop.step, loop.count)}};
  add_ranges(loop.body, {}, ranges);
  Cloner cloner(function);
  Expr guard = function.pool.boolean(true);
  const auto assume = [&](Expr test) {
    // The bounds of an index that may wrap say nothing.
    if (test->op != Op::InRange || !reach_of(test->args[0]).is_small()) return;
    const auto [low, high] = bounds(test->args[0], ranges);
    const Expr size = bounds(test->args[1], ranges).low;
    if (!low || !high || !size) return;
    guard = both(guard, both(at_most(function.pool.integer(0), low), below(high, size)));
    cloner.replace(test, function.pool.boolean(true));
  };
  for_each_stmt(loop.body, [&](const Stmt& inner) {
    const auto* branch = inner.as<If>();
    if (branch && conditions.contains(branch->condition)) for_each_node(branch->condition, assume);
  });
  if (guard.is(1)) return;
  for (const Stmt& inner : loop.body) {
    if (const auto* check = inner.as<Check>()) assume(check->condition);
  }
  If forms{guard, {cloner.copy(stmt)}, {stmt}};
  stmt.node = std::move(forms);
}

}  // namespace

void version_ranges(Function& function, const ExprSet& conditions) {
  for_each_block(function.body, [&](Block& block, bool /*in_kernel*/) {
    for (Stmt& stmt : block) {
      const auto* loop = stmt.as<For>();
      if (loop && is_scalar_code(loop->body)) version_loop(function, stmt, conditions);
    }
  });
}

}  // namespace tilestitch::passes
