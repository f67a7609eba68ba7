#include "passes/maps.h"

#include <algorithm>

#include "passes/build.h"

namespace tilestitch::passes {

using namespace ir;

bool defines_whole_buffer(const Compute& map) {
  const auto& shape = map.target->buffer->shape;
  std::vector<Axis> unused = map.axes;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const auto axis = std::ranges::find_if(unused, [&](const Axis& candidate) {
      return candidate.extent == shape[i] && candidate.index() == map.target->args[i];
    });
    if (axis != unused.end()) {
      unused.erase(axis);
    } else if (!shape[i].is(1)) {
      return false;
    }
  }
  return unused.empty();
}

Expr value_at(const Compute& map, Expr load) {
  ExprMap<Expr> position;
  for (std::size_t i = 0; i < load->args.size(); ++i) {
    if (!map.target->args[i].constant()) position[map.target->args[i]] = load->args[i];
  }
  return substitute(map.operands[0], position);
}

bool has_only_strided_loads(Expr e, const std::vector<Axis>& axes) {
  return std::ranges::all_of(loads_in(e), [&](Expr load) { return is_strided_load(load, axes); });
}

}  // namespace tilestitch::passes
