// The positions at which a mask holds, as the builder spells them:
//
//   scan   {i < n} ends[i] = int64(mask[i])
//   reduce {i < n} total[] = int64(mask[i])
//   let count = total[]
//   scatter {i < n} positions[ends[i] - 1] = i, if mask[i]
//
// Nothing else makes a Scatter that a mask guards and its running count indexes.
#pragma once

#include <optional>
#include <vector>

#include "ir/walk.h"

namespace tilestitch::passes {

struct Selection {
  ir::Axis source;  ///< Runs over all elements of the mask, in row-major order.
  ir::Expr mask;    ///< Its element at `source`.
  const ir::Var* count;
  const ir::Buffer* positions;

  /// The selection whose Scatter is statement `at`, if that is one.
  static std::optional<Selection> ending_at(const ir::Block& block, std::size_t at);

  /// Runs over the selected elements.
  ir::Axis selected() const;
  /// The axes that the mask had before it was flattened.
  std::vector<ir::Axis> mask_axes() const;
  /// `e` over `mask_axes()` in place of `source`.
  ir::Expr unflattened(ir::Expr e) const;
  /// Stores `value`, which is over `source`, for each selected element in a vector.
  ir::Compute compress(const ir::Buffer* vector, ir::Expr value) const;
};

bool has_selection(const ir::Block& block);

}  // namespace tilestitch::passes
