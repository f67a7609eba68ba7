// Limits that compiled code takes for granted, and that each call is held to.
#pragma once

#include <cstdint>

namespace tilestitch {

/// No axis of an argument is longer. Nor does any run last for more iterations than this.
inline constexpr std::int64_t kLongestAxis = std::int64_t{1} << 48;

}  // namespace tilestitch
