// What composite functions are written with, beyond the public operations.
#pragma once

#include <functional>
#include <limits>
#include <string>

#include "builder/blocks.h"
#include "builder/complex.h"
#include "builder/front_end.h"
#include "composite/table.h"
#include "tilestitch/flow.h"
#include "tilestitch/ops.h"

namespace tilestitch::composite {

using builder::by_parts;
using builder::complex_for;
using builder::complex_of;
using builder::conjugate;
using builder::context_of;
using builder::for_each;
using builder::is_complex;
using builder::Parts;
using builder::parts_of;
using builder::when;
using builder::while_holds;

using Values = std::vector<Value>;
using Maybe = std::optional<Value>;
using MaybeAxis = std::optional<int>;
using MaybeDType = std::optional<DType>;

inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline const Slice kAll;

/// Another composite function, whose result is one value.
Value use(const std::string& name, const Object::Sequence& arguments,
          const Keywords& keywords = {});

[[noreturn]] void fail(const Value& x, ErrorKind kind, const std::string& message);
/// Raises unless the condition holds everywhere: now if it cannot, and otherwise at run time.
void require(const Value& condition, const Text& message, ErrorKind kind = ErrorKind::Value);
/// Refuses a setting that is not one of those supported.
void expect(const Value& x, const std::string& what, const std::string& given,
            std::initializer_list<std::string_view> supported);

/// `operator.index`: a Python int, whose arithmetic does not wrap.
Value integer(const Value& x);
/// Python's `//`.
Value quotient(const Value& a, const Value& b);
Value product_of(const Value& x, const Shape& lengths);
/// `np.arange(count)`.
Value indices_to(const Value& count);

/// `np.asarray`.
Value array_of(const Value& x);
/// A NumPy scalar in place of an array of rank 0.
Value scalar_of(const Value& x);
/// `x.flatten()`.
Value flat(const Value& x);
/// With new leading axes, up to that rank.
Value with_rank(const Value& x, int rank);
/// Integers become float64.
Value as_real(const Value& x);
/// The float that a ufunc computes it in.
Value as_inexact(const Value& x);
/// A copy in float64, or in complex128.
Value as_double(const Value& x);
Value real_part(const Value& x);
/// `abs(x) ** 2`.
Value squared_size(const Value& x);
/// A NumPy scalar with the dtype of `x`.
Value number_like(const Value& x, double number);

/// Counts a negative axis from the end.
int axis_in(const Value& x, int axis);
/// `x`, indexed on one axis.
Value along(const Value& x, int axis, const Index& item);
/// A vector, with new axes so that it runs along `axis` of `rank`.
Value on_axis(const Value& vector, int axis, int rank);
/// The views of them all at their common shape.
Values broadcast_together(const Values& arrays);

/// An array whose axes to reduce have become one, which is the last.
struct Reducing {
  Reducing(const Value& x, const Axes& axes);
  /// The result with those axes put back, if `keepdims`. It may have `extra` more at its start.
  Value finish(const Value& result, bool keepdims, int extra = 0) const;

  std::vector<int> reduced;
  Value rows;
};

}  // namespace tilestitch::composite
