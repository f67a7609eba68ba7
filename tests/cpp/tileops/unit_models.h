// The kernels of optional units, on software models of their instructions.
#pragma once

#include "tileops/extended.h"

namespace tilestitch::tile {

struct UnitModels {
  ProductFunction vnni;
  ProductFunction neon_dot;
  ProductFunction bf16_dot;
  ProductFunction amx_int8, amx_bf16, amx_three_parts;
  PackedFunction packed[3];  ///< With VNNI and bfloat16 dot products; with NEON's; with AMX.
};

// A build that this target lacks is never used.
namespace baseline {
extern const UnitModels kUnitModels;
}
namespace avx2 {
extern const UnitModels kUnitModels __attribute__((weak));
}
namespace avx512 {
extern const UnitModels kUnitModels __attribute__((weak));
}

}  // namespace tilestitch::tile
