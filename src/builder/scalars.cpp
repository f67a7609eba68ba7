// Scalars: index arithmetic for integers, and the rules of Python's own numbers.
#include <algorithm>
#include <cmath>
#include <utility>

#include "builder/complex.h"
#include "builder/front_end.h"
#include "builder/promotion.h"
#include "builder/python_ints.h"
#include "builder/ufuncs.h"
#include "ir/overflow.h"

namespace tilestitch::builder {
namespace {

/// No index, length or count is anywhere near this.
constexpr double kHuge = 0x1p48;

double magnitude(Expr e) {
  return std::max(std::abs(static_cast<double>(e->range.low)),
                  std::abs(static_cast<double>(e->range.high)));
}

/// A huge constant, or a NumPy scalar that wrapping arithmetic made: a hash, or a bit pattern.
bool may_fill_64_bits(const Value& x, Expr e) {
  return magnitude(e) > kHuge && (e.constant() || (!is_weak(x) && ir::is_element_op(e->op)));
}

/// A NumPy int64 that is scaled by a loop variable or a size is an offset; else it may be a hash.
bool product_may_wrap(const std::vector<Value>& operands, Expr a, Expr b) {
  const auto is_count = [](const Value& x) { return is_weak(x) && !x.constant(); };
  return magnitude(a) * magnitude(b) > 0x1p62 && !std::ranges::all_of(operands, is_weak) &&
         std::ranges::none_of(operands, is_count);
}

/// Index arithmetic would take `x + 1 > x` for granted, which is how programs test for overflow.
bool order_may_wrap(const std::vector<Value>& operands, Expr a, Expr b) {
  return a != b && magnitude(a) > 0x1p62 && (a - b).constant() &&
         !std::ranges::all_of(operands, is_weak);
}

double largest_coefficient(Expr e) {
  const bool has_constant = e->op == ir::Op::Sum || e->op == ir::Op::Const;
  double largest = has_constant ? std::abs(static_cast<double>(e->value.integer)) : 1;
  for (const i64 factor : e->factors)
    largest = std::max(largest, std::abs(static_cast<double>(factor)));
  return largest;
}

/// The prover would take a coefficient that has wrapped for the true one.
bool coefficient_may_wrap(Ufunc ufunc, Expr a, Expr b) {
  const double first = largest_coefficient(a);
  const double second = largest_coefficient(b);
  return (ufunc == Ufunc::Multiply ? first * second : first + second) > 0x1p61;
}

/// Whether the prover knows a bound of it, which a wrap would make false.
bool has_bound(Expr e) {
  const ir::Range range = ir::prove_range(e);
  const ir::Reach reach = ir::reach_of(e);
  return range.low != ir::Range::kLowest || range.high != ir::Range::kHighest ||
         reach.low > -0x1p62 || reach.high < 0x1p62;
}

Expr index_formula(Ufunc ufunc, Expr a, Expr b) {
  switch (ufunc) {
    case Ufunc::Negative: return -a;
    case Ufunc::Positive: return a;
    case Ufunc::Absolute: return ir::greatest(a, -a);
    case Ufunc::Add: return a + b;
    case Ufunc::Subtract: return a - b;
    case Ufunc::Multiply: return a * b;
    case Ufunc::FloorDivide: return ir::quotient(a, b);
    case Ufunc::Remainder: return ir::modulo(a, b);
    case Ufunc::Maximum: return ir::greatest(a, b);
    case Ufunc::Minimum: return ir::least(a, b);
    case Ufunc::Equal: return ir::same(a, b);
    case Ufunc::NotEqual: return ir::negation(ir::same(a, b));
    case Ufunc::Less: return ir::below(a, b);
    case Ufunc::LessEqual: return ir::at_most(a, b);
    case Ufunc::Greater: return ir::below(b, a);
    case Ufunc::GreaterEqual: return ir::at_most(b, a);
    case Ufunc::RightShift: {
      const i64 bits = b.constant().value_or(-1);
      return bits >= 0 && bits < 63 ? ir::quotient(a, a->pool->integer(i64{1} << bits)) : Expr();
    }
    default: return {};
  }
}

Value weaken(const Value& x) {
  if (is_complex(x)) return by_parts(x, weaken);
  State& state = state_of({x});
  if (is_float(x.dtype())) return make_weak(state, ir::cast(scalar_of(state, x), DType::Float64));
  if (x.dtype() == DType::UInt64) {
    check_fits(state, make_weak(state, scalar_of(state, x)), DType::Int64);
  }
  return make_weak(state, x.dtype() == DType::Bool ? scalar_of(state, x) : integer_of(state, x));
}

void check(const Value& condition, ErrorKind kind, const Message& message) {
  State& state = state_of({condition});
  state.check(scalar_of(state, condition), kind, message);
}

/// Checks the operands of Python's `**`, and makes the base a float where the result is one.
void prepare_power(Value& base, const Value& exponent) {
  const std::optional<Scalar> known = exponent.constant();
  if (!is_float(base.dtype()) && !is_float(exponent.dtype())) {
    if (!known || known->integer >= 0) return;
    base = to_float(base);
  }
  check((base != 0) | ~less(exponent, 0), ErrorKind::ZeroDivision,
        "zero cannot be raised to a negative power");
  check(~less(base, 0) | isinf(base) | ~less(floor(exponent), exponent), ErrorKind::Value,
        "a negative number to a fractional power is complex");
}

Value operate_on_weak_complex(State& state, Ufunc ufunc, const std::vector<Value>& operands) {
  const Value a = adopt(state, operands.front());
  const Value b = adopt(state, operands.back());
  if (compares(ufunc) && ufunc != Ufunc::Equal && ufunc != Ufunc::NotEqual) {
    state.fail(ErrorKind::Type, "Python's complex numbers have no order");
  }
  if (ufunc == Ufunc::Divide)
    check(not_equal(b, 0), ErrorKind::ZeroDivision, "complex division by zero");
  if (ufunc == Ufunc::Power) {
    const auto [re, im] = parts_of(b);
    check(not_equal(a, 0) | (~less(re, 0) & equal(im, 0)), ErrorKind::ZeroDivision,
          "zero cannot be raised to a negative or complex power");
  }
  return weaken(apply_operator(ufunc, operands, Spelling::Python));
}

Value operate_on_weak(State& state, Ufunc ufunc, std::vector<Value> operands) {
  const bool keeps_bools =
      ufunc == Ufunc::BitwiseAnd || ufunc == Ufunc::BitwiseOr || ufunc == Ufunc::BitwiseXor;
  const std::string divisor = operands.back().name();
  const auto is_int = [](const Value& x) { return !is_float(x.dtype()); };
  const bool inverts =
      ufunc == Ufunc::Power && operands.back().constant().value_or(Scalar()).integer < 0;
  const bool on_ints = std::ranges::all_of(operands, is_int) && !inverts;
  const std::vector<Value> given = operands;
  if (on_ints) operands = without_passing_doubts(ufunc, operands);
  for (Value& x : operands) {
    const bool counts = x.dtype() == DType::Bool && !keeps_bools;
    x = counts ? make_weak(state, integer_of(state, x)) : weaken(adopt(state, x));
  }
  if (ufunc == Ufunc::Divide || ufunc == Ufunc::FloorDivide || ufunc == Ufunc::Remainder) {
    check(operands.back() != 0, ErrorKind::ZeroDivision,
          "division by zero" + (divisor.empty() ? "" : ": " + divisor + " is 0"));
  } else if (ufunc == Ufunc::LeftShift || ufunc == Ufunc::RightShift) {
    check(operands.back() >= 0, ErrorKind::Value, "negative shift count");
  } else if (ufunc == Ufunc::Power) {
    prepare_power(operands.front(), operands.back());
  }
  Value result = weaken(apply_operator(ufunc, operands, Spelling::Python));
  if (!on_ints || result.dtype() != DType::Int64) return result;
  for (std::size_t i = 0; i < given.size(); ++i) {
    const Value counted = make_weak(state, integer_of(state, operands[i]));
    operands[i] = with_doubts(counted, given[i].data().doubts);
  }
  return with_doubts(result, doubts_of_result(state, ufunc, operands));
}

/// Python's conversions take an array only if it has a single element.
Value only_element(const Value& x, ErrorKind kind, const std::string& what) {
  State& state = state_of({x});
  if (x.ndim() == 0) return scalar_if_possible(x);
  state.require(ir::same(integer_of(state, x.size()), state.pool().integer(1)), kind,
                what + " needs a single element, but " + describe(x, "the array"));
  return scalar_if_possible(rearrange(x, {}));
}

/// Whether an infinite result of a function of `math` is exact here, and no overflow.
Value is_pole(Ufunc ufunc, const Value& x) {
  using enum Ufunc;
  if (ufunc == Gamma || ufunc == LogGamma) return (x <= 0) & (floor(x) == x);
  const bool has_poles =
      ufunc == Log || ufunc == Log2 || ufunc == Log10 || ufunc == Log1p || ufunc == Arctanh;
  return (x == 0) | has_poles;
}

Value extreme_of(Ufunc ufunc, Ufunc beats, const Value& a, const Value& b) {
  if (a.ndim() > 0 || b.ndim() > 0) {
    state_of({a, b}).fail(ErrorKind::Value,
                          "min and max of two arrays are ambiguous; use np." + name_of(ufunc));
  }
  // Python keeps the first unless the second beats it, which matters for NaN and for -0.0.
  if (is_inexact(result_type({a, b}))) return select(operate(beats, {b, a}), b, a);
  const Value result = call(ufunc, {a, b});
  return is_weak(a) && is_weak(b) ? weaken(result) : result;
}

}  // namespace

std::optional<Value> apply_to_indices(State& state, Ufunc ufunc, const std::vector<Value>& operands,
                                      DType dtype, Spelling spelling) {
  const auto is_uint64 = [](const Value& x) { return x.dtype() == DType::UInt64; };
  if (held_as(dtype) != DType::Int64 || std::ranges::any_of(operands, is_uint64)) {
    return std::nullopt;
  }
  const Expr a = integer_of(state, operands.front());
  const Expr b = integer_of(state, operands.back());
  const bool adds = ufunc == Ufunc::Add || ufunc == Ufunc::Subtract || ufunc == Ufunc::Negative ||
                    ufunc == Ufunc::Absolute || ufunc == Ufunc::Multiply;
  if (adds && (may_fill_64_bits(operands.front(), a) || may_fill_64_bits(operands.back(), b)))
    return std::nullopt;
  if (adds && coefficient_may_wrap(ufunc, a, b)) return std::nullopt;
  if (ufunc == Ufunc::Multiply && dtype == DType::Int64 && product_may_wrap(operands, a, b)) {
    return std::nullopt;
  }
  const bool orders = compares(ufunc) || ufunc == Ufunc::Maximum || ufunc == Ufunc::Minimum;
  if (orders && dtype == DType::Int64 && order_may_wrap(operands, a, b)) return std::nullopt;
  Expr result = index_formula(ufunc, a, b);
  if (!result) return std::nullopt;
  for (const Value& x : operands) {
    // Lengths and counters are let through, so that offsets from int32 arrays need no checks.
    if (x.constant() || (adds && !ir::reach_of(integer_of(state, x)).is_small())) {
      check_fits(state, x, dtype);
    }
  }
  if (adds && spelling != Spelling::Python) {
    if (const Expr fits = result_fits(ufunc, a, b); !fits.is(1) && has_bound(result)) {
      if (ufunc == Ufunc::Multiply || spelling == Spelling::Function) return std::nullopt;
      state.check(fits, ErrorKind::Overflow, "overflow in scalar " + name_of(ufunc));
    }
  }
  if (spelling == Spelling::Function && dtype == DType::Int32 && !orders &&
      !integer_fits(result, dtype).is(1)) {
    result = ir::cast(result, dtype);
  }
  return make_scalar(state, result, compares(ufunc) ? DType::Bool : dtype);
}

}  // namespace tilestitch::builder

