// Scalars as the bits that memory holds.
#pragma once

#include <cstdint>

#include "tilestitch/array.h"

namespace tilestitch::ir {

/// The element's bits, in the low bytes. A float is rounded to its dtype, to nearest even.
std::uint64_t bits_of(Scalar value);
/// The element that the low bytes of `bits` stand for.
Scalar from_bits(std::uint64_t bits, DType dtype);

}  // namespace tilestitch::ir
