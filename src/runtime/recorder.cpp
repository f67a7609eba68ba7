#include "runtime/recorder.h"

#include <algorithm>
#include <utility>

namespace tilestitch::runtime {

Recorder::Recorder(const Graph& prefix) : graph_(prefix), first_(prefix.tasks.size()) {
  for (std::uint32_t position = 0; position < first_; ++position) {
    RecordedTask& task = graph_.tasks[position];
    for (const Handle next :
         std::span(prefix.successors).subspan(task.first_successor, task.successor_count)) {
      edges_.push_back({position, (next & kRecorded) != 0 ? next : position_of(next) | kRecorded});
    }
    task.successor_count = 0;
    last_consumer_.push_back(position);
  }
}

void Recorder::add_buffer(std::int64_t memory, std::span<const Index> shape, const Origin* origin) {
  graph_.buffers.push_back({memory, graph_.extents.size(), origin});
  graph_.extents.insert(graph_.extents.end(), shape.begin(), shape.end());
}

void Recorder::add_grid(const abi::Grid& grid, Index bytes) {
  graph_.grids.push_back({grid.kernel, grid.origin, graph_.parameters.size(),
                          graph_.bindings.size(), grid.tiles, bytes});
  graph_.parameters.insert(graph_.parameters.end(), grid.parameters,
                           grid.parameters + grid.kernel->parameter_count);
  graph_.work += shared_work_of(grid);
}

void Recorder::add(std::size_t grid, Index tile, Priority priority) {
  last_consumer_.push_back(static_cast<std::uint32_t>(graph_.tasks.size()));
  graph_.tasks.push_back({.grid = static_cast<std::uint32_t>(grid),
                          .tile = static_cast<std::uint32_t>(tile),
                          .priority = priority});
}

std::int32_t Recorder::add_edges(std::span<const TaskId> producers, TaskId consumer) {
  const std::uint32_t to = position_of(consumer);
  const std::size_t before = edges_.size();
  for (const TaskId producer : producers) {
    const std::uint32_t from = position_of(producer);
    if (std::exchange(last_consumer_[from], to) != to) edges_.push_back({from, to | kRecorded});
  }
  return static_cast<std::int32_t>(edges_.size() - before);
}

void Recorder::add_saved_access(std::span<const TaskId> tasks) {
  for (const TaskId task : tasks) saved_.push_back({position_of(task), saved_accesses_});
  ++saved_accesses_;
}

std::size_t Recorder::bytes() const { return graph_.bytes() + edges_.size() * sizeof(Edge); }

Graph Recorder::finish() {
  Graph graph = graph_;
  std::vector<Edge> exits = std::exchange(saved_, {});
  const std::uint32_t accesses = std::exchange(saved_accesses_, 0);
  for (Edge& exit : exits) exit.consumer = static_cast<Handle>(exit_for(exit.consumer, accesses));

  for (const auto* edges : {&edges_, &exits}) {
    for (const Edge edge : *edges) ++graph.tasks[edge.producer].successor_count;
  }
  std::uint32_t total = 0;
  for (std::uint32_t position = 0; position < graph.tasks.size(); ++position) {
    RecordedTask& task = graph.tasks[position];
    if (task.successor_count == 0) exits.push_back({position, kFinalExit});
    task.first_successor = total;
    total += std::max(std::exchange(task.successor_count, 0), 1U);
  }

  graph.successors.resize(total);
  graph.pending.assign(graph.tasks.size(), 0);
  graph.exit_pending.assign(std::min<std::size_t>(accesses, kMostExits) + 1, 0);
  for (const auto* edges : {&edges_, &exits}) {
    for (const auto [producer, consumer] : *edges) {
      RecordedTask& task = graph.tasks[producer];
      graph.successors[task.first_successor + task.successor_count++] = consumer;
      ++((consumer & kRecorded) != 0 ? graph.pending[consumer & ~kRecorded]
                                     : graph.exit_pending[consumer - kFinalExit]);
    }
  }

  graph.roots.clear();
  for (std::uint32_t position = 0; position < graph.tasks.size(); ++position) {
    if (graph.pending[position] > 0) continue;
    graph.roots.emplace_back(position | kRecorded, graph.tasks[position].priority);
  }
  std::sort(graph.roots.begin(), graph.roots.end());
  return graph;
}

}  // namespace tilestitch::runtime
