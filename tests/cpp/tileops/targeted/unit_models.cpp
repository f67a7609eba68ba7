// Compiled once for each instruction set.
#include "../unit_models.h"

#include "tileops/library/halves.h"
#include "tileops/library/integer.h"

namespace tilestitch::tile::TILESTITCH_TARGET {

extern const UnitModels kUnitModels{integer_matmul<ByteDotsModel<128>>,
                                    integer_matmul<ByteDotsModel<0>>, half_matmul<HalfDotsModel>};

}  // namespace tilestitch::tile::TILESTITCH_TARGET
