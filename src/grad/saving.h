// Saving the part of a buffer that a statement may overwrite, and putting it back.
#pragma once

#include "grad/journals.h"

namespace tilestitch::autodiff {

/// A box of a buffer. It lies inside the buffer.
struct Box {
  const Buffer* buffer = nullptr;
  Exprs first, lengths;

  /// One that covers what a statement writes, in terms of what is in scope before it. If it is to
  /// be used only just where the statement runs, its indices are known to be in range.
  static Box written_by(const Stmt& stmt, const Buffer* buffer, bool is_just_there = false);

  /// One that covers all that a block reads and writes, in terms of what is in scope before it.
  static Box touched_by(const Block& block, const Buffer* buffer);

  bool is_whole() const;
  Expr bytes(ir::Pool& pool) const;
  bool operator==(const Box&) const = default;
};

/// For each access of a block to a buffer, bounds in terms of what is in scope before the block.
std::vector<std::vector<ir::Interval>> boxes_in(const Block& block, const Buffer* buffer,
                                                bool only_written);

/// Room for boxes: one, or a row of `room` for each.
struct Saved {
  const Buffer* room = nullptr;
  Exprs row;

  /// Where an element of the box is kept.
  Expr element(const Box& box, Expr original) const;
  void save(const Box& box, ir::Pool& pool, Writer& writer) const;
  void restore(const Box& box, ir::Pool& pool, const Journals& journals, Writer& writer) const;
};

}  // namespace tilestitch::autodiff
