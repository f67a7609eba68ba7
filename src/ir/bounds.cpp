// Symbolic interval arithmetic, from which boxes and costs are made.
#include <algorithm>

#include "ir/index.h"

namespace tilestitch::ir {
namespace {

/// Larger constant bounds, such as the limits of int32, say nothing useful about a box or a cost.
constexpr i64 kUseful = i64{1} << 28;

bool is_point(const Interval& x) { return x.low && x.low == x.high; }

/// `f` of two ends, which is no bound if either is none.
Expr if_both(Expr (*f)(Expr, Expr), Expr a, Expr b) { return a && b ? f(a, b) : Expr(); }

/// `f` of two ends, each of which is a bound by itself.
Expr if_either(Expr (*f)(Expr, Expr), Expr a, Expr b) {
  if (a && b) return f(a, b);
  return a ? a : b;
}

Expr plus(Expr a, Expr b) { return a + b; }
Expr times(Expr a, Expr b) { return a * b; }

Interval scaled(const Interval& x, Expr factor, bool negative) {
  const Interval ends{if_both(times, x.low, factor), if_both(times, x.high, factor)};
  return negative ? Interval{ends.high, ends.low} : ends;
}

Interval product_bounds(Expr e, const Interval& a, const Interval& b) {
  if (is_point(b) && e->args[1]->range.low >= 0) return scaled(a, b.low, false);
  if (is_point(a) && e->args[0]->range.low >= 0) return scaled(b, a.low, false);
  if (!a.low || !a.high || !b.low || !b.high) return {};
  Interval result{a.low * b.low, a.low * b.low};
  for (Expr corner : {a.low * b.high, a.high * b.low, a.high * b.high}) {
    result = {least(result.low, corner), greatest(result.high, corner)};
  }
  return result;
}

Interval modulo_bounds(const Interval& a, Expr divisor) {
  const Interval all{divisor->pool->integer(0), greatest(divisor - 1, 0)};
  if (!a.low || !a.high) return all;
  const Expr one_period = same(quotient(a.low, divisor), quotient(a.high, divisor));
  return {choice(one_period, modulo(a.low, divisor), all.low),
          choice(one_period, modulo(a.high, divisor), all.high)};
}

class Bounds {
 public:
  explicit Bounds(const std::unordered_map<const Var*, Interval>& ranges) : ranges_(ranges) {}

  Interval of(Expr e) {
    const auto varies = [&](const Var* var) { return ranges_.contains(var); };
    if (!e->has_load && std::ranges::none_of(e->vars, varies)) return {e, e};
    if (const auto found = done_.find(e); found != done_.end()) return found->second;
    Interval result = e->op == Op::Load ? Interval() : from_operands(e);
    if (e->dtype == DType::Int64) {
      if (!result.low && e->range.low > -kUseful) {
        result.low = e->pool->integer(e->range.low);
      }
      if (!result.high && e->range.high < kUseful) {
        result.high = e->pool->integer(e->range.high);
      }
    }
    return done_[e] = result;
  }

 private:
  Interval from_operands(Expr e) {
    if (e->op == Op::Var) return ranges_.at(e->var);
    std::vector<Interval> x;
    std::vector<Expr> points;
    for (Expr arg : e->args) {
      x.push_back(of(arg));
      if (is_point(x.back())) points.push_back(x.back().low);
    }
    if (points.size() == x.size()) {
      const Expr point = with_args(e, std::move(points));
      return {point, point};
    }
    switch (e->op) {
      case Op::Sum: return sum_bounds(e, x);
      case Op::Product: return product_bounds(e, x[0], x[1]);
      case Op::Quotient:
        if (!is_point(x[1]) || e->args[1]->range.low < 0) return {};
        return {if_both(quotient, x[0].low, x[1].low), if_both(quotient, x[0].high, x[1].low)};
      case Op::Modulo:
        if (!is_point(x[1]) || e->args[1]->range.low < 0) return {};
        return modulo_bounds(x[0], x[1].low);
      case Op::Least:
        return {if_both(least, x[0].low, x[1].low), if_either(least, x[0].high, x[1].high)};
      case Op::Greatest:
        return {if_either(greatest, x[0].low, x[1].low), if_both(greatest, x[0].high, x[1].high)};
      case Op::Extent: return extent_bounds(e, x[0]);
      case Op::Choice: return choice_bounds(e->args[0], x[0], x[1], x[2]);
      default: return {};
    }
  }

  static Interval sum_bounds(Expr e, const std::vector<Interval>& x) {
    const Expr constant = e->pool->integer(e->value.integer);
    Interval total{constant, constant};
    for (std::size_t i = 0; i < x.size(); ++i) {
      const Interval term = scaled(x[i], e->pool->integer(e->factors[i]), e->factors[i] < 0);
      total = {if_both(plus, total.low, term.low), if_both(plus, total.high, term.high)};
    }
    return total;
  }

  static Interval extent_bounds(Expr e, const Interval& x) {
    const Expr zero = e->pool->integer(0);
    Interval result{if_either(greatest, x.low, zero), if_both(greatest, x.high, zero)};
    if (e->range.high < kUseful) {
      result.high = if_either(least, result.high, e->pool->integer(e->range.high));
    }
    return result;
  }

  /// Where a comparison goes one way over the whole range, only that side counts. So an index
  /// that may be negative claims the whole axis only in a tile where it changes sign.
  Interval choice_bounds(Expr condition, const Interval& known, const Interval& yes,
                         const Interval& no) {
    if (!yes.low || !yes.high || !no.low || !no.high) {
      return {if_both(least, yes.low, no.low), if_both(greatest, yes.high, no.high)};
    }
    Expr always = condition->pool->boolean(false);
    Expr never = always;
    if (is_point(known)) {
      return {choice(known.low, yes.low, no.low), choice(known.low, yes.high, no.high)};
    }
    if (condition->op == Op::AtMost) {
      const Interval a = of(condition->args[0]);
      const Interval b = of(condition->args[1]);
      if (a.high && b.low) always = at_most(a.high, b.low);
      if (a.low && b.high) never = below(b.high, a.low);
    }
    return {choice(always, yes.low, choice(never, no.low, least(yes.low, no.low))),
            choice(always, yes.high, choice(never, no.high, greatest(yes.high, no.high)))};
  }

  const std::unordered_map<const Var*, Interval>& ranges_;
  ExprMap<Interval> done_;
};

}  // namespace

Interval bounds(Expr e, const std::unordered_map<const Var*, Interval>& ranges) {
  return Bounds(ranges).of(e);
}

}  // namespace tilestitch::ir
