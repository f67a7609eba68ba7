// The shapes of a function's results, as formulas of its arguments.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "program/saved_program.h"
#include "tilestitch/program.h"

namespace tilestitch::driver {

/// A Python expression of `shapes[array][axis]`, `scalars[scalar]`, `min`, `max`, `where`,
/// `quotient` and `modulo`. Absent if the length depends on what the program reads, or on the path
/// it takes.
using Formula = std::optional<std::string>;

struct ResultShape {
  std::vector<Formula> lengths;
  bool may_be_view = false;  ///< Of an argument, or of a stored array.
};

std::vector<ResultShape> result_shapes(const tilestitch::Function& function);
/// The formulas count only the arrays that the caller passes, and not the stored ones.
std::vector<ResultShape> result_shapes(const SavedProgram& saved);

}  // namespace tilestitch::driver
