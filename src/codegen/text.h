// Spelling C++. No text of the user's ever reaches generated code.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "tilestitch/array.h"

namespace tilestitch::codegen {

/// Joins strings and integers.
template <class... Parts>
std::string cat(const Parts&... parts) {
  std::string text;
  const auto append = [&]<class Part>(const Part& part) {
    if constexpr (std::is_integral_v<Part>) {
      text += std::to_string(part);
    } else {
      text += part;
    }
  };
  (append(parts), ...);
  return text;
}

std::string join(const std::vector<std::string>& items, std::string_view separator = ", ");

/// The type of an element in memory, and of its value in a register.
std::string_view storage_type(DType dtype);
std::string_view register_type(DType dtype);

/// An expression of the register type, with exactly this value.
std::string literal(const Scalar& value);

/// Converts between a value and an `abi::Word`.
std::string to_word(const std::string& value, DType dtype);
std::string from_word(const std::string& word, DType dtype);

}  // namespace tilestitch::codegen
