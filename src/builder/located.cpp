// The operations as a C++ caller has them. Each takes a `Step` at the caller's line, and calls the
// operation of the same name that the library and the front ends use.
#include "builder/step.h"
#include "tilestitch/dist.h"
#include "tilestitch/ops.h"

#define AT_LINE(operation, first, ...)                                        \
  builder::Step(first.line, first.value __VA_OPT__(, ) __VA_ARGS__).run([&] { \
    return operation(first.value __VA_OPT__(, ) __VA_ARGS__);                 \
  })

namespace tilestitch {

using builder::Located;

namespace {

/// Python's functions take only the options that they use, but `ReduceOptions` has them all.
Value reduce_with_options(Reduction reduction, const Value& x, ReduceOptions options) {
  using enum Reduction;
  builder::State& state = builder::state_of({x});
  const bool is_total = reduction == Sum || reduction == Prod;
  const bool is_spread = reduction == Var || reduction == Std;
  if (options.ddof != 0 && !is_spread) state.fail(ErrorKind::Type, "only var and stddev take ddof");
  if (options.initial && !is_total && reduction != Max && reduction != Min) {
    state.fail(ErrorKind::Type, "only sum, prod, max and min take an initial value");
  }
  const std::optional<Value> start = is_total ? std::exchange(options.initial, {}) : std::nullopt;
  Value result = reduce(reduction, x, options);
  if (options.dtype && *options.dtype != result.dtype() && !is_total && !is_spread &&
      reduction != Mean) {
    state.fail(ErrorKind::Type, "only sum, prod, mean, var and stddev take a dtype");
  }
  if (!start) return result;
  const Value first = astype(builder::adopt(state, *start), result.dtype());
  return reduction == Sum ? first + result : first * result;
}

}  // namespace

// The shorthands, in both forms.

#define TILESTITCH_UNARY(function, general, which)               \
  Value function(const Value& x) { return general(which, {x}); } \
  Value function(Located<Value> x) { return AT_LINE(function, x); }
#define TILESTITCH_UNARY_UFUNC(enumerator, function) \
  TILESTITCH_UNARY(function, call, Ufunc::enumerator)
#define TILESTITCH_BINARY_UFUNC(enumerator, function)                                        \
  Value function(const Value& a, const Value& b) { return call(Ufunc::enumerator, {a, b}); } \
  Value function(Located<Value> a, const Value& b) { return AT_LINE(function, a, b); }
// The two sides have one type, or C++20 would prefer `b == a` to `a == b`.
#define TILESTITCH_OPERATOR(symbol, enumerator)               \
  Value operator symbol(const Value& a, const Value& b) {     \
    return operate(Ufunc::enumerator, {a, b});                \
  }                                                           \
  Value operator symbol(Located<Value> a, Located<Value> b) { \
    return AT_LINE(operator symbol, a, b.value);              \
  }
#define TILESTITCH_REDUCTION(enumerator, function)                               \
  Value function(const Value& x) { return reduce(Reduction::enumerator, x); }    \
  Value function(const Value& x, int axis, bool keepdims) {                      \
    return reduce(Reduction::enumerator, x, {std::vector<int>{axis}, keepdims}); \
  }                                                                              \
  Value function(Located<Value> x) { return AT_LINE(function, x); }              \
  Value function(Located<Value> x, int axis, bool keepdims) {                    \
    return AT_LINE(function, x, axis, keepdims);                                 \
  }

TILESTITCH_UNARY_UFUNCS(TILESTITCH_UNARY_UFUNC)
TILESTITCH_BINARY_UFUNCS(TILESTITCH_BINARY_UFUNC)
TILESTITCH_OPERATORS(TILESTITCH_OPERATOR)
TILESTITCH_UNARY(operator-, operate, Ufunc::Negative)
TILESTITCH_UNARY(operator~, operate, Ufunc::Invert)
TILESTITCH_REDUCTIONS(TILESTITCH_REDUCTION)

// The rest, in the order of their headers.

Value subscript(Located<Value> x, const std::vector<Index>& items) {
  return AT_LINE(subscript, x, items);
}
Value call(Located<Ufunc> ufunc, const std::vector<Value>& operands, const UfuncOptions& options) {
  return AT_LINE(call, ufunc, operands, options);
}
Value operate(Located<Ufunc> ufunc, const std::vector<Value>& operands) {
  return AT_LINE(operate, ufunc, operands);
}
Value call_math(Located<Ufunc> ufunc, const std::vector<Value>& operands) {
  return AT_LINE(call_math, ufunc, operands);
}
Value outer(Located<Ufunc> ufunc, const Value& a, const Value& b) {
  return AT_LINE(outer, ufunc, a, b);
}
Value accumulate(Located<Ufunc> ufunc, const Value& x, int axis) {
  return AT_LINE(accumulate, ufunc, x, axis);
}
void update_at(Located<Ufunc> ufunc, const Value& x, const std::vector<Index>& items,
               const Value& value) {
  return AT_LINE(update_at, ufunc, x, items, value);
}
Value where(Located<Value> condition, const Value& yes, const Value& no) {
  return AT_LINE(where, condition, yes, no);
}
Value clip(Located<Value> x, const std::optional<Value>& low, const std::optional<Value>& high) {
  return AT_LINE(clip, x, low, high);
}
Value astype(Located<Value> x, DType dtype) { return AT_LINE(astype, x, dtype); }
Value to_bool(Located<Value> x) { return AT_LINE(to_bool, x); }
Value to_int(Located<Value> x) { return AT_LINE(to_int, x); }
Value to_float(Located<Value> x) { return AT_LINE(to_float, x); }
Value item(Located<Value> x) { return AT_LINE(item, x); }
Value select(Located<Value> condition, const Value& yes, const Value& no) {
  return AT_LINE(select, condition, yes, no);
}
Value lesser_of(Located<Value> a, const Value& b) { return AT_LINE(lesser_of, a, b); }
Value greater_of(Located<Value> a, const Value& b) { return AT_LINE(greater_of, a, b); }
void assign(Located<Value> x, const std::vector<Index>& items, const Value& value) {
  return AT_LINE(assign, x, items, value);
}
void assign(Located<Value> x, const Value& value) { return AT_LINE(assign, x, value); }
void assign_result(Located<Value> out, const Value& result) {
  return AT_LINE(assign_result, out, result);
}
Value transpose(Located<Value> x, const std::optional<std::vector<int>>& axes) {
  return AT_LINE(transpose, x, axes);
}
Value swapaxes(Located<Value> x, int first, int second) {
  return AT_LINE(swapaxes, x, first, second);
}
Value moveaxis(Located<Value> x, int source, int destination) {
  return AT_LINE(moveaxis, x, source, destination);
}
Value reshape(Located<Value> x, const Shape& shape) { return AT_LINE(reshape, x, shape); }
Value ravel(Located<Value> x) { return AT_LINE(ravel, x); }
Value squeeze(Located<Value> x, const std::optional<std::vector<int>>& axes) {
  return AT_LINE(squeeze, x, axes);
}
Value expand_dims(Located<Value> x, const std::vector<int>& axes) {
  return AT_LINE(expand_dims, x, axes);
}
Value broadcast_to(Located<Value> x, const Shape& shape) { return AT_LINE(broadcast_to, x, shape); }
Value flip(Located<Value> x, const std::optional<std::vector<int>>& axes) {
  return AT_LINE(flip, x, axes);
}
std::vector<Value> split(Located<Value> x, std::int64_t sections, int axis) {
  return AT_LINE(split, x, sections, axis);
}
std::vector<Value> split_at(Located<Value> x, const std::vector<Value>& positions, int axis) {
  return AT_LINE(split_at, x, positions, axis);
}
Value view(Located<Value> x, DType dtype) { return AT_LINE(view, x, dtype); }
Value take(Located<Value> x, const Value& indices, std::optional<int> axis) {
  return AT_LINE(take, x, indices, axis);
}
Value take_along_axis(Located<Value> x, const Value& indices, std::optional<int> axis) {
  return AT_LINE(take_along_axis, x, indices, axis);
}
Value flatnonzero(Located<Value> x) { return AT_LINE(flatnonzero, x); }
std::vector<Value> nonzero(Located<Value> x) { return AT_LINE(nonzero, x); }
Value empty(Located<Context> context, const Shape& shape, DType dtype) {
  return AT_LINE(empty, context, shape, dtype);
}
Value zeros(Located<Context> context, const Shape& shape, DType dtype) {
  return AT_LINE(zeros, context, shape, dtype);
}
Value ones(Located<Context> context, const Shape& shape, DType dtype) {
  return AT_LINE(ones, context, shape, dtype);
}
Value full(Located<Context> context, const Shape& shape, const Value& fill,
           std::optional<DType> dtype) {
  return AT_LINE(full, context, shape, fill, dtype);
}
Value arange(Located<Context> context, const Value& start, const Value& stop, const Value& step,
             std::optional<DType> dtype) {
  return AT_LINE(arange, context, start, stop, step, dtype);
}
Value linspace(Located<Context> context, const Value& start, const Value& stop, const Value& count,
               bool endpoint, std::optional<DType> dtype) {
  return AT_LINE(linspace, context, start, stop, count, endpoint, dtype);
}
Value eye(Located<Context> context, const Value& rows, const Value& columns, const Value& k,
          DType dtype) {
  return AT_LINE(eye, context, rows, columns, k, dtype);
}
Value copy(Located<Value> x) { return AT_LINE(copy, x); }
Value ascontiguousarray(Located<Value> x) { return AT_LINE(ascontiguousarray, x); }
Value concatenate(Located<std::vector<Value>> arrays, std::optional<int> axis) {
  return AT_LINE(concatenate, arrays, axis);
}
Value stack(Located<std::vector<Value>> arrays, int axis) { return AT_LINE(stack, arrays, axis); }
Value hstack(Located<std::vector<Value>> arrays) { return AT_LINE(hstack, arrays); }
Value vstack(Located<std::vector<Value>> arrays) { return AT_LINE(vstack, arrays); }
Value repeat(Located<Value> x, const Value& repeats, std::optional<int> axis) {
  return AT_LINE(repeat, x, repeats, axis);
}
Value tril(Located<Value> x, const Value& k) { return AT_LINE(tril, x, k); }
Value triu(Located<Value> x, const Value& k) { return AT_LINE(triu, x, k); }
Value pad(Located<Value> x, const std::vector<std::pair<Value, Value>>& widths, PadMode mode,
          const Value& fill) {
  return AT_LINE(pad, x, widths, mode, fill);
}
Value reduce(Located<Reduction> reduction, const Value& x, const ReduceOptions& options) {
  return AT_LINE(reduce_with_options, reduction, x, options);
}
Value cumsum(Located<Value> x, std::optional<int> axis, std::optional<DType> dtype) {
  return AT_LINE(cumsum, x, axis, dtype);
}
Value cumprod(Located<Value> x, std::optional<int> axis, std::optional<DType> dtype) {
  return AT_LINE(cumprod, x, axis, dtype);
}
Value matmul(Located<Value> a, const Value& b, std::optional<DType> dtype) {
  return AT_LINE(matmul, a, b, dtype);
}
Value dot(Located<Value> a, const Value& b) { return AT_LINE(dot, a, b); }
Value outer(Located<Value> a, const Value& b) { return AT_LINE(outer, a, b); }
Value einsum(Located<std::string_view> subscripts, const std::vector<Value>& operands) {
  return AT_LINE(einsum, subscripts, operands);
}
Value sort(Located<Value> x, std::optional<int> axis) { return AT_LINE(sort, x, axis); }
Value argsort(Located<Value> x, std::optional<int> axis) { return AT_LINE(argsort, x, axis); }
Value searchsorted(Located<Value> sorted, const Value& values, Side side) {
  return AT_LINE(searchsorted, sorted, values, side);
}
Value cov(Located<Value> x, bool rowvar, std::int64_t ddof) {
  return AT_LINE(cov, x, rowvar, ddof);
}
Value bincount(Located<Value> x, const std::optional<Value>& weights, const Value& minlength) {
  return AT_LINE(bincount, x, weights, minlength);
}
std::pair<Value, Value> histogram(Located<Value> x, const Value& bins,
                                  const std::optional<std::pair<Value, Value>>& range,
                                  const std::optional<Value>& weights) {
  return AT_LINE(histogram, x, bins, range, weights);
}
Value sigmoid(Located<Value> x) { return AT_LINE(sigmoid, x); }
Value silu(Located<Value> x) { return AT_LINE(silu, x); }
Value gelu(Located<Value> x, GeluForm form) { return AT_LINE(gelu, x, form); }
Value softmax(Located<Value> x, int axis) { return AT_LINE(softmax, x, axis); }
Value rms_norm(Located<Value> x, const std::optional<Value>& weight, const Value& eps) {
  return AT_LINE(rms_norm, x, weight, eps);
}
Value layer_norm(Located<Value> x, const std::optional<Value>& weight,
                 const std::optional<Value>& bias, const Value& eps) {
  return AT_LINE(layer_norm, x, weight, bias, eps);
}
std::pair<Value, Value> topk(Located<Value> x, const Value& k, int axis) {
  return AT_LINE(topk, x, k, axis);
}

namespace dist {

Value rank(Located<Value> group) { return AT_LINE(rank, group); }
Value size(Located<Value> group) { return AT_LINE(size, group); }
Value all_reduce(Located<Value> group, const Value& x, Combine combine) {
  return AT_LINE(all_reduce, group, x, combine);
}
Value all_gather(Located<Value> group, const Value& x, int axis) {
  return AT_LINE(all_gather, group, x, axis);
}
Value reduce_scatter(Located<Value> group, const Value& x, Combine combine, int axis) {
  return AT_LINE(reduce_scatter, group, x, combine, axis);
}
Value broadcast(Located<Value> group, const Value& x, const Value& root) {
  return AT_LINE(broadcast, group, x, root);
}
Received all_to_all(Located<Value> group, const Value& x, const Value& counts) {
  return AT_LINE(all_to_all, group, x, counts);
}
void put(Located<Value> group, const Value& target, const Value& source, const Value& to) {
  return AT_LINE(put, group, target, source, to);
}
Value get(Located<Value> group, const Value& source, const Value& from) {
  return AT_LINE(get, group, source, from);
}
void signal(Located<Value> group, const std::string& name, const Value& to, const Value& box) {
  return AT_LINE(signal, group, name, to, box);
}
void wait_until(Located<Value> group, const std::string& name, const Value& count, const Value& box,
                const std::optional<Value>& source) {
  return AT_LINE(wait_until, group, name, count, box, source);
}

}  // namespace dist
}  // namespace tilestitch
