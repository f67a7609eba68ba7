// Python's ints have no limit, and ours have 64 bits. Arithmetic that may overflow leaves a doubt
// on its result, which is still right in its low bits. The doubt becomes a check only where more
// bits are used, so `(s * a + c) & mask` has none.
#pragma once

#include <string>
#include <vector>

#include "ir/expr.h"

namespace tilestitch {
class Value;
}

namespace tilestitch::builder {

class State;

inline constexpr ir::i64 kIntBits = 64;

/// Unless `holds`, a scalar is right only in its low `good_bits`.
struct Doubt {
  ir::Expr holds;
  ir::Expr good_bits;
  std::string place;        ///< Of the operation.
  std::string problem;      ///< The text of the OverflowError.
  bool is_carried = false;  ///< It comes from a flag of `CarriedInts`, and so may be groundless.
};
using Doubts = std::vector<Doubt>;

/// The doubt of an operation at the present place; none if `fits` is known to hold.
Doubts doubt_unless(const State& state, ir::Expr fits);
/// Adds those of `more` that are new.
void add_doubts(Doubts& doubts, const Doubts& more);
/// The same doubts, but for where `excuse` holds.
Doubts excused(Doubts doubts, ir::Expr excuse);
/// The same scalar, with these doubts in place of its own.
Value with_doubts(const Value& scalar, Doubts doubts);
/// Raises an OverflowError at run time unless a scalar with these doubts is right.
void require_exact(State& state, const Doubts& doubts);

/// Whether a check that every path has passed shows that the doubt is groundless.
bool is_dispelled(const State& state, const Doubt& doubt);

/// The text of the OverflowError. `where` may name more places.
std::string overflow_text(const std::string& where = "");

}  // namespace tilestitch::builder
