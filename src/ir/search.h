// Reductions whose result is known at the first point where a condition holds.
#pragma once

#include <optional>

#include "ir/function.h"

namespace tilestitch::ir {

/// `any`, `all`, or the position of a first match. Each stays a Reduce, which may be split or
/// fused like any other; whatever knows it for a search may stop early.
struct Search {
  Expr hit;      ///< The condition.
  Expr found;    ///< The result, as it is at the first point in row-major order that hits.
  Expr missing;  ///< The result if no point does.
};

std::optional<Search> as_search(const Compute& compute);
bool is_search(const Stmt& stmt);

/// The term of a Reduce by Minimum that finds the first `position` at which `hit` holds.
Expr position_if(Expr hit, Expr position);
/// What that Reduce gives if there is none.
inline constexpr i64 kNoPosition = Range::kHighest;

}  // namespace tilestitch::ir
