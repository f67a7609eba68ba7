#include "builder/complex.h"

#include "builder/broadcast.h"
#include "builder/promotion.h"

namespace tilestitch::builder {

bool is_complex(const Value& x) { return is_complex(x.dtype()); }

DType complex_for(DType dtype) { return promote(dtype, DType::Complex64); }

Parts parts_of(const Value& x) {
  const DType dtype = part_of(x.dtype());
  const Value::Kind kind = x.is_array() ? Value::Kind::Scalar : x.kind();
  const ValueData& data = x.data();
  if (!data.state) {
    if (!is_complex(x)) return {x, Value(Scalar::of_integer(0, dtype), kind)};
    return {Value(Scalar::of_real(data.literal.real, dtype), kind),
            Value(Scalar::of_real(data.literal.imag, dtype), kind)};
  }
  State& state = *data.state;
  if (!is_complex(x)) return {x, make_scalar(state, number(state.pool(), 0, dtype), dtype, kind)};
  if (!x.is_array()) {
    return {make_scalar(state, data.scalar, dtype, kind),
            make_scalar(state, data.imaginary, dtype, kind)};
  }
  View second = data.view;
  second.index.back() = state.pool().integer(1);
  return {make_view(state, data.view, dtype, x.name()),
          make_view(state, std::move(second), dtype, x.name())};
}

Value complex_of(const Parts& parts) {
  State& state = state_of({parts.re, parts.im});
  const DType dtype = complex_for(result_type({parts.re, parts.im}));
  if (parts.re.is_array() || parts.im.is_array()) {
    const Extents extents = broadcast(state, {parts.re, parts.im}, "complex");
    return ordered_like(complex_of(parts, extents, dtype), {parts.re, parts.im});
  }
  const auto held = [&](const Value& part) {
    return state.let(ir::cast(scalar_of(state, part), part_of(dtype)));
  };
  const bool weak = is_weak(parts.re) && is_weak(parts.im);
  return Value(
      std::make_shared<ValueData>(ValueData{.state = state.shared_from_this(),
                                            .kind = weak ? Value::Kind::Weak : Value::Kind::Scalar,
                                            .dtype = dtype,
                                            .scalar = held(parts.re),
                                            .imaginary = held(parts.im)}));
}

Value complex_of(const Parts& parts, const Extents& extents, DType dtype) {
  State& state = state_of({parts.re, parts.im});
  Value result = new_array(state, dtype, extents);
  const auto store = [&](const Value& target, const Value& source) {
    fill(target, [&](const Position& at) {
      return broadcast_element(state, source, extents, at, part_of(dtype));
    });
  };
  const Parts targets = parts_of(result);
  store(targets.re, parts.re);
  store(targets.im, parts.im);
  return result;
}

Value by_parts(const Value& x, const std::function<Value(const Value&)>& operation) {
  const auto [re, im] = parts_of(x);
  const Parts parts{operation(re), operation(im)};
  if (!parts.re.is_array()) return complex_of(parts);
  const Value result = complex_of(parts, extents_of(parts.re), complex_for(parts.re.dtype()));
  return ordered_like(result, {parts.re});
}

Value conjugate(const Value& x) {
  if (!is_complex(x)) return x;
  const auto [re, im] = parts_of(scalar_if_possible(x));
  return complex_of({re, -im});
}

Value as_pairs(const Value& x) {
  if (!is_complex(x) || !x.is_array()) return x;
  State& state = state_of({x});
  View view = x.data().view;
  view.axes.push_back(state.pool().axis(x.ndim(), state.pool().integer(2)));
  view.index.back() = view.axes.back().index();
  view.strides.push_back(state.pool().integer(1));
  return make_view(state, std::move(view), part_of(x.dtype()), x.name());
}

Value from_pairs(const Value& pairs) {
  State& state = state_of({pairs});
  View view = pairs.data().view;
  view.axes.pop_back();
  view.index.back() = state.pool().integer(0);
  view.strides.pop_back();
  return make_view(state, std::move(view), complex_for(pairs.dtype()), pairs.name());
}

void require_real(const Value& x) {
  if (!is_complex(x)) return;
  const std::string problem = "a real number is needed, but " + name_or(x, "this value") + " is " +
                              std::string(name_of(x.dtype())) + "; take its .real or its abs()";
  if (!x.data().state) throw Error(ErrorKind::Type, problem);
  x.data().state->fail(ErrorKind::Type, problem);
}

}  // namespace tilestitch::builder
