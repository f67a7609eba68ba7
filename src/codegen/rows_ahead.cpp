#include "codegen/rows_ahead.h"

#include <algorithm>

#include "ir/walk.h"

namespace tilestitch::codegen {
namespace {

using namespace ir;

constexpr i64 kIterationsAhead = 2;

std::optional<RowAhead> row_of(Expr element, const Stmt& stmt, const For& loop,
                               const VarSet& inside) {
  Expr offset = offset_of(element);
  Expr length;
  for (const Axis& axis : all_axes(stmt)) {
    if (!uses(offset, axis.var)) continue;
    const auto step = slope(offset, axis.var);
    if (length || !step || !step->is(1)) return std::nullopt;
    length = axis.extent;
    offset = substitute(offset, {{axis.var->expr, axis.var->low}});
  }
  const auto known = [&](Expr e) {
    return !e->has_load &&
           std::ranges::none_of(e->vars, [&](const Var* var) { return inside.contains(var); });
  };
  if (!length || !known(offset) || !known(length)) return std::nullopt;
  const auto step = slope(offset, loop.var);
  if (!step || step->is(0)) return std::nullopt;
  const Expr stride = *step * loop.step;
  if (stride == length) return std::nullopt;
  return RowAhead{element->buffer, offset + stride * kIterationsAhead, length, stride};
}

}  // namespace

std::vector<RowAhead> rows_ahead(const For& loop) {
  VarSet inside;
  BufferSet declared;
  for (const Stmt& stmt : loop.body) {
    if (const auto* let = stmt.as<Let>()) inside.insert(let->var);
    if (const auto* allocate = stmt.as<Allocate>()) declared.insert(allocate->buffer);
  }
  std::vector<RowAhead> rows;
  for (const Stmt& stmt : loop.body) {
    const auto* compute = stmt.as<Compute>();
    if (!compute) continue;
    std::vector<Expr> elements = reads_of(stmt);
    elements.push_back(compute->target);
    for (Expr element : elements) {
      if (declared.contains(element->buffer)) continue;
      const auto row = row_of(element, stmt, loop, inside);
      if (row && std::ranges::find(rows, *row) == rows.end()) rows.push_back(*row);
    }
  }
  return rows;
}

}  // namespace tilestitch::codegen
