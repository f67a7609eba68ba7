// Eigenvalues of one complex128 matrix of any form, whose largest element is about 1.
#pragma once

#include "composite/kit.h"

namespace tilestitch::composite {

/// Replaces `a` by the upper triangle T, and gives the unitary Z, where a = Z T Z^H. Z has no rows
/// unless it is wanted.
Value triangulate(const Value& a, bool wants_basis);
/// The eigenvectors of an upper triangle, as columns of any length.
Value vectors_of_triangle(const Value& t);

}  // namespace tilestitch::composite
