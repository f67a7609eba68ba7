#include "tilestitch/array.h"

#include <algorithm>
#include <string>

#include "tilestitch/errors.h"

namespace tilestitch {

ArrayRef ArrayRef::dense(void* data, DType dtype, std::span<const std::int64_t> shape) {
  if (shape.size() > kMaxRank) {
    throw Error(ErrorKind::Value, "an array has " + std::to_string(shape.size()) +
                                      " axes, but at most " + std::to_string(kMaxRank) +
                                      " are supported");
  }
  ArrayRef array{.data = data, .dtype = dtype, .rank = static_cast<int>(shape.size())};
  std::int64_t stride = 1;
  for (int axis = array.rank - 1; axis >= 0; --axis) {
    array.shape[axis] = shape[axis];
    array.strides[axis] = stride;
    if (__builtin_mul_overflow(stride, std::max<std::int64_t>(shape[axis], 1), &stride)) {
      throw Error(ErrorKind::Value, "an array's shape has more than 2**63 elements");
    }
  }
  return array;
}

}  // namespace tilestitch
