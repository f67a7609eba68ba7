// Makes the iterations of a loop the lanes of vectors.
//
// Lanes never fail, and never leave the loop for good. Where one would, all stop before they have
// changed anything that matters, and the loop as the user wrote it takes over from the first of
// them.
#pragma once

#include <optional>
#include <string>

#include "ir/machine.h"
#include "passes/loop_cost.h"
#include "passes/split_range.h"

namespace tilestitch::passes {

struct VectorForm : FastForm {
  ir::i64 lanes = 0;
  int vectors = 1;
  // In the unit of `loop_cost.h`.
  double fixed_cost = 0;
  double iteration_cost = 0;
  double short_iteration_cost = 0;  ///< If the inner loops that may be short are.
};

/// Gives nothing if lanes would be wrong.
std::optional<VectorForm> vectorise(ir::Function& function, const Interior& interior,
                                    const ir::ExprSet& maybe_short, const ir::Machine& machine,
                                    const Aliases& aliases);

}  // namespace tilestitch::passes
