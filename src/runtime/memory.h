// Memory from a process-wide cache, so that a call finds the pages of the last one still mapped.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "program/limits.h"

namespace tilestitch::runtime {

inline constexpr std::int64_t kAlignment = 64;
inline constexpr std::int64_t kMostCachedBytes = std::int64_t{512} << 20;
/// No larger request can succeed, and sums of sizes below this do not overflow.
inline constexpr std::int64_t kMostBytes = std::int64_t{1} << 52;

/// What a reservation of `kReservedBytes` counts for. Nothing else has this size, which is no
/// multiple of the alignment.
inline constexpr std::int64_t kReservation = (std::int64_t{1} << 20) + 1;

class Heap;

struct ReturnToCache {
  std::int64_t bytes = 0;
  Heap* heap = nullptr;  ///< Null for the cache's memory.
  void operator()(std::byte* data) const noexcept;
};

using Memory = std::unique_ptr<std::byte, ReturnToCache>;

/// The memory of a device, or of one NUMA node. It outlives all that it gives out.
class Heap {
 public:
  /// Null if it has none left.
  virtual Memory acquire(std::int64_t bytes) = 0;
  virtual void give_back(std::byte* data, std::int64_t bytes) noexcept = 0;

 protected:
  ~Heap() = default;
};

/// What to ask for, for a temporary of so many bytes.
inline std::int64_t counted_size(std::int64_t bytes) {
  if (bytes > kMostBytes) return bytes;
  return bytes == kReservedBytes ? kReservation
                                 : (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

/// Rounds up to a multiple of the alignment, of which there are four to each doubling. A
/// reservation is a class of its own.
std::int64_t size_class(std::int64_t bytes);

/// Aligned memory with undefined contents, or null if the system has none.
Memory acquire_memory(std::int64_t bytes);

inline std::int64_t capacity_of(const Memory& memory) {
  return memory ? memory.get_deleter().bytes : 0;
}

std::int64_t cached_bytes();

}  // namespace tilestitch::runtime
