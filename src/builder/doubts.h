// Python's ints have no limit, and ours have 64 bits. Arithmetic that may overflow leaves a doubt
// on its result, which is still right in its low bits. The doubt becomes a check only where more
// bits are used, so `(s * a + c) & mask` has none.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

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
  /// If set, the scalar was carried in this cell, and is also right if all that was stored is.
  const ir::Buffer* cell = nullptr;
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

/// The Python ints that loops and branches carry. Whether a store to one needs its checks is known
/// only once every use has been built.
class CarriedInts {
 public:
  /// Adds checks that `finish` keeps only if more than the low 64 bits of the cell are used.
  void store(State& state, const ir::Buffer* cell, const Doubts& doubts);
  /// The doubt of what is read from a cell.
  static Doubts read(const State& state, const ir::Buffer* cell);
  /// Notes that a cell must be exact, unless `excuse` holds.
  void require(const ir::Buffer* cell, ir::Expr excuse);

  /// Removes the checks that no use needs, and those that counters and sizes can never fail.
  void finish(ir::Block& body);

 private:
  struct Cell {
    ir::Expr is_unused;          ///< A Bool variable that nothing binds, which `finish` replaces.
    ir::BufferSet sources;       ///< The cells that its values are computed from.
    std::set<ir::Expr> excuses;  ///< One for each use that needs it exact.
  };

  ir::BufferMap<Cell> cells_;
};

}  // namespace tilestitch::builder
