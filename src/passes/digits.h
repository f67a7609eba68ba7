// An axis that was made by merging others, such as the summed axis of a convolution, taken apart
// again. `x[k / 3, k % 3]` is a gather along `k`, but evenly strided along each of its two digits.
#pragma once

#include <optional>
#include <vector>

#include "passes/build.h"

namespace tilestitch::passes {

struct Digits {
  std::vector<ir::Axis> axes;  ///< The most significant first.
  ir::Expr whole;              ///< The axis, in terms of them.

  /// The fewest with which no index in `e` divides `axis`, if it is divided only by constants that
  /// go into its length. They take positions that `stmt` does not use.
  static std::optional<Digits> of(ir::Expr e, const ir::Axis& axis, const ir::Stmt& stmt);
};

/// What each of `digits` is at position `flat` of their row-major order.
ir::ExprMap<ir::Expr> digits_at(const std::vector<ir::Axis>& digits, ir::Expr flat);

bool is_division(ir::Expr e);

struct LaidOut {
  ir::Compute map;   ///< Fills the buffer. It has yet to be appended.
  ir::Expr element;  ///< What the product then reads.
};

/// Allocates a buffer for a factor of a product, given over `digits`, in which they run in that
/// order.
LaidOut lay_out_factor(ir::Expr factor, const ir::Compute& product,
                       const std::vector<ir::Axis>& digits, Writer& writer);

}  // namespace tilestitch::passes
