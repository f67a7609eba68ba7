// What code needs, and the part of the forward code that provides it.
#pragma once

#include "grad/journals.h"

namespace tilestitch::autodiff {

/// What is needed at one point of a program. Each step moves that point backwards.
class Needs {
 public:
  /// `settled` are buffers that already hold all that forward code would write to them.
  Needs(const Journals& journals, const BufferSet& settled)
      : journals_(&journals), settled_(&settled) {}

  /// Steps over code that runs whole.
  void step_over(const Block& block) { walk(block, true); }
  /// Steps over the statements that provide something that is needed, and gives a copy of them.
  /// Checks are left out, for the code has run before.
  Block slice(const Block& block) { return walk(block, false); }

  /// Whether code that writes these would be kept.
  bool provides(const BufferSet& written) const;

  void add(const Needs& other);
  /// Only the declarations that `other` needs.
  void add_names(const Needs& other);

  BufferSet contents;  ///< The buffers whose contents are needed.

 private:
  Block walk(const Block& block, bool whole);
  /// Gives false if nothing of the statement is needed, and else leaves what is.
  bool keep(Stmt& stmt, bool whole);
  bool keep_loop(Stmt& stmt, bool whole);
  void use(const Stmt& stmt);
  void use(Expr e);
  void name(const Buffer* buffer);
  void read(const Buffer* buffer);

  const Journals* journals_;
  const BufferSet* settled_;
  BufferSet names_;
  ir::VarSet vars_;
};

}  // namespace tilestitch::autodiff
