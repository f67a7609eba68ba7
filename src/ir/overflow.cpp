#include "ir/overflow.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "ir/index.h"

namespace tilestitch::ir {
namespace {

Reach reach_of_sum(Reach a, Reach b) { return {a.low + b.low, a.high + b.high}; }

Reach reach_of_product(Reach a, Reach b) {
  const auto corners = {a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high};
  return {std::min(corners), std::max(corners)};
}

Reach exactly(i64 value) { return {static_cast<double>(value), static_cast<double>(value)}; }

Reach reach_of_quotient(Reach a, Reach b) {
  if (b.low < 0) return {-a.magnitude(), a.magnitude()};
  const double least = std::max(b.low, 1.0);
  return {std::floor(std::min(a.low, 0.0) / least), std::max(a.high, 0.0) / least};
}

/// A loop's variable is below its stop, which is an int64.
bool is_counted_up(Expr a, Expr b) {
  return b.is(1) && a->op == Op::Var && a->var->high && a->var->high->op == Op::Sum &&
         a->var->high->value.integer == -1;
}

Expr overflow_test(Op op, Expr a, Expr b) {
  Pool& pool = *a->pool;
  if (a.constant() && b.constant()) {
    return pool.constant(evaluate(op, DType::Bool, std::array{a->value, b->value}));
  }
  if (Reaches().proves(op, a, b)) return pool.boolean(true);
  return pool.intern({.op = op, .dtype = DType::Bool, .args = {std::min(a, b), std::max(a, b)}});
}

}  // namespace

double Reach::magnitude() const { return std::max(std::abs(low), std::abs(high)); }
bool Reach::fits() const { return magnitude() < 0x1.fp62; }
bool Reach::is_small() const { return magnitude() <= 16.0 * kLongestAxis; }

Reach Reaches::of(Expr e) {
  if (const auto found = known_.find(e); found != known_.end()) return found->second;
  Reach reach{static_cast<double>(e->range.low), static_cast<double>(e->range.high)};
  if (e->dtype == DType::Int64) {
    const Reach derived = from_operands(e);
    reach = {std::clamp(derived.low, reach.low, reach.high),
             std::clamp(derived.high, reach.low, reach.high)};
  }
  return known_[e] = reach;
}

Reach Reaches::from_operands(Expr e) {
  const auto arg = [&](int i) { return of(e->args[i]); };
  switch (e->op) {
    case Op::Var:
      if (e->var->kind == Var::Kind::Size) return {0, kLongestAxis};
      return {e->var->low ? of(e->var->low).low : Reach().low,
              e->var->high ? of(e->var->high).high : Reach().high};
    case Op::Sum: {
      Reach total = exactly(e->value.integer);
      for (int i = 0; i < std::ssize(e->args); ++i) {
        total = reach_of_sum(total, reach_of_product(arg(i), exactly(e->factors[i])));
      }
      return total;
    }
    case Op::Product: return reach_of_product(arg(0), arg(1));
    case Op::Quotient: return reach_of_quotient(arg(0), arg(1));
    case Op::Modulo: return {std::min(arg(1).low, 0.0), std::max(arg(1).high, 0.0)};
    case Op::Least: return {std::min(arg(0).low, arg(1).low), std::min(arg(0).high, arg(1).high)};
    case Op::Greatest:
      return {std::max(arg(0).low, arg(1).low), std::max(arg(0).high, arg(1).high)};
    case Op::Extent: return {std::max(arg(0).low, 0.0), std::max(arg(0).high, 0.0)};
    case Op::Choice: return {std::min(arg(1).low, arg(2).low), std::max(arg(1).high, arg(2).high)};
    case Op::And:
      for (const Expr mask : e->args) {
        if (mask.constant() >= 0) return {0, of(mask).high};
      }
      return {};
    default: return {};
  }
}

bool Reaches::proves(Op op, Expr a, Expr b) {
  const Reach x = of(a);
  const Reach y = of(b);
  if (op == Op::ProductFits) {
    const auto keeps = [](Reach factor) { return factor.low >= 0 && factor.high <= 1; };
    return keeps(x) || keeps(y) || reach_of_product(x, y).fits();
  }
  // Only operands of one sign can leave int64 on that side.
  const Reach sum = reach_of_sum(x, y);
  const bool stays_below = x.high <= 0 || y.high <= 0 || Reach{0, std::max(sum.high, 0.0)}.fits() ||
                           is_counted_up(a, b) || is_counted_up(b, a);
  const bool stays_above = x.low >= 0 || y.low >= 0 || Reach{std::min(sum.low, 0.0), 0}.fits();
  return stays_below && stays_above;
}

Expr sum_fits(Expr a, Expr b) { return overflow_test(Op::SumFits, a, b); }
Expr product_fits(Expr a, Expr b) { return overflow_test(Op::ProductFits, a, b); }

// -1 - x takes int64 onto itself, and takes a - b to (-1 - a) + b.
Expr difference_fits(Expr a, Expr b) {
  if (b.constant() && !b.is(Range::kLowest)) return sum_fits(a, -b);
  return sum_fits(-a - 1, b);
}

bool has_overflow_test(Expr condition) {
  bool found = false;
  for_each_node(condition, [&](Expr node) { found |= tests_overflow(node->op); });
  return found;
}

}  // namespace tilestitch::ir
