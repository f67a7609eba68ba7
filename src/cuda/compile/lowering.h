// The GPU's own passes, one file each.
#pragma once

#include "passes/passes.h"

namespace tilestitch::cuda {

void lower_products(ir::Function& function, const passes::Target& target);
void provide_scratch(ir::Function& function, const passes::Target& target);

}  // namespace tilestitch::cuda
