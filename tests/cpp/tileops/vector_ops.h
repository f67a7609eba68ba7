// The vector headers as compiled for one instruction set, behind functions on arrays. The tests
// themselves are then compiled once, and run no instruction that the processor lacks.
#pragma once

#include "tileops/vector.h"

namespace tilestitch::tile {

// X(name): the functions of one float that both we and the C library have.
#define TILESTITCH_TESTED_FUNCTIONS(X) \
  X(exp)                               \
  X(exp2)                              \
  X(expm1)                             \
  X(log)                               \
  X(log2) X(log1p) X(sin) X(cos) X(tan) X(tanh) X(erf) X(sqrt) X(rint) X(floor) X(ceil) X(trunc)

enum class Function {
#define TILESTITCH_ENUMERATOR(name) name,
  TILESTITCH_TESTED_FUNCTIONS(TILESTITCH_ENUMERATOR)
#undef TILESTITCH_ENUMERATOR
};

enum class Binary {
  FloorDivide,
  Remainder,
  Power,

  Maximum,
  Minimum,
  LeftShift,
  RightShift,
  Blend,
  Arctan2
};

/// Each function works on whole vectors and then a masked tail.
template <class T>
struct NumberOps {
  void (*apply)(Function function, const T* x, T* out, int count);  ///< Floats alone.
  /// Blend is `a < b && i8(b) != 0 ? a : b`, with masks of two widths; for floats, f32(b).
  void (*combine)(Binary op, const T* a, const T* b, T* out, int count);
  void (*round)(const T* x, F16* f16, BF16* bf16, Bool8* nonzero, int count);
  void (*copy)(const T* from, i64 from_stride, T* to, i64 to_stride, int count);
  void (*gather)(const T* from, const i64* offsets, T* to, int count);
  T (*sum)(const T* x, int count);
  T (*greatest)(const T* x, int count);
};

struct VectorOps : NumberOps<i8>,
                   NumberOps<u16>,
                   NumberOps<i32>,
                   NumberOps<i64>,
                   NumberOps<f32>,
                   NumberOps<f64> {
  void (*widen)(const F16* x, f32* out, int count);
  void (*from_signed)(const i64* x, f64* out, int count);
  void (*from_unsigned)(const u64* x, f64* out, int count);
  void (*truncate)(const f64* x, i64* out, int count);
};

}  // namespace tilestitch::tile
