// Activations and normalisations, composed from other operations.
#include <numbers>

#include "builder/promotion.h"
#include "tilestitch/ops.h"

namespace tilestitch {

using namespace builder;

namespace {

/// Applies `formula` to `x` in at least float32. Integers give floats, as they do in `exp`.
template <class Formula>
Value in_full_precision(const Value& x, Formula formula) {
  const DType dtype = float_for(x.dtype());
  const DType working = arithmetic_dtype(dtype);
  return in_dtype(formula(x.is_array() ? in_dtype(x, working) : astype(x, working)), dtype);
}

Value normalised(const Value& x, const std::optional<Value>& weight, const Value& eps) {
  const Value result = x * (1 / sqrt(mean(x * x, -1, true) + eps));
  return weight ? result * *weight : result;
}

}  // namespace

Value sigmoid(const Value& x) {
  return in_full_precision(x, [](const Value& v) { return 1 / (1 + exp(-v)); });
}

Value silu(const Value& x) {
  return in_full_precision(x, [](const Value& v) { return v / (1 + exp(-v)); });
}

Value gelu(const Value& x, GeluForm form) {
  using std::numbers::sqrt2;
  return in_full_precision(x, [&](const Value& v) {
    if (form == GeluForm::Exact) return 0.5 * v * (1 + erf(v * (1 / sqrt2)));
    return 0.5 * v * (1 + tanh(sqrt2 * std::numbers::inv_sqrtpi * (v + 0.044715 * power(v, 3))));
  });
}

Value softmax(const Value& x, int axis) {
  State& state = state_of({x});
  return in_full_precision(x, [&](const Value& v) {
    // Unlike `max`, this allows an empty axis.
    const Value top =
        reduce_over(state, ir::Op::Maximum, extents_of(v), listed_axes(state, {{axis}}, v.ndim()),
                    true, [&](const Position& at) { return element(v, at); });
    const Value e = exp(v - top);
    return e * (1 / sum(e, axis, true));
  });
}

Value rms_norm(const Value& x, const std::optional<Value>& weight, const Value& eps) {
  return in_full_precision(x, [&](const Value& v) { return normalised(v, weight, eps); });
}

Value layer_norm(const Value& x, const std::optional<Value>& weight,
                 const std::optional<Value>& bias, const Value& eps) {
  return in_full_precision(x, [&](const Value& v) {
    const Value result = normalised(v - mean(v, -1, true), weight, eps);
    return bias ? result + *bias : result;
  });
}

}  // namespace tilestitch
