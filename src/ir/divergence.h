// What differs between the lanes of a For whose iterations run side by side.
#pragma once

#include <optional>
#include <set>

#include "ir/walk.h"

namespace tilestitch::ir {

class Divergence {
 public:
  /// The loop's body holds only scalars. Each lane has its own element of the `partials`.
  explicit Divergence(const For& loop, const std::vector<const Buffer*>& partials = {});

  bool varies(Expr e) const;
  /// Whether each lane has a copy of its own.
  bool is_private(const Buffer* buffer) const { return private_.contains(buffer); }
  /// How much an integer grows from one lane to the next, if that is the same for all.
  std::optional<Expr> stride(Expr e) const;

  /// Whether lanes may leave an inner For, Loop or Scope at different times.
  bool diverges(Label label) const { return divergent_.contains(label); }
  /// Whether a block ends by leaving the loop itself.
  bool leaves(const Block& block) const;
  /// Whether a store to a private buffer is skipped by lanes that may still read it.
  bool needs_mask(const Stmt& store) const { return masked_.contains(&store); }

  /// Of the widest value that is a vector.
  int element_bytes() const;

 private:
  void visit(const Block& block);
  void visit(const Stmt& stmt);
  void visit_store(const Stmt& stmt);
  void visit_labelled(const Stmt& stmt, Label label);
  void find_confined(const Block& block);
  int bytes_of(Expr e, ExprSet& seen) const;

  const For& loop_;
  VarSet varying_;
  ExprMap<Expr> strides_;
  BufferSet private_;
  std::set<Label> divergent_, inner_labels_;
  std::set<const Stmt*> masked_;
  /// The scalars that only one labelled statement of their own block reads.
  BufferMap<const Stmt*> confined_;

  // Where the walk is.
  std::vector<const Stmt*> regions_;  ///< The statements around it that some lanes may skip.
  std::vector<std::pair<Label, std::size_t>> labels_;  ///< With the number of regions outside each.
  BufferMap<std::size_t> declared_;                    ///< The same number.
};

/// A cheaper condition that holds wherever a check's `condition` fails.
Expr suspicion_of(Expr condition);

}  // namespace tilestitch::ir
