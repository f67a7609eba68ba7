// From a lowered function to C++ text.
#pragma once

#include <string>
#include <vector>

#include "codegen/kernel_emitter.h"
#include "ir/function.h"
#include "program/executable.h"

namespace tilestitch::codegen {

/// Each piece compiles after `prelude()`, alone or with others.
struct Sources {
  std::string control;
  std::vector<std::string> kernels;  ///< No two are the same.
  std::string device;  ///< For a GPU: the tiles of all kernels. `device_unit` completes it.
};

struct Emitted {
  Sources sources;
  Executable executable;             ///< Still without its code and its library.
  std::vector<int> steering_arrays;  ///< The array arguments that the control program may read.
};

Emitted emit(const ir::Function& function, Processor processor);

/// All that NVRTC is given, for blocks with so much shared memory.
std::string device_unit(const Sources& sources, int shared_bytes);

}  // namespace tilestitch::codegen
