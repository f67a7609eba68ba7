#include "composite/stacks.h"

namespace tilestitch::composite {

DType solver_dtype(const Values& operands) {
  Values reals;
  for (const Value& x : operands) {
    if (is_float(x.dtype()) && size_of(x.dtype()) < 4) {
      fail(x, ErrorKind::Type, "linear algebra does not take half precision; convert to float32");
    }
    reals.push_back(as_real(array_of(x)));
  }
  return result_type(reals);
}

Value adjoint(const Value& x) { return conjugate(transposed(x)); }
Value transposed(const Value& x) { return swapaxes(x, -1, -2); }
Value main_diagonal(const Value& x) { return use("np.diagonal", {x, 0, -2, -1}); }

Shape stacked(const Value& matrices, const Shape& own) {
  if (matrices.ndim() < 2) {
    fail(matrices, ErrorKind::LinAlg, "the array must be at least two-dimensional");
  }
  Shape shape = matrices.shape();
  shape.erase(shape.end() - 2, shape.end());
  shape.insert(shape.end(), own.begin(), own.end());
  return shape;
}

Value side_of(const Value& matrices) {
  stacked(matrices, {});
  require(matrices.shape(-1) == matrices.shape(-2),
          {"the last 2 dimensions must be square, not ", matrices.shape(-2), " by ",
           matrices.shape(-1)},
          ErrorKind::LinAlg);
  return matrices.shape(-2);
}

void for_matrices(const Values& arrays, const std::function<void(const Values&)>& body) {
  if (arrays[0].ndim() == 2) return body(arrays);
  for_each(arrays[0].shape(0), [&](const Value& i) {
    Values parts;
    for (const Value& x : arrays) parts.push_back(x(i, Ellipsis{}));
    for_matrices(parts, body);
  });
}

}  // namespace tilestitch::composite
