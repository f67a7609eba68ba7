// The size of a group's tiles. It depends on shapes and the grain alone.
#pragma once

#include <vector>

#include "passes/group.h"

namespace tilestitch::passes {

/// A positive length for each shared axis, which may exceed its extent; null leaves the axis whole.
std::vector<ir::Expr> tile_shape(const Group& group, const Target& target);

}  // namespace tilestitch::passes
