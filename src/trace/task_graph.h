// A recorded graph, with the reason for each edge. The stitcher keeps no reasons, so they are found
// again from the tasks' footprints.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/recording.h"

namespace tilestitch::trace {

/// A task or a join: its place in the graph.
using Position = std::uint32_t;

class TaskGraph {
 public:
  struct Access {
    std::uint32_t buffer;
    bool write;
    std::vector<abi::Range> box;
  };

  struct Edge {
    Position from, to;
    std::string_view reason;
    std::optional<std::uint32_t> buffer;
    std::string box;  ///< As a NumPy subscript.
  };

  TaskGraph(runtime::Graph recorded, const Executable& program);

  const runtime::Graph graph;
  const Executable& executable;

  Position size() const { return static_cast<Position>(graph.tasks.size()); }
  const runtime::Graph::Grid& grid_of(Position task) const {
    return graph.grids[graph.tasks[task].grid];
  }
  bool is_join(Position task) const { return grid_of(task).kernel == nullptr; }
  /// Every task and join after its producers.
  const std::vector<Position>& order() const { return order_; }
  /// By consumer.
  const std::vector<Edge>& edges() const { return edges_; }
  std::span<const Edge> edges_into(Position task) const;

  std::span<const abi::Index> shape_of(std::uint32_t buffer) const;
  const SlotInfo& slot_info(std::uint32_t buffer) const {
    return executable.slots.at(slot_of(buffer));
  }
  int slot_of(std::uint32_t buffer) const;
  std::int64_t bytes_of(std::uint32_t buffer) const;
  /// The user's name, or else where it was made.
  std::string name_of(std::uint32_t buffer) const;

 private:
  using Neighbours = std::vector<std::vector<Position>>;

  std::vector<Access> accesses_of(Position task) const;
  void sort_topologically(const Neighbours& consumers);
  std::vector<Position> tasks_behind(Position task, const Neighbours& neighbours) const;
  /// Fills in the edge if these two tasks conflict.
  bool explain(Position first, Position second, Edge& edge) const;

  std::vector<std::vector<Access>> accesses_;
  std::vector<Position> order_;
  std::vector<Edge> edges_;
};

}  // namespace tilestitch::trace
