// What the optimiser knows of the machine that runs a program's tasks. A back end fills it in.
#pragma once

#include <optional>

#include "ir/expr.h"

namespace tilestitch::ir {

/// The block of a product's results that a machine computes at once.
struct ProductSquare {
  i64 side;
  i64 few_rows;      ///< A product with no more rows than this only streams its right operand.
  i64 fewest_tiles;  ///< So many tiles of such a product give every processor one.
};

/// A result's bits may depend on all of this, so it holds nothing that changes from run to run,
/// such as a number of cores.
struct Machine {
  /// The width of a vector register, or 0 where a kernel's loop of scalars has no vector lanes.
  i64 vector_bytes = 0;
  i64 vector_registers = 0;

  i64 line_bytes = 0;
  /// The two fastest levels of memory that one task has to itself, or 0 for a level that it lacks.
  i64 l1_bytes = 0;
  i64 l2_bytes = 0;

  /// How many threads share the points of each array operation in one task.
  i64 threads_per_task = 1;
  /// Absent where the tile library multiplies tiles of any shape.
  std::optional<ProductSquare> product_square;
  /// The fewest columns of packed weights that a few rows of `float32` multiply at full speed.
  i64 packed_columns = 0;

  /// Whether arrays lie in the control program's own memory. Otherwise each element that it reads
  /// is a transfer, and keeps the call from being replayed when the element changes.
  bool control_shares_memory = true;
  /// Whether pages that are handed back to the system read as zeros.
  bool clears_pages = false;
  /// Whether its kernels can run a Merge.
  bool merges_runs = false;
};

}  // namespace tilestitch::ir
