// The private memory that one worker lends to kernels.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/memory.h"

namespace tilestitch::runtime {

class Scratch {
 public:
  /// Small blocks come from `near`, unless that is null.
  explicit Scratch(Heap* near = nullptr) : near_(near) {}

  /// Null if the system has no more memory.
  void* get(int site, std::int64_t bytes) {
    if (site >= std::ssize(sites_)) sites_.resize(site + 1);
    Memory& memory = sites_[site];
    bytes = counted_size(bytes);
    if (!memory || capacity_of(memory) < bytes ||
        (bytes == kReservation) != (capacity_of(memory) == kReservation)) {
      bytes_ -= weight_of(capacity_of(memory));
      memory.reset();
      const bool is_kept = weight_of(bytes) <= kMostKeptBytes / 4;
      memory = near_ != nullptr && is_kept ? near_->acquire(bytes) : acquire_memory(bytes);
      bytes_ += weight_of(capacity_of(memory));
    }
    return memory.get();
  }

  /// Bounds what a worker keeps from one task to the next.
  void end_task() {
    if (bytes_ <= kMostKeptBytes) return;
    sites_.clear();
    bytes_ = 0;
  }

 private:
  static constexpr std::int64_t kMostKeptBytes = std::int64_t{16} << 20;

  /// It is not known how much of a reservation was written.
  static std::int64_t weight_of(std::int64_t bytes) {
    return bytes == kReservation ? kMostKeptBytes + 1 : bytes;
  }

  Heap* near_;
  std::vector<Memory> sites_;
  std::int64_t bytes_ = 0;
};

}  // namespace tilestitch::runtime
