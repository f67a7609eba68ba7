// Element types.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace tilestitch {

enum class DType : std::uint8_t {
  Bool,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Float16,
  BFloat16,
  Float32,
  Float64,
  Complex64,
  Complex128,
};

inline constexpr int kDTypeCount = static_cast<int>(DType::Complex128) + 1;

/// The size of one element, in bytes.
constexpr int size_of(DType dtype) {
  constexpr std::array kSizes{1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16};
  return kSizes[static_cast<int>(dtype)];
}

/// NumPy's name, such as "float32".
constexpr std::string_view name_of(DType dtype) {
  constexpr std::array kNames{"bool",     "int8",    "int16",   "int32",     "int64",
                              "uint8",    "uint16",  "uint32",  "uint64",    "float16",
                              "bfloat16", "float32", "float64", "complex64", "complex128"};
  return kNames[static_cast<int>(dtype)];
}

constexpr bool is_signed(DType dtype) { return dtype >= DType::Int8 && dtype <= DType::Int64; }
constexpr bool is_unsigned(DType dtype) { return dtype >= DType::UInt8 && dtype <= DType::UInt64; }
constexpr bool is_integer(DType dtype) { return is_signed(dtype) || is_unsigned(dtype); }
constexpr bool is_complex(DType dtype) { return dtype >= DType::Complex64; }
/// A complex dtype is not one.
constexpr bool is_float(DType dtype) { return dtype >= DType::Float16 && !is_complex(dtype); }
constexpr bool is_inexact(DType dtype) { return dtype >= DType::Float16; }
constexpr bool is_half(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }

/// The dtype of `x.real`.
constexpr DType part_of(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::Complex64 ? DType::Float32 : DType::Float64;
}

}  // namespace tilestitch
