// The values that a program takes and returns.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>

#include "tilestitch/dtype.h"
#include "tilestitch/errors.h"

namespace tilestitch {

inline constexpr int kMaxRank = 16;

/// A number. Floats of every width are held exactly in `real`; integers and booleans are held in
/// `integer`, a uint64 as its bit pattern.
struct Scalar {
  DType dtype = DType::Int64;
  union {
    std::int64_t integer = 0;
    double real;
  };
  double imag = 0;  ///< Of a complex number.

  /// These convert the number to the dtype, and round it to a float's precision. An integer dtype
  /// must hold it exactly, or they throw; a uint64 may also be given as its bit pattern.
  static Scalar of_integer(std::int64_t value, DType dtype = DType::Int64);
  static Scalar of_real(double value, DType dtype = DType::Float64);
  static Scalar of_complex(double real, double imag, DType dtype = DType::Complex128) {
    Scalar number = of_real(real, dtype);
    if (imag != 0 && !is_complex(dtype)) refuse(ErrorKind::Type, imag, dtype);
    if (is_complex(dtype)) number.imag = rounded(imag, dtype);
    return number;
  }

  // These keep C++ from changing the number on its way in.
  static Scalar of_integer(std::unsigned_integral auto value, DType dtype = DType::Int64) {
    const auto bits = static_cast<std::int64_t>(value);
    if (bits >= 0 || dtype == DType::UInt64) return of_integer(bits, dtype);
    if (is_integer(dtype)) refuse(ErrorKind::Overflow, value, dtype);
    return of_real(static_cast<double>(value), dtype);
  }
  static Scalar of_integer(std::floating_point auto value, DType dtype = DType::Int64) {
    return of_real(value, dtype);
  }
  static Scalar of_real(std::integral auto value, DType dtype = DType::Float64) {
    return of_integer(value, dtype);
  }

 private:
  static double rounded(double value, DType dtype);
  [[noreturn]] static void refuse(ErrorKind kind, auto value, DType dtype) {
    throw Error(kind, "a scalar of " + std::string(name_of(dtype)) + " cannot hold " +
                          std::to_string(value));
  }
};

inline Scalar Scalar::of_integer(std::int64_t value, DType dtype) {
  if (is_inexact(dtype)) return {dtype, {.real = rounded(static_cast<double>(value), dtype)}};
  if (dtype == DType::Bool) return {dtype, {value != 0 ? 1 : 0}};
  if (size_of(dtype) < 8) {
    const std::int64_t count = std::int64_t{1} << 8 * size_of(dtype);
    const std::int64_t lowest = is_signed(dtype) ? -count / 2 : 0;
    if (value < lowest || value >= lowest + count) refuse(ErrorKind::Overflow, value, dtype);
  }
  return {dtype, {value}};
}

inline Scalar Scalar::of_real(double value, DType dtype) {
  if (is_inexact(dtype)) return {dtype, {.real = rounded(value, dtype)}};
  if (dtype == DType::Bool) return {dtype, {value != 0 ? 1 : 0}};
  if (value != std::trunc(value)) refuse(ErrorKind::Value, value, dtype);
  const double lowest = is_signed(dtype) ? -0x1p63 : 0;
  if (value < lowest || value >= lowest + 0x1p64) refuse(ErrorKind::Overflow, value, dtype);
  if (value < 0) return of_integer(static_cast<std::int64_t>(value), dtype);
  return of_integer(static_cast<std::uint64_t>(value), dtype);
}

inline double Scalar::rounded(double value, DType dtype) {
  dtype = part_of(dtype);
  if (dtype == DType::Float64 || std::isnan(value)) return value;
  // NumPy rounds a double to float16 once, but ml_dtypes rounds it to float32 first.
  const bool is_float16 = dtype == DType::Float16;
  if (!is_float16) value = static_cast<float>(value);
  if (dtype == DType::Float32 || std::isinf(value) || value == 0) return value;
  const int fraction_bits = is_float16 ? 10 : 7;
  const int least_exponent = is_float16 ? -14 : -126;
  const double greatest = is_float16 ? 0x1.ffcp15 : 0x1.fep127;
  const double step = std::ldexp(1.0, std::max(std::ilogb(value), least_exponent) - fraction_bits);
  value = std::rint(value / step) * step;
  return std::abs(value) > greatest ? std::copysign(HUGE_VAL, value) : value;
}

/// Strided memory that someone else owns. Strides count elements, and may have either sign.
struct ArrayRef {
  void* data = nullptr;
  DType dtype = DType::Float32;
  bool writable = true;
  int rank = 0;
  std::array<std::int64_t, kMaxRank> shape{};
  std::array<std::int64_t, kMaxRank> strides{};
  std::optional<int> gpu = std::nullopt;  ///< The CUDA device that holds it, if the host does not.

  /// Describes C-ordered memory.
  static ArrayRef dense(void* data, DType dtype, std::span<const std::int64_t> shape);
};

/// An array that a program returned: new memory, or a view of one of its arguments.
struct Array : ArrayRef {
  std::shared_ptr<void> owner;  ///< Keeps new memory alive.
  std::optional<int> argument;  ///< Which array argument it is a view of.
};

using Result = std::variant<Array, Scalar>;

/// The arguments of one call. Arrays and scalars are each in the order of their declaration.
struct Arguments {
  std::span<const ArrayRef> arrays = {};
  std::span<const Scalar> scalars = {};
};

}  // namespace tilestitch
