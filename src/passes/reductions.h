// Which of the scalars that a loop carries are reductions, so that parts of its range can be run
// apart and then merged.
#pragma once

#include <optional>

#include "ir/walk.h"
#include "passes/aliases.h"

namespace tilestitch::passes {

/// Either a total, which iterations combine with their terms, or a selection, which some iterations
/// replace: an extremum with what goes with it, such as its position, or simply the last value.
struct Reduction {
  /// For a selection, the extremum is first, and all are replaced together.
  std::vector<const ir::Buffer*> cells;
  std::optional<ir::Op> combine;  ///< Of a total.

  enum class Keeps : std::uint8_t { Last, Largest, Smallest };
  Keeps keeps = Keeps::Last;
  bool first_wins = false;  ///< Among equals.

  /// One of the checks, if each step of the sum is checked for overflow.
  std::optional<ir::Stmt> check;
  double largest_term = 0;  ///< Of those steps.
};

struct CarriedScalars {
  std::vector<Reduction> reductions;
  const ir::Buffer* other = nullptr;  ///< One that is no reduction, if there is any.

  static CarriedScalars of(const ir::Stmt& loop, const Aliases& aliases);
};

/// Whether `value` is `total` combined with terms, where `is_carried` tells what is no term.
bool accumulates(ir::Expr value, ir::Expr total, ir::Op combine,
                 const std::function<bool(ir::Expr)>& is_carried);

}  // namespace tilestitch::passes
