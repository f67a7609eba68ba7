#include "dist/rows.h"

#include <cstring>

namespace tilestitch::dist {
namespace {

template <int Bytes>
void copy_rows(const Rows<2>& rows, std::byte* to, const std::byte* from) {
  const Index length = rows.length();
  const Index to_step = rows.step(0);
  const Index from_step = rows.step(1);
  rows.for_each([&](const Rows<2>::Offsets& at) {
    rows.prefetch(0, to + at[0] * Bytes, Bytes);
    rows.prefetch(1, from + at[1] * Bytes, Bytes);
    if (to_step == 1 && from_step == 1) {
      std::memcpy(to + at[0] * Bytes, from + at[1] * Bytes, length * Bytes);
      return;
    }
    for (Index i = 0; i < length; ++i) {
      std::memcpy(to + (at[0] + i * to_step) * Bytes, from + (at[1] + i * from_step) * Bytes,
                  Bytes);
    }
  });
}

}  // namespace

Index Extents::elements() const {
  Index count = 1;
  for (Index axis = 0; axis < rank; ++axis) count *= lengths[axis];
  return count;
}

PerAxis Extents::packed_strides() const {
  PerAxis strides{};
  Index stride = 1;
  for (Index axis = rank; axis-- > 0; stride *= lengths[axis]) strides[axis] = stride;
  return strides;
}

void copy_elements(const Extents& extents, DType dtype, std::byte* to, const PerAxis& to_strides,
                   const std::byte* from, const PerAxis& from_strides) {
  const Rows<2> rows(extents, {&to_strides, &from_strides});
  switch (size_of(dtype)) {
    case 1: return copy_rows<1>(rows, to, from);
    case 2: return copy_rows<2>(rows, to, from);
    case 4: return copy_rows<4>(rows, to, from);
    default: return copy_rows<8>(rows, to, from);
  }
}

}  // namespace tilestitch::dist
