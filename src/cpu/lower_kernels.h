// The CPU's own pass.
#pragma once

#include "passes/passes.h"

namespace tilestitch::cpu {

void lower_kernels(ir::Function& function, const passes::Target& target);
void join_reductions(ir::Function& function, const passes::Target& target);

}  // namespace tilestitch::cpu
