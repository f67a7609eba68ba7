// The kernels of optional units, on software models of their instructions.
#pragma once

#include "tileops/library.h"

namespace tilestitch::tile {

struct UnitModels {
  ProductFunction vnni;
  ProductFunction neon_dot;
  ProductFunction bf16_dot;
};

}  // namespace tilestitch::tile
