// What loops of scalars cost, in simple instructions, as scalars and as lanes. Only the ratios
// count.
#pragma once

#include "ir/divergence.h"

namespace tilestitch::passes {

/// A guess, where the count is not known.
double trips_of(const ir::Stmt& loop);

/// Counts what statements share only once.
class ScalarCost {
 public:
  explicit ScalarCost(ir::i64 vector_bytes) : vector_bytes_(vector_bytes) {}
  /// Without the blocks inside it.
  double of(const ir::Stmt& stmt);

 private:
  const ir::i64 vector_bytes_;
  ir::ExprSet seen_;
};

/// Of one iteration, given that of its statements. It may wait for the one before.
double iteration_cost(const ir::Stmt& loop, double body, int side_by_side = 1);

/// Of the body of `loop` for one vector, as its schedule says to run it.
double vector_cost(const ir::For& loop, const ir::Divergence& divergence, ir::i64 lanes);

/// The operations in the text of a block, each counted once.
double code_size(const ir::Block& block);

}  // namespace tilestitch::passes
