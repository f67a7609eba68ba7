// The Python ints that loops and branches carry. Each has a flag that says whether it is exact, so
// one that overflows in its last update, as `b *= b` does in a power, is no error.
#pragma once

#include <set>
#include <string>

#include "builder/doubts.h"
#include "ir/overflow.h"
#include "ir/walk.h"

namespace tilestitch::builder {

class CarriedInts {
 public:
  /// Allocates a flag.
  static const ir::Buffer* declare(State& state);
  /// Sets a flag for a value with these doubts.
  void store(State& state, const ir::Buffer* flag, const Doubts& doubts);
  /// The doubt of the value that a flag now describes.
  Doubts read(State& state, const ir::Buffer* flag);

  /// Removes the checks that counters and sizes can never fail. Checks a value where it is stored
  /// if it is sure to be used, and removes the flags that are then always set.
  void finish(ir::Block& body);

 private:
  struct Store {
    const ir::Buffer* flag;
    Doubts doubts;
  };
  using Places = std::set<std::string>;
  class Foresight;

  /// Leaves out the stores that are `checked`.
  void find_culprits(const ir::ExprSet& checked);
  Places culprits_in(ir::Expr condition) const;
  /// Puts the checks or the condition of each store in the place of its variable.
  void write_stores(ir::Block& block, const ir::ExprSet& checked) const;
  bool is_idle(const ir::Stmt& stmt) const;

  ir::ExprMap<Store> stores_;  ///< By the variable, which nothing binds, that is stored meanwhile.
  ir::ExprMap<const ir::Buffer*> reads_;  ///< For each variable that holds a flag.
  ir::BufferMap<Places> culprits_;        ///< For each flag, the operations that may clear it.
};

}  // namespace tilestitch::builder
