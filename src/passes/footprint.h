// The boxes that statements touch.
#pragma once

#include <unordered_map>
#include <vector>

#include "ir/walk.h"
#include "passes/aliases.h"

namespace tilestitch::passes {

using Ranges = std::unordered_map<const ir::Var*, ir::Interval>;

/// The values that the variable of a For takes, given the ranges of the variables around it.
ir::Interval span_of(ir::Expr start, ir::Expr step, ir::Expr count, const Ranges& ranges = {});

/// Adds a range for each variable that `block` binds, but for those in `known`.
void add_ranges(const ir::Block& block, const ir::VarSet& known, Ranges& ranges);

/// One covering box for each distinct access to a buffer that is declared outside `block` and may
/// be written. The boxes mention no variable of `ranges`, and none of `block` but those in `known`.
std::vector<ir::Access> accesses_of(const ir::Block& block, const Aliases& aliases,
                                    const ir::VarSet& known = {}, Ranges ranges = {});

/// Whether it is proved that one ends before the other begins.
bool are_apart(const ir::Interval& a, const ir::Interval& b);

/// Whether it is proved that two elements of one buffer differ at all points of `axes`.
bool are_disjoint(ir::Expr a, ir::Expr b, const std::vector<ir::Axis>& axes);

}  // namespace tilestitch::passes
