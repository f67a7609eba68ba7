// The one kernel of the protocol's test, as both the device and the oracle know it.
#pragma once

namespace mix {

constexpr long long kLength = 240;
/// Positions among its parameters.
enum { kWidth, kShift, kMirrored, kFailingTile, kParameterCount };

/// The result depends on the order of any two tiles that conflict.
inline void update(long long at, long long shift, bool mirrored, const unsigned long long* from,
                   unsigned long long* to) {
  const long long source = mirrored ? kLength - 1 - at : at + shift;
  to[at] = to[at] * 3 + (source >= 0 && source < kLength ? from[source] : 1);
}

}  // namespace mix
