// Prints the kernel and the footprint function of a Launch.
#pragma once

#include <string>
#include <vector>

#include "ir/function.h"

namespace tilestitch::codegen {

/// What runs the tiles. The control program and the footprints always run on the host.
enum class Processor : std::uint8_t { Host, Gpu };

struct KernelSource {
  /// Defines `kernel`, an `abi::Kernel`, inside whichever namespace it is put.
  std::string text;
  std::string device_text;  ///< For a GPU: defines `run`, in the same way.
  /// Parameter 0 is the number of the error of the first of `checks`; these are the others.
  std::vector<ir::Expr> parameters;
  std::vector<const ir::Buffer*> buffers;
  std::vector<const ir::Stmt*> checks;
};

KernelSource emit_kernel(const ir::Launch& launch, Processor processor);

}  // namespace tilestitch::codegen
