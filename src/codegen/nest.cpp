#include "codegen/nest.h"

#include <algorithm>

#include "ir/lanes.h"

namespace tilestitch::codegen {
namespace {

using namespace ir;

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

std::optional<Axis> choose_lanes(const Compute& compute, std::vector<Axis> axes) {
  if (compute.kind == Compute::Kind::Scatter && !axes.empty()) {
    // Points stay in order, and lanes must name different elements and share their guard.
    axes = {axes.back()};
    const auto step = slope(offset_of(compute.target), axes[0].var);
    if (!step || !step->constant() || step->is(0) || uses(compute.operands[1], axes[0].var)) {
      return std::nullopt;
    }
  }
  const auto best = cheapest_lanes(compute, axes);
  return best ? std::optional(best->axis) : std::nullopt;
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

/// A result this large would push everything else out of the cache, and then leave it unread.
Expr streams_if(const Compute& compute, const Axis& lanes) {
  constexpr i64 kLargeResultBytes = i64{8} << 20;
  Pool& pool = *compute.target->pool;
  if (!compute.is_final || !slope(offset_of(compute.target), lanes.var)->is(1)) return {};
  const Expr bytes = product(pool, compute.target->buffer->shape) * size_of(compute.target->dtype);
  const Expr large = at_most(pool.integer(kLargeResultBytes), bytes);
  return large.is(0) ? Expr() : large;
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
  if (!compute.shares_products) nest.fusible = fusible_products(merged.operands[0]);
  if (nest.lanes) {
    std::erase(candidates, *nest.lanes);
    ExprSet seen;
    nest.widest_bytes = std::max(widest_bytes(merged.operands[0], nest.lanes->var, seen),
                                 widest_bytes(merged.target, nest.lanes->var, seen));
    nest.streams = streams_if(merged, *nest.lanes);
  }
  return nest;
}

}  // namespace tilestitch::codegen
