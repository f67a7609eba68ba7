// What the iterations of a loop overwrite, with a row for each iteration.
#pragma once

#include <vector>

#include "grad/saving.h"
#include "passes/footprint.h"

namespace tilestitch::autodiff {

/// Variables that stand for what is known only once the reverse of a loop's body is.
struct Rows {
  Expr count;  ///< The length of a stretch.
  Expr row;    ///< The number of an iteration in its stretch.
  Expr is_on;  ///< Whether the iteration fills its row.
};

class Tape {
 public:
  /// `loop` is a For. The tape holds what it writes of `buffers`, in `rows`.
  /// `reverse` is that of one iteration. Where that needs no more room, the tape holds what it
  /// reads instead, and it is changed to work on its row, so that nothing is copied back.
  Tape(ir::Function& function, const Journals& journals, const Stmt& loop, BufferSet buffers,
       const Rows& rows, Block& reverse);

  /// The loop's body, which now fills its row.
  const Block& body() const { return body_; }
  const Block& allocations() const { return allocations_; }
  Expr bytes_of_row() const { return bytes_; }

  /// Takes memory from any point of an iteration back to its start.
  Block undo() const;
  /// Does that again after a part of the iteration was repeated, as far as the next undo will not.
  Block undo_again(const BufferSet& written) const;

 private:
  struct Entry {
    Box box;  ///< Where the body computes a bound, this has the load of its copy.
    Saved saved;
    Expr has_run;  ///< Null, unless it is saved in a branch.
  };

  bool is_worth_keeping(const Box& read, const Block& body) const;
  void save(const Entry& entry, Writer& writer) const;
  void save_fixed_boxes(const Block& block);
  Block record(const Block& block, bool is_in_branch);
  void record(const Box& box, bool is_in_branch, Writer& writer);
  Saved room_for(const Box& box);
  Expr column(DType dtype);
  void restore(const Entry& entry, Block& block) const;
  bool is_covered(const Box& box) const;

  ir::Function& function_;
  const Journals& journals_;
  std::string place_;
  BufferSet buffers_;
  Rows rows_;
  Expr bytes_;
  const ir::Var* var_;
  ir::VarSet inner_;  ///< The variables that the body binds.
  passes::Ranges ranges_;
  std::vector<Entry> fixed_;   ///< The same box in each iteration, saved at its start.
  std::vector<Entry> moving_;  ///< Saved just before the statement that writes it.
  Block body_, allocations_;
};

}  // namespace tilestitch::autodiff
