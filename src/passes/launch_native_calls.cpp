// Makes each Task the only tile of a kernel. What a native function does outside the program's
// arrays cannot be undone, so one that keeps its order also waits for every check before it.
#include "passes/aliases.h"
#include "passes/passes.h"
#include "passes/scalar_nests.h"

namespace tilestitch::passes {

using namespace ir;

void launch_native_calls(Function& function, const Target& target) {
  bool has_tasks = false;
  for_each_stmt(function.body, [&](const Stmt& stmt) { has_tasks |= stmt.as<Task>() != nullptr; });
  const Buffer* turn = nullptr;
  for (const Stmt& stmt : function.body) {
    if (stmt.as<Allocate>() && is_turn(stmt.as<Allocate>()->buffer))
      turn = stmt.as<Allocate>()->buffer;
  }
  if (!has_tasks && turn == nullptr) return;
  const Aliases aliases(function);
  Pool& pool = function.pool;
  for_each_block(function.body, [&](Block& block, bool /*in_kernel*/) {
    for (Stmt& stmt : block) {
      if (auto* launch = stmt.as<Launch>(); launch && turn && has_check(launch->body)) {
        launch->accesses.push_back({turn, false, {Interval{}}});
      }
      if (!stmt.as<Task>()) continue;
      Launch launch{.tile = pool.local("tile", DType::Int64, pool.integer(0), pool.integer(0)),
                    .tiles = pool.integer(1),
                    .cost = pool.integer(target.worth_splitting()),
                    .accesses = stmt.as<Task>()->accesses,
                    .body = {stmt},
                    .why = "calls a native function"};
      std::erase_if(launch.accesses,
                    [&](const Access& a) { return aliases.is_constant(a.buffer); });
      stmt.node = std::move(launch);
    }
  });
}

}  // namespace tilestitch::passes
