// Which axis of a statement is best run on vectors.
#pragma once

#include <optional>
#include <vector>

#include "ir/function.h"

namespace tilestitch::ir {

struct LaneChoice {
  Axis axis;
  int cost;  ///< Of the loads and stores for a fixed number of elements.
};

/// The cheapest of `candidates`, the last of equals; none if all are too short for a vector.
std::optional<LaneChoice> cheapest_lanes(const Compute& compute,
                                         const std::vector<Axis>& candidates);

/// Whether a Reduce or a Scan should put one of its `axes` in lanes and step through its `inner`
/// ones, as when it adds up the rows of a matrix.
bool runs_across_inner(const Compute& compute);

/// Whether a Scan should put its inner axis in lanes, which regroups its terms.
bool scans_in_lanes(const Compute& scan);

/// Whether stepping `inner` past its end does to `e` what stepping `outer` does.
bool continues(Expr e, const Axis& outer, const Axis& inner);

}  // namespace tilestitch::ir
