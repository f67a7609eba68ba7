// Prints the array operations of a GPU's kernel, as calls of the loops in `cuda/device`.
#pragma once

#include <string>
#include <vector>

#include "codegen/kernel_printer.h"

namespace tilestitch::cuda {

/// Prints a Compute that has axes. `room` names its `Scratch`, and `spare` the memory for a sort.
void print_block_operation(const ir::Compute& compute, codegen::KernelPrinter& out,
                           const std::string& room, const std::string& spare);

/// Binds the variables of `axes` to the point with that number, in row-major order.
void bind_point(const std::vector<ir::Axis>& axes, const std::string& number,
                codegen::KernelPrinter& out);

}  // namespace tilestitch::cuda
