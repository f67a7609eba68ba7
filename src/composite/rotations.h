// Eigenvalues and singular values of one float64 or complex128 matrix, whose largest element is
// about 1. Reflections leave two diagonals, and shifted QR steps of plane rotations then leave one.
#pragma once

#include "composite/kit.h"

namespace tilestitch::composite {

/// Its values are real and in no order, and its vectors are rows.
struct Spectrum {
  Value values;
  Maybe left, right;
};

/// Overwrites the transpose of a Hermitian matrix. Its vectors are in `left`.
Spectrum diagonalise(const Value& a, bool wants_vectors);

/// Overwrites the transpose of a matrix that is no wider than tall. `count` is how many left
/// vectors are wanted, if any are. The values may be negative.
Spectrum decompose(const Value& columns, const Maybe& count);

}  // namespace tilestitch::composite
