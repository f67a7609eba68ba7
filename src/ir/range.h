// Constant bounds of expressions, worked out once when a node is made.
#pragma once

#include "ir/expr.h"

namespace tilestitch::ir {

/// The bounds that follow from a node's operation and the bounds of its operands.
Range range_of(const Node& node);

/// Division that rounds down, for a divisor that is not zero.
constexpr i64 floor_divide(i64 a, i64 b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

}  // namespace tilestitch::ir
