#include "grad/rules.h"

#include <numbers>

namespace tilestitch::autodiff {
namespace {

using ir::apply;
using ir::Op;
using std::numbers::pi;

/// Arithmetic on expressions of reals.
struct Real {
  Expr e;

  friend Real operator+(Real a, Real b) { return {apply(Op::Add, {a.e, b.e})}; }
  friend Real operator-(Real a, Real b) { return {apply(Op::Subtract, {a.e, b.e})}; }
  friend Real operator*(Real a, Real b) { return {apply(Op::Multiply, {a.e, b.e})}; }
  friend Real operator/(Real a, Real b) { return {apply(Op::Divide, {a.e, b.e})}; }
  friend Real operator+(double a, Real b) { return b.with(a) + b; }
  friend Real operator-(double a, Real b) { return b.with(a) - b; }
  friend Real operator*(double a, Real b) { return b.with(a) * b; }
  friend Real operator/(double a, Real b) { return b.with(a) / b; }
  Real operator-() const { return then(Op::Negative); }

  Real with(double number) const { return {like(e, number)}; }
  Real then(Op op) const { return {apply(op, {e})}; }
  Expr is(double number) const { return apply(Op::Equal, {e, like(e, number)}); }
  Expr is_below(Real other) const { return apply(Op::Less, {e, other.e}); }
  /// Itself where the condition holds, and zero elsewhere.
  Real only_if(Expr condition) const { return {where(condition, e, like(e, 0))}; }
  Real unless(Expr condition) const { return {where(condition, like(e, 0), e)}; }
};

/// By reflection to positive arguments, ten steps up, and the asymptotic series.
Real digamma(Real x) {
  const Expr reflects = x.is_below(x.with(0.5));
  const Real positive{where(reflects, (1 - x).e, x.e)};
  constexpr int kSteps = 10;
  Real steps = 1 / positive;
  for (int i = 1; i < kSteps; ++i) steps = steps + 1 / (i + positive);
  const Real z = kSteps + positive;
  const Real w = 1 / (z * z);
  Real series = x.with(0);
  for (const double term : {-691.0 / 32760, 1.0 / 132, -1.0 / 240, 1.0 / 252, -1.0 / 120, 1.0 / 12})
    series = (term + series) * w;
  const Real turn = pi / (pi * (x - x.then(Op::Rint))).then(Op::Tan);
  return z.then(Op::Log) - 0.5 / z - series - steps - turn.only_if(reflects);
}

/// The derivative of `y`, an operation on `x` alone.
Real slope_of_unary(Op op, Real x, Real y) {
  using std::numbers::inv_sqrtpi;
  using std::numbers::ln2;
  switch (op) {
    case Op::Sqrt: return 0.5 / y;
    case Op::Cbrt: return (1.0 / 3) / (y * y);
    case Op::Exp: return y;
    case Op::Exp2: return ln2 * y;
    case Op::Expm1: return 1 + y;
    case Op::Log: return 1 / x;
    case Op::Log2: return (1 / ln2) / x;
    case Op::Log1p: return 1 / (1 + x);
    case Op::Sin: return x.then(Op::Cos);
    case Op::Cos: return -x.then(Op::Sin);
    case Op::Tan: return 1 + y * y;
    case Op::Sinh: return x.then(Op::Cosh);
    case Op::Cosh: return x.then(Op::Sinh);
    case Op::Tanh: return 1 - y * y;
    case Op::Arcsin: return 1 / ((1 - x) * (1 + x)).then(Op::Sqrt);
    case Op::Arccos: return -1 / ((1 - x) * (1 + x)).then(Op::Sqrt);
    case Op::Arctan: return 1 / (1 + x * x);
    case Op::Arcsinh: return 1 / Real{apply(Op::Hypot, {x.e, x.with(1).e})};
    case Op::Arccosh: return 1 / ((-1 + x) * (1 + x)).then(Op::Sqrt);
    case Op::Arctanh: return 1 / ((1 - x) * (1 + x));
    case Op::Erf: return 2 * inv_sqrtpi * (-(x * x)).then(Op::Exp);
    case Op::Erfc: return -2 * inv_sqrtpi * (-(x * x)).then(Op::Exp);
    case Op::Gamma: return y * digamma(x);
    case Op::LogGamma: return digamma(x);
    default: throw InternalError("no derivative of " + std::string(info(op).name));
  }
}

/// The derivative of `y`, an operation on `a` and `b`, by the first of them or the second.
Real slope_of_binary(Op op, Real a, Real b, Real y, bool by_first) {
  switch (op) {
    case Op::Multiply: return by_first ? b : a;
    case Op::Divide: return by_first ? 1 / b : -(y / b);
    case Op::Remainder: return by_first ? a.with(1) : -Real{apply(Op::FloorDivide, {a.e, b.e})};
    case Op::Fmod: return by_first ? a.with(1) : -(a / b).then(Op::Trunc);
    case Op::Hypot: return ((by_first ? a : b) / y).unless(y.is(0));
    case Op::Arctan2: return (by_first ? b : -a) / (a * a + b * b);
    case Op::Power:
      if (by_first) return (b * Real{apply(Op::Power, {a.e, (-1 + b).e})}).unless(b.is(0));
      return (y * a.then(Op::Log)).unless(both(a.is(0), negation(b.is_below(b.with(0)))));
    default: throw InternalError("no derivative of " + std::string(info(op).name));
  }
}

bool has_no_pole(Op op) {
  return op == Op::Multiply || op == Op::Sin || op == Op::Cos || op == Op::Tanh || op == Op::Erf;
}

Real chained(Real gradient, Real slope, bool absorbs) {
  if (gradient.e == like(gradient.e, 1)) return slope;
  const Real product = gradient * slope;
  if (!absorbs || slope.e->op == Op::Const) return product;
  // Only a NaN is replaced, so that the result can be differentiated again.
  const Expr is_nan = apply(Op::NotEqual, {product.e, product.e});
  return product.unless(both(is_nan, either(gradient.is(0), slope.is(0))));
}

/// Of equal operands each gets half.
Real share_of_extreme(Real gradient, Real own, Real other, bool is_maximum) {
  const Real shared{where(apply(Op::Equal, {own.e, other.e}), (0.5 * gradient).e, gradient.e)};
  return shared.unless(is_maximum ? own.is_below(other) : other.is_below(own));
}

Real gradient_of_operand(Expr e, std::size_t operand, Real gradient, const Pull& pull) {
  const Real own{e->args[operand]};
  const Real y{e == pull.value && pull.stored ? pull.stored : e};
  switch (e->op) {
    case Op::Cast: return {cast(gradient.e, widened(own.e->dtype))};
    case Op::Where:
      return operand == 1 ? gradient.only_if(e->args[0]) : gradient.unless(e->args[0]);
    case Op::Add: return gradient;
    case Op::Subtract: return operand == 0 ? gradient : -gradient;
    case Op::Negative: return -gradient;
    case Op::Absolute:
      return Real{where(own.is_below(own.with(0)), (-gradient).e, gradient.e)}.unless(own.is(0));
    case Op::Maximum:
    case Op::Minimum:
      return share_of_extreme(gradient, own, {e->args[1 - operand]}, e->op == Op::Maximum);
    default: break;
  }
  const Real slope = e->args.size() == 1
                         ? slope_of_unary(e->op, own, y)
                         : slope_of_binary(e->op, {e->args[0]}, {e->args[1]}, y, operand == 0);
  return chained(gradient, slope, pull.absorbs || !has_no_pole(e->op));
}

}  // namespace

std::vector<std::pair<Expr, Expr>> pull_back(const Pull& pull, const Activity& activity) {
  const auto is_leaf = [](Expr e) { return e->op == Op::Load || e->op == Op::Var; };
  Exprs nodes;
  ir::ExprSet active;
  for_each_node(pull.value, [&](Expr e) {
    bool varies = is_leaf(e) && activity.has(e);
    for (std::size_t i = 0; !is_leaf(e) && is_float(e->dtype) && i < e->args.size(); ++i)
      varies |= active.contains(e->args[i]) && passes_change(e, i);
    if (varies && active.insert(e).second) nodes.push_back(e);
  });

  ir::ExprMap<Expr> gradients{{pull.value, pull.gradient}};
  const auto give = [&](Expr e, Real term) { gradients[e] = added(gradients[e], term.e); };
  std::vector<std::pair<Expr, Expr>> leaves;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const Expr e = *node;
    const Real gradient{gradients[e]};
    if (!gradient.e) continue;
    if (is_leaf(e)) {
      leaves.emplace_back(e, gradient.e);
    } else {
      for (std::size_t i = 0; i < e->args.size(); ++i) {
        if (active.contains(e->args[i]))
          give(e->args[i], gradient_of_operand(e, i, gradient, pull));
      }
    }
  }
  return leaves;
}

}  // namespace tilestitch::autodiff
