#include "builder/ufuncs.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numbers>

#include "builder/promotion.h"

namespace tilestitch::builder {
namespace {

using ir::Op;
using Operands = std::vector<Expr>;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Which dtypes a ufunc computes in.
enum class Domain : std::uint8_t {
  Any,
  Numbers,   ///< Bools are refused.
  Widened,   ///< Bools become int8.
  Floats,    ///< Integers become the smallest float that holds them.
  Division,  ///< Integers become float64.
  Bits,      ///< Floats are refused.
  Shift,     ///< Floats are refused, and bools become int8.
  Compare,
  Logic,  ///< Everything becomes bool.
};

struct Rule {
  Domain domain;
  /// Takes operands of an arithmetic dtype, or bools in the domains Bits and Logic.
  Expr (*formula)(const Operands&);
};

Expr like(Expr x, double value) { return number(*x->pool, value, x->dtype); }
Expr pick(Expr condition, Expr yes, Expr no) { return ir::apply(Op::Where, {condition, yes, no}); }
Expr times(Expr a, Expr b) { return ir::apply(Op::Multiply, {a, b}); }
Expr reciprocal(Expr x) { return ir::apply(Op::Divide, {like(x, 1), x}); }

template <Op op>
Expr direct(const Operands& x) {
  return ir::apply(op, x);
}
template <Op op>
Expr swapped(const Operands& x) {
  return ir::apply(op, {x[1], x[0]});
}
template <Op op>
Expr rounding(const Operands& x) {
  return is_float(x[0]->dtype) ? ir::apply(op, x) : x[0];
}
template <Op op>
Expr against_infinity(const Operands& x) {
  if (!is_float(x[0]->dtype)) return x[0]->pool->boolean(op == Op::Less);
  return ir::apply(op, {ir::apply(Op::Absolute, x), like(x[0], kInfinity)});
}

Expr unchanged(const Operands& x) { return x[0]; }
Expr squared(const Operands& x) { return times(x[0], x[0]); }
Expr differs_from_itself(const Operands& x) { return ir::apply(Op::NotEqual, {x[0], x[0]}); }

Expr sign_of(const Operands& x) {
  const Expr zero = like(x[0], 0);
  const Expr otherwise = pick(differs_from_itself(x), x[0], zero);
  const Expr positive = pick(ir::apply(Op::Less, {zero, x[0]}), like(x[0], 1), otherwise);
  if (is_unsigned(x[0]->dtype)) return positive;
  return pick(ir::apply(Op::Less, {x[0], zero}), like(x[0], -1), positive);
}

Expr has_sign(const Operands& x) {
  const DType bits = x[0]->dtype == DType::Float32 ? DType::Int32 : DType::Int64;
  const Expr integer = is_float(x[0]->dtype) ? ir::bitcast(x[0], bits) : x[0];
  return ir::apply(Op::Less, {integer, like(integer, 0)});
}

Expr with_sign_of(const Operands& x) {
  const Expr size = ir::apply(Op::Absolute, {x[0]});
  return pick(has_sign({x[1]}), ir::apply(Op::Negative, {size}), size);
}

Expr truncated_remainder(const Operands& x) {
  if (is_float(x[0]->dtype)) return ir::apply(Op::Fmod, x);
  const Expr floored = ir::apply(Op::Remainder, x);
  const Expr signs_differ = ir::apply(Op::Xor, {has_sign({x[0]}), has_sign({x[1]})});
  const Expr overshoots = ir::both(signs_differ, ir::cast(floored, DType::Bool));
  return pick(overshoots, ir::apply(Op::Subtract, {floored, x[1]}), floored);
}

Expr log_of_summed_powers(const Operands& x) {
  const Expr larger = ir::apply(Op::Maximum, x);
  // The difference of equal infinities would be NaN.
  const Expr gap = pick(ir::apply(Op::Equal, x), like(larger, 0),
                        ir::apply(Op::Subtract, {ir::apply(Op::Minimum, x), larger}));
  return ir::apply(Op::Add, {larger, ir::apply(Op::Log1p, {ir::apply(Op::Exp, {gap})})});
}

template <Op op>
Expr ignoring_nan(const Operands& x) {
  return pick(differs_from_itself({x[1]}), x[0],
              pick(differs_from_itself({x[0]}), x[1], ir::apply(op, x)));
}

/// Exact at powers of ten, since programs count digits with it.
Expr common_logarithm(const Operands& x) {
  const Expr near = times(ir::apply(Op::Log, x), like(x[0], std::numbers::log10e));
  const Expr whole = ir::apply(Op::Rint, {near});
  const Expr power = ir::apply(Op::Power, {like(x[0], 10), whole});
  const Expr miss = ir::apply(Op::Absolute, {ir::apply(Op::Subtract, {power, x[0]})});
  const double ulp = x[0]->dtype == DType::Float32 ? 0x1p-23 : 0x1p-52;
  return pick(ir::apply(Op::Less, {miss, times(x[0], like(x[0], 2 * ulp))}), whole, near);
}

Expr raised(const Operands& x) {
  const Expr base = x[0];
  const auto is = [&](double exponent) { return x[1] == like(base, exponent); };
  if (is(1)) return base;
  if (is(2)) return squared(x);
  if (is(3)) return times(squared(x), base);
  if (is(4)) return squared({squared(x)});
  if (!is_float(base->dtype)) return ir::apply(Op::Power, x);
  if (is(-1)) return reciprocal(base);
  if (is(0.5)) return ir::apply(Op::Sqrt, {base});
  if (!is(-0.5)) return ir::apply(Op::Power, x);
  // Unlike a square root, a power ignores the sign of zero and of infinity.
  const Expr root = ir::apply(Op::Absolute, {ir::apply(Op::Sqrt, {base})});
  return pick(ir::apply(Op::Equal, {base, like(base, -kInfinity)}), like(base, 0),
              reciprocal(root));
}

Rule rule_of(Ufunc ufunc) {
  using enum Domain;
  switch (ufunc) {
    case Ufunc::Negative: return {Numbers, direct<Op::Negative>};
    case Ufunc::Positive: return {Numbers, unchanged};
    case Ufunc::Absolute: return {Any, direct<Op::Absolute>};
    case Ufunc::Sign: return {Numbers, sign_of};
    case Ufunc::Invert: return {Bits, direct<Op::Invert>};
    case Ufunc::Square: return {Widened, squared};
    case Ufunc::Sqrt: return {Floats, direct<Op::Sqrt>};
    case Ufunc::Exp: return {Floats, direct<Op::Exp>};
    case Ufunc::Exp2: return {Floats, direct<Op::Exp2>};
    case Ufunc::Expm1: return {Floats, direct<Op::Expm1>};
    case Ufunc::Log: return {Floats, direct<Op::Log>};
    case Ufunc::Log2: return {Floats, direct<Op::Log2>};
    case Ufunc::Log10: return {Floats, common_logarithm};
    case Ufunc::Log1p: return {Floats, direct<Op::Log1p>};
    case Ufunc::Sin: return {Floats, direct<Op::Sin>};
    case Ufunc::Cos: return {Floats, direct<Op::Cos>};
    case Ufunc::Tan: return {Floats, direct<Op::Tan>};
    case Ufunc::Tanh: return {Floats, direct<Op::Tanh>};
    case Ufunc::Erf: return {Floats, direct<Op::Erf>};
    case Ufunc::Arcsin: return {Floats, direct<Op::Arcsin>};
    case Ufunc::Arccos: return {Floats, direct<Op::Arccos>};
    case Ufunc::Arctan: return {Floats, direct<Op::Arctan>};
    case Ufunc::Sinh: return {Floats, direct<Op::Sinh>};
    case Ufunc::Cosh: return {Floats, direct<Op::Cosh>};
    case Ufunc::Arcsinh: return {Floats, direct<Op::Arcsinh>};
    case Ufunc::Arccosh: return {Floats, direct<Op::Arccosh>};
    case Ufunc::Arctanh: return {Floats, direct<Op::Arctanh>};
    case Ufunc::Cbrt: return {Floats, direct<Op::Cbrt>};
    case Ufunc::Erfc: return {Floats, direct<Op::Erfc>};
    case Ufunc::Gamma: return {Floats, direct<Op::Gamma>};
    case Ufunc::LogGamma: return {Floats, direct<Op::LogGamma>};
    case Ufunc::Fabs: return {Floats, direct<Op::Absolute>};
    case Ufunc::Floor: return {Any, rounding<Op::Floor>};
    case Ufunc::Ceil: return {Any, rounding<Op::Ceil>};
    case Ufunc::Rint: return {Floats, direct<Op::Rint>};
    case Ufunc::Trunc: return {Any, rounding<Op::Trunc>};
    case Ufunc::IsNan: return {Compare, differs_from_itself};
    case Ufunc::IsInf: return {Compare, against_infinity<Op::Equal>};
    case Ufunc::IsFinite: return {Compare, against_infinity<Op::Less>};
    case Ufunc::SignBit: return {Compare, has_sign};
    case Ufunc::LogicalNot: return {Logic, direct<Op::Invert>};
    case Ufunc::Add: return {Any, direct<Op::Add>};
    case Ufunc::Subtract: return {Numbers, direct<Op::Subtract>};
    case Ufunc::Multiply: return {Any, direct<Op::Multiply>};
    case Ufunc::Divide: return {Division, direct<Op::Divide>};
    case Ufunc::FloorDivide: return {Widened, direct<Op::FloorDivide>};
    case Ufunc::Remainder: return {Widened, direct<Op::Remainder>};
    case Ufunc::Power: return {Widened, raised};
    case Ufunc::Arctan2: return {Floats, direct<Op::Arctan2>};
    case Ufunc::Hypot: return {Floats, direct<Op::Hypot>};
    case Ufunc::Fmod: return {Widened, truncated_remainder};
    case Ufunc::CopySign: return {Floats, with_sign_of};
    case Ufunc::LogAddExp: return {Floats, log_of_summed_powers};
    case Ufunc::Fmax: return {Any, ignoring_nan<Op::Maximum>};
    case Ufunc::Fmin: return {Any, ignoring_nan<Op::Minimum>};
    case Ufunc::Maximum: return {Any, direct<Op::Maximum>};
    case Ufunc::Minimum: return {Any, direct<Op::Minimum>};
    case Ufunc::BitwiseAnd: return {Bits, direct<Op::And>};
    case Ufunc::BitwiseOr: return {Bits, direct<Op::Or>};
    case Ufunc::BitwiseXor: return {Bits, direct<Op::Xor>};
    case Ufunc::LeftShift: return {Shift, direct<Op::LeftShift>};
    case Ufunc::RightShift: return {Shift, direct<Op::RightShift>};
    case Ufunc::Equal: return {Compare, direct<Op::Equal>};
    case Ufunc::NotEqual: return {Compare, direct<Op::NotEqual>};
    case Ufunc::Less: return {Compare, direct<Op::Less>};
    case Ufunc::LessEqual: return {Compare, direct<Op::LessEqual>};
    case Ufunc::Greater: return {Compare, swapped<Op::Less>};
    case Ufunc::GreaterEqual: return {Compare, swapped<Op::LessEqual>};
    case Ufunc::LogicalAnd: return {Logic, direct<Op::And>};
    case Ufunc::LogicalOr: return {Logic, direct<Op::Or>};
    case Ufunc::LogicalXor: return {Logic, direct<Op::Xor>};
  }
  throw InternalError("unknown ufunc");
}

/// The dtype that a ufunc of `domain` computes in, if it takes operands that promote to `dtype`.
std::optional<DType> dtype_in(Domain domain, DType dtype) {
  using enum Domain;
  if (dtype == DType::Bool && domain == Numbers) return std::nullopt;
  if (is_float(dtype) && (domain == Bits || domain == Shift)) return std::nullopt;
  if (dtype == DType::Bool && (domain == Widened || domain == Shift)) return DType::Int8;
  if (domain == Floats) return float_for(dtype);
  if (domain == Division && !is_float(dtype)) return DType::Float64;
  return domain == Logic ? DType::Bool : dtype;
}

DType common_dtype(Domain domain, const std::vector<Value>& operands) {
  const DType dtype = result_type(operands);
  const auto is_weak_float = [](const Value& x) { return is_weak(x) && is_float(x.dtype()); };
  if (dtype == DType::BFloat16 && std::ranges::any_of(operands, is_weak_float)) {
    return DType::Float32;
  }
  if (domain != Domain::Floats || is_inexact(dtype) || std::ranges::any_of(operands, is_weak)) {
    return dtype;
  }
  return promote(float_for(operands.front().dtype()), float_for(operands.back().dtype()));
}

/// Integers are compared by value, even where no one dtype holds both.
std::vector<DType> compared_integers(State& state, const std::vector<Value>& operands,
                                     DType common) {
  const auto is_held = [&](const Value& x) {
    if (!is_weak(x)) return true;
    const Expr e = scalar_of(state, x);
    const bool changes_sign = common == DType::UInt64 && e->range.low < 0;
    return e->dtype != DType::UInt64 && !changes_sign && e.constant() &&
           ir::cast(ir::cast(e, common), e->dtype) == e;
  };
  const bool exact = !is_float(common) && std::ranges::all_of(operands, is_held);
  std::vector<DType> dtypes;
  for (const Value& x : operands) {
    dtypes.push_back(exact ? common : x.dtype() == DType::UInt64 ? x.dtype() : DType::Int64);
  }
  return dtypes;
}

/// Compares an int64 with a uint64, in either order.
Expr compare_mixed(const Rule& rule, const Operands& x) {
  const Expr with_sign = x[0]->dtype == DType::Int64 ? x[0] : x[1];
  const auto if_negative = [&](Expr e) { return like(with_sign, e == with_sign ? -1 : 0); };
  return pick(ir::apply(Op::Less, {with_sign, like(with_sign, 0)}),
              rule.formula({if_negative(x[0]), if_negative(x[1])}),
              rule.formula({ir::cast(x[0], DType::UInt64), ir::cast(x[1], DType::UInt64)}));
}

}  // namespace

std::string name_of(Ufunc ufunc) {
#define TILESTITCH_UFUNC(enumerator, function) #function,
  constexpr std::array kNames{TILESTITCH_UFUNCS(TILESTITCH_UFUNC)};
#undef TILESTITCH_UFUNC
  return kNames.at(static_cast<std::size_t>(ufunc));
}

bool compares(Ufunc ufunc) { return rule_of(ufunc).domain == Domain::Compare; }

std::vector<DType> operand_dtypes(State& state, Ufunc ufunc, const std::vector<Value>& operands,
                                  std::optional<DType> asked) {
  const std::string name = name_of(ufunc);
  const std::size_t count = ufunc < Ufunc::Add ? 1 : 2;
  if (operands.size() != count) {
    state.fail(ErrorKind::Type, name + " takes " + (count == 1 ? "one operand" : "two operands"));
  }
  const Domain domain = rule_of(ufunc).domain;
  const bool gives_bool = domain == Domain::Compare || domain == Domain::Logic;
  const bool forced = asked && !(gives_bool && *asked == DType::Bool);
  const DType common = forced ? *asked : common_dtype(domain, operands);
  if (is_complex(common)) return std::vector(count, common);
  const std::optional<DType> dtype = dtype_in(domain, common);
  if (!dtype || (forced && (*dtype != common || domain == Domain::Compare))) {
    state.fail(ErrorKind::Type, name + " is not supported for " + std::string(name_of(common)));
  }
  if (domain == Domain::Compare && !is_float(operands.front().dtype()) &&
      !is_float(operands.back().dtype())) {
    return compared_integers(state, operands, common);
  }
  for (const Value& x : operands) {
    const bool adapts = is_weak(x) && is_integer(x.dtype()) && is_integer(*dtype);
    if (asked && !adapts) require_same_kind(state, x.dtype(), *asked, name);
  }
  return std::vector(count, *dtype);
}

Expr apply_ufunc(Ufunc ufunc, Operands operands) {
  const Rule rule = rule_of(ufunc);
  const DType dtype = operands.front()->dtype;
  if (dtype != operands.back()->dtype) return compare_mixed(rule, operands);
  if (rule.domain == Domain::Bits || rule.domain == Domain::Logic) return rule.formula(operands);
  for (Expr& operand : operands) operand = ir::cast(operand, arithmetic_dtype(dtype));
  const Expr result = rule.formula(operands);
  return rule.domain == Domain::Compare ? result : ir::cast(result, dtype);
}

}  // namespace tilestitch::builder
