// The builds of the library, one for each instruction set.
#pragma once

#include <string_view>
#include <vector>

#include "tileops/merging.h"

namespace tilestitch::tile {

struct Build {
  std::string_view name;
  const MergingLibrary* library;
  int vector_bytes;
  int vector_registers;
};

/// Those that this processor can run, the best last.
std::vector<Build> host_builds();

}  // namespace tilestitch::tile
