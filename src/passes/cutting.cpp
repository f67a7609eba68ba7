#include "passes/cutting.h"

#include <algorithm>

namespace tilestitch::passes {

using namespace ir;

Parts parts_of_length(const Axis& axis, Expr length, Expr step_work, Writer& writer) {
  Pool& pool = *length->pool;
  length = writer.let("part", length, pool.integer(1));
  return {axis, length, pool.axis(axis.var->axis, extent(ceil_quotient(axis.extent, length))),
          least(length, axis.extent) * step_work};
}

Expr length_of_part(const Parts& parts, Expr part) {
  return extent(least(parts.length, parts.whole.extent - part * parts.length));
}

Expr steps_per_grain(Expr work, const Target& target) {
  constexpr i64 kLineElements = 64;
  const i64 unit = std::min(kLineElements, target.grain + 1);
  return greatest(quotient(work->pool->integer(target.grain / unit), work), 1) * unit;
}

}  // namespace tilestitch::passes
