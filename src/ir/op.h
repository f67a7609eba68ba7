// The operations of an expression, each described once.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "tilestitch/array.h"

namespace tilestitch::ir {

// X(enumerator, name, operands, cost). The name is NumPy's, and is also the function of
// `tilestitch::tile` that kernels call. The cost is in element operations.
//
// Element operations mean what NumPy's do: integers wrap, and an integer divided by zero is zero.
// Their operands share one dtype, which is also the result's, except that comparisons give Bool,
// Where takes a Bool first, and Cast and Bitcast change dtype. Float16 and BFloat16 take part in
// Cast, Bitcast and Where alone; Bool in those and in And, Or, Xor and Invert. Divide, Sqrt to
// Trunc and Arctan2 to Fmod take floats. An integer to a negative Power is 0.
#define TILESTITCH_ELEMENT_OPS(X)      \
  X(Cast, "cast", 1, 0)                \
  X(Bitcast, "bitcast", 1, 0)          \
  X(Where, "where", 3, 1)              \
  X(Negative, "negative", 1, 1)        \
  X(Absolute, "absolute", 1, 1)        \
  X(Invert, "invert", 1, 1)            \
  X(Sqrt, "sqrt", 1, 2)                \
  X(Exp, "exp", 1, 4)                  \
  X(Exp2, "exp2", 1, 4)                \
  X(Expm1, "expm1", 1, 6)              \
  X(Log, "log", 1, 6)                  \
  X(Log2, "log2", 1, 6)                \
  X(Log1p, "log1p", 1, 8)              \
  X(Sin, "sin", 1, 8)                  \
  X(Cos, "cos", 1, 8)                  \
  X(Tan, "tan", 1, 12)                 \
  X(Tanh, "tanh", 1, 8)                \
  X(Erf, "erf", 1, 8)                  \
  X(Arcsin, "arcsin", 1, 100)          \
  X(Arccos, "arccos", 1, 100)          \
  X(Arctan, "arctan", 1, 100)          \
  X(Sinh, "sinh", 1, 100)              \
  X(Cosh, "cosh", 1, 100)              \
  X(Arcsinh, "arcsinh", 1, 100)        \
  X(Arccosh, "arccosh", 1, 100)        \
  X(Arctanh, "arctanh", 1, 100)        \
  X(Cbrt, "cbrt", 1, 100)              \
  X(Erfc, "erfc", 1, 100)              \
  X(Gamma, "gamma", 1, 100)            \
  X(LogGamma, "lgamma", 1, 100)        \
  X(Floor, "floor", 1, 1)              \
  X(Ceil, "ceil", 1, 1)                \
  X(Rint, "rint", 1, 1)                \
  X(Trunc, "trunc", 1, 1)              \
  X(Add, "add", 2, 1)                  \
  X(Subtract, "subtract", 2, 1)        \
  X(Multiply, "multiply", 2, 1)        \
  X(Divide, "divide", 2, 2)            \
  X(FloorDivide, "floor_divide", 2, 8) \
  X(Remainder, "remainder", 2, 8)      \
  X(Power, "power", 2, 24)             \
  X(Arctan2, "arctan2", 2, 16)         \
  X(Hypot, "hypot", 2, 6)              \
  X(Fmod, "fmod", 2, 100)              \
  X(Maximum, "maximum", 2, 1)          \
  X(Minimum, "minimum", 2, 1)          \
  X(And, "bitwise_and", 2, 1)          \
  X(Or, "bitwise_or", 2, 1)            \
  X(Xor, "bitwise_xor", 2, 1)          \
  X(LeftShift, "left_shift", 2, 1)     \
  X(RightShift, "right_shift", 2, 1)   \
  X(Equal, "equal", 2, 1)              \
  X(NotEqual, "not_equal", 2, 1)       \
  X(Less, "less", 2, 1)                \
  X(LessEqual, "less_equal", 2, 1)

// Index operations take Int64, and are made by the functions of `index.h` alone, which simplify on
// the assumption that nothing overflows. Sum is a constant plus multiples of its operands; Extent
// is max(x, 0), and InRange is 0 <= x < n for an n that is not negative. SumFits and ProductFits,
// from `overflow.h`, tell whether a + b and a * b are within int64.
#define TILESTITCH_INDEX_OPS(X)        \
  X(Sum, "sum", 0, 0)                  \
  X(Product, "multiply", 2, 0)         \
  X(Quotient, "floor_divide", 2, 1)    \
  X(Modulo, "remainder", 2, 1)         \
  X(Least, "minimum", 2, 0)            \
  X(Greatest, "maximum", 2, 0)         \
  X(Extent, "extent", 1, 0)            \
  X(Choice, "where", 3, 0)             \
  X(AtMost, "less_equal", 2, 0)        \
  X(Same, "equal", 2, 0)               \
  X(SumFits, "sum_fits", 2, 0)         \
  X(ProductFits, "product_fits", 2, 0) \
  X(InRange, "in_range", 2, 0)

// Load takes an index for each axis of its buffer. Stride is the run-time stride of an axis of a
// buffer that is not dense.
#define TILESTITCH_LEAF_OPS(X) \
  X(Const, "const", 0, 0)      \
  X(Var, "var", 0, 0)          \
  X(Stride, "stride", 0, 0)    \
  X(Load, "load", 0, 1)

#define TILESTITCH_OPS(X) TILESTITCH_LEAF_OPS(X) TILESTITCH_INDEX_OPS(X) TILESTITCH_ELEMENT_OPS(X)

enum class Op : std::uint8_t {
#define TILESTITCH_OP(enumerator, name, operands, cost) enumerator,
  TILESTITCH_OPS(TILESTITCH_OP)
#undef TILESTITCH_OP
};

struct OpInfo {
  std::string_view name;
  int operands;  ///< Zero where the number varies.
  int cost;
};

inline constexpr OpInfo kOps[] = {
#define TILESTITCH_OP(enumerator, name, operands, cost) {name, operands, cost},
    TILESTITCH_OPS(TILESTITCH_OP)
#undef TILESTITCH_OP
};

constexpr const OpInfo& info(Op op) { return kOps[static_cast<int>(op)]; }
constexpr bool is_index_op(Op op) { return op >= Op::Sum && op <= Op::InRange; }
constexpr bool is_element_op(Op op) { return op >= Op::Cast; }
constexpr bool is_comparison(Op op) { return op >= Op::Equal; }

/// The value of an element operation, or of an index operation other than Sum.
Scalar evaluate(Op op, DType result, std::span<const Scalar> operands);

/// The value that a reduction by Add, Multiply, Maximum or Minimum starts from.
Scalar identity_of(Op combine, DType dtype);

}  // namespace tilestitch::ir
