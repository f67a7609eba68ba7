// Tasks as an executor sees them. This is all that the stitcher and an executor share.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

#include "program/abi.h"

namespace tilestitch::runtime {

using abi::Index;
using abi::Range;
using abi::Word;

/// Numbers the tasks and joins that one launch stitches, in program order. Numbers start at 1, so 0
/// is a task that has always finished.
using TaskId = std::uint64_t;

/// A position in the ring of live tasks or, with `kRecorded` set, in the recorded graph.
using Handle = std::uint32_t;
inline constexpr Handle kRecorded = Handle{1} << 31;

/// Of tasks that become ready together, the higher start first.
using Priority = std::uint8_t;
inline constexpr Priority kJoinPriority = 255;

/// The logarithm of the cost, in quarters of a doubling.
inline Priority priority_of(Index cost) {
  const auto work = static_cast<std::uint64_t>(std::max<Index>(cost, 4));
  const int doublings = static_cast<int>(std::bit_width(work)) - 3;
  return static_cast<Priority>(4 * doublings + (work >> doublings));
}

/// What one tile adds to the work of a launch, in element operations. Even an empty task costs a
/// little, and the cap keeps sums from overflowing.
inline Index work_of(const abi::Grid& grid) { return std::clamp<Index>(grid.cost, 64, 1 << 30); }

/// A task whose producers have finished. The order is that of starting: longest, then earliest.
class Ready {
 public:
  Ready(Handle task, Priority priority)
      : key_(static_cast<std::uint64_t>(kJoinPriority - priority) << 32 | task) {}
  Handle task() const { return static_cast<Handle>(key_); }
  bool directly_follows(Ready other) const { return key_ == other.key_ + 1; }
  bool operator<(Ready other) const { return key_ < other.key_; }

 private:
  std::uint64_t key_;
};

/// A kernel with the arguments that all its tiles share. A join has no kernel.
struct BoundGrid {
  abi::KernelFunction run = nullptr;
  const Word* parameters = nullptr;
  void* const* buffers = nullptr;
};

struct Link {
  const Link* next;
  Handle task;
};

/// A list of successors that the stitcher may still extend while its task runs. Finishing the task
/// closes it.
class SuccessorList {
 public:
  struct Contents {
    const Link* first;
    bool watched;
  };

  void reopen() { state_.store(0, std::memory_order_relaxed); }

  /// For a task that no worker can see yet.
  void push_unpublished(Link* link) {
    link->next = first_of(state_.load(std::memory_order_relaxed));
    state_.store(reinterpret_cast<std::uintptr_t>(link), std::memory_order_relaxed);
  }

  /// Fails if the list is closed. Success publishes the link; failure acquires the task's writes.
  bool push(Link* link) {
    std::uintptr_t seen = state_.load(std::memory_order_acquire);
    do {
      if ((seen & kClosed) != 0) return false;
      link->next = first_of(seen);
    } while (!state_.compare_exchange_weak(seen, reinterpret_cast<std::uintptr_t>(link),
                                           std::memory_order_acq_rel, std::memory_order_acquire));
    return true;
  }

  // These three are sequentially consistent: either a watcher that goes to sleep sees the list
  // closed, or the closer sees it asleep.
  void watch() { state_.fetch_or(kWatched); }
  bool closed() const { return (state_.load() & kClosed) != 0; }
  Contents close() {
    const std::uintptr_t last = state_.exchange(kClosed);
    return {first_of(last), (last & kWatched) != 0};
  }

 private:
  static constexpr std::uintptr_t kClosed = 1;
  static constexpr std::uintptr_t kWatched = 2;

  static const Link* first_of(std::uintptr_t state) {
    return reinterpret_cast<const Link*>(state & ~kWatched);  // NOLINT(performance-no-int-to-ptr)
  }

  std::atomic<std::uintptr_t> state_{kClosed};
};

/// One cache line of the ring. The stitcher may reuse it as soon as `later` is closed.
struct alignas(64) LiveTask {
  std::atomic<std::int32_t> pending;
  Priority priority;
  std::uint8_t successor_count;
  std::array<std::uint16_t, 13> successors;  ///< Found while the task's window was open.
  SuccessorList later;                       ///< All other successors.
  const BoundGrid* grid;
  Index tile;
  TaskId id;
};
static_assert(sizeof(LiveTask) == 64);

/// The most tasks in flight.
inline constexpr std::size_t kRingSize = 8192;
using Ring = std::array<LiveTask, kRingSize>;

struct RecordedTask {
  std::uint32_t grid;
  std::uint32_t tile;
  std::uint32_t first_successor;
  std::uint32_t successor_count;
  Priority priority;
};

/// A recorded graph, with the counters and addresses of one launch. Successors may be live tasks.
struct BoundGraph {
  const RecordedTask* tasks = nullptr;
  const Handle* successors = nullptr;
  const BoundGrid* grids = nullptr;
  std::int32_t* pending = nullptr;
};

}  // namespace tilestitch::runtime
