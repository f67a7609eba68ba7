#include "passes/selection.h"

#include <algorithm>
#include <span>

namespace tilestitch::passes {

using namespace ir;

std::optional<Selection> Selection::ending_at(const Block& block, std::size_t at) {
  const auto* scatter = block[at].as<Compute>();
  if (!scatter || scatter->kind != Compute::Kind::Scatter || scatter->axes.size() != 1) {
    return std::nullopt;
  }
  const Axis& source = scatter->axes[0];
  const Buffer* positions = scatter->target->buffer;
  const Expr guard = scatter->operands[1];
  if (scatter->operands[0] != source.var->expr || guard->op != Op::And ||
      positions->shape.size() != 1) {
    return std::nullopt;
  }
  const Expr mask = guard->args[0];
  const Expr length = positions->shape[0];
  const auto numbers_them = [&](const Stmt& stmt) {
    const auto* scan = stmt.as<Compute>();
    return scan && scan->kind == Compute::Kind::Scan &&
           scan->operands[0] == cast(mask, DType::Int64) &&
           scatter->target->args[0] == scan->target - 1;
  };
  const bool counted = length->op == Op::Extent && length->args[0]->op == Op::Var;
  if (!counted || std::ranges::none_of(std::span(block).first(at), numbers_them)) {
    return std::nullopt;
  }
  return Selection{source, mask, length->args[0]->var, positions};
}

bool has_selection(const Block& block) {
  for (std::size_t i = 0; i < block.size(); ++i) {
    const auto inside = [](const Block* inner) { return has_selection(*inner); };
    if (Selection::ending_at(block, i) || std::ranges::any_of(blocks_of(block[i]), inside)) {
      return true;
    }
  }
  return false;
}

Axis Selection::selected() const { return mask->pool->axis(0, extent(count->expr)); }

std::vector<Axis> Selection::mask_axes() const {
  if (mask->op != Op::Load || offset_of(mask) != source.var->expr) return {source};
  const std::vector<Expr>& shape = mask->buffer->shape;
  if (product(*mask->pool, shape) != source.extent) return {source};
  std::vector<Axis> axes;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (!shape[i].is(1)) axes.push_back(mask->pool->axis(static_cast<int>(i), shape[i]));
  }
  return axes;
}

Expr Selection::unflattened(Expr e) const {
  Expr flat = mask->pool->integer(0);
  for (const Axis& axis : mask_axes()) flat = flat * axis.extent + axis.index();
  // The prover cannot undo a division by lengths that are not constant, so it is not asked to.
  ExprMap<Expr> moved{{source.var->expr, flat}};
  const std::vector<Axis> axes = mask_axes();
  Expr rest = source.var->expr;
  for (std::size_t i = axes.size(); i-- > 0;) {
    moved[i == 0 ? rest : modulo(rest, axes[i].extent)] = axes[i].index();
    rest = quotient(rest, axes[i].extent);
  }
  return substitute(e, moved);
}

Compute Selection::compress(const Buffer* vector, Expr value) const {
  Pool& pool = *mask->pool;
  const Axis kept = pool.axis(source.var->axis + 1, selected().extent);
  return {.kind = Compute::Kind::Compress,
          .inner = {kept, source},
          .target = pool.load(vector, {kept.index()}),
          .operands = {value, mask}};
}

}  // namespace tilestitch::passes
