// The pieces that every array operation is made of: naming elements, and computing new arrays.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "builder/state.h"

namespace tilestitch::builder {

using Extents = std::vector<Expr>;
/// An index for each axis.
using Position = std::vector<Expr>;
using Formula = std::function<Expr(const Position&)>;

std::vector<ir::Axis> axes_over(const Extents& extents);
Position position_of(const std::vector<ir::Axis>& axes);
/// The position of element number `flat`, in row-major order.
Position unravel(Expr flat, const Extents& extents);
/// A constant of any dtype.
Expr number(ir::Pool& pool, double value, DType dtype);
/// Lengths that the user gave. A negative one is a ValueError.
Extents checked_extents(State& state, const Shape& shape);

/// The same for the shape of an array, whose size must not be absurd either.
Extents checked_shape(State& state, const Shape& shape);
/// Raises a ValueError at run time unless `fits`, which says that a size has not overflowed.
void check_size(State& state, Expr fits);

/// Counts a negative axis from the end. One that does not exist is a ValueError.
int normal_axis(const State& state, int axis, int rank);
/// For each axis, whether it is listed; all are if there is no list.
std::vector<bool> listed_axes(const State& state, const std::optional<std::vector<int>>& axes,
                              int rank);

std::string name_or(const Value& value, const std::string& fallback);
Message shape_text(const Extents& extents);

Value make_view(State& state, View view, DType dtype, std::string name);
/// Another view of the memory of `x`; `source` takes its positions to those of `x`.
Value remap(const Value& x, const Extents& extents, std::vector<Expr> strides,
            const std::function<Position(const Position&)>& source);
/// The view whose axis `i` is axis `order[i]` of `x`, or a new one of length 1 where that is
/// absent. Axes that are left out are read at 0.
Value rearrange(const Value& x, const std::vector<std::optional<int>>& order);
/// The element of the buffer of an array, in the buffer's dtype.
Expr load_of(const Value& array, const Position& position);
/// The element of an array, in the array's dtype.
Expr element(const Value& array, const Position& position);
/// A box of its buffer that covers an array.
std::vector<ir::Interval> box_of(const Value& array);
/// The same bits as another dtype of the same size.
Expr reinterpret(Expr e, DType dtype);

/// One with undefined contents, of any dtype.
Value new_array(State& state, DType dtype, Extents extents);
/// A new array with `formula` at each position.
Value tabulate(State& state, const Extents& extents, const Formula& formula);
/// The same, but a scalar if there are no axes.
Value tabulate_or_scalar(State& state, const Extents& extents, const Formula& formula);
/// The element of an array of rank 0; any other value as it is.
Value scalar_if_possible(const Value& value);
/// An array as it is, and a scalar in a new array of rank 0.
Value as_array(State& state, const Value& value);
/// Stores `formula` at each position of `target`, whose memory it must not read.
void fill(const Value& target, const Formula& formula);
/// A copy of an array where NumPy may give a view. `what` names the operation.
Value assumed_copy(const Value& array, const std::string& what);
/// A new array of rank 0 that stands for a scalar which may, in NumPy, be one of these arrays. The
/// program is refused if reads and writes of it could tell. It must take no part in any result.
Value watcher_of(const std::vector<Value>& arrays, const std::string& what);
/// The read-only view of `x[i, i]`, with that axis last.
Value diagonal(const Value& x);

/// Combines `formula` over the axes that are marked in `reduced`, into a new array.
Value reduce_over(State& state, ir::Op combine, const Extents& extents,
                  const std::vector<bool>& reduced, bool keepdims, const Formula& formula);
/// A Scan, Sort or ArgSort of `formula` along one axis, into a new array.
Value compute_along(State& state, ir::Compute::Kind kind, const Extents& extents, int axis,
                    const Formula& formula, ir::Op combine = ir::Op::Add);

/// The array and the axis that an operation along an optional axis works on: without an axis, the
/// elements in row-major order. The array is only for reading.
struct Along {
  Value array;
  int axis;
};
Along along(State& state, const Value& x, std::optional<int> axis);

}  // namespace tilestitch::builder
