// A kernel has no slots. Where no one can tell, each gets a buffer of its own, and a Rebind copies.
#pragma once

#include "ir/walk.h"
#include "passes/aliases.h"

namespace tilestitch::passes {

/// Whether the slots that a labelled statement rebinds can be replaced. `in_scope` holds the local
/// variables that are bound before it.
bool can_own_buffers(const ir::Stmt& stmt, const Aliases& aliases, const ir::VarSet& in_scope);

/// A copy of a statement with no slots, and what the control program runs around it.
struct Owned {
  ir::Block before;
  ir::Stmt stmt;
  ir::Block after;
};

/// The copy of a For that carries a slot must run only if the loop does not run zero times.
Owned own_buffers(ir::Function& function, const ir::Stmt& stmt, const Aliases& aliases);

}  // namespace tilestitch::passes
