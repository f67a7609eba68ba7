// Arithmetic on Python's ints, and on NumPy scalars that may stand for Python numbers.
#pragma once

#include <optional>
#include <vector>

#include "builder/state.h"
#include "tilestitch/ops.h"

namespace tilestitch::builder {

/// When the Int64 result of a ufunc is the true one. A unary one ignores `b`.
Expr result_fits(Ufunc ufunc, Expr a, Expr b);

/// The operands of Python's operator on ints, without the doubts that its result can inherit.
std::vector<Value> without_passing_doubts(Ufunc ufunc, std::vector<Value> operands);
/// The doubts of that result: those that it inherits, and its own.
Doubts doubts_of_result(State& state, Ufunc ufunc, const std::vector<Value>& operands);

/// An index without the doubts that its bounds check settles: a sum that a small step has wrapped
/// is far out of range.
Value for_bounds_check(const Value& index);

/// A scalar as a NumPy scalar of `dtype`, wrapped or rounded, and without its doubts.
Value wrapped_as(const Value& scalar, DType dtype);
/// `scalar`, whose use is an OverflowError if `is_python` and `dtype` cannot hold `number`.
Value standing_for(const Value& scalar, const Value& is_python, const Value& number, DType dtype);

}  // namespace tilestitch::builder
