#include "cuda/resident_graph.h"

#include <algorithm>
#include <functional>
#include <queue>

#include "cuda/task_list.h"
#include "runtime/failure.h"
#include "runtime/replay_cache.h"

namespace tilestitch::cuda {
namespace {

using runtime::Graph;
using runtime::kRecorded;

static_assert(runtime::ReplayCache::kMostBytesEach / sizeof(runtime::RecordedTask) +
                  runtime::kMostExits + gpu::kRingTasks <
              gpu::kFlags);

/// The words must begin with the graph's bindings, and go on with its parameters.
gpu::Task task_at(std::uint32_t position, const Graph& graph, const Executable& executable) {
  const runtime::RecordedTask& task = graph.tasks[position];
  const Graph::Grid& grid = graph.grids[task.grid];
  if (grid.kernel == nullptr) return {.kernel = gpu::kJoin};
  const auto slice = [](std::size_t first, int count) {
    return gpu::Slice{static_cast<gpu::u32>(first), static_cast<gpu::u32>(count)};
  };
  const std::size_t first_parameter = graph.bindings.size() + grid.first_parameter;
  return {.tile = task.tile,
          .order = runtime::order_of_recorded(position),
          .parameters = slice(first_parameter, grid.kernel->parameter_count),
          .buffers = slice(grid.first_binding, grid.kernel->buffer_count),
          .kernel = *executable.origins[grid.origin].kernel};
}

/// Adds all tasks, and gives the producers of each exit. A join may have been recorded after its
/// consumer, so each task is added as soon as its producers are.
std::vector<std::vector<gpu::u64>> add_tasks(const Graph& graph, const Executable& executable,
                                             TaskList& list) {
  std::vector<std::vector<gpu::u64>> producers(graph.tasks.size());
  std::vector<std::vector<gpu::u64>> of_exits(graph.exit_pending.size());
  std::priority_queue<std::uint32_t, std::vector<std::uint32_t>, std::greater<>> ready;
  for (const runtime::Ready root : graph.roots) ready.push(root.task() & ~kRecorded);
  while (!ready.empty()) {
    const std::uint32_t position = ready.top();
    ready.pop();
    const runtime::RecordedTask& task = graph.tasks[position];
    const gpu::u64 number =
        list.add(task_at(position, graph, executable), task.priority, producers[position]);
    for (const runtime::Handle next :
         std::span(graph.successors).subspan(task.first_successor, task.successor_count)) {
      if ((next & kRecorded) == 0) {
        of_exits[next - runtime::kFinalExit].push_back(number);
        continue;
      }
      const std::uint32_t consumer = next & ~kRecorded;
      producers[consumer].push_back(number);
      if (std::ssize(producers[consumer]) == graph.pending[consumer]) ready.push(consumer);
    }
  }
  return of_exits;
}

}  // namespace

ResidentGraph::ResidentGraph(const std::shared_ptr<const runtime::Recording>& recording,
                             const Executable& executable, Stream& stream)
    : recording_(recording), bound_(recording->graph.bindings.size()) {
  const Graph& graph = recording->graph;
  TaskList list;
  list.add_words(bound_.data(), bound_.size());
  list.add_words(graph.parameters.data(), graph.parameters.size());
  std::vector<std::vector<gpu::u64>> of_exits = add_tasks(graph, executable, list);
  // No task waits for the final exit, and the host learns of the end from the supervisor.
  of_exits.front().clear();
  for (const std::vector<gpu::u64>& producers : of_exits) {
    exits_.push_back(list.add({.kernel = gpu::kJoin}, runtime::kJoinPriority, producers));
  }
  list.sort();
  for (gpu::u64& exit : exits_) exit = list.final_number(exit);

  tasks_ = list.size();
  std::vector<gpu::Task> tasks(tasks_);
  for (std::size_t place = 0; place < tasks_; ++place) tasks[place] = list.at(place, 0);
  const std::size_t task_bytes = std::span(tasks).size_bytes();
  const std::size_t word_bytes = list.words().size_bytes();
  memory_ = stream.allocate(static_cast<std::int64_t>(task_bytes + word_bytes), "a recorded graph");
  stream.upload(memory_.get(), tasks.data(), task_bytes);
  stream.upload(memory_.get() + task_bytes, list.words().data(), word_bytes);
}

void ResidentGraph::bind(std::span<void* const> addresses, const Stream& stream,
                         gpu::Service& service) {
  std::byte* const words = memory_.get() + tasks_ * sizeof(gpu::Task);
  if (!std::ranges::equal(addresses, bound_)) {
    bound_.assign(addresses.begin(), addresses.end());
    stream.upload(words, bound_.data(), addresses.size_bytes());
  }
  service.recorded_tasks = reinterpret_cast<const gpu::Task*>(memory_.get());
  service.recorded_words = reinterpret_cast<const gpu::Word*>(words);
  service.recorded = tasks_;
}

}  // namespace tilestitch::cuda
