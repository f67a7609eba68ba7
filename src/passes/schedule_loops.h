// How fast a kernel will run a loop, which decides the size of its tasks.
#pragma once

#include "passes/aliases.h"
#include "passes/passes.h"

namespace tilestitch::passes {

struct Pace {
  ir::i64 at_once = 1;   ///< A task should have a multiple of so many iterations.
  ir::i64 fewest = 1;    ///< And at least so many.
  ir::i64 speed_up = 1;  ///< Over scalars.

  ir::Expr when = {};  ///< If not null, `at_once` matters only where this holds.

  static Pace of(ir::Function& function, const ir::Stmt& loop, const Target& target,
                 const Aliases& aliases);
};

}  // namespace tilestitch::passes
