// Moves a read of an argument into the one loop that uses it.
//
//   let n = lengths[s]                for h:
//   for h:                     ->       let n = lengths[s]
//     ... n ...                         ... n ...
//
// If that loop becomes a kernel, its tasks read the value. The control program then does so only
// where it must, and a call is replayed although the value has changed.
#pragma once

#include "ir/function.h"
#include "passes/aliases.h"

namespace tilestitch::passes {

/// For the statements of `block` itself.
void sink_reads(ir::Block& block, const Aliases& aliases);

}  // namespace tilestitch::passes
