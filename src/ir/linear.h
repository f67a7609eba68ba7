// The linear normal form of an index expression.
#pragma once

#include <vector>

#include "ir/expr.h"

namespace tilestitch::ir {

/// A constant plus multiples of atoms, which are neither sums nor constants.
struct Linear {
  struct Term {
    Expr atom;
    i64 factor;
  };

  i64 constant = 0;
  std::vector<Term> terms;  ///< Sorted by atom, with no zero factor.
  bool wrapped = false;     ///< A coefficient overflowed: the form is right only modulo 2^64.

  static Linear of(Expr e);
  /// Adds `factor * e`.
  Linear& add(Expr e, i64 factor);
  Linear& scale(i64 factor);
  Expr build(Pool& pool) const;
};

/// Constant bounds, as `prove_range` finds them.
i64 prove_at_most(const Linear& form);
i64 prove_at_least(Linear form);

}  // namespace tilestitch::ir
