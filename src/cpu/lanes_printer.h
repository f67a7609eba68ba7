// Prints a For whose iterations are lanes. Branches become masks, and an inner loop runs until
// every lane has left it.
#pragma once

#include <functional>

#include "codegen/kernel_printer.h"

namespace tilestitch::cpu {

/// Prints the declaration of scratch, and gives its name.
using Reserve = std::function<std::string(DType, const std::vector<ir::Expr>& shape)>;

/// Tells whether any of its stores may bypass the cache. `around` is the For that holds it, or
/// null.
bool print_lanes(const ir::Stmt& loop, const ir::For* around, codegen::KernelPrinter& out,
                 const Reserve& reserve);

}  // namespace tilestitch::cpu
