// The derivatives of element operations.
#pragma once

#include <utility>
#include <vector>

#include "grad/activity.h"

namespace tilestitch::autodiff {

struct Pull {
  Expr value;
  Expr gradient;  ///< Of `value`, in its widened dtype.
  Expr stored;    ///< Null, or a load that gives `value` more cheaply.
  /// If so, zero times infinity or NaN is zero in every rule. It always is in those with a pole.
  bool absorbs = false;
};

/// Each active Load or Var of the value, with its gradient.
std::vector<std::pair<Expr, Expr>> pull_back(const Pull& pull, const Activity& activity);

}  // namespace tilestitch::autodiff
