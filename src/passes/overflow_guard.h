// A cheap test, made on vectors ahead of a strip of a loop, that none of its overflow checks can
// fail. It only asks whether the ints that the checks start from are small.
#pragma once

#include <map>

#include "passes/build.h"

namespace tilestitch::passes {

/// The most iterations that one guard covers.
inline constexpr ir::i64 kStripLength = 16384;

class OverflowGuard {
 public:
  explicit OverflowGuard(const ir::Axis& axis)
      : axis_(axis), pool_(*axis.extent->pool), others_(pool_.boolean(true)) {}

  /// Covers the condition of a check, at each point of the axis. `totals` are the Int64 elements in
  /// it that the loop adds to. False if it cannot be covered.
  bool cover(ir::Expr condition, const std::vector<ir::Expr>& totals);

  /// Gives whether all that has been covered is certain to hold.
  ir::Expr write(Writer writer) const;

 private:
  /// Asks that `e` be within 2^bits of zero.
  void limit(ir::Expr e, int bits);
  void limit_product(ir::Expr a, ir::Expr b, int bits);

  const ir::Axis axis_;
  ir::Pool& pool_;
  std::map<ir::Expr, int> limits_;
  ir::Expr others_;  ///< Conditions that are simply evaluated.
};

}  // namespace tilestitch::passes
