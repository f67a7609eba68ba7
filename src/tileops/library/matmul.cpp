// The tables of this instruction set, one for each choice of optional units.
#include "tileops/library/floats.h"
#include "tileops/library/halves.h"
#include "tileops/library/integer.h"

namespace tilestitch::tile::TILESTITCH_TARGET {
namespace {

template <class IntegerUnit>
constexpr ExtendedLibrary library_with(ProductFunction matmul_bf16) {
  return {{
              .matmul_f32 = matmul<f32, f32>,
              .matmul_f64 = matmul<f64, f64>,
              .matmul_f32_f16 = matmul<f32, F16>,
              .matmul_f32_bf16 = matmul<f32, BF16>,
              .matmul_f32_i8 = matmul<f32, i8>,
              .matmul_i32_i8 = integer_matmul<IntegerUnit>,
              .sort = sort,
              .argsort = argsort,
          },
          merge,
          matmul_bf16};
}

}  // namespace

extern const ExtendedLibrary kLibrary = library_with<PairDots>(widened_matmul);
#ifdef TILESTITCH_BYTE_DOTS
extern const ExtendedLibrary kLibraryWithByteDots = library_with<ByteDots>(widened_matmul);
#endif
#ifdef TILESTITCH_HALF_DOTS
extern const ExtendedLibrary kLibraryWithHalfDots = library_with<ByteDots>(half_matmul<HalfDots>);
#endif

}  // namespace tilestitch::tile::TILESTITCH_TARGET
