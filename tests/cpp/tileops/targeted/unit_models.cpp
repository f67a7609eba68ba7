// Compiled once for each instruction set.
#include "../unit_models.h"

#include "tileops/library/integer.h"

namespace tilestitch::tile::TILESTITCH_TARGET {

extern const UnitModels kUnitModels{integer_matmul<ByteDotsModel<128>>,
                                    integer_matmul<ByteDotsModel<0>>};

}  // namespace tilestitch::tile::TILESTITCH_TARGET
