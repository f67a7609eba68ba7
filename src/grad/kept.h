// What a loop keeps for each iteration in order to save work, where a tape keeps what it must:
//
// - the results of products and of inner loops, which the reverse then does not compute again;
// - the factors of outer products that its reverse would add to the gradient of one matrix. One
//   product of matrices adds them all afterwards, in one pass over that gradient.
//
// Both are conditional, for whether there is room may be known only at run time.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "grad/journals.h"
#include "grad/tape.h"

namespace tilestitch::autodiff {

class Kept {
 public:
  /// `loop` is a For. `is_kept` stands for whether anything is. Results with a length that has no
  /// bound share `ragged_bytes`, unless that is null.
  Kept(ir::Function& function, const Journals& journals, const Stmt& loop, const Rows& rows,
       Expr is_kept, Expr ragged_bytes);

  /// What stands for a statement of the body that the reverse repeats.
  Block recall(const Stmt& stmt);
  /// Makes a copy of the body keep all that has been recalled.
  void record(Block& body) const;

  /// Whether the sum over `axes` of `a * b` may be added later to the gradient of `element`.
  bool can_defer(Expr element, const Axes& axes, Expr a, Expr b) const;
  /// Does that, given the element of the gradient. The reverse now needs `before` and `after`.
  void defer(Expr gradient, const Axes& axes, Expr a, Expr b, Writer& writer);
  /// What goes around the reverse of `count` iterations.
  Block before(Expr count) const;
  Block after(Expr count) const;

  const Block& allocations() const { return allocations_; }
  /// Without the ragged results, which have their own room.
  Expr bytes_of_row() const { return bytes_; }
  bool is_empty() const { return allocations_.empty(); }

 private:
  struct Result {
    const Buffer* buffer;
    std::optional<ir::Label> loop;  ///< That makes it, unless a product does.
    Saved saved;
    Expr is_kept;
  };
  struct Deferred {
    Expr gradient;
    Axes axes;   ///< Its rows and columns.
    Expr depth;  ///< The outer products of one iteration.
    std::array<const Buffer*, 2> factors;
    std::string place;
  };

  /// Lengths that cover those of a buffer in every iteration, and null for those with no bound.
  std::optional<Exprs> largest_shape(const Buffer* buffer) const;
  /// Counts the room for a result, and makes a null length what its share holds. Gives when it
  /// fits.
  Expr make_room(const Buffer* buffer, Exprs& shape);
  bool varies(Expr e) const { return uses_any(e, varying_); }

  ir::Function& function_;
  const Journals& journals_;
  Rows rows_;
  Expr is_kept_, bytes_, ragged_bytes_;
  int ragged_results_ = 0;
  ir::Effects effects_;
  ir::VarSet varying_;
  passes::Ranges ranges_;
  ir::BufferMap<int> writers_;
  std::vector<Result> results_;
  std::vector<Deferred> deferred_;
  Block allocations_;
};

}  // namespace tilestitch::autodiff
