#include "passes/overflow_guard.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ir/overflow.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// Two ints within so many bits have a sum that fits.
constexpr int kOperandBits = 61;
constexpr int kStripBits = std::bit_width(std::uint64_t{kStripLength});
/// A strip of terms, each the sum of two within so many bits, adds no more than that to a total.
constexpr int kTermBits = kOperandBits - kStripBits;

int bits_of_reach(Expr e) { return std::ilogb(std::max(reach_of(e).magnitude(), 1.0)) + 1; }

/// Computed in 32 bits if it can be, which takes half as many vectors.
Expr is_within(Expr e, int bits) {
  Pool& pool = *e->pool;
  if (bits < 0) return pool.boolean(false);
  const bool is_narrow = e->op == Op::Cast && e->args[0]->dtype == DType::Int32 && bits < 31;
  const DType dtype = is_narrow ? DType::UInt32 : DType::UInt64;
  const Expr raised = apply(Op::Add, {cast(e, dtype), cast(pool.integer(i64{1} << bits), dtype)});
  return apply(Op::Less, {raised, cast(pool.integer(i64{2} << bits), dtype)});
}

}  // namespace

bool OverflowGuard::cover(Expr condition, const std::vector<Expr>& totals) {
  const std::vector<Expr>& args = condition->args;
  if (condition->op == Op::And) return cover(args[0], totals) && cover(args[1], totals);
  if (condition->op == Op::Or && has_overflow_test(condition)) {
    return cover(args[has_overflow_test(args[0]) ? 0 : 1], totals);
  }
  if (condition->op == Op::SumFits) {
    ExprMap<Expr> without_totals;
    for (const Expr total : totals) {
      without_totals[total] = pool_.integer(0);
      limit(total, kOperandBits);
    }
    for (const Expr operand : args) {
      limit(substitute(operand, without_totals), totals.empty() ? kOperandBits : kTermBits);
    }
    return true;
  }
  if (!totals.empty()) return false;
  if (condition->op == Op::ProductFits) {
    limit_product(args[0], args[1], kOperandBits + 1);
    return true;
  }
  others_ = both(others_, condition);
  return !has_overflow_test(condition);
}

void OverflowGuard::limit(Expr e, int bits) {
  if (bits_of_reach(e) <= bits) return;
  if (e->op == Op::Product) return limit_product(e->args[0], e->args[1], bits);
  if (e->op == Op::Sum) {
    const int each = bits - static_cast<int>(std::bit_width(e->args.size()));
    limit(pool_.integer(e->value.integer), each);
    for (std::size_t i = 0; i < e->args.size(); ++i) {
      limit_product(e->args[i], pool_.integer(e->factors[i]), each);
    }
    return;
  }
  int& known = limits_.try_emplace(e, bits).first->second;
  known = std::min(known, bits);
}

void OverflowGuard::limit_product(Expr a, Expr b, int bits) {
  if (bits_of_reach(b) > bits_of_reach(a)) std::swap(a, b);
  const int share = b.constant() ? bits_of_reach(b) : std::min(bits_of_reach(b), bits / 2);
  limit(b, share);
  limit(a, bits - share);
}

Expr OverflowGuard::write(Writer writer) const {
  Expr at_start = pool_.boolean(true);
  Expr at_each = at_start;
  const auto add = [&](Expr condition) {
    Expr& side = uses(condition, axis_.var) ? at_each : at_start;
    side = both(side, condition);
  };
  add(others_);
  // Wide ints are tested with no comparison: what is left of each after a shift must be zero.
  const auto unsigned_of = [&](i64 n) { return cast(pool_.integer(n), DType::UInt64); };
  std::map<int, Expr> raised;
  for (const auto& [e, bits] : limits_) {
    if (!uses(e, axis_.var) || e->op != Op::Load || bits < kStripBits) {
      add(is_within(e, bits));
      continue;
    }
    const Expr own = apply(Op::Add, {cast(e, DType::UInt64), unsigned_of(i64{1} << bits)});
    raised[bits] = raised[bits] ? apply(Op::Or, {raised[bits], own}) : own;
  }
  if (!at_each.is(1) || !raised.empty()) {
    const auto is_wide = [](Expr load) { return size_of(load->dtype) > 4; };
    const bool has_wide = !raised.empty() || std::ranges::any_of(loads_in(at_each), is_wide);
    const DType dtype = has_wide ? DType::UInt64 : DType::Int32;
    const Expr none = cast(pool_.integer(0), dtype);
    const Expr risks = writer.allocate_over({}, "risks", dtype);
    Expr risk = apply(Op::Where, {at_each, none, cast(pool_.integer(1), dtype)});
    for (const auto& [bits, e] : raised) {
      const Expr rest = apply(Op::RightShift, {e, unsigned_of(bits + 1)});
      risk = risk == none ? rest : apply(Op::Or, {risk, rest});
    }
    writer.add(Compute{Compute::Kind::Reduce, {}, {axis_}, risks, {risk}, Op::Add});
    at_start = both(at_start, apply(Op::Equal, {risks, none}));
  }
  return writer.let("safe", at_start);
}

}  // namespace tilestitch::passes
