// The arguments of np.linalg, which are stacks of matrices.
#pragma once

#include "composite/kit.h"

namespace tilestitch::composite {

/// That of the results. As in NumPy, the work is done in double precision.
DType solver_dtype(const Values& operands);
Value transposed(const Value& x);
/// The conjugate transpose.
Value adjoint(const Value& x);
Value main_diagonal(const Value& x);

/// The shape of the stack, and then `own`. It refuses what is not a stack of matrices.
Shape stacked(const Value& matrices, const Shape& own);
/// It refuses matrices that are not square.
Value side_of(const Value& matrices);
/// `body` gets a view of each array, at each place in the stack of the first.
void for_matrices(const Values& arrays, const std::function<void(const Values&)>& body);

}  // namespace tilestitch::composite
