// The builds of the library, one for each instruction set.
#pragma once

#include <string_view>
#include <vector>

#include "tileops/extended.h"

namespace tilestitch::tile {

struct Build {
  std::string_view name;
  const ExtendedLibrary* library;
  int vector_bytes;
  int vector_registers;
  std::string_view compiler_flag;  ///< Keeps generated code to the same instructions.
};

/// Those that this processor can run, the best last.
std::vector<Build> host_builds();

/// The best that TILESTITCH_ISA allows. It has a `compiler_flag` only if that is not the host's
/// best.
const Build& chosen_build();

}  // namespace tilestitch::tile
