// The interior of a loop: the iterations in which indices neither wrap nor fail nor need their
// guards, and ints are far from overflow.
//
//   for i in range(n):                         for i in range(1, min(n - 1, len(y))):
//     if i + 1 < n:                      ->      y[i] = x[i - 1] + x[i + 1]   # With no checks.
//       y[i] = x[i - 1] + x[i + 1]
#pragma once

#include "ir/walk.h"
#include "passes/aliases.h"

namespace tilestitch::passes {

struct Interior {
  /// A copy of the loop, over all its iterations, that is right only in the interior.
  ir::Stmt loop;
  /// There is an interior only if this holds.
  ir::Expr guard;
  /// The numbers of its iterations, which may pass the loop's own. `end` is one past the last.
  ir::Expr first, end;
  bool is_simpler = false;

  /// If the copy still holds an array operation, it is of no use, and may be malformed.
  static Interior of(ir::Function& function, const ir::Stmt& loop, const Aliases& aliases);

  /// The number of its first iteration, and how many it has. Both are 0 if the guard fails.
  std::pair<ir::Expr, ir::Expr> clamped() const;
  /// Whether all the iterations are in it.
  ir::Expr covers_all() const;
};

}  // namespace tilestitch::passes
