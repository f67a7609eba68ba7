// NumPy's operations on values, under NumPy's names. What can be seen to be wrong while building
// throws `Error` at once; the rest is checked when the program runs. A parameter `At<T>` takes a
// `T`, and notes the caller's line.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "tilestitch/value.h"

namespace tilestitch {

// Elementwise.

// X(enumerator, function). The function's name is NumPy's, where NumPy has one.
#define TILESTITCH_UNARY_UFUNCS(X) \
  X(Negative, negative)            \
  X(Positive, positive)            \
  X(Absolute, absolute)            \
  X(Sign, sign)                    \
  X(Invert, invert)                \
  X(Square, square)                \
  X(Sqrt, sqrt)                    \
  X(Exp, exp)                      \
  X(Exp2, exp2)                    \
  X(Expm1, expm1)                  \
  X(Log, log)                      \
  X(Log2, log2)                    \
  X(Log10, log10)                  \
  X(Log1p, log1p)                  \
  X(Sin, sin)                      \
  X(Cos, cos)                      \
  X(Tan, tan)                      \
  X(Tanh, tanh)                    \
  X(Erf, erf)                      \
  X(Arcsin, arcsin)                \
  X(Arccos, arccos)                \
  X(Arctan, arctan)                \
  X(Sinh, sinh)                    \
  X(Cosh, cosh)                    \
  X(Arcsinh, arcsinh)              \
  X(Arccosh, arccosh)              \
  X(Arctanh, arctanh)              \
  X(Cbrt, cbrt)                    \
  X(Erfc, erfc)                    \
  X(Gamma, gamma)                  \
  X(LogGamma, lgamma)              \
  X(Fabs, fabs)                    \
  X(Floor, floor)                  \
  X(Ceil, ceil)                    \
  X(Rint, rint)                    \
  X(Trunc, trunc)                  \
  X(IsNan, isnan)                  \
  X(IsInf, isinf)                  \
  X(IsFinite, isfinite)            \
  X(SignBit, signbit)              \
  X(LogicalNot, logical_not)

#define TILESTITCH_BINARY_UFUNCS(X) \
  X(Add, add)                       \
  X(Subtract, subtract)             \
  X(Multiply, multiply)             \
  X(Divide, divide)                 \
  X(FloorDivide, floor_divide)      \
  X(Remainder, remainder)           \
  X(Power, power)                   \
  X(Arctan2, arctan2)               \
  X(Hypot, hypot)                   \
  X(Fmod, fmod)                     \
  X(CopySign, copysign)             \
  X(LogAddExp, logaddexp)           \
  X(Fmax, fmax)                     \
  X(Fmin, fmin)                     \
  X(Maximum, maximum)               \
  X(Minimum, minimum)               \
  X(BitwiseAnd, bitwise_and)        \
  X(BitwiseOr, bitwise_or)          \
  X(BitwiseXor, bitwise_xor)        \
  X(LeftShift, left_shift)          \
  X(RightShift, right_shift)        \
  X(Equal, equal)                   \
  X(NotEqual, not_equal)            \
  X(Less, less)                     \
  X(LessEqual, less_equal)          \
  X(Greater, greater)               \
  X(GreaterEqual, greater_equal)    \
  X(LogicalAnd, logical_and)        \
  X(LogicalOr, logical_or)          \
  X(LogicalXor, logical_xor)

#define TILESTITCH_UFUNCS(X) TILESTITCH_UNARY_UFUNCS(X) TILESTITCH_BINARY_UFUNCS(X)

enum class Ufunc : std::uint8_t {
#define TILESTITCH_UFUNC(enumerator, function) enumerator,
  TILESTITCH_UFUNCS(TILESTITCH_UFUNC)
#undef TILESTITCH_UFUNC
};

struct UfuncOptions {
  std::optional<Value> out = std::nullopt;    ///< Written and returned: `x += y` has `out = x`.
  std::optional<DType> dtype = std::nullopt;  ///< What the operands are computed in.
};

/// NumPy's function: `np.add(1, 2)` is an int64.
Value call(At<Ufunc> ufunc, const std::vector<Value>& operands, const UfuncOptions& options = {});
/// Python's operator: the same, unless every operand is weak. Then so is the result, and dividing
/// by zero is an error.
Value operate(At<Ufunc> ufunc, const std::vector<Value>& operands);
/// The function of Python's `math` module: it gives a weak scalar, and checks its domain.
Value call_math(At<Ufunc> ufunc, const std::vector<Value>& operands);
/// `ufunc.outer(a, b)`.
Value outer(At<Ufunc> ufunc, const Value& a, const Value& b);
/// `ufunc.accumulate(x, axis)`, for `maximum` and `minimum`.
Value accumulate(At<Ufunc> ufunc, const Value& x, int axis = 0);
/// `ufunc.at(x, items, value)`: unbuffered, so repeated indices accumulate.
void update_at(At<Ufunc> ufunc, const Value& x, const std::vector<Index>& items,
               const Value& value);

#define TILESTITCH_UFUNC(enumerator, function) Value function(At<Value> x);
TILESTITCH_UNARY_UFUNCS(TILESTITCH_UFUNC)
#undef TILESTITCH_UFUNC
#define TILESTITCH_UFUNC(enumerator, function) Value function(At<Value> a, const Value& b);
TILESTITCH_BINARY_UFUNCS(TILESTITCH_UFUNC)
#undef TILESTITCH_UFUNC

// As in Python, `/` is true division and `%` takes the sign of the divisor.
#define TILESTITCH_OPERATORS(X) \
  X(+, Add)                     \
  X(-, Subtract)                \
  X(*, Multiply)                \
  X(/, Divide)                  \
  X(%, Remainder)               \
  X(&, BitwiseAnd)              \
  X(|, BitwiseOr)               \
  X(^, BitwiseXor)              \
  X(<<, LeftShift)              \
  X(>>, RightShift)             \
  X(==, Equal)                  \
  X(!=, NotEqual)               \
  X(<, Less)                    \
  X(<=, LessEqual)              \
  X(>, Greater)                 \
  X(>=, GreaterEqual)

#define TILESTITCH_OPERATOR(symbol, enumerator) Value operator symbol(At<Value> a, At<Value> b);
TILESTITCH_OPERATORS(TILESTITCH_OPERATOR)
#undef TILESTITCH_OPERATOR
Value operator-(At<Value> x);
Value operator~(At<Value> x);

Value where(At<Value> condition, const Value& yes, const Value& no);
Value clip(At<Value> x, const std::optional<Value>& low, const std::optional<Value>& high);
/// Always a copy. A scalar stays a scalar, so this is also `np.float32(x)`.
Value astype(At<Value> x, DType dtype);
/// The dtype that NumPy promotes these values to.
DType result_type(const std::vector<Value>& values);

// Python's builtins, on scalars. They also take arrays where Python does.

Value to_bool(At<Value> x);
Value to_int(At<Value> x);
Value to_float(At<Value> x);
/// `x.item()`.
Value item(At<Value> x);
/// `yes if condition else no`, with both sides computed, in their promoted type.
Value select(At<Value> condition, const Value& yes, const Value& no);
/// `min(a, b)` and `max(a, b)`, in their promoted type.
Value lesser_of(At<Value> a, const Value& b);
Value greater_of(At<Value> a, const Value& b);

// Stores.

/// `x[items] = value`.
void assign(At<Value> x, const std::vector<Index>& items, const Value& value);
/// `x[...] = value`.
void assign(At<Value> x, const Value& value);
/// What `out=` does with a result: the shapes must agree and the cast must keep its kind.
void assign_result(At<Value> out, const Value& result);

// Views.

/// Reverses the axes if no order is given.
Value transpose(At<Value> x, const std::optional<std::vector<int>>& axes = std::nullopt);
Value swapaxes(At<Value> x, int first, int second);
Value moveaxis(At<Value> x, int source, int destination);
/// One length may be the constant -1.
Value reshape(At<Value> x, const Shape& shape);
Value ravel(At<Value> x);
Value squeeze(At<Value> x, const std::optional<std::vector<int>>& axes = std::nullopt);
Value expand_dims(At<Value> x, const std::vector<int>& axes);
Value broadcast_to(At<Value> x, const Shape& shape);
Value flip(At<Value> x, const std::optional<std::vector<int>>& axes = std::nullopt);
/// Into equal sections.
std::vector<Value> split(At<Value> x, std::int64_t sections, int axis = 0);
/// Before each of the positions.
std::vector<Value> split_at(At<Value> x, const std::vector<Value>& positions, int axis = 0);
/// `x.view(dtype)`.
Value view(At<Value> x, DType dtype);

// Index arrays. Without an axis, `x` is flattened first.

Value take(At<Value> x, const Value& indices, std::optional<int> axis = std::nullopt);
Value take_along_axis(At<Value> x, const Value& indices, std::optional<int> axis = -1);
Value flatnonzero(At<Value> x);
std::vector<Value> nonzero(At<Value> x);

// Creation. The `_like` forms are these with `x.shape()` and `x.dtype()`.

Value empty(At<Context> context, const Shape& shape, DType dtype = DType::Float64);
Value zeros(At<Context> context, const Shape& shape, DType dtype = DType::Float64);
Value ones(At<Context> context, const Shape& shape, DType dtype = DType::Float64);
Value full(At<Context> context, const Shape& shape, const Value& fill,
           std::optional<DType> dtype = std::nullopt);
Value arange(At<Context> context, const Value& start, const Value& stop, const Value& step = 1,
             std::optional<DType> dtype = std::nullopt);
Value linspace(At<Context> context, const Value& start, const Value& stop, const Value& count,
               bool endpoint = true, std::optional<DType> dtype = std::nullopt);
Value eye(At<Context> context, const Value& rows, const Value& columns, const Value& k = 0,
          DType dtype = DType::Float64);
/// A new array, also of a scalar.
Value copy(At<Value> x);
/// `x` itself if it is a C-ordered array, else a copy.
Value ascontiguousarray(At<Value> x);
Value concatenate(At<std::vector<Value>> arrays, std::optional<int> axis = 0);
/// Scalars may be stacked too, so this is also `np.array([a, b])`.
Value stack(At<std::vector<Value>> arrays, int axis = 0);
Value hstack(At<std::vector<Value>> arrays);
Value vstack(At<std::vector<Value>> arrays);
Value repeat(At<Value> x, const Value& repeats, std::optional<int> axis = std::nullopt);
Value tril(At<Value> x, const Value& k = 0);
Value triu(At<Value> x, const Value& k = 0);

enum class PadMode : std::uint8_t { Constant, Edge, Reflect, Symmetric, Wrap };
/// `widths` has the lengths before and after each axis, or one pair for all axes.
Value pad(At<Value> x, const std::vector<std::pair<Value, Value>>& widths,
          PadMode mode = PadMode::Constant, const Value& fill = 0);

// Reductions.

#define TILESTITCH_REDUCTIONS(X) \
  X(Sum, sum)                    \
  X(Prod, prod)                  \
  X(Mean, mean)                  \
  X(Var, var)                    \
  X(Std, stddev)                 \
  X(Max, max)                    \
  X(Min, min)                    \
  X(ArgMax, argmax)              \
  X(ArgMin, argmin)              \
  X(Any, any)                    \
  X(All, all)

enum class Reduction : std::uint8_t {
#define TILESTITCH_REDUCTION(enumerator, function) enumerator,
  TILESTITCH_REDUCTIONS(TILESTITCH_REDUCTION)
#undef TILESTITCH_REDUCTION
};

struct ReduceOptions {
  std::optional<std::vector<int>> axis = std::nullopt;  ///< Every axis if absent.
  bool keepdims = false;
  std::optional<DType> dtype = std::nullopt;
  std::int64_t ddof = 0;  ///< For Var and Std.
  /// For Sum and Prod, and for Max and Min, which then take no elements too.
  std::optional<Value> initial = std::nullopt;
};

Value reduce(At<Reduction> reduction, const Value& x, const ReduceOptions& options = {});

#define TILESTITCH_REDUCTION(enumerator, function) \
  Value function(At<Value> x);                     \
  Value function(At<Value> x, int axis, bool keepdims = false);
TILESTITCH_REDUCTIONS(TILESTITCH_REDUCTION)
#undef TILESTITCH_REDUCTION

Value cumsum(At<Value> x, std::optional<int> axis = std::nullopt,
             std::optional<DType> dtype = std::nullopt);
Value cumprod(At<Value> x, std::optional<int> axis = std::nullopt,
              std::optional<DType> dtype = std::nullopt);

// Products.

Value matmul(At<Value> a, const Value& b, std::optional<DType> dtype = std::nullopt);
Value dot(At<Value> a, const Value& b);
Value outer(At<Value> a, const Value& b);
Value einsum(At<std::string_view> subscripts, const std::vector<Value>& operands);

// Order. Sorts are stable.

Value sort(At<Value> x, std::optional<int> axis = -1);
Value argsort(At<Value> x, std::optional<int> axis = -1);
enum class Side : std::uint8_t { Left, Right };
Value searchsorted(At<Value> sorted, const Value& values, Side side = Side::Left);

// Statistics.

/// Each row of `x` is a variable if `rowvar`, else each column.
Value cov(At<Value> x, bool rowvar = true, std::int64_t ddof = 1);
Value bincount(At<Value> x, const std::optional<Value>& weights = std::nullopt,
               const Value& minlength = 0);
/// `bins` is a number of equal bins, or an array of edges. Gives the counts and the edges.
std::pair<Value, Value> histogram(
    At<Value> x, const Value& bins = 10,
    const std::optional<std::pair<Value, Value>>& range = std::nullopt,
    const std::optional<Value>& weights = std::nullopt);

// PyTorch's functions. They compute half precision in float32, and return the dtype of `x`.

Value sigmoid(At<Value> x);
Value silu(At<Value> x);
enum class GeluForm : std::uint8_t { Exact, Tanh };
Value gelu(At<Value> x, GeluForm form = GeluForm::Exact);
Value softmax(At<Value> x, int axis = -1);
Value rms_norm(At<Value> x, const std::optional<Value>& weight, const Value& eps);
Value layer_norm(At<Value> x, const std::optional<Value>& weight, const std::optional<Value>& bias,
                 const Value& eps);
/// The values and their positions, descending, the lowest position first on ties.
std::pair<Value, Value> topk(At<Value> x, const Value& k, int axis = -1);

}  // namespace tilestitch
