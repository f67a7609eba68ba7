// Walking statements, and summaries of what they touch.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <vector>

#include "ir/function.h"

namespace tilestitch::ir {

/// Orders variables or buffers by creation, so that iteration is deterministic.
struct ById {
  template <class T>
  bool operator()(const T* a, const T* b) const {
    return a->id < b->id;
  }
};
using BufferSet = std::set<const Buffer*, ById>;
using VarSet = std::set<const Var*, ById>;
template <class T>
using BufferMap = std::map<const Buffer*, T, ById>;

/// The blocks directly inside a statement.
std::vector<Block*> blocks_of(Stmt& stmt);
std::vector<const Block*> blocks_of(const Stmt& stmt);

/// The label of a For, Loop or Scope.
std::optional<Label> label_of(const Stmt& stmt);

/// Visits a statement and then everything inside it, in program order.
void for_each_stmt(const Stmt& stmt, const std::function<void(const Stmt&)>& visit);
void for_each_stmt(const Block& block, const std::function<void(const Stmt&)>& visit);

/// Visits a block after the blocks inside it. `in_kernel` tells whether a Launch encloses it.
void for_each_block(Block& block, const std::function<void(Block&, bool in_kernel)>& visit,
                    bool in_kernel = false);

/// Visits a statement's own expressions, a Compute's target and the extents of axes included.
void for_each_expr(Stmt& stmt, const std::function<void(Expr&)>& visit);
void for_each_expr(const Stmt& stmt, const std::function<void(Expr)>& visit);

/// The distinct loads that a statement itself reads. Its target is one only if an operand is.
std::vector<Expr> reads_of(const Stmt& stmt);

/// The buffers that a statement itself takes as they lie in memory, and not through loads.
std::vector<const Buffer*> buffers_named_by(const Stmt& stmt);
/// Those that a statement itself may write.
std::vector<const Buffer*> buffers_written_by(const Stmt& stmt);
/// Whether it makes tasks whose loads and stores the IR does not show.
inline bool is_opaque(const Stmt& stmt) { return stmt.as<Exchange>() || stmt.as<Task>(); }
inline bool is_call(const Stmt& stmt) {
  return stmt.as<Compute>() && stmt.as<Compute>()->kind == Compute::Kind::Call;
}
/// The axes of a Compute or a Check, inner ones last.
std::vector<Axis> all_axes(const Stmt& stmt);

/// Whether a block holds a loop, or a statement with axes.
bool has_loop(const Block& block);
bool has_array_operation(const Block& block);
inline bool is_scalar_code(const Block& block) {
  return !has_loop(block) && !has_array_operation(block);
}

/// The divisions, roots and the like in a loop of scalars whose values it does not change. None of
/// them can fail, so they may be computed before it.
std::vector<Expr> costly_invariants(const Stmt& loop);

/// What a statement and everything inside it do.
struct Effects {
  BufferSet read, written;
  BufferSet rebound;      ///< Slots that get another buffer.
  BufferSet escaped;      ///< Given to a slot, or returned.
  BufferSet declared;     ///< By an Allocate.
  std::set<Label> exits;  ///< The labels outside that it may Exit.
  bool returns = false;
  bool has_opaque_tasks = false;

  static Effects of(const Stmt& stmt);
  static Effects of(const Block& block);
  /// All that is read, written, rebound or let escape.
  BufferSet touched() const;
};

/// The variables that a statement's own expressions need, with those in the strides of its loads.
VarSet vars_of(const Stmt& stmt);

}  // namespace tilestitch::ir
