// Interchange, for a loop over columns whose inner loop walks down each. Its scalars become rows.
//
//   for c:                              for each strip of columns:
//     level = 0                           for c in the strip: level[c] = 0
//     for t:                     ->       for t:
//       level += x[t, c]                    for c in the strip:
//       y[t, c] = level                       level[c] += x[t, c]; y[t, c] = level[c]
#pragma once

#include "passes/vectorise.h"

namespace tilestitch::passes {

/// Gives nothing where that would be wrong, or would not help. `schedule` is given each new loop
/// over a strip.
std::optional<FastForm> interchange(ir::Function& function, const Interior& interior,
                                    const Aliases& aliases,
                                    const std::function<void(ir::Stmt&)>& schedule);

}  // namespace tilestitch::passes
