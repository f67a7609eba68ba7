// The shapes of a function's results, as formulas of its arguments.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tilestitch/program.h"

namespace tilestitch::driver {

/// A Python expression of `shapes[array][axis]`, `scalars[scalar]`, `min`, `max`, `where`,
/// `quotient` and `modulo`. Absent if the length depends on what the program reads, or on the path
/// it takes.
using Formula = std::optional<std::string>;

/// A formula for each axis of each result.
std::vector<std::vector<Formula>> result_shapes(const tilestitch::Function& function);

}  // namespace tilestitch::driver
