// Moves out of a loop of scalars what does not change in it: reads, and elements that it updates.
//
//   for k in range(n):                        t = c[i]; w = a[i]
//     c[i] += a[i] * b[k]              ->     for k in range(n): t += w * b[k]
//                                             c[i] = t
#pragma once

#include "ir/walk.h"
#include "passes/aliases.h"

namespace tilestitch::passes {

/// For a loop that has an iteration.
struct Hoisted {
  ir::Block reads;
  ir::Expr guard;           ///< It may use what `reads` binds.
  ir::Block before, after;  ///< To be run around the loop, which is right only if `guard` holds.
};

/// Without `may_guard`, the guard is true.
Hoisted hoist_invariants(ir::Function& function, ir::Stmt& loop, const Aliases& aliases,
                         bool may_guard);

/// The same for each loop in a block.
void hoist_inner_invariants(ir::Function& function, ir::Block& block, const Aliases& aliases);

/// Where the lanes of `loop` would gather the same row again in each iteration of an inner loop,
/// gathers it once, into an array of their own.
void pack_rows(ir::Function& function, ir::For& loop, const Aliases& aliases);

}  // namespace tilestitch::passes
