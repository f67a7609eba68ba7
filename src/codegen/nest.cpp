#include "codegen/nest.h"

#include <algorithm>

namespace tilestitch::codegen {
namespace {

using namespace ir;

constexpr i64 kShortestVector = 4;

std::vector<Expr> exprs_of(const Compute& compute) {
  std::vector<Expr> exprs = compute.operands;
  exprs.push_back(compute.target);
  return exprs;
}

/// Whether stepping `inner` past its end does to `e` what stepping `outer` does.
bool continues(Expr e, const Axis& outer, const Axis& inner, ExprSet& seen) {
  if ((!uses(e, outer.var) && !uses(e, inner.var)) || !seen.insert(e).second) return true;
  if (e->op == Op::Var) return false;
  if (e->op != Op::Load) {
    return std::ranges::all_of(e->args,
                               [&](Expr arg) { return continues(arg, outer, inner, seen); });
  }
  const Expr offset = offset_of(e);
  const auto long_step = slope(offset, outer.var);
  const auto short_step = slope(offset, inner.var);
  return long_step && short_step && *long_step == *short_step * inner.extent &&
         !uses(*short_step, outer.var);
}

void merge_axes(Compute& compute, std::vector<Axis>& axes) {
  Pool& pool = *compute.target->pool;
  for (std::size_t i = axes.size(); i-- > 1;) {
    const Axis outer = axes[i - 1];
    const Axis inner = axes[i];
    ExprSet seen;
    if (outer.index().constant() || inner.index().constant() ||
        !std::ranges::all_of(exprs_of(compute),
                             [&](Expr e) { return continues(e, outer, inner, seen); })) {
      continue;
    }
    axes[i - 1] = pool.axis(inner.var->axis, outer.extent * inner.extent);
    axes.erase(axes.begin() + static_cast<std::ptrdiff_t>(i));
    const ExprMap<Expr> merged{{outer.var->expr, pool.integer(0)},
                               {inner.var->expr, axes[i - 1].var->expr}};
    compute.target = substitute(compute.target, merged);
    for (Expr& operand : compute.operands) operand = substitute(operand, merged);
  }
}

/// How well memory lies along an axis.
int contiguity(const Compute& compute, const Axis& axis) {
  const auto score = [&](Expr load) {
    const auto step = slope(offset_of(load), axis.var);
    return step && (*step)->range.low >= -1 && (*step)->range.high <= 1 && !step->is(0) ? 2 : 0;
  };
  int total = score(compute.target) * 3 / 2;
  for (Expr load : loads_in(compute.operands[0])) total += score(load);
  return total;
}

std::optional<Axis> choose_lanes(const Compute& compute, const std::vector<Axis>& axes) {
  const auto is_long = [](const Axis& axis) { return axis.extent->range.high >= kShortestVector; };
  if (compute.kind == Compute::Kind::Scatter) {
    if (axes.empty() || !is_long(axes.back())) return std::nullopt;
    // Lanes must name different elements, and share their guard.
    const auto step = slope(offset_of(compute.target), axes.back().var);
    const bool apart = step && step->constant() && !step->is(0);
    return apart && !uses(compute.operands[1], axes.back().var) ? std::optional(axes.back())
                                                                : std::nullopt;
  }
  std::optional<Axis> best;
  for (const Axis& axis : axes) {
    if (!is_long(axis) || !slope(offset_of(compute.target), axis.var)) continue;
    if (!best || contiguity(compute, axis) >= contiguity(compute, *best)) best = axis;
  }
  return best;
}

int register_bytes(DType dtype) { return is_half(dtype) ? 4 : size_of(dtype); }

int widest_bytes(Expr e, const Var* lane, ExprSet& seen) {
  if (!seen.insert(e).second) return 1;
  int widest = register_bytes(e->dtype);
  if (!uses(e, lane)) return widest;
  if (e->op == Op::Load) {
    const Expr offset = offset_of(e);
    return slope(offset, lane) ? widest : std::max(widest, widest_bytes(offset, lane, seen));
  }
  for (Expr arg : e->args) widest = std::max(widest, widest_bytes(arg, lane, seen));
  return widest;
}

/// A product of scalars alone may have been copied into other statements, so it does not count.
ExprSet fusible_products(Expr value) {
  ExprMap<int> uses{{value, 1}};
  for_each_node(value, [&](Expr node) {
    for (Expr arg : node->args) ++uses[arg];
  });
  ExprSet products;
  for (const auto& [node, count] : uses) {
    if (node->op == Op::Multiply && is_float(node->dtype) && node->has_load && count == 1) {
      products.insert(node);
    }
  }
  return products;
}

}  // namespace

Nest plan_nest(const Compute& compute) {
  Nest nest{compute};
  Compute& merged = nest.compute;
  merge_axes(merged, merged.axes);
  merge_axes(merged, merged.inner);
  std::vector<Axis>& candidates =
      compute.kind == Compute::Kind::Reduce ? merged.inner : merged.axes;
  nest.lanes = choose_lanes(merged, candidates);
  nest.fusible = fusible_products(merged.operands[0]);
  if (nest.lanes) {
    std::erase(candidates, *nest.lanes);
    ExprSet seen;
    nest.widest_bytes = std::max(widest_bytes(merged.operands[0], nest.lanes->var, seen),
                                 widest_bytes(merged.target, nest.lanes->var, seen));
  }
  return nest;
}

}  // namespace tilestitch::codegen
