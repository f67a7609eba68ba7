// The schedule of an array operation: the loops that run a Map, a Scatter, a Scan, or a tuple of
// Reduces. `plan_nest` takes every decision, and the printer none.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/function.h"
#include "ir/machine.h"

namespace tilestitch::codegen {

struct Nest {
  enum class Unrolling : std::uint8_t { None, ByFour, Whole };

  /// Several are Reduces with the same axes. Axes are merged wherever memory allows, and each list
  /// of them is in the order of its loops.
  std::vector<ir::Compute> computes;
  /// The axis that runs on vectors, if any. It is then not among the axes of `computes`.
  std::optional<ir::Axis> lanes;
  int widest_bytes = 1;    ///< Of the values that are vectors.
  ir::i64 lane_count = 1;  ///< On the machine that it is planned for.
  Unrolling unrolling = Unrolling::None;
  ir::Expr streams;     ///< If not null: when the stores bypass the cache.
  ir::ExprSet fusible;  ///< Products with one use, which may become part of an FMA.

  /// If not null, the lanes of a Reduce or a Scan are its results. Their totals stay in registers
  /// for so many steps of the last inner axis.
  ir::Expr band;

  // The rest is for Reduces whose lanes lie along an inner axis.
  bool interleaves = false;  ///< Each total has four accumulators, to hide their latency.
  bool pairwise = false;     ///< Blocks of the lanes' axis are added in pairs.
  bool widens = false;       ///< Outside the lanes, float32 sums are kept in float64.

  bool has_loops() const {
    return lanes || !computes[0].axes.empty() || !computes[0].inner.empty();
  }
};

Nest plan_nest(std::vector<ir::Compute> computes, const ir::Machine& machine);

/// For `explain`, such as "2 reductions over i0, i1 in 16 lanes, 4 accumulators, pairwise".
std::string describe(const Nest& nest);

/// When adjacent stores of a statement should bypass the cache; null if never.
ir::Expr streams_if(const ir::Compute& compute);

}  // namespace tilestitch::codegen
