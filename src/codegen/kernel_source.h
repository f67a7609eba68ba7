// Prints the kernel and the footprint function of a Launch.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/function.h"

namespace tilestitch::codegen {

struct KernelSource {
  /// Defines `kernel`, an `abi::Kernel`, inside whichever namespace it is put.
  std::string text;
  std::string device_text;  ///< Where a device runs the tiles: defines `run`, in the same way.
  /// Parameter 0 is the number of the error of the first of `checks`; these are the others.
  std::vector<ir::Expr> parameters;
  std::vector<const ir::Buffer*> buffers;
  std::vector<const ir::Stmt*> checks;
  std::vector<std::string> schedules;  ///< For `explain`: of each array operation, in words.
};

/// A back end's printer. It defines `run` in `text`, and adds what that uses to the lists.
using TilePrinter = std::function<void(const ir::Launch&, KernelSource&)>;

KernelSource emit_kernel(const ir::Launch& launch, const TilePrinter& print_tile);

}  // namespace tilestitch::codegen
