// Brings a region into the small part of the IR that is differentiated. The meaning stays.
#pragma once

#include <map>

#include "grad/activity.h"
#include "passes/aliases.h"

namespace tilestitch::autodiff {

/// For each loop that may end early, a variable that counts its iterations. Its Let follows it.
using Trips = std::map<ir::Label, Expr>;

/// Makes one Map of a chain of sums, as a stencil is. Its reverse needs none of their values. It
/// keeps the buffers in `seen`.
void merge_sums(Block& region, const passes::Aliases& aliases, const BufferSet& seen);

/// Leaves no Scope, and no Exit but in the last statement of a loop that is in the result.
Trips remove_exits(ir::Function& function, Block& region);

/// Leaves no slot of the region's own. It needs `remove_exits` first.
void remove_slots(ir::Function& function, Block& region, const passes::Aliases& aliases);

/// Rewrites the active array operations that have no rule of their own by means of those that do.
void expand_primitives(ir::Function& function, Block& region, const Activity& activity);

/// A copy in which a Map that overwrites a whole array makes a new one, so that the old one need
/// not be saved. The last one is copied back.
Block with_versions(ir::Function& function, const Block& block, Activity& activity);

}  // namespace tilestitch::autodiff
