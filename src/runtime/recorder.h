// Writes down the graph of a launch as it is stitched.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/recording.h"
#include "runtime/task.h"

namespace tilestitch::runtime {

class Recorder {
 public:
  Recorder() = default;
  /// Continues a recorded graph. Its exits must be the first tasks added.
  explicit Recorder(const Graph& prefix);

  /// Buffers are added in the order of their numbers.
  void add_buffer(std::int64_t memory, std::span<const Index> shape,
                  const Origin* origin = nullptr);

  /// Begins a grid. `bind` follows for each of its buffers, and `add_task` for each tile.
  void add_grid(const abi::Grid& grid, Index bytes = 0);
  void bind(std::int64_t buffer) { graph_.bindings.push_back(static_cast<std::uint32_t>(buffer)); }
  void add_task(Index tile, Priority priority) { add(graph_.grids.size() - 1, tile, priority); }
  void add_join() { add(0, 0, kJoinPriority); }

  /// Returns how many of the edges were new.
  std::int32_t add_edges(std::span<const TaskId> producers, TaskId consumer);

  /// Notes the tasks behind the next access of a snapshot.
  void add_saved_access(std::span<const TaskId> tasks);

  std::size_t bytes() const;

  /// The graph so far. Recording may go on; saved accesses are used up.
  Graph finish();

 private:
  struct Edge {
    std::uint32_t producer;
    Handle consumer;
  };

  void add(std::size_t grid, Index tile, Priority priority);
  std::uint32_t position_of(TaskId id) const { return static_cast<std::uint32_t>(first_ + id - 1); }

  Graph graph_;
  std::size_t first_ = 0;  ///< The position of task 1.
  std::vector<Edge> edges_;
  std::vector<std::uint32_t> last_consumer_;
  std::vector<Edge> saved_;  ///< Its consumers are positions in the snapshot.
  std::uint32_t saved_accesses_ = 0;
};

}  // namespace tilestitch::runtime
