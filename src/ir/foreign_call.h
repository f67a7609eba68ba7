// Calls a C function whose signature is known only now, for the interpreter.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "tilestitch/array.h"

namespace tilestitch::ir {

/// The most arguments of each class that a native function may take.
inline constexpr int kMostIntegerArguments = 64;
inline constexpr int kMostFloatArguments = 8;

/// A pointer is an Int64. The result is zero if there is none.
Scalar call_foreign(std::int64_t address, std::span<const Scalar> arguments,
                    std::optional<DType> returns);

}  // namespace tilestitch::ir
