// The tables of this instruction set, one for each choice of optional units.
#include "tileops/library/integer.h"
#include "tileops/library/packed.h"

namespace tilestitch::tile::TILESTITCH_TARGET {
namespace {

#ifndef TILESTITCH_NIBBLE_DOTS
using NibbleDots = NoUnit;
#endif

template <class ByteUnit, class HalfUnit>
constexpr ExtendedLibrary library_with() {
  using IntegerUnit = typename Either<kHas<ByteUnit>, ByteUnit, PairDots>::Type;
  using NibbleUnit = typename Either<kHas<ByteUnit>, ByteUnit, NibbleDots>::Type;
  ExtendedLibrary library{{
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
                          widened_matmul,
                          PackedProducts<ByteUnit, NibbleUnit, HalfUnit, NoUnit>::matmul,
                          transform};
  if constexpr (kHas<HalfUnit>) library.matmul_bf16 = half_matmul<HalfUnit>;
  return library;
}

}  // namespace

extern constexpr ExtendedLibrary kLibrary = library_with<NoUnit, NoUnit>();
#ifdef TILESTITCH_BYTE_DOTS
extern constexpr ExtendedLibrary kLibraryWithByteDots = library_with<ByteDots, NoUnit>();
#endif
#ifdef TILESTITCH_HALF_DOTS
extern constexpr ExtendedLibrary kLibraryWithHalfDots = library_with<ByteDots, HalfDots>();
#endif
#ifdef TILESTITCH_MATRIX_UNIT
extern constexpr ExtendedLibrary kLibraryWithMatrixUnit = [] {
  ExtendedLibrary library = library_with<ByteDots, NoUnit>();
  library.matmul_f32_bf16 = tiled_matmul<MatrixUnit, f32, matmul<f32, BF16>>;
  library.matmul_i32_i8 = tiled_matmul<MatrixUnit, i8, integer_matmul<ByteDots>>;
  library.matmul_bf16 = tiled_matmul<MatrixUnit, BF16, widened_matmul>;
  library.matmul_packed = PackedProducts<ByteDots, ByteDots, NoUnit, MatrixUnit>::matmul;
  return library;
}();
#endif

}  // namespace tilestitch::tile::TILESTITCH_TARGET
