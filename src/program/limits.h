// Limits that compiled code takes for granted, and that each call is held to.
#pragma once

#include <cstdint>

namespace tilestitch {

/// No axis of an argument is longer. Nor does any run last for more iterations than this.
inline constexpr std::int64_t kLongestAxis = std::int64_t{1} << 48;

/// A temporary of just this size, which is a little under 16 GiB, is a *reservation*: it has the
/// addresses, and takes memory only as far as it is written. So a kernel can let a list grow in
/// one.
inline constexpr std::int64_t kReservedBytes = (std::int64_t{1} << 34) - 4096 * 37;

}  // namespace tilestitch
