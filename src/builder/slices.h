// What a slice or an index selects of an axis.
#pragma once

#include "builder/elements.h"

namespace tilestitch::builder {

/// The elements `start + i * step` for each `i` below `length`.
struct Run {
  Expr start, step, length;
};

/// Applies Python's rules: negative bounds count from the end, and bounds clamp.
Run resolve_slice(State& state, const Slice& slice, Expr size);
/// `distance / step` rounded up, for a positive step that may be as large as `sys.maxsize`.
Expr steps_within(Expr distance, Expr step);
/// How many values `range(start, stop, step)` has, for a step that is not zero.
Expr range_length(Expr start, Expr stop, Expr step);
/// Raises an OverflowError at run time if that cannot be worked out in 64 bits.
void check_range_length(State& state, Expr start, Expr stop, Expr step);

/// An index with a negative value counted from the end.
Expr wrap_index(Expr index, Expr size);
/// The nearest index in range, so that a gather cannot fault even before its check has run.
Expr clamp_index(Expr index, Expr size);
/// "axis 0 of x with size 5".
Message axis_text(const std::string& name, int axis, Expr size);
/// Checks an index, or each element of an index array, against the axis that `where` describes.
void check_indices(State& state, const Value& indices, Expr size, const Message& where);

/// The view of `x` that has only `run` of one axis.
Value narrow(const Value& x, int axis, const Run& run);

}  // namespace tilestitch::builder
