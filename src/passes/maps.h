// A Map as the definition of a buffer.
#pragma once

#include <functional>

#include "passes/aliases.h"

namespace tilestitch::passes {

/// Whether a Map writes each element of its buffer once, at an index that is just its axes.
bool defines_whole_buffer(const ir::Compute& map);

/// The value that such a Map gives the element which `load` names.
ir::Expr value_at(const ir::Compute& map, ir::Expr load);

/// Whether each load in `e` moves by a fixed stride along each of `axes`, so that none is a gather.
bool has_only_strided_loads(ir::Expr e, const std::vector<ir::Axis>& axes);

using MayInline = std::function<bool(const ir::Compute& map, const ir::Stmt& reader)>;
/// The pass `inline-maps` on a part of a function, and only where `may_inline` agrees, if it is
/// set.
void inline_maps_in(ir::Block& body, const Aliases& aliases, const MayInline& may_inline = {});

}  // namespace tilestitch::passes
