// Prints the kernel and the footprint function of a Launch.
#pragma once

#include <string>
#include <vector>

#include "ir/function.h"

namespace tilestitch::codegen {

struct KernelSource {
  /// Defines `kernel`, an `abi::Kernel`, inside whichever namespace it is put.
  std::string text;
  /// Parameter 0 is the number of the error of the first of `checks`; these are the others.
  std::vector<ir::Expr> parameters;
  std::vector<const ir::Buffer*> buffers;
  std::vector<const ir::Stmt*> checks;
};

KernelSource emit_kernel(const ir::Launch& launch);

}  // namespace tilestitch::codegen
