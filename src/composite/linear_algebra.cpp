// Products that are made of others, and norms.
#include <algorithm>
#include <cmath>

#include "composite/kit.h"

namespace tilestitch::composite {
namespace {

/// `x` with the listed axes last, or else first.
Value with_axes_at_end(const Value& x, std::vector<int> listed, bool last) {
  std::vector<int> others;
  for (int& axis : listed) axis = axis_in(x, axis);
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (std::ranges::count(listed, axis) == 0) others.push_back(axis);
  }
  others.insert(last ? others.end() : others.begin(), listed.begin(), listed.end());
  return transpose(x, others);
}

Value contracted(const Value& first, const Value& second, const std::vector<int>& left,
                 const std::vector<int>& right) {
  if (left.size() != right.size())
    fail(first, ErrorKind::Value, "tensordot: the axes do not pair up");
  const Value a = with_axes_at_end(array_of(first), left, true);
  const Value b = with_axes_at_end(array_of(second), right, false);
  Shape rows = a.shape();
  const Shape of_b = b.shape();
  const Shape summed(of_b.begin(), of_b.begin() + std::ssize(left));
  const Shape columns(of_b.begin() + std::ssize(left), of_b.end());
  for (auto length = summed.rbegin(); length != summed.rend(); ++length, rows.pop_back()) {
    require(rows.back() == *length,
            {"tensordot: summed axes have the lengths ", rows.back(), " and ", *length});
  }
  const Value depth = product_of(a, summed);
  const Value result =
      matmul(reshape(a, {product_of(a, rows), depth}), reshape(b, {depth, product_of(b, columns)}));
  rows.insert(rows.end(), columns.begin(), columns.end());
  return reshape(result, rows);
}

Value tensor_dot(const Value& a, const Value& b, const Object& axes) {
  const Context context = context_of(a);
  if (const auto* pair = std::get_if<Object::Sequence>(&axes.held)) {
    if (pair->size() != 2) fail(a, ErrorKind::Value, "tensordot takes the axes of two arrays");
    return contracted(a, b, converted<std::vector<int>>(context, pair->front()),
                      converted<std::vector<int>>(context, pair->back()));
  }
  std::vector<int> left;
  std::vector<int> right;
  for (int count = std::min(converted<int>(context, axes), kMaxRank + 1), i = 0; i < count; ++i) {
    left.push_back(i - count);
    right.push_back(i);
  }
  return contracted(a, b, left, right);
}

Value cross(const Value& first, const Value& second, MaybeAxis axis) {
  const Value a = moveaxis(first, axis.value_or(-1), -1);
  const Value b = moveaxis(second, axis.value_or(-1), -1);
  require((a.shape(-1) == 3) & (b.shape(-1) == 3), {"a cross product takes vectors of 3 elements"});
  Values parts;
  for (const int i : {1, 2, 0}) {
    const int j = (i + 1) % 3;
    parts.push_back(a(Ellipsis{}, i) * b(Ellipsis{}, j) - a(Ellipsis{}, j) * b(Ellipsis{}, i));
  }
  return stack(parts, axis.value_or(-1));
}

std::optional<double> order_in(const Value& x, const Object& order) {
  if (!std::holds_alternative<Value>(order.held)) return std::nullopt;
  const auto number = to_float(context_of(x).adopt(order.value())).constant();
  if (!number)
    fail(x, ErrorKind::Compile,
         "the order of a matrix norm must be a constant; name it in `static`");
  return number->real;
}

Value vector_norm(const Value& x, const Axes& axes, bool keepdims, const Object& given) {
  if (std::holds_alternative<std::string>(given.held))
    fail(x, ErrorKind::Value, "invalid norm order for vectors");
  const Value sizes = absolute(as_real(array_of(x)));
  const auto total = [&](const Value& terms) {
    return reduce(Reduction::Sum, terms, {axes, keepdims});
  };
  if (const auto* given_order = std::get_if<Value>(&given.held);
      given_order && !given_order->constant()) {
    const Value p = astype(*given_order, sizes.dtype());
    const Value finite = where(p == 0, total(astype(sizes != 0, sizes.dtype())),
                               power(total(power(sizes, p)), 1 / p));
    const Value side = sign(p);
    const Value extreme =
        side * reduce(Reduction::Max, side * sizes, {axes, keepdims, {}, 0, -kInfinity});
    return scalar_of(where(isinf(p), maximum(extreme, 0), finite));
  }
  const double order = order_in(x, given).value_or(2);
  if (order == kInfinity) return reduce(Reduction::Max, sizes, {axes, keepdims, {}, 0, 0});
  if (order == -kInfinity) return reduce(Reduction::Min, sizes, {axes, keepdims});
  if (order == 0) return total(astype(sizes != 0, sizes.dtype()));
  if (order == 1) return total(sizes);
  return order == 2 ? sqrt(total(squared_size(as_real(array_of(x)))))
                    : power(total(power(sizes, order)), 1 / order);
}

Value matrix_norm(const Value& x, const std::vector<int>& axes, bool keepdims,
                  const Object& given) {
  const auto* name = std::get_if<std::string>(&given.held);
  if (given.held.index() == 0 || (name != nullptr && *name == "fro"))
    return vector_norm(x, axes, keepdims, {});
  const bool is_nuclear = name != nullptr && *name == "nuc";
  const double order = order_in(x, given).value_or(0);
  if (is_nuclear || std::abs(order) == 2) {
    const Value values = use("np.linalg.svdvals", {with_axes_at_end(x, axes, true)});
    const Value size = is_nuclear  ? sum(values, -1)
                       : order < 0 ? min(values, -1)
                                   : reduce(Reduction::Max, values, {{{-1}}, false, {}, 0, 0});
    return keepdims ? expand_dims(array_of(size), axes) : size;
  }
  if (std::abs(order) != 1 && !std::isinf(order))
    fail(x, ErrorKind::Value, "invalid norm order for matrices");
  const Value sums = sum(absolute(as_real(x)), axes[std::isinf(order) ? 1 : 0], true);
  return order > 0 ? reduce(Reduction::Max, sums, {axes, keepdims, {}, 0, 0})
                   : reduce(Reduction::Min, sums, {axes, keepdims});
}

}  // namespace

