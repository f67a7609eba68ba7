#include "builder/python_ints.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "builder/promotion.h"
#include "ir/overflow.h"

namespace tilestitch::builder {
namespace {

Expr held(const Value& x) { return x.data().scalar; }

bool constant_power_fits(i64 base, i64 exponent) {
  i64 power = 1;
  for (i64 i = 0; i < std::min<i64>(exponent, 64); ++i) {
    if (__builtin_mul_overflow(power, base, &power)) return false;
  }
  return true;
}

Expr power_fits(Expr base, Expr exponent) {
  using ir::Op;
  ir::Pool& pool = *base->pool;
  if (exponent.is(0) || exponent.is(1)) return pool.boolean(true);
  if (exponent.is(2)) return ir::product_fits(base, base);
  if (const auto known = base.constant()) {
    i64 most = 1;
    while (most < 64 && constant_power_fits(*known, most + 1)) ++most;
    return most == 64 ? pool.boolean(true) : ir::at_most(exponent, pool.integer(most));
  }
  if (const auto known = exponent.constant()) {
    auto most = static_cast<i64>(std::exp2(63 / static_cast<double>(*known))) + 1;
    while (!constant_power_fits(most, *known)) --most;
    return ir::both(ir::at_most(pool.integer(-most), base), ir::at_most(base, pool.integer(most)));
  }
  // A power that has wrapped is a multiple of 2^64 away from its estimate.
  const auto real = [](Expr e) { return ir::cast(e, DType::Float64); };
  const Expr miss = ir::apply(Op::Subtract, {ir::apply(Op::Power, {real(base), real(exponent)}),
                                             real(ir::apply(Op::Power, {base, exponent}))});
  return ir::apply(Op::Less, {ir::apply(Op::Absolute, {miss}), number(pool, 0x1p62, miss->dtype)});
}

Expr shift_fits(Expr a, Expr count) {
  ir::Pool& pool = *a->pool;
  if (const auto known = a.constant(); known > 0) {
    return ir::at_most(count,
                       pool.integer(std::countl_zero(static_cast<std::uint64_t>(*known)) - 1));
  }
  if (const auto known = count.constant(); known >= 0 && known < 63) {
    return ir::product_fits(a, pool.integer(i64{1} << *known));
  }
  const Expr shifted = ir::apply(ir::Op::LeftShift, {a, count});
  return ir::apply(ir::Op::Equal, {ir::apply(ir::Op::RightShift, {shifted, count}), a});
}

/// Whether the low bits of the result depend on no high bit of that operand, or only on a few.
bool passes_doubts(Ufunc ufunc, std::size_t operand) {
  using enum Ufunc;
  switch (ufunc) {
    case Negative:
    case Positive:
    case Invert:
    case Add:
    case Subtract:
    case Multiply:
    case BitwiseAnd:
    case BitwiseOr:
    case BitwiseXor: return true;
    case Power:
    case LeftShift:
    case RightShift:
    case FloorDivide:
    case Remainder: return operand == 0;
    default: return false;
  }
}

/// Those that remain in `x & mask`, where `applies`.
Doubts under_mask(const Doubts& doubts, Expr mask, Expr applies) {
  const Expr zero = mask->pool->integer(0);
  Doubts left;
  for (const Doubt& doubt : doubts) {
    const Expr keeps_good_bits =
        doubt.good_bits.constant() >= 63
            ? ir::at_most(zero, mask)
            : ir::same(ir::apply(ir::Op::RightShift, {mask, doubt.good_bits}), zero);
    add_doubts(left, excused({doubt}, ir::both(applies, keeps_good_bits)));
  }
  return left;
}

Doubts shifted_down(Doubts doubts, Expr count) {
  for (Doubt& doubt : doubts) doubt.good_bits = ir::greatest(doubt.good_bits - count, 0);
  return doubts;
}

Doubts of_conjunction(const Value& a, const Value& b) {
  // Either may be the mask. It is likely the one that is less in doubt, and else the second.
  const auto suspicion = [](const Value& x) {
    const Doubts& doubts = x.data().doubts;
    return std::pair(std::ranges::any_of(doubts, &Doubt::is_carried), !doubts.empty());
  };
  const bool first_masks = suspicion(a) < suspicion(b);
  const Value& mask = first_masks ? a : b;
  const Expr always = held(mask)->pool->boolean(true);
  Doubts doubts = under_mask((first_masks ? b : a).data().doubts, held(mask), always);
  add_doubts(doubts, mask.data().doubts);
  return doubts;
}

Doubts inherited(Ufunc ufunc, const Value& a, const Value& b) {
  ir::Pool& pool = *held(a)->pool;
  const Expr all = pool.integer(64);
  Doubts doubts = a.data().doubts;
  if (ufunc == Ufunc::BitwiseAnd) return of_conjunction(a, b);
  if (ufunc == Ufunc::RightShift) return shifted_down(doubts, held(b));
  if (ufunc == Ufunc::FloorDivide) {
    const auto divisor =
        static_cast<std::uint64_t>(std::max<i64>(held(b).constant().value_or(0), 0));
    return shifted_down(
        doubts, std::has_single_bit(divisor) ? pool.integer(std::countr_zero(divisor)) : all);
  }
  if (ufunc == Ufunc::Remainder) {
    const Expr mask = ir::apply(ir::Op::Subtract, {held(b), pool.integer(1)});
    const Expr is_power_of_two = ir::same(ir::apply(ir::Op::And, {held(b), mask}), pool.integer(0));
    return shifted_down(under_mask(doubts, mask, is_power_of_two), all);
  }
  if (passes_doubts(ufunc, 1)) add_doubts(doubts, b.data().doubts);
  return doubts;
}

/// The exponent, if `x` is `1 << n` or `2**n` and nothing else about it is in doubt; else null.
Expr exponent_of_two(const Value& x) {
  const Expr e = held(x);
  const bool shifts = e->op == ir::Op::LeftShift && e->args[0].is(1);
  if (!shifts && !(e->op == ir::Op::Power && e->args[0].is(2))) return {};
  const Expr fits = (shifts ? shift_fits : power_fits)(e->args[0], e->args[1]);
  const Doubts& doubts = x.data().doubts;
  return doubts.size() == 1 && doubts[0].holds == fits ? e->args[1] : Expr();
}

/// Then the constant term of a sum with it may wrap.
bool has_huge_constant(Expr e) {
  const bool has_constant = e->op == ir::Op::Const || e->op == ir::Op::Sum;
  return has_constant && (e->value.integer > kLongestAxis || e->value.integer < -kLongestAxis);
}

/// Whether a Python number keeps its value in `dtype`, but for rounding.
Expr keeps_value(Expr e, DType dtype) {
  using ir::Op;
  if (e->dtype == DType::Bool) return e->pool->boolean(true);
  if (!is_float(dtype)) return integer_fits(e, dtype);
  const auto is_ordinary = [](Expr x) {
    const Expr size = ir::apply(Op::Absolute, {ir::cast(x, DType::Float64)});
    return ir::both(ir::apply(Op::Less, {number(*x->pool, 0, size->dtype), size}),
                    ir::apply(Op::Less, {size, number(*x->pool, HUGE_VAL, size->dtype)}));
  };
  return ir::either(ir::negation(is_ordinary(e)), is_ordinary(ir::cast(e, dtype)));
}

}  // namespace

Expr result_fits(Ufunc ufunc, Expr a, Expr b) {
  ir::Pool& pool = *a->pool;
  switch (ufunc) {
    case Ufunc::Negative:
    case Ufunc::Absolute: return ir::difference_fits(pool.integer(0), a);
    case Ufunc::Add: return ir::sum_fits(a, b);
    case Ufunc::Subtract: return ir::difference_fits(a, b);
    case Ufunc::Multiply: return ir::product_fits(a, b);
    case Ufunc::Power: return power_fits(a, b);
    case Ufunc::LeftShift: return shift_fits(a, b);
    case Ufunc::FloorDivide:
      return ir::either(ir::negation(ir::same(b, pool.integer(-1))),
                        ir::difference_fits(pool.integer(0), a));
    default: return pool.boolean(true);
  }
}

std::vector<Value> without_passing_doubts(Ufunc ufunc, std::vector<Value> operands) {
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (passes_doubts(ufunc, i)) operands[i] = with_doubts(operands[i], {});
  }
  return operands;
}

