#include "os/memory.h"

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

namespace tilestitch::os {

std::byte* map_huge_pages(std::int64_t bytes) {
  void* mapping =
      mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const std::int64_t lead = -reinterpret_cast<std::intptr_t>(mapping) & (kHugePage - 1);
  std::byte* data = static_cast<std::byte*>(mapping) + lead;
  if (lead > 0) munmap(mapping, lead);
  munmap(data + bytes, kHugePage - lead);
  madvise(data, bytes, MADV_HUGEPAGE);
  return data;
}

std::byte* reserve(std::int64_t bytes) {
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void* const mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, kFlags, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  madvise(mapping, bytes, MADV_DONTDUMP);
  auto* const data = static_cast<std::byte*>(mapping);
  // Short contents stay on small pages.
  madvise(data, kHugePage, MADV_NOHUGEPAGE);
  madvise(data + kHugePage, bytes - kHugePage, MADV_HUGEPAGE);
  return data;
}

void discard(void* data, std::int64_t bytes) { madvise(data, bytes, MADV_DONTNEED); }

void unmap(void* data, std::int64_t bytes) { munmap(data, bytes); }

void place_pages(void* data, std::int64_t bytes, std::span<const int> nodes) {
  constexpr int kMostNodes = 1024;
  std::array<std::uint64_t, kMostNodes / 64> mask{};
  for (const int node : nodes) {
    if (node >= 0 && node < kMostNodes) mask[node / 64] |= std::uint64_t{1} << node % 64;
  }
  // Both modes fall back on other nodes when these are full. The kernel ignores the last bit.
  const int mode = nodes.size() == 1 ? MPOL_PREFERRED : MPOL_INTERLEAVE;
  syscall(SYS_mbind, data, bytes, mode, mask.data(), kMostNodes + 1UL, 0U);
}

bool has_memory_policy() {
  int mode = MPOL_DEFAULT;
  syscall(SYS_get_mempolicy, &mode, nullptr, 0UL, nullptr, 0UL);
  return mode != MPOL_DEFAULT;
}

std::optional<double> room_for_shared_memory() {
  struct statvfs room {};
  if (statvfs("/dev/shm", &room) != 0) return std::nullopt;
  return static_cast<double>(room.f_bavail) * static_cast<double>(room.f_frsize);
}

}  // namespace tilestitch::os
