// Task formation for the loops that cannot simply be chunked: reductions, accumulating scatters and
// wavefronts. The control program walks over parts whose bounds depend on sizes alone. Each part is
// a task with its own copies of what the loop reduces into, and a small task then merges those.
#pragma once

#include "passes/build.h"
#include "passes/passes.h"
#include "passes/verdict.h"

namespace tilestitch::passes {

struct LoopWork {
  ir::Expr each;     ///< The work of an iteration; at least 1.
  ir::Expr at_once;  ///< A task has a multiple of so many iterations,
  ir::i64 fewest;    ///< and at least so many.

  /// The iterations of a task that should have about `wanted`, in a loop of `count`.
  ir::Expr task_size(ir::Expr wanted, ir::Expr count) const;
};

void write_parts(ir::Function& function, const ir::Stmt& loop, const Verdict& verdict,
                 const LoopWork& work, const Target& target, const Aliases& aliases, Writer writer);

/// Whether a Wavefront can be cut into tiles, which changes the order of its iterations.
bool can_tile(const ir::Stmt& loop);

}  // namespace tilestitch::passes
