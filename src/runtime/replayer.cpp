#include "runtime/replayer.h"

namespace tilestitch::runtime {

bool Replayer::bind(const Recording& recording, const Word* parameters, const Arguments& arguments,
                    Pool& pool) {
  std::byte* arena = nullptr;
  if (recording.arena_bytes > 0) {
    arena = pool.hold_for_replay(recording.arena_bytes);
    if (arena == nullptr) return false;
  }
  memory_.clear();
  for (const ArrayRef& array : arguments.arrays) memory_.push_back(array.data);
  for (const Recording::Placement& placement : recording.blocks) {
    if (placement.arena_offset) {
      memory_.push_back(arena + *placement.arena_offset);
      continue;
    }
    const Block* block = pool.adopt(placement.bytes, std::ssize(memory_));
    if (block == nullptr) return false;
    memory_.push_back(block->memory.get());
  }

  const Graph& graph = recording.graph;
  addresses_.resize(graph.bindings.size());
  for (std::size_t i = 0; i < addresses_.size(); ++i) {
    addresses_[i] = memory_[graph.buffers[graph.bindings[i]].memory];
  }
  grids_.resize(graph.grids.size());
  for (std::size_t i = 1; i < grids_.size(); ++i) {
    const Graph::Grid& grid = graph.grids[i];
    grids_[i] = {grid.kernel->run, parameters + grid.first_parameter,
                 addresses_.data() + grid.first_binding};
  }
  return true;
}

void Replayer::start(const std::shared_ptr<const Recording>& recording, LiveGraph& live,
                     Executor& executor) {
  const auto timed = live.span(Stage::Replay);
  const Graph& graph = recording->graph;
  live.stats() = recording->stats;
  if (graph.tasks.empty()) return;
  for (const std::int32_t producers : graph.exit_pending) live.add_exit(producers);
  if (Device* device = live.device()) return device->replay(recording, addresses_);
  pending_ = graph.pending;
  executor.bind({graph.tasks.data(), graph.successors.data(), grids_.data(), pending_.data()});
  executor.submit(graph.roots, graph.work, true);
}

}  // namespace tilestitch::runtime
