// The values of a program that is being built.
#pragma once

#include <complex>
#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "tilestitch/array.h"
#include "tilestitch/errors.h"
#include "tilestitch/source_line.h"

namespace tilestitch {

namespace builder {
class State;
class Watch;
struct ValueData;
}  // namespace builder

using builder::At;

class Value;
struct Slice;
struct NewAxis {};
struct Ellipsis {};

/// One item of a subscript. A `Value` is an integer, an integer array or a boolean mask.
using Index = std::variant<Value, Slice, NewAxis, Ellipsis>;

/// The length of each axis: integer scalars, known now or only at run time.
using Shape = std::vector<Value>;

// clang-format off
#define TILESTITCH_IN_PLACE_OPERATORS(X)                                                      \
  X(+=, Add) X(-=, Subtract) X(*=, Multiply) X(/=, Divide) X(%=, Remainder) X(&=, BitwiseAnd) \
  X(|=, BitwiseOr) X(^=, BitwiseXor) X(<<=, LeftShift) X(>>=, RightShift)
// clang-format on

/// A cheap handle to an array or a scalar. Copying one copies no elements, as in Python.
class Value {
 public:
  enum class Kind : std::uint8_t {
    Array,   ///< A view of some memory; its rank may be 0.
    Scalar,  ///< A NumPy scalar.
    Weak,    ///< A Python number, which adapts to the dtype of the other operand.
  };

  /// C++ literals are weak scalars.
  template <std::integral T>
  Value(T number) : Value(Scalar::of_integer(number, literal_dtype(number)), Kind::Weak) {}
  template <std::floating_point T>
  Value(T number) : Value(Scalar::of_real(number), Kind::Weak) {}
  template <std::floating_point T>
  Value(std::complex<T> number)
      : Value(Scalar::of_complex(number.real(), number.imag()), Kind::Weak) {}
  explicit Value(Scalar number, Kind kind = Kind::Scalar);
  explicit Value(std::shared_ptr<const builder::ValueData> data);

  // A `Builder` watches these, to find the variables that a body changes without carrying them.
  Value(const Value& other) noexcept;
  ~Value();
  /// Makes the variable name another value, as in Python. It stores no elements.
  Value& operator=(const Value& other) &;
  /// For `x(0) = 9`, write `assign(x, {0}, 9)`.
  Value& operator=(const Value& other) && = delete;

  // As in Python, `x += y` writes an array in place, and makes a scalar's variable name the sum.
  // `x(i) += y` throws where the subscript gives a copy: an element, or what an array selects.
#define TILESTITCH_OPERATOR(symbol, enumerator)                      \
  Value& operator symbol(const builder::Located<Value>& other)&;     \
  void operator symbol(const builder::Located<Value>& other) const&; \
  void operator symbol(const builder::Located<Value>& other) const&&;
  TILESTITCH_IN_PLACE_OPERATORS(TILESTITCH_OPERATOR)
#undef TILESTITCH_OPERATOR

  Kind kind() const;
  bool is_array() const { return kind() == Kind::Array; }
  /// Bool, Int64, Float64 or Complex128 for a weak scalar.
  DType dtype() const;
  int ndim() const;
  Shape shape() const;
  /// The length of one axis; a negative axis counts from the end.
  Value shape(int axis, builder::SourceLine line = builder::Here::current()) const;
  Value size() const;
  /// The number, if this is a scalar that is known while building.
  std::optional<Scalar> constant() const;

  /// What error messages call it; empty if it has no name.
  const std::string& name() const;
  /// The same value under another name.
  Value named(std::string name) const;

  /// NumPy's `x[items...]`.
  template <class... Items>
  Value operator()(const builder::Located<Index>& first, const Items&... rest) const;
  Value operator()(builder::SourceLine line = builder::Here::current()) const;

  const builder::ValueData& data() const { return *data_; }

 private:
  template <std::integral T>
  static DType literal_dtype(T number) {
    if (std::same_as<T, bool>) return DType::Bool;
    const bool needs_last_bit = std::is_unsigned_v<T> && static_cast<std::int64_t>(number) < 0;
    return needs_last_bit ? DType::UInt64 : DType::Int64;
  }
  Value subscript_at(builder::SourceLine line, const std::vector<Index>& items) const;

  friend class builder::Watch;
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
Value subscript(At<Value> x, const std::vector<Index>& items);

template <class... Items>
Value Value::operator()(const builder::Located<Index>& first, const Items&... rest) const {
  return subscript_at(first.line, {first.value, Index(rest)...});
}

}  // namespace tilestitch
