// From a lowered function to C++ text.
#pragma once

#include <string>
#include <vector>

#include "codegen/kernel_source.h"
#include "ir/function.h"
#include "program/executable.h"

namespace tilestitch::codegen {

/// Each piece compiles after `prelude()`, alone or with others.
struct Sources {
  std::string control;
  std::vector<std::string> kernels;  ///< No two are the same.
  std::vector<std::string> device;   ///< The `device_text` of each kernel.
};

struct Emitted {
  Sources sources;
  Executable executable;             ///< Still without its code and its library.
  std::vector<int> steering_arrays;  ///< The array arguments that the control program may read.
};

Emitted emit(const ir::Function& function, const TilePrinter& print_tile);

}  // namespace tilestitch::codegen
