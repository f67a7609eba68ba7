// Versions loops on tests of range that usually hold in every iteration.
#pragma once

#include "ir/function.h"

namespace tilestitch::passes {

/// Gives each innermost For that branches on one of `conditions` a second copy, for when the
/// InRange tests of those, and of its own Checks, hold throughout.
void version_ranges(ir::Function& function, const ir::ExprSet& conditions);

}  // namespace tilestitch::passes
