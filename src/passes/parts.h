// Cutting one axis of a statement into parts that depend on sizes alone, a task for each.
#pragma once

#include <functional>
#include <string_view>

#include "passes/aliases.h"
#include "passes/build.h"

namespace tilestitch::passes {

/// The work of a statement for one step along one of its axes; at least 1.
ir::Expr work_of_step(const ir::Stmt& stmt, const ir::Axis& axis);

struct Parts {
  ir::Axis whole;
  ir::Expr length;  ///< Of every part but the last.
  ir::Axis number;  ///< Runs over the parts.
  ir::Expr cost;    ///< Of one.

  /// Parts of about `work` each, or larger ones if there would be more than `most`.
  static Parts of(const ir::Stmt& stmt, const ir::Axis& axis, ir::Expr work, ir::i64 most,
                  Writer& writer);

  /// A statement over the whole axis, narrowed to one part.
  ir::Stmt narrowed(ir::Stmt stmt, ir::Expr part) const;
  /// An element that `number` names, for one part.
  ir::Expr at(ir::Expr element, ir::Expr part) const;
};

/// Appends a Launch, whose body `write` makes from the number of the tile.
void add_launch(Writer& writer, ir::Expr tiles, ir::Expr cost, std::string_view why,
                const Aliases& aliases, const std::function<void(ir::Expr, Writer&)>& write);

/// Replaces each statement outside kernels with what `rewrite` appends for it.
void rewrite_control(ir::Function& function, const std::function<void(ir::Stmt, Writer&)>& rewrite);

}  // namespace tilestitch::passes
