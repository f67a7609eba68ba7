// The forms that a scalar's value at the end of an iteration may have, if it is a reduction.
#pragma once

#include "passes/reductions.h"

namespace tilestitch::passes {

/// A scalar in one iteration. `start` is a variable, and `end` is in terms of such variables.
struct Change {
  const ir::Buffer* cell;
  ir::Expr start, end;
};

/// The reductions among `changes`. No term or new value may use one of `carried`.
std::vector<Reduction> match_reductions(const std::vector<Change>& changes,
                                        const ir::VarSet& carried);

/// When `value` would replace `held` in a selection of an extremum.
ir::Expr beats(ir::Expr value, ir::Expr held, Reduction::Keeps keeps, bool first_wins);

}  // namespace tilestitch::passes
