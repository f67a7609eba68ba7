// What loops of scalars cost, in simple instructions, as scalars and as lanes. Only the ratios
// count.
#pragma once

#include "ir/divergence.h"

namespace tilestitch::passes {

/// A count that is known only at run time may turn out to be as short as a list of coordinates.
/// Up to this it is called short.
inline constexpr ir::i64 kLongestShortCount = 16;

/// A guess, where the count is not known. Those in `short_counts` are taken to be short.
double trips_of(const ir::Stmt& loop, const ir::ExprSet& short_counts = {});

/// Of a block, with no vectors.
double plain_cost(const ir::Block& block, const ir::ExprSet& short_counts);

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

/// How often a block of a statement that is no loop runs.
inline double share_of(const ir::Stmt& stmt) { return stmt.as<ir::If>() ? 0.6 : 1; }

/// Of one iteration, given that of its statements. It may wait for the one before.
double iteration_cost(const ir::Stmt& loop, double body, int side_by_side = 1);

/// Of the body of `loop` for one vector, as its schedule says to run it.
double vector_cost(const ir::For& loop, const ir::Divergence& divergence, ir::i64 lanes,
                   const ir::ExprSet& short_counts);

/// The operations in the text of a block, each counted once.
double code_size(const ir::Block& block);

}  // namespace tilestitch::passes
