// Prints a Launch as the function that one thread block of a GPU runs for each tile.
#pragma once

#include <string>

#include "codegen/kernel_source.h"

namespace tilestitch::cuda {

/// Defines `run`, and adds what it uses to the lists of `source`.
std::string emit_block_run(const ir::Launch& launch, ir::i64 shared_bytes,
                           codegen::KernelSource& source);

}  // namespace tilestitch::cuda
