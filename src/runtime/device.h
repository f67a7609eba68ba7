// An executor whose tasks run outside the host's memory. The stitcher, the pool and the replay
// cache serve it as they serve the host's threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/recording.h"
#include "runtime/task.h"
#include "tilestitch/array.h"
#include "tilestitch/options.h"

namespace tilestitch::runtime {

/// It serves one launch at a time, and reports errors to that launch's `Failure`. Every task is
/// added after its producers, which are distinct and within a ring's length of it.
class Device {
 public:
  /// The most bytes of one `fetch`.
  static constexpr std::int64_t kPageBytes = 4096;

  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  /// Stops whatever still runs.
  virtual ~Device() = default;

  /// The tiles that follow are of this grid. `bound` is complete before the first of them.
  virtual void begin_grid(const abi::Grid& grid, const BoundGrid& bound) = 0;
  virtual void add_tile(TaskId id, Index tile, std::span<const TaskId> producers) = 0;
  virtual void add_join(TaskId id, std::span<const TaskId> producers) = 0;

  /// Starts a recorded graph, whose exits are the first tasks of the launch. `addresses` has one
  /// for each of its bindings.
  virtual void replay(const std::shared_ptr<const Recording>& recording,
                      std::span<void* const> addresses) = 0;

  /// Starts the tasks added so far, which are all those below `next`.
  virtual void submit(TaskId next) = 0;
  /// No task will be added until all that have been are submitted, and have finished.
  virtual void expect_drain() = 0;
  /// Whether it has nothing left to run.
  virtual bool starved() = 0;
  /// All tasks below this have finished.
  virtual TaskId finished() = 0;
  /// Returns once a task that was submitted is below `finished`.
  virtual void wait(TaskId id) = 0;

  /// A copy of the device's memory as it is after these submitted tasks. It is good until the next.
  virtual const std::byte* fetch(std::span<const TaskId> producers, const std::byte* address,
                                 std::int64_t bytes) = 0;
};

}  // namespace tilestitch::runtime
