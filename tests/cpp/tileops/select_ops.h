// The loops of `tileops/select.h` as compiled for one instruction set.
#pragma once

#include "tileops/vector.h"

namespace tilestitch::tile {

/// Both test for elements that are not zero.
template <class T>
struct MaskOps {
  i64 (*find)(const T* x, i64 count);
  void (*keep)(const T* x, i64 count, T* out, i64 room);
};

struct SelectOps : MaskOps<i8>, MaskOps<u16>, MaskOps<f32>, MaskOps<i64> {};

}  // namespace tilestitch::tile
