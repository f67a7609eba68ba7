#include "composite/kit.h"

#include <algorithm>
#include <numeric>

#include "builder/elements.h"

namespace tilestitch::composite {

using builder::State;
using builder::state_of;

Value use(const std::string& name, const Object::Sequence& arguments, const Keywords& keywords) {
  return call_named(context_of(arguments.front().value()), name, arguments, keywords).value();
}

void fail(const Value& x, ErrorKind kind, const std::string& message) {
  state_of({x}).fail(kind, message);
}

void require(const Value& condition, const Text& message, ErrorKind kind) {
  State& state = state_of({condition});
  builder::Message text;
  for (const auto& piece : message) {
    const Value* number = std::get_if<Value>(&piece);
    text = text + (number != nullptr ? builder::Message(builder::integer_of(state, *number))
                                     : builder::Message(std::get<std::string>(piece)));
  }
  const Value holds = to_bool(condition.ndim() > 0 ? all(condition) : condition);
  state.require(builder::scalar_of(state, holds), kind, text);
}

void expect(const Value& x, const std::string& what, const std::string& given,
            std::initializer_list<std::string_view> supported) {
  if (std::ranges::count(supported, given) > 0) return;
  std::string choices;
  for (const std::string_view name : supported)
    choices.append(choices.empty() ? "'" : "', '") += name;
  fail(x, ErrorKind::Compile, what + "='" + given + "' is not supported; use " + choices + "'");
}

Value integer(const Value& x) {
  if (is_inexact(x.dtype()) || x.ndim() > 0) {
    fail(x, ErrorKind::Type, "an offset, a count or an axis must be an integer");
  }
  return to_int(x);
}

Value quotient(const Value& a, const Value& b) { return operate(Ufunc::FloorDivide, {a, b}); }

Value product_of(const Value& x, const Shape& lengths) {
  Value count = context_of(x).adopt(1);
  for (const Value& length : lengths) count = count * length;
  return count;
}

Value indices_to(const Value& count) { return arange(context_of(count), 0, count); }

Value array_of(const Value& x) { return x.is_array() ? x : copy(x); }
Value scalar_of(const Value& x) { return x.is_array() && x.ndim() == 0 ? x() : x; }
Value flat(const Value& x) { return ravel(copy(x)); }

Value with_rank(const Value& x, int rank) {
  std::vector<int> added(std::max(rank - x.ndim(), 0));
  std::iota(added.begin(), added.end(), 0);
  return added.empty() ? array_of(x) : expand_dims(array_of(x), added);
}

Value as_real(const Value& x) { return is_inexact(x.dtype()) ? x : astype(x, DType::Float64); }

Value as_inexact(const Value& x) {
  if (is_inexact(x.dtype())) return x;
  const int size = size_of(x.dtype());
  return astype(x, size == 1 ? DType::Float16 : size == 2 ? DType::Float32 : DType::Float64);
}

Value as_double(const Value& x) {
  return astype(x, is_complex(x) ? DType::Complex128 : DType::Float64);
}

Value real_part(const Value& x) { return parts_of(x).re; }

Value squared_size(const Value& x) {
  const auto [re, im] = parts_of(x);
  return is_complex(x) ? re * re + im * im : x * x;
}

Value number_like(const Value& x, double number) {
  return astype(context_of(x).adopt(number), x.dtype());
}

int axis_in(const Value& x, int axis) {
  return builder::normal_axis(state_of({x}), axis, x.ndim());
}

Value along(const Value& x, int axis, const Index& item) {
  std::vector<Index> items(axis_in(x, axis), kAll);
  items.push_back(item);
  return subscript(x, items);
}

Value on_axis(const Value& vector, int axis, int rank) {
  std::vector<Index> items(rank, NewAxis{});
  items[axis] = kAll;
  return subscript(vector, items);
}

Values broadcast_together(const Values& arrays) {
  if (arrays.empty()) return {};
  // Nothing reads it, so it is never computed.
  Value any = array_of(arrays[0]);
  for (const Value& x : arrays) any = logical_or(any, x);
  Values views;
  for (const Value& x : arrays) views.push_back(broadcast_to(array_of(x), any.shape()));
  return views;
}

Reducing::Reducing(const Value& x, const Axes& axes) : rows(array_of(x)) {
  const std::vector<bool> is_reduced = builder::listed_axes(state_of({x}), axes, x.ndim());
  std::vector<int> order;
  Shape shape;
  Shape inner;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    (is_reduced[axis] ? reduced : order).push_back(axis);
    (is_reduced[axis] ? inner : shape).push_back(x.shape(axis));
  }
  order.insert(order.end(), reduced.begin(), reduced.end());
  shape.push_back(product_of(x, inner));
  rows = transpose(rows, order);
  if (reduced.size() != 1) rows = reshape(copy(rows), shape);
}

Value Reducing::finish(const Value& result, bool keepdims, int extra) const {
  std::vector<int> added = reduced;
  for (int& axis : added) axis += extra;
  return keepdims && !added.empty() ? expand_dims(array_of(result), added) : scalar_of(result);
}

}  // namespace tilestitch::composite
