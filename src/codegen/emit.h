// From a lowered function to C++ text.
#pragma once

#include <string>
#include <vector>

#include "ir/function.h"
#include "program/executable.h"

namespace tilestitch::codegen {

/// Each piece compiles after `prelude()`, alone or with others.
struct Sources {
  std::string control;
  std::vector<std::string> kernels;  ///< No two are the same.
};

struct Emitted {
  Sources sources;
  Executable executable;  ///< Still without its code and its library.
};

Emitted emit(const ir::Function& function);

}  // namespace tilestitch::codegen
