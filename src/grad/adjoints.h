// The gradients that the reverse of one block has gathered so far.
//
// A gradient is the sum of a stored array and of terms that are only noted. So a temporary that is
// made once and read whole never needs an array of zeros, and its gradient fuses like any Map.
#pragma once

#include <map>
#include <vector>

#include "grad/build.h"

namespace tilestitch::autodiff {

/// What all the blocks of a region share.
struct Stores {
  ir::BufferMap<const Buffer*> of;  ///< From a buffer to the array that stores its gradient.
  /// A buffer of rank 0 stands for each variable here. It is never allocated.
  std::map<const ir::Var*, const Buffer*, ir::ById> stand_ins;
};

/// An amount to add to the gradient of `element`, at each point of `axes`.
struct Term {
  Expr element;
  Axes axes;
  Expr amount;  ///< Nothing changes it.
};

class Adjoints {
 public:
  Adjoints(ir::Function& function, Stores& stores) : pool_(function.pool), stores_(stores) {}

  /// A Load as it is, and the element that stands for a Var.
  Expr element_for(Expr leaf);

  /// Makes a gradient zero. That of a buffer from outside the block is otherwise in its store.
  void forget(const Buffer* buffer);
  bool is_zero(const Buffer* buffer) const;
  /// The gradient of an element. It holds until the next change of that buffer's gradient.
  Expr read(Expr element, Writer& writer);

  /// Computes `amount` at the points of `axes`, summed over those that `leaf` does not use.
  Term gather(Expr leaf, const Axes& axes, Expr amount, Writer& writer);
  void add(const Term& term, Writer& writer);

  /// Puts all of a gradient in its store, and gives the same element of that.
  Expr stored(Expr element, Writer& writer);
  const Buffer* store(const Buffer* buffer, Writer& writer);
  /// Does that for an array whose gradient is in several parts.
  void settle(const Buffer* buffer, Writer& writer);
  /// Does that for each other array that has a store among those parts.
  void settle_all_but(const Buffer* buffer, Writer& writer);
  /// Stores the gradient of each buffer that has been touched, and is not among `own`.
  void store_all_but(const BufferSet& own, Writer& writer);
  /// For a reservation, whose store the caller has made and cleared.
  void adopt(const Buffer* buffer, const Buffer* store);

 private:
  struct Sum {
    bool has_store = true;  ///< Whether the store is a part of it.
    Exprs terms;            ///< Scalars, or loads that name arrays of the buffer's shape.
    Expr loaded;            ///< For a scalar, a variable that holds what its store does.
  };

  Expr total(const Sum& sum, Expr element, Expr from_store) const;

  ir::Pool& pool_;
  Stores& stores_;
  ir::BufferMap<Sum> sums_;
};

/// The axes that an expression's gradient keeps, in the order in which its first load has them.
Axes axes_of(Expr e, const Axes& axes);
/// A new array with the sum of `amount` over those of `axes` that are not `kept`.
Expr sum_over_others(const Axes& axes, const Axes& kept, Expr amount, Writer& writer);
/// When no two points of `axes` name one element. It is false where that cannot be told.
Expr are_distinct(Expr element, const Axes& axes);

}  // namespace tilestitch::autodiff
