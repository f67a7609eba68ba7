// Prints a For whose iterations are lanes. Branches become masks, and an inner loop runs until
// every lane has left it.
#pragma once

#include <functional>

#include "codegen/kernel_printer.h"

namespace tilestitch::cpu {

/// Prints the declaration of scratch, and gives its name.
using Reserve = std::function<std::string(DType, const std::vector<ir::Expr>& shape)>;

/// Tells whether any of its stores may bypass the cache.
bool print_lanes(const ir::Stmt& loop, codegen::KernelPrinter& out, const Reserve& reserve);

}  // namespace tilestitch::cpu
