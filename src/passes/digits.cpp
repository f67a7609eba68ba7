#include "passes/digits.h"

#include <algorithm>

namespace tilestitch::passes {
namespace {

using namespace ir;

constexpr std::size_t kMostDigits = 5;

/// The innermost division of any of the axes, or null.
Expr first_division(Expr e, const std::vector<Axis>& axes) {
  Expr found;
  for_each_node(e, [&](Expr node) {
    const auto divided = [&](const Axis& axis) { return uses(node, axis.var); };
    if (!found && is_division(node) && std::ranges::any_of(axes, divided)) found = node;
  });
  return found;
}

/// The length of the digit to take off the low end of `axis` for a division, or 0.
i64 base_for(Expr division, const Axis& axis) {
  const i64 divisor = division->args[1].constant().value_or(0);
  const auto growth = slope(division->args[0], axis.var);
  const i64 step = growth ? growth->constant().value_or(0) : 0;
  if (step <= 0 || step >= divisor || divisor % step != 0) return 0;
  const i64 base = divisor / step;
  const bool fits = modulo(axis.extent, axis.extent->pool->integer(base)).is(0);
  return fits && !axis.extent.is(base) ? base : 0;
}

}  // namespace

bool is_division(Expr e) { return e->op == Op::Quotient || e->op == Op::Modulo; }

std::optional<Digits> Digits::of(Expr e, const Axis& axis, const Stmt& stmt) {
  Pool& pool = *e->pool;
  int position = 0;
  for (const Axis& used : all_axes(stmt)) position = std::max(position, used.var->axis + 1);
  Digits digits{{axis}, axis.var->expr};
  while (const Expr division = first_division(e, digits.axes)) {
    const auto old = std::ranges::find_if(
        digits.axes, [&](const Axis& digit) { return base_for(division, digit) > 0; });
    if (old == digits.axes.end() || digits.axes.size() == kMostDigits) return std::nullopt;
    const Expr base = pool.integer(base_for(division, *old));
    const Axis high = pool.axis(position++, extent(quotient(old->extent, base)));
    const Axis low = pool.axis(position++, base);
    const ExprMap<Expr> split{{old->var->expr, high.index() * base + low.index()}};
    e = substitute(e, split);
    digits.whole = substitute(digits.whole, split);
    *old = low;
    digits.axes.insert(old, high);
  }
  return digits;
}

ExprMap<Expr> digits_at(const std::vector<Axis>& digits, Expr flat) {
  ExprMap<Expr> values;
  for (std::size_t i = digits.size(); i-- > 0;) {
    values[digits[i].var->expr] = i == 0 ? flat : modulo(flat, digits[i].extent);
    flat = quotient(flat, digits[i].extent);
  }
  return values;
}

LaidOut lay_out_factor(Expr factor, const Compute& product, const std::vector<Axis>& digits,
                       Writer& writer) {
  std::vector<Axis> axes = product.axes;
  std::erase_if(axes, [&](const Axis& axis) { return !uses(factor, axis.var); });
  const auto lies_along_own = [&](Expr load) {
    return is_contiguous(load, axes.back()) &&
           std::ranges::any_of(digits, [&](const Axis& digit) { return uses(load, digit.var); });
  };
  const bool own_last = !axes.empty() && std::ranges::any_of(loads_in(factor), lies_along_own);
  axes.insert(axes.end() - (own_last ? 1 : 0), digits.begin(), digits.end());
  const Expr element = writer.allocate_over(axes, "operand", factor->dtype);
  return {{.axes = axes, .target = element, .operands = {factor}},
          substitute(element, digits_at(digits, product.inner[0].index()))};
}

}  // namespace tilestitch::passes
