// Complex values, which the IR does not have. An array is a view of the real parts in a buffer
// whose last axis holds the two parts, so that views of it are made like any others. A scalar is
// two expressions. Every other operation is made here of operations on the parts.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "builder/ufuncs.h"

namespace tilestitch::builder {

struct Parts {
  Value re, im;
};

bool is_complex(const Value& x);
/// The least complex dtype that holds `dtype`.
DType complex_for(DType dtype);

/// Views of a complex array, or scalars of its kind. A real value is its own real part, and its
/// imaginary part is a scalar zero.
Parts parts_of(const Value& x);
/// A new array of the parts' common shape, or a scalar if neither is an array. It is weak if both
/// are.
Value complex_of(const Parts& parts);
/// The same at a shape that both broadcast to.
Value complex_of(const Parts& parts, const Extents& extents, DType dtype);
/// Applies a linear operation.
Value by_parts(const Value& x, const std::function<Value(const Value&)>& operation);
/// A real value as it is.
Value conjugate(const Value& x);

/// The real view of a complex array with a last axis of 2; anything else as it is.
Value as_pairs(const Value& x);
/// The inverse, for the whole of a buffer.
Value from_pairs(const Value& pairs);
/// Throws a TypeError for a complex value.
void require_real(const Value& x);

// In complex_math.cpp.

/// A ufunc, at the shape that the operands broadcast to. `dtype` is complex.
Value complex_ufunc(State& state, Ufunc ufunc, const std::vector<Value>& operands,
                    const Extents& extents, DType dtype);

// In fourier.cpp.

enum class Transform : std::uint8_t { Forward, Inverse, ToReal };

/// `scale` times the first `count` terms of the transform of length `n` along an axis. `x` is cut
/// or padded with zeros to fit. It is of float32 or float64, or complex.
Value fourier(const Value& x, int axis, Transform form, const Value& n, const Value& count,
              const Value& scale);

// In complex_reductions.cpp.

Value complex_reduce(Reduction reduction, const Value& x, const ReduceOptions& options);
/// `ufunc.accumulate`.
Value complex_running(Ufunc ufunc, const Value& x, int axis);
/// What `sort` orders by, the most significant first. For a real value, itself.
std::vector<Value> sort_keys(const Value& x);

using tilestitch::is_complex;

}  // namespace tilestitch::builder
