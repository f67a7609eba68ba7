// What a loop of scalars will reach through a table: an element that it stores, as in `x[at[i]] =
// v`, or a row that it reads. The processor cannot guess the address, but the loop can look ahead.
#pragma once

#include "codegen/rows_ahead.h"
#include "ir/machine.h"

namespace tilestitch::cpu {

/// Each is fetched at the start of an iteration, and only from an array too large for the cache.
std::vector<codegen::RowAhead> lookups_ahead(const ir::For& loop, const ir::Machine& machine);

}  // namespace tilestitch::cpu
