// Prints calls of native functions.
#pragma once

#include "codegen/kernel_printer.h"

namespace tilestitch::cpu {

void print_call(const ir::Compute& call, codegen::KernelPrinter& out);
void print_task(const ir::Task& task, codegen::KernelPrinter& out);

}  // namespace tilestitch::cpu
