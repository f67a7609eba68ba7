// Checks the rules of `function.h` that do not depend on values.
#pragma once

#include "ir/function.h"

namespace tilestitch::ir {

/// Throws an `InternalError` that shows the offending statement.
void verify(const Function& function);

}  // namespace tilestitch::ir
