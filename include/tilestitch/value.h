// The values of a program that is being built.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tilestitch/array.h"

namespace tilestitch {

namespace builder {
class State;
struct ValueData;
}  // namespace builder

class Value;
struct Slice;
struct NewAxis {};
struct Ellipsis {};

/// One item of a subscript. A `Value` is an integer, an integer array or a boolean mask.
using Index = std::variant<Value, Slice, NewAxis, Ellipsis>;

/// The length of each axis: integer scalars, known now or only at run time.
using Shape = std::vector<Value>;

/// A cheap handle to an array or a scalar. Copying one copies no elements, as in Python.
class Value {
 public:
  enum class Kind : std::uint8_t {
    Array,   ///< A view of some memory; its rank may be 0.
    Scalar,  ///< A NumPy scalar.
    Weak,    ///< A Python bool, int or float, which adapts to the dtype of the other operand.
  };

  /// C++ literals are weak scalars.
  template <std::integral T>
  Value(T number)
      : Value(Scalar::of_integer(static_cast<std::int64_t>(number),
                                 std::same_as<T, bool> ? DType::Bool : DType::Int64),
              Kind::Weak) {}
  template <std::floating_point T>
  Value(T number) : Value(Scalar::of_real(number), Kind::Weak) {}
  explicit Value(Scalar number, Kind kind = Kind::Scalar);
  explicit Value(std::shared_ptr<const builder::ValueData> data) : data_(std::move(data)) {}

  Kind kind() const;
  bool is_array() const { return kind() == Kind::Array; }
  /// Bool, Int64 or Float64 for a weak scalar.
  DType dtype() const;
  int ndim() const;
  Shape shape() const;
  /// The length of one axis; a negative axis counts from the end.
  Value shape(int axis) const;
  Value size() const;
  /// The number, if this is a scalar that is known while building.
  std::optional<Scalar> constant() const;

  /// What error messages call it; empty if it has no name.
  const std::string& name() const;
  /// The same value under another name.
  Value named(std::string name) const;

  /// NumPy's `x[items...]`.
  template <class... Items>
  Value operator()(const Items&... items) const;

  const builder::ValueData& data() const { return *data_; }

 private:
  std::shared_ptr<const builder::ValueData> data_;
};

/// Python's `start:stop:step`.
struct Slice {
  std::optional<Value> start = std::nullopt;
  std::optional<Value> stop = std::nullopt;
  std::optional<Value> step = std::nullopt;
};

/// The program that new values belong to. A `Builder` is one.
class Context {
 public:
  explicit Context(std::shared_ptr<builder::State> state) : state_(std::move(state)) {}

  /// Makes a literal part of this program. An operation needs at least one operand that is.
  Value adopt(const Value& value) const;

  builder::State& state() const { return *state_; }

 private:
  std::shared_ptr<builder::State> state_;
};

/// NumPy's `x[items]`: a view, or a copy where an item is an array, or one element.
Value subscript(const Value& x, const std::vector<Index>& items);

template <class... Items>
Value Value::operator()(const Items&... items) const {
  return subscript(*this, {Index(items)...});
}

}  // namespace tilestitch
