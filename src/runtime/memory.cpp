#include "runtime/memory.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <new>

#include "os/memory.h"
#include "runtime/placement.h"
#include "runtime/process_lock.h"

namespace tilestitch::runtime {
namespace {

/// The exponent of the distance between size classes around `bytes`.
int class_shift(std::int64_t bytes) {
  return std::max(static_cast<int>(std::bit_width(static_cast<std::uint64_t>(bytes - 1))) - 3, 6);
}

std::byte* system_allocate(std::int64_t bytes) {
  if (bytes == kReservation) return os::reserve(kReservedBytes);
  if (bytes < os::kHugePage) return static_cast<std::byte*>(std::aligned_alloc(kAlignment, bytes));
  std::byte* const data = os::map_huge_pages(bytes);
  Placement::of_machine().spread(data, bytes);
  return data;
}

void system_free(void* data, std::int64_t bytes) {
  if (bytes == kReservation) {
    os::unmap(data, kReservedBytes);
  } else if (bytes >= os::kHugePage) {
    os::unmap(data, bytes);
  } else {
    std::free(data);
  }
}

/// So much of a reservation keeps its pages in the cache.
constexpr std::int64_t kKeptOfReservation = std::int64_t{16} << 20;

/// A list fills it from the start. So a mark that is still there spares the system call.
void trim_reservation(std::byte* data) {
  constexpr std::uint64_t kMark = 0xfff6'a5c3'9e17'4b2d;
  std::byte* const place = data + os::kHugePage - sizeof kMark;
  if (std::memcmp(place, &kMark, sizeof kMark) == 0) return;
  os::discard(data + kKeptOfReservation, kReservedBytes - kKeptOfReservation);
  std::memcpy(place, &kMark, sizeof kMark);
}

std::int64_t weight_of(std::int64_t bytes) {
  return bytes == kReservation ? kKeptOfReservation : bytes;
}

/// Keeps its lists in the cached memory itself, so giving back never allocates, and results may
/// outlive every static destructor. The process lock guards it.
class Cache {
 public:
  std::int64_t bytes() const { return bytes_; }

  std::byte* take(std::int64_t bytes) {
    Shelf& shelf = shelf_of(bytes);
    return shelf.top != nullptr ? pop(shelf) : nullptr;
  }

  void put(std::byte* data, std::int64_t bytes) {
    Shelf& shelf = shelf_of(bytes);
    shelf.top = new (data) Header{shelf.top, bytes};
    shelf.last_put = ++clock_;
    bytes_ += weight_of(bytes);
  }

  /// Frees from the size classes that have gone unused for longest.
  void shrink_to(std::int64_t most) {
    while (bytes_ > most) {
      Shelf& stalest = *std::ranges::min_element(shelves_, {}, [&](const Shelf& shelf) {
        return shelf.top != nullptr ? shelf.last_put : clock_ + 1;
      });
      while (bytes_ > most && stalest.top != nullptr) {
        const std::int64_t bytes = stalest.top->bytes;
        system_free(pop(stalest), bytes);
      }
    }
  }

 private:
  struct Header {
    Header* below;
    std::int64_t bytes;
  };
  struct Shelf {
    Header* top = nullptr;
    std::uint64_t last_put = 0;
  };

  Shelf& shelf_of(std::int64_t bytes) {
    if (bytes == kReservation) return shelves_[0];
    const int shift = class_shift(bytes);
    return shelves_[4 * shift + (bytes >> shift)];
  }

  std::byte* pop(Shelf& shelf) {
    Header* header = shelf.top;
    shelf.top = header->below;
    bytes_ -= weight_of(header->bytes);
    return reinterpret_cast<std::byte*>(header);
  }

  std::array<Shelf, 256> shelves_{};
  std::int64_t bytes_ = 0;
  std::uint64_t clock_ = 0;
};

constinit Cache cache;

}  // namespace

std::int64_t size_class(std::int64_t bytes) {
  if (bytes == kReservation) return bytes;
  bytes = std::max<std::int64_t>(bytes, 1);
  const int shift = class_shift(bytes);
  return (((bytes - 1) >> shift) + 1) << shift;
}

Memory acquire_memory(std::int64_t bytes) {
  if (bytes > kMostBytes) return nullptr;
  bytes = size_class(bytes);
  const auto lock = lock_process();
  std::byte* data = cache.take(bytes);
  if (data == nullptr) data = system_allocate(bytes);
  if (data == nullptr) {
    cache.shrink_to(0);
    data = system_allocate(bytes);
  }
  return {data, {bytes}};
}

void ReturnToCache::operator()(std::byte* data) const noexcept {
  if (heap != nullptr) return heap->give_back(data, bytes);
  if (bytes > kMostCachedBytes) return system_free(data, bytes);
  if (bytes == kReservation) trim_reservation(data);
  const auto lock = lock_process();
  cache.put(data, bytes);
  cache.shrink_to(kMostCachedBytes);
}

std::int64_t cached_bytes() {
  const auto lock = lock_process();
  return cache.bytes();
}

}  // namespace tilestitch::runtime
