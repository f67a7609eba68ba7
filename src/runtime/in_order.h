// Runs exchanges for the interpreter: the same tasks, one after another.
#pragma once

#include <span>

#include "runtime/ranks.h"
#include "tilestitch/array.h"

namespace tilestitch::runtime {

class InOrder : private abi::Control {
 public:
  /// `ranks` is null for a program with no sites.
  InOrder(Ranks* ranks, const Signature& signature);

  /// `buffers` are in the order of `abi::ExchangeBuffer`.
  void run(int site, abi::Index grain, std::span<const ArrayRef> buffers,
           std::span<const abi::Index> values);

 private:
  static const ArrayRef& buffer_in(abi::Control* control, int slot);
  static bool read_element(abi::Control* control, int slot, const abi::Index* index, void* out);
  static bool run_grid(abi::Control* control, const abi::Grid* grid);

  Ranks* ranks_;
  const Signature& signature_;
  std::span<const ArrayRef> buffers_;
};

}  // namespace tilestitch::runtime
