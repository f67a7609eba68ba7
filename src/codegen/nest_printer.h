// Prints the loops of a nest, and their scalar or vector body.
#pragma once

#include <functional>
#include <string>

#include "codegen/function_printer.h"
#include "codegen/nest.h"

namespace tilestitch::codegen {

/// Spells the address of element zero of a buffer.
using PointerName = std::function<std::string(const ir::Buffer*)>;

void print_nest(const Nest& nest, FunctionPrinter& out, const PointerName& pointer);

/// Opens a plain loop over an axis.
void open_axis(const ir::Axis& axis, FunctionPrinter& out);

}  // namespace tilestitch::codegen
