// What task formation needs to know about the body of a loop.
#pragma once

#include <vector>

#include "ir/walk.h"
#include "passes/aliases.h"

namespace tilestitch::passes {

/// The integers that a body reads, and that the control program could read in its place.
struct Readable {
  ir::Block lets;      ///< In program order.
  ir::VarSet vars;     ///< Those that `lets` bind.
  ir::VarSet varying;  ///< The loop's variable, and those of `vars` that depend on it.

  /// `counter` is the variable of the loop around `body`, or null.
  static Readable of(const ir::Block& body, const ir::Var* counter, const Aliases& aliases);
  bool varies(ir::Expr e) const;
  /// Keeps `wanted` and what it depends on.
  void keep(ir::VarSet wanted);
};

struct Estimate {
  ir::Expr work;
  ir::Expr width;      ///< The work of the largest part that could be split into tasks.
  ir::i64 least_work;  ///< The work if every unknown length is 1.

  /// Of the variables that `block` binds, only those in `known` appear in the result. The block
  /// runs `repeats` times, and lengths that are data are taken to share their arrays evenly.
  static Estimate of(const ir::Block& block, const ir::VarSet& known, ir::Expr repeats,
                     const Aliases& aliases);
};

}  // namespace tilestitch::passes
