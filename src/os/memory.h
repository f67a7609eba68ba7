// Memory that comes straight from the system.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace tilestitch::os {

inline constexpr std::int64_t kHugePage = std::int64_t{2} << 20;

/// Aligned to a huge page, and on such pages where the system allows. Null if it has no memory.
std::byte* map_huge_pages(std::int64_t bytes);
/// Addresses that take memory only once they are written. Null if the system has none to give.
std::byte* reserve(std::int64_t bytes);
/// Gives whole pages back to the system. They then read as zeros.
void discard(void* data, std::int64_t bytes);
void unmap(void* data, std::int64_t bytes);

/// Asks that the pages of a mapping, which nothing has written yet, lie on these NUMA nodes in
/// turn. That changes only speed, so a refusal is no error.
void place_pages(void* data, std::int64_t bytes, std::span<const int> nodes);
/// Whether the calling thread was given a policy for that, as by `numactl`.
bool has_memory_policy();

/// The bytes that are free for memory that processes share, if that is known.
std::optional<double> room_for_shared_memory();

}  // namespace tilestitch::os
