// A guess at whether a condition holds for most iterations of a loop. It affects speed alone.
#pragma once

#include "ir/function.h"

namespace tilestitch::passes {

/// Tries the condition a quarter, half and three quarters of the way through, with plausible sizes.
bool holds_typically(ir::Expr condition, const ir::For& loop);

}  // namespace tilestitch::passes
