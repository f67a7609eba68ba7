// Prints the vector loops that search and select.
#pragma once

#include <optional>

#include "codegen/kernel_printer.h"

namespace tilestitch::cpu {

/// Prints a Reduce as a loop that stops at its first hit. Returns false, and prints nothing, if it
/// is no search or would gain nothing.
bool try_print_search(const ir::Compute& reduce, codegen::KernelPrinter& out);

void print_compress(const ir::Compute& compress, codegen::KernelPrinter& out);

/// Opens one C++ block for each axis of a Check. Inside them, the axes pass through the first point
/// that fails, if there is one.
void open_suspects(const ir::Check& check, codegen::KernelPrinter& out);

}  // namespace tilestitch::cpu
