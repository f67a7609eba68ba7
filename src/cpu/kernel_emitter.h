// Prints a Launch as the function that one core runs for each tile.
#pragma once

#include <string>

#include "codegen/kernel_source.h"
#include "ir/machine.h"

namespace tilestitch::cpu {

/// Defines `run`, and adds what it uses to the lists of `source`.
std::string emit_run(const ir::Launch& launch, const ir::Machine& machine,
                     codegen::KernelSource& source);

}  // namespace tilestitch::cpu
