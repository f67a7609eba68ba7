// A loop that only looks for the iteration at which it ends can look ahead in parallel. Rounds of
// tasks, each larger than the last, find the first iteration that leaves or fails. The loop itself
// then starts there.
#pragma once

#include "passes/loop_parts.h"

namespace tilestitch::passes {

/// Whether the iterations of a For that go on to the next do nothing, and are sure to end.
bool only_searches(const ir::Stmt& loop);

/// Writes the rounds, and gives how many iterations may be skipped.
ir::Expr write_search(ir::Function& function, const ir::Stmt& loop, const LoopWork& work,
                      const Target& target, const Aliases& aliases, Writer& writer);

}  // namespace tilestitch::passes
