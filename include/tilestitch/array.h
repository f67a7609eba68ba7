// The values that a program takes and returns.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <variant>

#include "tilestitch/dtype.h"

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

  static Scalar of_integer(std::int64_t value, DType dtype = DType::Int64) {
    Scalar scalar;
    scalar.dtype = dtype;
    scalar.integer = value;
    return scalar;
  }
  static Scalar of_real(double value, DType dtype = DType::Float64) {
    Scalar scalar;
    scalar.dtype = dtype;
    scalar.real = value;
    return scalar;
  }
};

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
