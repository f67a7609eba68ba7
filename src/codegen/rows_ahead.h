// The short runs of memory that a loop will touch soon, and that the processor would not fetch by
// itself: rows that lie far apart, and rows or pages that a table names.
#pragma once

#include <vector>

#include "ir/function.h"

namespace tilestitch::codegen {

/// All in elements, and known at the start of an iteration.
struct RowAhead {
  const ir::Buffer* buffer;
  ir::Expr wanted;  ///< Whether to fetch it. If so, the loads in `offset` are in range.
  ir::Expr offset;  ///< Of the row in a later iteration. It may be out of range.
  ir::Expr length;
  const ir::Stmt* user;  ///< The first statement that touches it.
};

std::vector<RowAhead> rows_ahead(const ir::For& loop);

}  // namespace tilestitch::codegen