namespace tilestitch {

using namespace builder;

Value operate(Ufunc ufunc, const std::vector<Value>& operands) {
  // NumPy's `x ** 2` is `square(x)`, which has another dtype than `power` for bools.
  if (ufunc == Ufunc::Power && operands.size() == 2 && operands[0].is_array() &&
      is_weak(operands[1]) && operands[1].dtype() == DType::Int64 &&
      operands[1].constant().value_or(Scalar()).integer == 2) {
    return square(operands[0]);
  }
  if (ufunc == Ufunc::Power && operands.size() == 2 && operands[0].is_array() &&
      is_complex(operands[0]) && identical(operands[1], 0.5)) {
    return sqrt(operands[0]);
  }
  if (!std::ranges::all_of(operands, is_weak)) {
    const bool has_array = std::ranges::any_of(operands, &Value::is_array);
    return apply_operator(ufunc, operands, has_array ? Spelling::Function : Spelling::Operator);
  }
  State& state = state_of(operands);
  return is_complex(result_type(operands)) ? operate_on_weak_complex(state, ufunc, operands)
                                           : operate_on_weak(state, ufunc, operands);
}

Value call_math(Ufunc ufunc, const std::vector<Value>& operands) {
  State& state = state_of(operands);
  const bool rounds = ufunc == Ufunc::Floor || ufunc == Ufunc::Ceil || ufunc == Ufunc::Trunc;
  if (rounds && !is_inexact(operands.front().dtype())) return to_int(operands.front());
  std::vector<Value> x;
  for (const Value& operand : operands) x.push_back(to_float(adopt(state, operand)));
  const Value result = weaken(call(ufunc, x));
  if (rounds) return to_int(result);
  if (!is_float(result.dtype())) return result;

  const std::string name = "math." + name_of(ufunc);
  using enum Ufunc;
  constexpr std::array kNeverFail{Hypot,   Erf,     Erfc, Tanh, Arctan,
                                  Arctan2, Arcsinh, Cbrt, Fabs, CopySign};
  if (std::ranges::count(kNeverFail, ufunc) > 0) return result;
  // Tested first, so that the usual case costs one comparison.
  const Value finite = isfinite(result);
  const Value infinite = isinf(result) & isfinite(x.front()) & isfinite(x.back());
  const Value invalid = isnan(result) & ~isnan(x.front()) & ~isnan(x.back());
  const Value overflow = infinite & logical_not(is_pole(ufunc, x.front()));
  check(finite | ~overflow, ErrorKind::Overflow, name + ": math range error");
  check(finite | ~(invalid | infinite), ErrorKind::Value, name + ": math domain error");
  return result;
}

Value to_bool(const Value& x) {
  const Value number = only_element(x, ErrorKind::Value, "a truth value");
  return weaken(number.dtype() == DType::Bool ? number : not_equal(number, 0));
}

Value to_int(const Value& x) {
  if (is_weak(x) && x.dtype() == DType::Int64) return adopt(state_of({x}), x).named("");
  const Value one = only_element(x, ErrorKind::Type, "int()");
  const Value number = weaken(is_complex(one) && !is_weak(one) ? parts_of(one).re : one);
  return weaken(astype(number, DType::Int64));
}

Value to_float(const Value& x) {
  return weaken(astype(only_element(x, ErrorKind::Type, "float()"), DType::Float64));
}

Value item(const Value& x) { return weaken(only_element(x, ErrorKind::Value, "item()")); }

Value select(const Value& condition, const Value& yes, const Value& no) {
  State& state = state_of({condition, yes, no});
  if (yes.ndim() > 0 || no.ndim() > 0) return where(condition, yes, no);
  const DType dtype = result_type({yes, no});
  const bool weak = is_weak(yes) && is_weak(no);
  if (is_complex(dtype)) {
    const auto converted = [&](const Value& x) {
      return parts_of(astype(scalar_if_possible(adopt(state, x)), dtype));
    };
    const Parts a = converted(yes);
    const Parts b = converted(no);
    const Value result = complex_of({select(condition, a.re, b.re), select(condition, a.im, b.im)});
    return weak ? weaken(result) : result;
  }
  const Expr test = ir::cast(scalar_of(state, condition), DType::Bool);
  // Only the side that is taken needs to be right.
  Doubts doubts;
  const auto side = [&](const Value& x, const Value& other, Expr is_passed_over) {
    const Expr e = scalar_of(state, with_doubts(x, {}));
    if (is_weak(x) && e->dtype == DType::Int64 && is_integer(dtype) && held_as(dtype) != e->dtype) {
      state.check(
          ir::either(is_passed_over, integer_fits(e, dtype)), ErrorKind::Overflow,
          Message("Python integer ") + e + " is out of bounds for " + std::string(name_of(dtype)));
    }
    for (const Doubt& doubt : x.data().doubts) {
      const auto is_same = [&](const Doubt& known) {
        return known.holds == doubt.holds && known.good_bits == doubt.good_bits;
      };
      const bool is_shared = std::ranges::any_of(other.data().doubts, is_same);
      add_doubts(doubts, is_shared ? Doubts{doubt} : excused({doubt}, is_passed_over));
    }
    return ir::cast(e, held_as(dtype));
  };
  const Expr first = side(yes, no, ir::negation(test));
  const Expr second = side(no, yes, test);
  const Expr result = held_as(dtype) == DType::Int64
                          ? ir::choice(test, first, second)
                          : ir::apply(ir::Op::Where, {test, first, second});
  if (!weak || dtype != DType::Int64) require_exact(state, std::exchange(doubts, {}));
  const Value::Kind kind = weak ? Value::Kind::Weak : Value::Kind::Scalar;
  return with_doubts(make_scalar(state, result, dtype, kind), doubts);
}

Value lesser_of(const Value& a, const Value& b) {
  return extreme_of(Ufunc::Minimum, Ufunc::Less, a, b);
}

Value greater_of(const Value& a, const Value& b) {
  return extreme_of(Ufunc::Maximum, Ufunc::Greater, a, b);
}

}  // namespace tilestitch
