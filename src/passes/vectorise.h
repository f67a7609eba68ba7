// Makes the iterations of a loop the lanes of vectors.
//
// Lanes never fail, and never leave the loop for good. Where one would, all stop before they have
// changed anything that matters, and the loop as the user wrote it takes over from the first of
// them.
#pragma once

#include <optional>
#include <string>

#include "ir/machine.h"
#include "passes/interior.h"

namespace tilestitch::passes {

/// Code for some consecutive iterations of a loop.
struct FastForm {
  ir::Expr first, count;  ///< Variables, which the caller binds. `count` is at least `shortest`.
  ir::Block reads;        ///< What the guard needs.
  ir::Expr guard;         ///< The code may run only if this holds.
  ir::Block code;
  ir::Expr done;  ///< A scalar, in which the code leaves how many of the iterations it has run.
  ir::i64 shortest = 1;

  /// Declares the variables and the scalar.
  static FastForm start(ir::Function& function, const ir::For& loop);
};

struct VectorForm : FastForm {
  ir::i64 lanes = 0;
  int vectors = 1;
  double cost = 0;  ///< Of the whole loop, in the unit of `loop_cost.h`.
};

/// Gives nothing if lanes would be wrong.
std::optional<VectorForm> vectorise(ir::Function& function, const Interior& interior,
                                    const ir::Machine& machine, const Aliases& aliases);

}  // namespace tilestitch::passes
