// Packed weights in the IR. They are ordinary arrays, and an element of the matrix that they stand
// for is an expression, so every pass and back end gets it right. One with kernels for the layout
// asks `packed_operand`.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ir/function.h"

namespace tilestitch::ir {

/// Terms lie as [panel, word, column of the panel, 4 bytes], padded with zeros to whole groups.
/// Integers also have bfloat16 scales, as [panel, group, column of the panel]. UInt8 holds nibbles
/// that are 8 more than their values: the low ones of a word are its first four terms.
struct Panels {
  static constexpr i64 kWidth = 16;
  static constexpr i64 kGroupTerms = 32;
  using Reader = std::function<Expr(const std::vector<Expr>&)>;

  DType dtype;
  Reader term, scale;

  i64 terms_in_word() const { return dtype == DType::UInt8 ? 8 : 4 / size_of(dtype); }
  /// Integers give Float32.
  Expr element(Expr column, Expr position) const;
};

/// The whole sums of consecutive columns of dense panels.
struct PackedOperand {
  Expr panels, scales;  ///< Loads of the first element of the matrix. `scales` may be null.
  Expr first;           ///< Its column for the product's first.
};

/// The right operand, if the statement is a Float32 Matmul by packed weights.
std::optional<PackedOperand> packed_operand(const Compute& product);

}  // namespace tilestitch::ir
