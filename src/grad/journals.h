// A reservation, which holds a list, is too large to save. Each write to it notes what it
// overwrites instead. Then a scalar, the length of that journal, stands for its state.
#pragma once

#include <vector>

#include "grad/build.h"

namespace tilestitch::autodiff {

class Journals {
 public:
  /// Makes the region keep a journal for each reservation that it writes.
  Journals(ir::Function& function, Block& region);

  /// A reservation and the buffers of its journal, if `buffer` is among them. They go together.
  std::vector<const Buffer*> group_of(const Buffer* buffer) const;
  /// False for all of those but the length.
  bool can_save(const Buffer* buffer) const;
  /// If `buffer` is the length of a journal, undoes the writes after the first `length`.
  void rewind(const Buffer* buffer, Expr length, Writer& writer) const;

  /// The reservation whose journal has this length, or null.
  const Buffer* subject_of(const Buffer* length) const;
  /// Allocates the gradient of a reservation, with zeros wherever that has been written.
  const Buffer* new_gradient(const Buffer* subject, Writer& writer) const;

 private:
  struct Journal {
    const Buffer* subject;
    Expr length;
    const Buffer* values;
    std::vector<const Buffer*> places;  ///< One for each axis of the subject.
  };

  void open(const Buffer* subject, Writer& writer);
  void note(Stmt stmt, const Journal& journal, Writer& writer) const;
  Expr place_of(const Journal& journal, const Buffer* buffer, Expr entry) const;
  const Journal* find(const Buffer* buffer) const;

  ir::Pool& pool_;
  std::vector<Journal> journals_;
};

}  // namespace tilestitch::autodiff
