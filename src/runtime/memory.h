// Memory from a process-wide cache, so that a call finds the pages of the last one still mapped.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace tilestitch::runtime {

inline constexpr std::int64_t kAlignment = 64;
inline constexpr std::int64_t kMostCachedBytes = std::int64_t{512} << 20;
/// No larger request can succeed, and sums of sizes below this do not overflow.
inline constexpr std::int64_t kMostBytes = std::int64_t{1} << 52;

struct ReturnToCache {
  std::int64_t bytes = 0;
  void operator()(std::byte* data) const noexcept;
};

using Memory = std::unique_ptr<std::byte, ReturnToCache>;

/// Rounds up to a multiple of the alignment, of which there are four to each doubling.
std::int64_t size_class(std::int64_t bytes);

/// Aligned memory with undefined contents, or null if the system has none.
Memory acquire_memory(std::int64_t bytes);

inline std::int64_t capacity_of(const Memory& memory) {
  return memory ? memory.get_deleter().bytes : 0;
}

std::int64_t cached_bytes();

}  // namespace tilestitch::runtime
