// Elementwise operations on arrays and scalars.
#include <algorithm>

#include "builder/broadcast.h"
#include "builder/complex.h"
#include "builder/promotion.h"
#include "builder/ufuncs.h"

namespace tilestitch {

using namespace builder;

namespace {

void check_exponent(State& state, const Value& exponent) {
  if (!is_signed(exponent.dtype())) return;
  const Extents extents = extents_of(exponent);
  const std::vector<ir::Axis> axes = axes_over(extents);
  const Expr e = broadcast_element(state, exponent, extents, position_of(axes), DType::Int64);
  state.check(ir::at_most(state.pool().integer(0), e), ErrorKind::Value,
              Message("integers cannot be raised to the negative power ") + e, axes);
}

/// With `out`, the operands are broadcast straight to its shape.
Extents result_extents(State& state, Ufunc ufunc, const std::vector<Value>& operands,
                       const std::optional<Value>& out) {
  if (!out) return broadcast(state, operands, name_of(ufunc));
  for (const Value& x : operands) {
    require_broadcast_to(state, x, extents_of(*out), describe(*out, "the output"));
  }
  return extents_of(*out);
}

Value compute(State& state, Ufunc ufunc, const std::vector<Value>& operands,
              const UfuncOptions& options, Spelling spelling) {
  const std::vector<DType> dtypes = operand_dtypes(state, ufunc, operands, options.dtype);
  const Extents extents = result_extents(state, ufunc, operands, options.out);
  if (is_complex(dtypes.front())) {
    const Value result = complex_ufunc(state, ufunc, operands, extents, dtypes.front());
    return options.out ? result : ordered_like(result, operands);
  }
  if (extents.empty()) {
    const auto result = apply_to_indices(state, ufunc, operands, dtypes.front(), spelling);
    if (result) return *result;
  }
  for (std::size_t i = 0; i < operands.size(); ++i) check_fits(state, operands[i], dtypes[i]);
  if (ufunc == Ufunc::Power && is_integer(dtypes.back())) check_exponent(state, operands.back());
  const Value result = tabulate_or_scalar(state, extents, [&](const Position& at) {
    std::vector<Expr> elements;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      elements.push_back(broadcast_element(state, operands[i], extents, at, dtypes[i]));
    }
    return apply_ufunc(ufunc, std::move(elements));
  });
  return options.out ? result : ordered_like(result, operands);
}

/// A Python int beyond the range of `dtype` clips nothing, and is no error.
Value clip_bound(const Value& bound, DType dtype, ir::Op side) {
  if (!is_weak(bound) || bound.dtype() != DType::Int64 || !is_integer(dtype)) return bound;
  if (dtype == DType::UInt64 && side == ir::Op::Minimum) return bound;
  const Value limit = ir::identity_of(side, dtype).integer;
  return side == ir::Op::Maximum ? greater_of(bound, limit) : lesser_of(bound, limit);
}

}  // namespace

Value call(Ufunc ufunc, const std::vector<Value>& operands, const UfuncOptions& options) {
  std::vector<Value> involved = operands;
  if (options.out) involved.push_back(*options.out);
  Value result = compute(state_of(involved), ufunc, operands, options, Spelling::Function);
  if (!options.out) return result;
  assign_result(*options.out, result);
  return *options.out;
}

Value builder::apply_operator(Ufunc ufunc, const std::vector<Value>& operands, Spelling spelling) {
  return compute(state_of(operands), ufunc, operands, {}, spelling);
}

Value outer(Ufunc ufunc, const Value& a, const Value& b) {
  State& state = state_of({a, b});
  std::vector<std::optional<int>> order(a.ndim() + b.ndim());
  for (int axis = 0; axis < a.ndim(); ++axis) order[axis] = axis;
  return call(ufunc, {rearrange(as_array(state, a), order), as_array(state, b)});
}

Value where(const Value& condition, const Value& yes, const Value& no) {
  State& state = state_of({condition, yes, no});
  const DType dtype = result_type({yes, no});
  const Extents extents = broadcast(state, {condition, yes, no}, "where");
  const Value truth = is_complex(condition) ? not_equal(condition, 0) : condition;
  const auto choose = [&](const Value& a, const Value& b) {
    return tabulate(state, extents, [&](const Position& at) {
      return ir::apply(ir::Op::Where, {broadcast_element(state, truth, extents, at, DType::Bool),
                                       broadcast_element(state, a, extents, at, part_of(dtype)),
                                       broadcast_element(state, b, extents, at, part_of(dtype))});
    });
  };
  if (!is_complex(dtype)) return ordered_like(choose(yes, no), {condition, yes, no});
  const Parts a = parts_of(yes);
  const Parts b = parts_of(no);
  const Value result = complex_of({choose(a.re, b.re), choose(a.im, b.im)}, extents, dtype);
  return ordered_like(result, {condition, yes, no});
}

Value clip(const Value& x, const std::optional<Value>& low, const std::optional<Value>& high) {
  const std::vector<Value> operands{x, low.value_or(x), high.value_or(x)};
  State& state = state_of(operands);
  // ml_dtypes has no clip of its own.
  const DType dtype = result_type(operands);
  const bool widens = dtype == DType::BFloat16 && low && high;
  Value result = astype(adopt(state, x), widens ? DType::Float32 : dtype);
  const auto limit = [&](const Value& bound, ir::Op side) {
    const Value at = clip_bound(adopt(state, bound), x.dtype(), side);
    const Value limited = side == ir::Op::Maximum ? maximum(result, at) : minimum(result, at);
    // As in PyTorch, `x` has no gradient at a bound that is a Python number, and else has half.
    const bool loses_ties = state.is_differentiated && is_float(dtype) && is_weak(bound);
    result = loses_ties ? where(limited == at, at, limited) : limited;
  };
  if (low) limit(*low, ir::Op::Maximum);
  if (high) limit(*high, ir::Op::Minimum);
  return result;
}

Value astype(const Value& x, DType dtype) {
  State& state = state_of({x});
  if (is_complex(dtype)) {
    const auto [re, im] = parts_of(x);
    if (x.is_array()) return ordered_like(complex_of({re, im}, extents_of(x), dtype), {x});
    return complex_of({astype(re, part_of(dtype)), astype(im, part_of(dtype))});
  }
  if (is_complex(x) && dtype == DType::Bool) {
    return x.is_array() ? as_array(state, not_equal(x, 0)) : not_equal(x, 0);
  }
  // NumPy drops the imaginary part of its own numbers, and refuses Python's.
  if (is_complex(x) && !is_weak(x)) return astype(parts_of(x).re, dtype);
  if (x.is_array()) {
    const auto converted = [&](const Position& at) { return ir::cast(element(x, at), dtype); };
    return ordered_like(tabulate(state, extents_of(x), converted), {x});
  }
  check_fits(state, x, dtype);
  const Expr e = scalar_of(state, x);
  // A Python int that fits needs no wrapping, and stays open to index arithmetic.
  const bool fits = is_weak(x) && e->dtype == held_as(dtype);
  return make_scalar(state, fits ? e : ir::cast(e, dtype), dtype);
}

}  // namespace tilestitch
