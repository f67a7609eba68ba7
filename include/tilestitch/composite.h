// The functions of NumPy and of scipy.special that are made of other operations. They are called by
// name, and take the parameters that they have in Python.
#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "tilestitch/value.h"

namespace tilestitch {

/// An argument or a result: Python's `None`, a value, a string, a dtype, or a sequence of these.
struct Object {
  using Sequence = std::vector<Object>;

  Object() = default;
  template <std::convertible_to<Value> From>
  Object(const From& value) : held(Value(value)) {}
  Object(const char* text) : held(std::string(text)) {}
  Object(std::string text) : held(std::move(text)) {}
  Object(DType dtype) : held(dtype) {}
  Object(Sequence items) : held(std::move(items)) {}

  /// These throw `ErrorKind::Type` if it is something else.
  const Value& value() const;
  const Sequence& items() const;

  std::variant<std::monostate, Value, std::string, DType, Sequence> held;
};

using Keywords = std::vector<std::pair<std::string, Object>>;

/// `call_named(b, "np.percentile", {x, 95}, {{"axis", 0}})`.
Object call_named(const Context& context, std::string_view name, const Object::Sequence& positional,
                  const Keywords& keywords = {},
                  builder::SourceLine line = builder::Here::current());

}  // namespace tilestitch
