// Brings a product in a kernel to the form that the tile library takes.
#pragma once

#include "passes/build.h"

namespace tilestitch::cpu {

/// Appends to `out`, which `outer` writes too, what stands for a Matmul.
void lower_product(ir::Stmt stmt, ir::Block& out, const passes::Writer& outer);

}  // namespace tilestitch::cpu
