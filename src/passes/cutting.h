// What the ways of cutting a statement along its inner axis share.
#pragma once

#include "passes/parts.h"
#include "passes/passes.h"

namespace tilestitch::passes {

struct Cutting {
  ir::Function& function;
  const Target& target;
  const Aliases& aliases;
};

/// Parts of the given length, for a statement that does `step_work` at each step along the axis.
Parts parts_of_length(const ir::Axis& axis, ir::Expr length, ir::Expr step_work, Writer& writer);
/// The last part may be shorter than the others.
ir::Expr length_of_part(const Parts& parts, ir::Expr part);

/// How many steps of the given work make a grain, in whole cache lines of any type.
ir::Expr steps_per_grain(ir::Expr work, const Target& target);

// These append what stands for the statement.
void split_scan(const ir::Stmt& scan, const Cutting& cutting, Writer& writer);
void split_sort(const ir::Stmt& sort, const Cutting& cutting, Writer& writer);

}  // namespace tilestitch::passes
