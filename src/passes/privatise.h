// Gives parts of a loop, which may be tasks or lanes, their own copies of its reductions.
//
//   for i: if x[i] < best: best, at = x[i], i
//
//   for each part:  its own best, at, stamp = best, at, -1
//                   for i in the part: if x[i] < best: best, at, stamp = x[i], i, i
//   for each part:  take its three if its best is lower, or is equal with an earlier stamp
#pragma once

#include "passes/build.h"
#include "passes/reductions.h"

namespace tilestitch::passes {

class Privatiser {
 public:
  /// Writes what must come before any part runs.
  Privatiser(ir::Function& function, std::vector<Reduction> reductions, Writer before);

  /// From each scalar that a part needs a copy of, to what that starts as.
  const ir::BufferMap<ir::Expr>& starts() const { return starts_; }

  /// Makes a body work on `copies`, and stamp its selections with `number`, which must grow in
  /// program order. A checked sum then fails as soon as it is large, if it is `cautious`.
  void redirect(ir::Block& body, const ir::BufferMap<ir::Expr>& copies, ir::Expr number,
                bool cautious) const;

  /// Merges `copies` into the loop's own scalars: one part's, or cautious ones all along an axis.
  void merge(const ir::BufferMap<ir::Expr>& copies, Writer writer) const;
  void merge_along(const ir::Axis& axis, const ir::BufferMap<ir::Expr>& copies,
                   Writer writer) const;

  /// When cautious copies that do not fail show that no checked sum overflows.
  ir::Expr has_headroom() const { return has_headroom_; }

 private:
  void merge_total(const Reduction& total, ir::Expr part, bool checks, Writer& writer) const;
  void merge_selection(const Reduction& selection, const ir::BufferMap<ir::Expr>& copies,
                       Writer& writer) const;

  ir::Function& function_;
  std::vector<Reduction> reductions_;  ///< The last scalar of each selection is its stamp.
  ir::BufferMap<ir::Expr> starts_;
  ir::Expr has_headroom_;
};

}  // namespace tilestitch::passes
