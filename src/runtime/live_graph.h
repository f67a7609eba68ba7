// The tasks in flight: their numbers, their edges, and the windows in which they are published.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/device.h"
#include "runtime/executor.h"
#include "runtime/recorder.h"
#include "runtime/task.h"
#include "runtime/task_arena.h"
#include "tilestitch/options.h"

namespace tilestitch::runtime {

/// Tasks below `retired_` have finished, those below `published_` are visible to workers, and the
/// rest are the open window. Only the calling thread uses it.
class LiveGraph {
 public:
  LiveGraph(Ring& ring, Executor& executor) : ring_(ring), executor_(executor) {}

  /// Hands tasks to `device` instead of the executor.
  void set_device(Device* device) { device_ = device; }
  Device* device() const { return device_; }

  void begin(std::int64_t window);
  Stats& stats() { return stats_; }
  const TaskId& next() const { return next_; }

  /// Reports every task and edge to `recorder` from now on, or stops if it is null.
  void set_recorder(Recorder* recorder);
  Recorder* recorder() const { return recorder_; }

  /// Reports windows and waits to `log` from now on, or stops if it is null.
  void set_log(CallLog* log) { log_ = log; }
  /// Times what the calling thread does until the result is destroyed, if there is a log.
  CallLog::Span span(Stage stage, std::uint64_t subject = 0) {
    return {log_, stage, subject, next_};
  }

  /// Tasks below this need no edge. It stands still while recording, because a task that has
  /// finished by now may not have on another schedule.
  TaskId horizon() const { return horizon_; }
  bool needs_edge(TaskId id) const { return id >= horizon_ && (recorder_ || !finished(id)); }

  /// Copies a grid's arguments for the tiles that `open_task` will add, and returns the place for
  /// the addresses of its buffers.
  std::span<void*> begin_grid(const abi::Grid& grid);

  /// Runs tasks until there is room for one more, and for some joins.
  void make_room() {
    if (next_ - retired_ > kRingSize - kRoomForJoins || links_.swollen()) catch_up();
  }
  bool has_room() const { return next_ - retired_ < kRingSize; }

  /// Adds a tile of the current grid. Only joins may be added before `close_task`.
  TaskId open_task(Index tile) {
    if (recorder_) recorder_->add_task(tile, priority_);
    return open(grid_, tile, priority_);
  }
  /// The producers may repeat, and may include the task itself.
  void close_task(TaskId id, std::span<const TaskId> producers) {
    connect(id, producers);
    ++stats_.tasks;
    work_ += cost_;
    if (next_ - published_ >= window_) publish();
  }

  /// Adds an empty task that finishes after all of `producers`. Needs `has_room`.
  TaskId add_join(std::span<const TaskId> producers);

  /// Adds a published join that `producers` tasks of a recorded graph will release.
  void add_exit(std::int32_t producers);

  void publish(bool caller_waits = false);
  void publish_if_starved() {
    if (work_ < kWorkWorthSharing) return;
    if (device_ ? device_->starved() : executor_.starved()) publish();
  }

  /// Publishes, and runs tasks until `id` has finished.
  void wait(TaskId id);
  void drain();
  /// Publishes, and gives a copy of the device's memory as it is after `producers`.
  const std::byte* fetch(std::span<const TaskId> producers, const std::byte* address,
                         std::int64_t bytes);

 private:
  static constexpr std::size_t kRoomForJoins = 64;

  static Handle handle_of(TaskId id) { return id % kRingSize; }
  LiveTask& at(TaskId id) const { return ring_[handle_of(id)]; }
  bool finished(TaskId id) const { return id < retired_ || at(id).later.closed(); }

  TaskId open(const BoundGrid* grid, Index tile, Priority priority) {
    const TaskId id = next_++;
    LiveTask& task = at(id);
    task.priority = priority;
    task.successor_count = 0;
    task.later.reopen();
    task.grid = grid;
    task.tile = tile;
    task.id = id;
    last_consumer_[handle_of(id)] = id;
    return id;
  }

  void connect(TaskId id, std::span<const TaskId> producers);
  void send_to_device(TaskId id, std::span<const TaskId> producers);
  Link* link_to(TaskId consumer);
  void retire();
  void retire_through(TaskId last);
  void catch_up();

  Ring& ring_;
  Executor& executor_;
  Device* device_ = nullptr;
  Recorder* recorder_ = nullptr;
  CallLog* log_ = nullptr;
  Stats stats_;
  TaskId horizon_ = 1;
  TaskId retired_ = 1;
  TaskId published_ = 1;
  TaskId next_ = 1;
  std::uint64_t window_ = 1;

  // The current grid.
  const BoundGrid* grid_ = nullptr;
  Priority priority_ = 0;
  Index cost_ = 0;

  // The open window.
  Index work_ = 0;
  std::vector<Ready> ready_;
  std::vector<Handle> held_;      ///< Tasks whose counts stay one too high until publication.
  std::vector<TaskId> distinct_;  ///< The producers of a task of the device.

  TaskArena grids_;
  TaskArena links_;
  std::array<TaskId, kRingSize> last_consumer_;  ///< Removes duplicate edges.
  std::array<LiveTask*, kRingSize> running_producers_;
};

}  // namespace tilestitch::runtime
