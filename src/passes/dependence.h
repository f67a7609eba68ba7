// Dependences through arrays, between the iterations of a For. They are found from affine indices,
// and what cannot be proved becomes a condition to test at run time.
#pragma once

#include <optional>

#include "ir/walk.h"
#include "passes/aliases.h"

namespace tilestitch::passes {

/// Two elements of a loop's body that may be one in different iterations.
struct Conflict {
  ir::Expr written, other;
  /// When they never are. It is a constant if that can be decided now.
  ir::Expr apart_if;
};

/// All the pairs that are not proved apart. Scalars, and what the body declares, are left out. With
/// `lanes`, a pair is also apart if so many iterations may run statement by statement together.
std::vector<Conflict> conflicts_of(const ir::Stmt& loop, const Aliases& aliases, ir::i64 lanes = 0);

/// When none of the conflicts happens.
ir::Expr all_apart(const std::vector<Conflict>& conflicts, ir::Pool& pool);

/// Whether the body only ever adds to the elements of the array.
bool only_accumulates(const ir::Block& body, const ir::Buffer* array);

/// For two loops, one directly inside the other, whose dependences have constant distances: the
/// least `s` such that none points backwards along `inner + s * outer`.
std::optional<ir::i64> skew_of(const ir::Stmt& outer, const Aliases& aliases);

/// The loop that is the whole body of another, but for checks and for reads before it; or null.
const ir::Stmt* sole_inner_loop(const ir::For& outer);

}  // namespace tilestitch::passes
