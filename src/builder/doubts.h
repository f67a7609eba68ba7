// Python's ints have no limit, and ours have 64 bits. Arithmetic that may overflow leaves a doubt
// on its result, which is still right in its low bits. The doubt becomes a check only where more
// bits are used, so `(s * a + c) & mask` has none.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "ir/overflow.h"
#include "ir/walk.h"

namespace tilestitch {
class Value;
}

namespace tilestitch::builder {

class State;

/// Unless `holds`, a scalar is right only in its low `good_bits`.
struct Doubt {
  ir::Expr holds;
  ir::Expr good_bits;
  std::string place;    ///< Of the operation.
  std::string problem;  ///< The text of the OverflowError.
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

/// The Python ints that loops and branches carry. Each has a flag that says whether it is exact, so
/// one that overflows in its last update, as `b *= b` does in a power, is no error.
class CarriedInts {
 public:
  /// Allocates a flag.
  const ir::Buffer* declare(State& state);
  /// Sets a flag for a value with these doubts.
  void store(State& state, const ir::Buffer* flag, const Doubts& doubts);
  /// The doubt of the value that a flag now describes.
  Doubts read(State& state, const ir::Buffer* flag);

  /// Removes the checks that counters and sizes can never fail, and the flags that are always set.
  void finish(ir::Block& body);

 private:
  struct Flag {
    Doubts stored;
    std::set<std::string> culprits;  ///< The places of the operations that may clear it.
  };

  /// Finds the culprits of each flag. Gives the variables of those that have none, as true.
  ir::ExprMap<ir::Expr> settle(ir::Reaches& reaches);
  /// Those of the flags that a condition reads.
  std::set<std::string> culprits_in(ir::Expr condition) const;

  ir::BufferMap<Flag> flags_;
  ir::ExprMap<const ir::Buffer*> reads_;  ///< For each variable that holds a flag.
};

}  // namespace tilestitch::builder
