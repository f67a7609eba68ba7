// Copying statements while replacing parts of them.
#pragma once

#include "ir/walk.h"

namespace tilestitch::ir {

/// What the statements declare (variables, buffers, labels) is made anew, so a copy may stand
/// beside its original. Replacements reach the extents of axes and the bounds of variables.
class Cloner {
 public:
  explicit Cloner(Function& function) : function_(function) {}

  /// Call these before anything that mentions `from` is copied.
  void replace(Expr from, Expr to) { exprs_[from] = to; }
  void replace(const Buffer* from, const Buffer* to) { buffers_[from] = to; }

  Expr copy(Expr e);
  Stmt copy(const Stmt& stmt);
  Block copy(const Block& block);

 private:
  const Var* declare(const Var* var);
  const Buffer* declare(const Buffer* buffer);
  const Buffer* copy(const Buffer* buffer) const;
  void rename(Stmt& stmt);

  Function& function_;
  ExprMap<Expr> exprs_;
  BufferMap<const Buffer*> buffers_;
  std::map<Label, Label> labels_;
};

}  // namespace tilestitch::ir
