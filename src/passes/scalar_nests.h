// The normal form of a nest of scalar loops, in which the analyses look for their patterns.
#pragma once

#include "ir/walk.h"
#include "passes/aliases.h"

namespace tilestitch::passes {

/// Runs all of the following on the loops in `block`, until there is little left to gain.
void normalise(ir::Function& function, ir::Block& block, const Aliases& aliases);

/// Replaces each short, constant loop inside `block` by copies of its body.
void unroll_short_loops(ir::Function& function, ir::Block& block);

/// Rewrites array operations of a few points as loops. False if a larger one is left.
/// Lengths in `assumed_short` count as few.
bool spell_out_small_arrays(ir::Function& function, ir::Block& block,
                            const ir::ExprSet& assumed_short = {});

/// Gives each read the value that its element is known to hold, and decides the conditions that
/// the branches around them imply.
void forward_scalars(ir::Block& block, const Aliases& aliases);

/// Where a scalar is carried in a copy that is then copied back, uses the original throughout.
void coalesce_scalars(ir::Block& block, const Aliases& aliases);

/// Computes a scalar that grows by a fixed step in each iteration from the loop's own counter.
void replace_inductions(ir::Function& function, ir::Block& block, const Aliases& aliases);

/// A temporary of one element that nothing else names: how a scalar that changes is held.
bool is_cell(const ir::Buffer* buffer, const Aliases& aliases);

/// The Map of a statement that stores one scalar, or null.
const ir::Compute* scalar_store(const ir::Stmt& stmt);

/// Applies `change` to each expression of a statement, and of all that is inside it.
void rewrite(ir::Stmt& stmt, const std::function<ir::Expr(ir::Expr)>& change);

/// The operands of nested Ands.
std::vector<ir::Expr> conjuncts_of(ir::Expr condition);

bool has_check(const ir::Block& block);

bool uses_any(ir::Expr e, const ir::VarSet& vars);

/// The variables that a loop binds: its own, and those in its body.
ir::VarSet bound_by(const ir::Stmt& loop);

/// 0 in the first iteration, 1 in the second, and so on.
ir::Expr iteration_number(const ir::For& loop);

/// The value of the variable halfway through.
ir::Expr middle_of(const ir::For& loop);

/// The same loop over `count` of its iterations, from number `first`.
ir::Stmt part_of(ir::Stmt loop, ir::Expr first, ir::Expr count);

}  // namespace tilestitch::passes
