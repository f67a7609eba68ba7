// Factorisations of one float64 or complex128 matrix, in place. A small matrix of constant size
// gives straight code, which can sit in a kernel's loop. A large one is worked in blocks, mostly by
// products.
#pragma once

#include "composite/kit.h"

namespace tilestitch::composite {

/// Gaussian elimination with partial pivoting, of the square at the left of `a` and of the columns
/// beside it. Leaves U on and above the diagonal. Gives the sign of the permutation.
Value eliminate(const Value& a);

enum class Triangle : std::uint8_t { Lower, Upper };
/// Replaces the matrix `b` by the solution of `a @ x = b`. It reads only that triangle of `a`.
void substitute(const Value& a, const Value& b, Triangle triangle, bool has_unit_diagonal = false);

/// Replaces the upper triangle of `a` by R, where `R.conj().T @ R` is the Hermitian matrix that it
/// held.
void factor_positive(const Value& a);

/// Finds the reflection `1 - scale * outer(v, conj(v))` whose adjoint zeroes all of a vector but
/// its head, and makes that real. v is 1 and then a tail. Leaves the new head and that tail in the
/// vector, and gives the scale.
Value make_reflector(const Value& vector);
/// Applies it to each row. The conjugate of the scale gives the adjoint.
void reflect_rows(const Value& rows, const Value& tail, const Value& scale);

/// Householder's QR of `transpose(columns)`, with LAPACK's signs. Leaves the transpose of R on and
/// below the diagonal, and the reflectors above it. Gives their scales.
Value reflect(const Value& columns);
/// The first `count` rows of the transpose of Q.
Value reflections(const Value& columns, const Value& scales, const Value& count);

}  // namespace tilestitch::composite
