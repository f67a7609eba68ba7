// Estimates of work, in element operations: the unit of `grain`.
#pragma once

#include <functional>

#include "ir/walk.h"

namespace tilestitch::passes {

using AxisLength = std::function<ir::Expr(const ir::Axis&)>;

/// The work of a Compute or a Check, were its axes of the given lengths.
ir::Expr work_of(const ir::Stmt& stmt, const AxisLength& length);
ir::Expr work_of(const ir::Stmt& stmt);

}  // namespace tilestitch::passes