Doubts doubts_of_result(State& state, Ufunc ufunc, const std::vector<Value>& operands) {
  const Value& a = operands.front();
  const Value& b = operands.back();
  Doubts doubts = passes_doubts(ufunc, 0) ? inherited(ufunc, a, b) : Doubts();
  if (ufunc == Ufunc::Subtract && held(b).is(1) && b.data().doubts.empty()) {
    // The mask `(1 << 63) - 1` fits.
    const Expr bits = exponent_of_two(a);
    if (bits) return doubt_unless(state, ir::at_most(bits, state.pool().integer(63)));
  }
  if (ufunc == Ufunc::Add || ufunc == Ufunc::Subtract) {
    // The prover sees what cancels, as in `min(i + 64, end) - i`.
    const ir::Range range =
        ir::prove_range(ufunc == Ufunc::Add ? held(a) + held(b) : held(a) - held(b));
    if (range.low > -kLongestAxis && range.high < kLongestAxis && !has_huge_constant(held(a)) &&
        !has_huge_constant(held(b)))
      return doubts;
  }
  add_doubts(doubts, doubt_unless(state, result_fits(ufunc, held(a), held(b))));
  return doubts;
}

Value for_bounds_check(const Value& index) {
  const auto is_small = [](Expr e) { return ir::reach_of(e).is_small(); };
  Doubts doubts = index.data().doubts;
  std::erase_if(doubts, [&](const Doubt& doubt) {
    if (doubt.holds->op != ir::Op::SumFits) return false;
    const Expr sum = doubt.holds->args[0] + doubt.holds->args[1];
    return std::ranges::any_of(doubt.holds->args, is_small) &&
           (is_small(held(index) - sum) || is_small(held(index) + sum));
  });
  return with_doubts(index, std::move(doubts));
}

Value wrapped_as(const Value& scalar, DType dtype) {
  State& state = state_of({scalar});
  return make_scalar(state, scalar_of(state, with_doubts(scalar, {})), dtype).named(scalar.name());
}

Value standing_for(const Value& scalar, const Value& is_python, const Value& number, DType dtype) {
  State& state = state_of({scalar, is_python, number});
  const Expr fits = keeps_value(held(adopt(state, number)), dtype);
  const std::string type(name_of(dtype));
  Doubts doubts = number.data().doubts;
  if (!fits.is(1)) {
    doubts.push_back({fits, state.pool().integer(0), state.place,
                      name_or(scalar, "the value") + " is a Python number that " + type +
                          " cannot hold, and a " + type +
                          " on another path; convert that with int() or float()"});
  }
  return with_doubts(scalar, excused(doubts, ir::negation(held(adopt(state, is_python)))));
}

}  // namespace tilestitch::builder
