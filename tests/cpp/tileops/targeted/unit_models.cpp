// Compiled once for each instruction set.
#include "../unit_models.h"

#include "tileops/library/integer.h"
#include "tileops/library/packed.h"

namespace tilestitch::tile::TILESTITCH_TARGET {

using Vnni = ByteDotsModel<128>;
using NeonDot = ByteDotsModel<0>;

extern const UnitModels kUnitModels{integer_matmul<Vnni>,
                                    integer_matmul<NeonDot>,
                                    half_matmul<HalfDotsModel>,
                                    tiled_matmul<MatrixUnitModel, i8, integer_matmul<Vnni>>,
                                    tiled_matmul<MatrixUnitModel, BF16, widened_matmul>,
                                    tiled_matmul<MatrixUnitModel, f32, matmul<f32, BF16>>,
                                    {PackedProducts<Vnni, Vnni, HalfDotsModel, NoUnit>::matmul,
                                     PackedProducts<NeonDot, NeonDot, NoUnit, NoUnit>::matmul,
                                     PackedProducts<Vnni, Vnni, NoUnit, MatrixUnitModel>::matmul}};

}  // namespace tilestitch::tile::TILESTITCH_TARGET
