// The arithmetic of reductions across ranks.
#pragma once

#include <cstddef>
#include <span>

#include "program/abi.h"
#include "tilestitch/exchange.h"

namespace tilestitch::dist {

/// Elements that lie `step` elements apart.
struct Term {
  const std::byte* data;
  abi::Index step;
};

/// Combines `length` elements of each term from left to right, as NumPy would, into a dense row
/// that overlaps none of them. Half precision is computed in float32 and rounded once.
void combine_row(Combine combine, DType dtype, std::span<const Term> terms, abi::Index length,
                 std::byte* out);

}  // namespace tilestitch::dist
