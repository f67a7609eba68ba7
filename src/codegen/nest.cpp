#include "codegen/nest.h"

#include <algorithm>

#include "codegen/lane_printer.h"
#include "codegen/text.h"
#include "ir/lanes.h"

namespace tilestitch::codegen {
namespace {

using namespace ir;

/// Merges neighbours among the axes that `list` names, in all the statements or in none.
void merge_axes(std::vector<Compute>& computes, std::vector<Axis> Compute::*list) {
  Pool& pool = *computes[0].target->pool;
  for (std::size_t i = (computes[0].*list).size(); i-- > 1;) {
    const Axis outer = (computes[0].*list)[i - 1];
    const Axis inner = (computes[0].*list)[i];
    const auto runs_on = [&](Expr e) { return continues(e, outer, inner); };
    if (outer.index().constant() || inner.index().constant() ||
        !std::ranges::all_of(computes, [&](const Compute& compute) {
          return runs_on(compute.target) && std::ranges::all_of(compute.operands, runs_on);
        })) {
      continue;
    }
    const Axis both = pool.axis(inner.var->axis, outer.extent * inner.extent);
    const ExprMap<Expr> merged{{outer.var->expr, pool.integer(0)},
                               {inner.var->expr, both.var->expr}};
    for (Compute& compute : computes) {
      std::vector<Axis>& axes = compute.*list;
      axes[i - 1] = both;
      axes.erase(axes.begin() + static_cast<std::ptrdiff_t>(i));
      compute.target = substitute(compute.target, merged);
      for (Expr& operand : compute.operands) operand = substitute(operand, merged);
    }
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

/// A product of scalars alone may have been copied into other statements, so it does not count.
ExprSet fusible_products(const std::vector<Compute>& computes) {
  ExprMap<int> uses;
  ExprSet seen;
  for (const Compute& compute : computes) {
    if (compute.shares_products) return {};
    ++uses[compute.operands[0]];
    for_each_node(compute.operands[0], [&](Expr node) {
      if (!seen.insert(node).second) return;
      for (Expr arg : node->args) ++uses[arg];
    });
  }
  ExprSet products;
  for (const auto& [node, count] : uses) {
    if (node->op == Op::Multiply && is_float(node->dtype) && node->has_load && count == 1) {
      products.insert(node);
    }
  }
  return products;
}

/// A body up to this cost would be bound by the loop around it, or by its accumulator.
constexpr int kCheapBody = 8;

Nest::Unrolling choose_unrolling(const Nest& nest) {
  constexpr int kTrivialBody = 4;
  constexpr i64 kFewBytes = 256;
  const int cost = cost_of(nest.computes[0].operands[0]);
  const auto length = nest.lanes->extent.constant();
  if (length && *length <= kFewBytes / nest.widest_bytes && cost <= kCheapBody) {
    return Nest::Unrolling::Whole;
  }
  // At a constant length, unrolling adds little code.
  return length && cost <= kTrivialBody ? Nest::Unrolling::ByFour : Nest::Unrolling::None;
}

/// Whether the order matters in which so many terms are added, `at_once` sums side by side.
bool are_many_terms(const std::vector<Axis>& axes, double at_once) {
  constexpr double kFewSteps = 128;
  double terms = 1;
  for (const Axis& axis : axes) terms *= static_cast<double>(axis.extent->range.high);
  return terms > kFewSteps * at_once;
}

void plan_totals(Nest& nest, const Machine& machine) {
  constexpr double kPartialSums = 32;
  constexpr i64 kAccumulators = 4;
  bool adds_floats = false;
  bool cheap = true;
  for (const Compute& compute : nest.computes) {
    adds_floats |= compute.combine == Op::Add && is_float(compute.target->dtype);
    cheap &= cost_of(compute.operands[0]) <= kCheapBody;
  }
  nest.widens = adds_floats && are_many_terms(nest.computes[0].inner, 1);
  if (!nest.lanes) return;
  nest.pairwise = adds_floats && are_many_terms({*nest.lanes}, kPartialSums);
  nest.interleaves =
      cheap && kAccumulators * std::ssize(nest.computes) <= machine.vector_registers / 2;
}

i64 count_lanes(const Nest& nest, const Machine& machine) {
  i64 lanes = machine.vector_bytes / nest.widest_bytes;
  while (lanes > 2 && lanes / 2 >= nest.lanes->extent->range.high) lanes /= 2;
  return lanes;
}

Expr choose_band(const Nest& nest) {
  // More long rows at once would be more streams than the processor prefetches.
  constexpr i64 kLongRows = 4;
  constexpr i64 kShortRows = 64;
  Pool& pool = *nest.lanes->extent->pool;
  const Expr is_short = at_most(nest.lanes->extent, pool.integer(4 * nest.lane_count));
  return choice(is_short, pool.integer(kShortRows), pool.integer(kLongRows));
}

}  // namespace

Nest plan_nest(std::vector<Compute> computes, const Machine& machine) {
  const Compute::Kind kind = computes[0].kind;
  const bool reduces = kind == Compute::Kind::Reduce;
  const bool totals = reduces || kind == Compute::Kind::Scan;
  const bool across = totals && machine.vector_bytes > 0 && runs_across_inner(computes[0]);
  merge_axes(computes, &Compute::axes);
  merge_axes(computes, &Compute::inner);
  Nest nest{std::move(computes)};
  nest.fusible = fusible_products(nest.computes);
  const bool inner_lanes = totals && !across;
  const auto candidates = inner_lanes ? &Compute::inner : &Compute::axes;
  nest.lanes = choose_lanes(nest.computes[0], nest.computes[0].*candidates);
  if (nest.lanes) {
    for (Compute& compute : nest.computes) {
      std::erase(compute.*candidates, *nest.lanes);
      nest.widest_bytes =
          std::max({nest.widest_bytes, widest_lane_bytes(compute.operands[0], *nest.lanes),
                    widest_lane_bytes(compute.target, *nest.lanes)});
    }
    nest.lane_count = count_lanes(nest, machine);
    if (const Compute& first = nest.computes[0];
        first.is_final && slope(offset_of(first.target), nest.lanes->var)->is(1)) {
      nest.streams = streams_if(first);
    }
    if (!totals) nest.unrolling = choose_unrolling(nest);
  }
  if (across && nest.lanes) {
    nest.band = choose_band(nest);
  } else if (reduces) {
    plan_totals(nest, machine);
  }
  return nest;
}

std::string describe(const Nest& nest) {
  const Compute& first = nest.computes[0];
  const auto name = [](const Axis& axis) { return cat("i", axis.var->axis); };
  std::vector<std::string> words;
  for (const Axis& axis : first.axes) words.push_back(name(axis));
  for (const Axis& axis : first.inner) words.push_back(name(axis));
  if (nest.band) {
    words.back() +=
        nest.band.constant() ? cat(" in bands of ", *nest.band.constant()) : " in bands";
  }
  if (nest.lanes) words.push_back(cat(name(*nest.lanes), " in ", nest.lane_count, " lanes"));
  if (nest.unrolling == Nest::Unrolling::ByFour) words.emplace_back("unrolled by 4");
  if (nest.unrolling == Nest::Unrolling::Whole) words.emplace_back("unrolled");
  if (nest.interleaves) words.emplace_back("4 accumulators");
  if (nest.pairwise) words.emplace_back("pairwise");
  std::string what = "map";
  if (first.kind == Compute::Kind::Scatter) what = "scatter";
  if (first.kind == Compute::Kind::Scan) what = "scan";
  if (first.kind == Compute::Kind::Reduce) what = "reduction";
  if (nest.computes.size() > 1) what = cat(nest.computes.size(), " reductions");
  return cat(what, " over ", join(words));
}

// A result this large would push everything else out of the cache, and then leave it unread.
Expr streams_if(const Compute& compute) {
  constexpr i64 kLargeResultBytes = i64{8} << 20;
  Pool& pool = *compute.target->pool;
  if (!compute.is_final) return {};
  const Expr bytes = product(pool, compute.target->buffer->shape) * size_of(compute.target->dtype);
  const Expr large = at_most(pool.integer(kLargeResultBytes), bytes);
  return large.is(0) ? Expr() : large;
}

}  // namespace tilestitch::codegen
