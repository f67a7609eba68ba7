// The left operands that the tile library multiplies by packed weights as they lie in memory.
#pragma once

#include <optional>

#include "ir/panels.h"

namespace tilestitch::cpu {

/// Strided Float32 or BFloat16; or, for weights that are integers too, Int8 times a Float32 for
/// each of their groups.
struct PackedLeft {
  ir::Expr terms;         ///< A load.
  ir::Expr scale;         ///< A load for the row's first group, or null.
  ir::Expr group_stride;  ///< Of the scales.

  static std::optional<PackedLeft> of(const ir::Compute& product);
};

}  // namespace tilestitch::cpu
