// Turns grids into tasks, and orders those that conflict.
#pragma once

#include <span>
#include <vector>

#include "runtime/live_graph.h"
#include "runtime/producers.h"
#include "runtime/recording.h"
#include "runtime/slots.h"

namespace tilestitch::runtime {

class Stitcher {
 public:
  explicit Stitcher(LiveGraph& graph) : graph_(graph), producers_(graph) {}

  void begin() {
    producers_.reader_lists().clear();
    barrier_ = 0;
  }

  /// Binds a grid to the buffers in its slots. Its tiles follow, in order, through `add_tiles`.
  /// `sweeps` is as in `abi::ExchangeControl`.
  void begin_grid(const abi::Grid& grid, const Slots& slots, const unsigned* sweeps);
  void add_tiles(const abi::Grid& grid, Range tiles);
  /// Makes all later tiles wait for this task.
  void set_barrier(TaskId task) { barrier_ = task; }

  /// Tasks that, once finished, leave a box with its values.
  std::span<const TaskId> writers_of(Buffer& buffer, const Range* ranges);
  /// Runs tasks until the element at `index` has its value.
  void wait_for_element(Buffer& buffer, const Index* index, CallLog* log);

  /// Tasks that, once finished, leave no access to the buffer's block unfinished.
  std::span<const TaskId> fence_over(Buffer& buffer);

  /// Makes every access to a new buffer wait for the fence of its block.
  void inherit(Buffer& buffer, std::span<const TaskId> fence);

  /// Describes the unfinished accesses to a slot's buffer, and tells the recorder their tasks.
  void save(int slot, Buffer& buffer, Recorder& recorder, Snapshot& snapshot);
  void restore(const Snapshot& snapshot, const Slots& slots);

 private:
  struct Use {
    Buffer* buffer;
    int first_range;
    bool write;
  };

  void access(const Use& use);

  LiveGraph& graph_;
  Producers producers_;
  TaskId barrier_ = 0;
  std::vector<Use> uses_;  ///< The current grid's accesses to tracked buffers, reads first.
  std::vector<Range> ranges_;
};

}  // namespace tilestitch::runtime
