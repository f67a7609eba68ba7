// What a compiled program assumes of its arguments, and what it returns.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tilestitch/dtype.h"
#include "tilestitch/exchange.h"

namespace tilestitch {

/// What is known of an array's strides at compile time. Axes of length 0 or 1 match any layout.
struct Layout {
  bool dense = true;                            ///< C order with no gaps.
  std::optional<int> unit_axis = std::nullopt;  ///< If not dense: an axis whose stride is 1.
  bool streamed = false;                        ///< Has no effect.

  bool operator==(const Layout&) const = default;
};

/// The length of an argument's axis: a constant, or `kDynamic`.
using Dim = std::optional<std::int64_t>;
inline constexpr Dim kDynamic = std::nullopt;

struct ArrayParameter {
  std::string name;
  DType dtype = DType::Float32;
  std::vector<Dim> shape;
  Layout layout;
  bool written = false;         ///< Some path through the program writes it.
  std::string written_at = {};  ///< The place of the first such write, for errors.
  std::string packing = {};     ///< The name of its layout, if it holds packed weights.
};

struct ScalarParameter {
  std::string name;
  DType dtype = DType::Int64;
};

struct ResultType {
  DType dtype = DType::Float32;
  std::optional<int> rank;  ///< Absent for a scalar.
};

struct Signature {
  std::vector<ArrayParameter> arrays;
  std::vector<ScalarParameter> scalars;
  std::vector<ResultType> results;
  std::vector<dist::Site> sites = {};  ///< Where it communicates with other ranks.
};

}  // namespace tilestitch
