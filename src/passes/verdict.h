// What the iterations of a loop have to do with each other.
#pragma once

#include <string>

#include "passes/dependence.h"
#include "passes/reductions.h"

namespace tilestitch::passes {

struct Verdict {
  enum class Kind : std::uint8_t {
    Parallel,    ///< No two iterations touch one element, where either writes it.
    Irregular,   ///< Each seems to write a place of its own, but only data can tell.
    Reduction,   ///< They share only `reductions`.
    Scatter,     ///< They also add into `accumulated` arrays.
    Search,      ///< They could run apart, but any may end the loop.
    Wavefront,   ///< With the loop inside, its dependences have constant distances.
    Sequential,  ///< See `obstacle`.
  };

  Kind kind = Kind::Sequential;
  std::vector<Reduction> reductions;
  ir::BufferSet accumulated;
  ir::i64 skew = 0;
  std::string obstacle;
  /// It hands on a scalar, an array or the decision to go on, in a way that tasks cannot.
  bool is_one_task = false;

  static Verdict of(const ir::Stmt& loop, const Aliases& aliases);

  /// Whether tasks could share its work.
  bool is_wide() const { return kind != Kind::Sequential && kind != Kind::Search; }
  /// For `explain`.
  std::string describe() const;
};

}  // namespace tilestitch::passes
