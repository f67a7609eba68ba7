#include "codegen/text.h"

#include <array>
#include <charconv>
#include <cmath>
#include <limits>

namespace tilestitch::codegen {
namespace {

std::string real_literal(double value, bool single) {
  const char* sign = std::signbit(value) ? "-" : "";
  const char* suffix = single ? "f" : "";
  if (!std::isfinite(value)) {
    return cat(sign, single ? "f32(" : "f64(", std::isnan(value) ? "not_a_number" : "infinity",
               "())");
  }
  std::array<char, 32> digits{};
  const auto end =
      std::to_chars(digits.begin(), digits.end(), std::abs(value), std::chars_format::hex);
  return cat(sign, "0x", std::string(digits.begin(), end.ptr), suffix);
}

}  // namespace

std::string join(const std::vector<std::string>& items, std::string_view separator) {
  std::string text;
  for (const std::string& item : items) {
    if (&item != items.data()) text += separator;
    text += item;
  }
  return text;
}

std::string_view storage_type(DType dtype) {
  constexpr std::array kNames{"Bool8", "i8",  "i16", "i32",  "i64", "u8", "u16",
                              "u32",   "u64", "F16", "BF16", "f32", "f64"};
  return kNames[static_cast<int>(dtype)];
}

std::string_view register_type(DType dtype) {
  if (dtype == DType::Bool) return "bool";
  return storage_type(is_half(dtype) ? DType::Float32 : dtype);
}

std::string literal(const Scalar& value) {
  if (value.dtype == DType::Bool) return value.integer != 0 ? "true" : "false";
  if (is_float(value.dtype)) return real_literal(value.real, value.dtype != DType::Float64);
  if (value.integer == std::numeric_limits<std::int64_t>::min()) {
    return cat(register_type(value.dtype), "(u64(1) << 63)");
  }
  return cat(register_type(value.dtype), "(", value.integer, ")");
}

std::string to_word(const std::string& value, DType dtype) {
  return is_float(dtype)         ? cat("{.real = ", value, "}")
         : dtype == DType::Int64 ? cat("{", value, "}")
                                 : cat("{i64(", value, ")}");
}

std::string from_word(const std::string& word, DType dtype) {
  return cat(register_type(dtype), "(", word, is_float(dtype) ? ".real)" : ".integer)");
}

}  // namespace tilestitch::codegen
