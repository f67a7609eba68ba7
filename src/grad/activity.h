// Which values lie on a path from an input to the objective. Only they get gradients.
#pragma once

#include <unordered_set>

#include "grad/build.h"
#include "grad/grad.h"

namespace tilestitch::autodiff {

class Activity {
 public:
  /// Refuses what lies on such a path and has no derivative.
  Activity(const ir::Function& function, const Block& block, const Region& region);

  /// These take a buffer or a variable.
  bool has(const void* value) const { return varied_.contains(value) && useful_.contains(value); }
  /// Whether a choice may drop some of its elements, which may then be NaN, or a root is taken.
  bool is_fragile(const void* value) const { return fragile_.contains(value); }
  /// The same for a Load or a Var.
  bool has(Expr leaf) const;

  void treat_alike(const Buffer* added, const Buffer* model);

 private:
  std::unordered_set<const void*> varied_, useful_, fragile_;
};

/// Whether a small change of an operand can change an expression's value.
bool passes_change(Expr e, std::size_t operand);
/// Whether it holds a choice or a root of reals.
bool has_kink(Expr e);

}  // namespace tilestitch::autodiff