void define_linear_algebra(const Topic& define) {
  define("tensordot", "a, b, axes=2", tensor_dot);
  define("linalg.tensordot", "x1, x2, *, axes=2", tensor_dot);
  define("vdot", "a, b",
         [](const Value& a, const Value& b) { return matmul(conjugate(flat(a)), flat(b)); });
  define("inner", "a, b", [](const Value& a, const Value& b) {
    return a.ndim() > 0 && b.ndim() > 0 ? scalar_of(contracted(a, b, {-1}, {-1}))
                                        : multiply(array_of(a), array_of(b));
  });
  define(
      "vecdot linalg.vecdot", "x1, x2, *, axis=-1", [](const Value& a, const Value& b, int axis) {
        require(a.shape(axis) == b.shape(axis),
                {"vecdot: the vectors have the lengths ", a.shape(axis), " and ", b.shape(axis)});
        const Value terms = conjugate(moveaxis(a, axis, -1)) * moveaxis(b, axis, -1);
        return reduce(Reduction::Sum, terms, {{{-1}}, false, terms.dtype()});
      });
  define("matvec", "x1, x2", [](const Value& a, const Value& x) {
    return copy(matmul(a, x(Ellipsis{}, NewAxis{}))(Ellipsis{}, 0));
  });
  define("vecmat", "x1, x2", [](const Value& x, const Value& a) {
    return copy(matmul(conjugate(x)(Ellipsis{}, NewAxis{}, kAll), a)(Ellipsis{}, 0, kAll));
  });
  define("linalg.matmul", "x1, x2", [](const Value& a, const Value& b) { return matmul(a, b); });
  define("linalg.outer", "x1, x2", [](const Value& a, const Value& b) {
    if (a.ndim() != 1 || b.ndim() != 1) fail(a, ErrorKind::Value, "linalg.outer takes vectors");
    return outer(a, b);
  });
  define("linalg.trace", "x, *, offset=0", [](const Value& x, const Value& offset) {
    return sum(use("np.diagonal", {x, offset, -2, -1}), -1);
  });
  define("linalg.multi_dot", "arrays", [](const Values& arrays) {
    if (arrays.size() < 2) throw Error(ErrorKind::Value, "multi_dot needs at least two arrays");
    Value result = arrays[0];
    for (std::size_t i = 1; i < arrays.size(); ++i) result = dot(result, arrays[i]);
    return result;
  });
  define("cross linalg.cross", "a, b, *, axis=None", cross);
  define("kron", "a, b", [](const Value& first, const Value& second) {
    const int rank = std::max(first.ndim(), second.ndim());
    if (std::min(first.ndim(), second.ndim()) == 0)
      return multiply(array_of(first), array_of(second));
    const Value a = with_rank(first, rank);
    const Value b = with_rank(second, rank);
    std::vector<Index> outer_places;
    std::vector<Index> inner_places;
    Shape shape;
    for (int axis = 0; axis < rank; ++axis) {
      outer_places.insert(outer_places.end(), {kAll, NewAxis{}});
      inner_places.insert(inner_places.end(), {NewAxis{}, kAll});
      shape.push_back(a.shape(axis) * b.shape(axis));
    }
    return reshape(copy(subscript(a, outer_places) * subscript(b, inner_places)), shape);
  });
  define("linalg.norm", "x, ord=None, axis=None, keepdims=False",
         [](const Value& x, const Object& order, const Axes& axes, bool keepdims) {
           const std::size_t count = axes ? axes->size() : x.ndim();
           if (count == 1 || (!axes && order.held.index() == 0))
             return vector_norm(x, axes, keepdims, order);
           if (count != 2) fail(x, ErrorKind::Value, "a norm is over one axis or two");
           return matrix_norm(x, axes.value_or(std::vector{0, 1}), keepdims, order);
         });
  define("linalg.vector_norm", "x, *, axis=None, keepdims=False, ord=2", vector_norm);
  define("linalg.matrix_norm", "x, *, keepdims=False, ord='fro'",
         [](const Value& x, bool keepdims, const Object& order) {
           return matrix_norm(x, {-2, -1}, keepdims, order);
         });
}

}  // namespace tilestitch::composite
