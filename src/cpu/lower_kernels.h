// The CPU's own passes.
#pragma once

#include "passes/passes.h"

namespace tilestitch::cpu {

void stage_blocks(ir::Function& function, const passes::Target& target);
void skip_masked(ir::Function& function, const passes::Target& target);
void loop_rows(ir::Function& function, const passes::Target& target);
void lower_kernels(ir::Function& function, const passes::Target& target);
void promote_cells(ir::Function& function, const passes::Target& target);
void join_reductions(ir::Function& function, const passes::Target& target);

}  // namespace tilestitch::cpu
