// What the Python front end needs of the builder beyond the public API. It may change at any time.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tilestitch/value.h"

namespace tilestitch::builder {

/// A scalar as a NumPy scalar of `dtype`, wrapped or rounded, and without its doubts.
Value wrapped_as(const Value& scalar, DType dtype);
/// `scalar`, whose use is an OverflowError if `is_python` and `dtype` cannot hold `number`.
Value standing_for(const Value& scalar, const Value& is_python, const Value& number, DType dtype);

/// Notes that NumPy would lay a new array out as it does the result of a ufunc of these operands.
Value ordered_like(const Value& result, const std::vector<Value>& operands);

/// A new array of rank 0 that stands for a scalar which may, in NumPy, be one of these arrays. The
/// program is refused if reads and writes of it could tell. It must take no part in any result.
Value watcher_of(const std::vector<Value>& arrays, const std::string& what);
/// Refuses the program if it may write the memory of the array from here on.
void forbid_changes(const Value& array, const std::string& what);
/// The read-only view of `x[i, i]`, with that axis last.
Value diagonal(const Value& x);
/// The read-only view of each run of `length` elements along `axis`, as a new last axis.
Value sliding_windows(const Value& x, int axis, const Value& length);

/// `x @ w.mT`, where `w` is `count` rows from `first` of packed matrices of `terms` columns.
/// `ir/panels.h` has the layout.
Value packed_matmul(const Value& x, const Value& panels, const std::optional<Value>& scales,
                    std::int64_t first, std::int64_t count, std::int64_t terms);

/// Calls the C function at an address. An array stands for the address of its first element, and
/// `written` says of each argument whether the function may write it. Calls that are `in_turn` keep
/// their order among each other. Such a call of scalars alone may be part of any kernel.
std::optional<Value> call_c(const std::string& name, const Value& address,
                            const std::vector<Value>& arguments, const std::vector<bool>& written,
                            std::optional<DType> returns, bool in_turn);
/// False for a scalar, and for a view such as a broadcast.
bool is_writable(const Value& x);
/// Says which errors an enclosing `try` handles. At run time they become RuntimeErrors.
void set_handled(const Context& context, std::vector<ErrorKind> kinds);
/// It grows with each store into an array, and each native call.
std::int64_t count_of_stores(const Context& context);
/// The read-only view with these strides, in bytes, from the start of a contiguous array.
Value strided_view(const Value& x, const Shape& shape, const std::vector<Value>& strides);
/// `x.strides`, in bytes.
std::vector<Value> strides_of(const Value& x);
/// The same, were it laid out as in NumPy, which may give a result another order than C's.
std::vector<Value> strides_in_numpy(const Value& x);

using ValuesFunction = std::function<std::vector<Value>(std::vector<Value>)>;
using RuleFunction =
    std::function<std::vector<Value>(std::vector<Value>, std::vector<Value>, std::vector<Value>)>;
/// The results of `f`, and the gradients of the first of them, which is a scalar.
std::pair<std::vector<Value>, std::vector<Value>> differentiate(
    const Context& context, const ValuesFunction& f, const std::vector<Value>& arguments);
/// The sum of the products of each result with its cotangent, which must have its shape.
Value weighted_sum(const Context& context, const std::vector<Value>& results,
                   const std::vector<Value>& cotangents);
/// `stop_gradient` and `custom_gradient`.
Value stopped(const Value& x);
std::vector<Value> with_rule(const Context& context, const ValuesFunction& f,
                             const RuleFunction& rule, const std::vector<Value>& arguments);

/// Whether what is now built from `x` may be differentiated.
bool is_differentiated(const Value& x);
/// `x`, for a formula whose derivative would be wrong at some points. A gradient that needs it is
/// refused, as that of `what`.
Value without_gradient(const Value& x, const std::string& what);

/// A new array or a scalar with these parts.
Value complex_from(const Value& re, const Value& im);

/// Whether they are one number, or one view of one buffer.
bool identical(const Value& a, const Value& b);
/// Whether a scalar would be a constant if the lengths of the arguments were.
bool is_of_lengths(const Value& value);

}  // namespace tilestitch::builder
