// From a lowered function to C++ text.
#pragma once

#include <string>
#include <vector>

#include "ir/function.h"
#include "program/executable.h"

namespace tilestitch::codegen {

/// The name of the `abi::ControlFunction` in the generated code.
inline constexpr const char* kEntryPoint = "tilestitch_control";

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
