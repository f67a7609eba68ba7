// Runs the interior of a loop in a fast form, and the rest as it was written:
//
//   for i in range(n): body     ->     for i in range(first): body
//                                      done = the fast form, from first
//                                      for i in range(first + done, n): body
#pragma once

#include <optional>

#include "passes/interior.h"

namespace tilestitch::passes {

/// Code for some consecutive iterations of a loop.
struct FastForm {
  ir::Expr first, count;  ///< Variables, which `split_range` binds. `count` is at least `shortest`.
  ir::Block reads;        ///< What the guard needs.
  ir::Expr guard;         ///< The code may run only if this holds.
  ir::Block code;
  ir::Expr done;  ///< A scalar, in which the code leaves how many of the iterations it has run.
  ir::i64 shortest = 1;

  /// Declares the variables and the scalar.
  static FastForm start(ir::Function& function, const ir::For& loop);
};

/// A loop that `is_nested` may start often and be short, so then it is spared all preparation.
void split_range(ir::Function& function, ir::Stmt& loop, const Interior& interior, FastForm form,
                 bool is_nested);

/// The interior as scalars, if that is any faster than `original`. `schedule` is given its body.
std::optional<FastForm> scalar_form(ir::Function& function, const ir::For& original,
                                    const Interior& interior, const Aliases& aliases,
                                    const std::function<void(ir::Block&)>& schedule);

}  // namespace tilestitch::passes
