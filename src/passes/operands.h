// What the back ends' lowerings share: laying out the operands of a routine as strided memory.
#pragma once

#include <vector>

#include "passes/build.h"

namespace tilestitch::passes {

/// Appends to `out`, which `writer` writes too, whatever is to stand for the statement.
using Rewrite = void (*)(ir::Stmt stmt, ir::Block& out, const Writer& writer);

void rewrite_kernel_statements(ir::Function& function, Rewrite rewrite);

/// Wraps `stmt` in a For for each of `axes`, which it no longer has, and gives the innermost body.
ir::Block& open_loops(ir::Stmt& stmt, const std::vector<ir::Axis>& axes, ir::Block& block,
                      const Writer& writer);

/// Those of `axes` that `e` uses, with the one that its memory lies along last.
std::vector<ir::Axis> storage_order(ir::Expr e, std::vector<ir::Axis> axes);

/// Whether the elements that `load` names along `axis` are neighbours in memory.
bool is_adjacent(ir::Expr load, const ir::Axis& axis);

/// Whether a product reads it as it is stored, converting in registers.
bool is_narrow_operand(ir::Expr e, const std::vector<ir::Axis>& axes);

/// Appends a routine that writes adjacent elements along `axes.back()`, by way of scratch if the
/// target is laid out otherwise.
void append_with_adjacent_target(ir::Stmt stmt, const std::vector<ir::Axis>& axes, Writer& writer);

}  // namespace tilestitch::passes
