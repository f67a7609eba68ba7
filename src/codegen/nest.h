// The loops that run a Map, a Scatter or a Reduce.
#pragma once

#include <optional>
#include <vector>

#include "ir/function.h"

namespace tilestitch::codegen {

struct Nest {
  /// With axes merged wherever memory allows, and each list of axes in the order of its loops.
  ir::Compute compute;
  /// The innermost axis, if it runs on vectors. It is then not among the axes of `compute`.
  std::optional<ir::Axis> lanes;
  int widest_bytes = 1;  ///< Of the values that are vectors.
  ir::Expr streams;      ///< If not null: when the stores bypass the cache.
  ir::ExprSet fusible;   ///< Products with one use, which may become part of an FMA.
};

Nest plan_nest(const ir::Compute& compute);

}  // namespace tilestitch::codegen
