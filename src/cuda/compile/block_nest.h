// How the threads of a GPU's block share a Map, a Reduce or a Scatter.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ir/function.h"

namespace tilestitch::cuda {

struct BlockNest {
  /// With axes merged wherever memory allows.
  ir::Compute compute;
  /// The axis along which a thread takes a pack of neighbouring points. It is then not among the
  /// axes of `compute`.
  std::optional<ir::Axis> lanes;
  int pack = 1;         ///< Points in a pack.
  int depth = 1;        ///< Packs whose loads a thread has in flight.
  bool across = false;  ///< Memory lies along the results of a Reduce, not along its inner axes.
  ir::ExprSet fusible;
};

using IsScratch = std::function<bool(const ir::Buffer*)>;

/// For a Map or a Reduce.
BlockNest plan_block_nest(const ir::Compute& compute, const IsScratch& is_scratch);

/// The number of points of some axes.
ir::Expr points_of(ir::Pool& pool, const std::vector<ir::Axis>& axes);

}  // namespace tilestitch::cuda
