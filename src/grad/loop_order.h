// Facts about a loop that make its reverse cheaper.
#pragma once

#include "grad/build.h"

namespace tilestitch::autodiff {

/// Whether each element that a For reads of a buffer has its last value by then, as in a dynamic
/// programme. The reverse then finds all that it needs in the final buffer.
bool reads_only_final_values(const Stmt& loop, const Buffer* buffer);

/// Whether a loop writes nothing of a buffer that `reverse` reads, and that writes none of it.
bool spares_what_is_read(const Stmt& loop, const Block& reverse, const Buffer* buffer);

/// Whether the iterations of a loop with this body may run in either order, rounding apart.
bool iterations_commute(const Block& body, const ir::Var* var);

}  // namespace tilestitch::autodiff
