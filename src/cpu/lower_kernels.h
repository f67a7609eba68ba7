// The CPU's own passes.
#pragma once

#include "passes/passes.h"

namespace tilestitch::cpu {

void lower_kernels(ir::Function& function, const passes::Target& target);
void promote_cells(ir::Function& function, const passes::Target& target);
void join_reductions(ir::Function& function, const passes::Target& target);

}  // namespace tilestitch::cpu
