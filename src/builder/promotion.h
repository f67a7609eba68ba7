// NumPy's rules for dtypes.
#pragma once

#include <string>

#include "builder/elements.h"

namespace tilestitch::builder {

inline bool is_weak(const Value& value) { return value.kind() == Value::Kind::Weak; }

DType promote(DType a, DType b);
/// The smallest float dtype that holds every value of `dtype`, or float64.
DType float_for(DType dtype);
DType unsigned_of_size(int bytes);
/// What arithmetic on `dtype` is carried out in: the IR has none for bools and halves.
DType arithmetic_dtype(DType dtype);

/// `x` itself if it has the dtype, else a cast copy.
Value in_dtype(const Value& x, DType dtype);

/// Raises a TypeError unless the cast keeps or widens the kind, as `casting="same_kind"` does.
void require_same_kind(const State& state, DType from, DType to, const std::string& what);
/// Whether an Int64 or UInt64 is a value of an integer dtype, or of Bool.
Expr integer_fits(Expr value, DType dtype);
/// Checks that a Python number can become a `dtype`; other values are cast without a check.
void check_fits(State& state, const Value& value, DType dtype);

}  // namespace tilestitch::builder
