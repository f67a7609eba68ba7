#include "cuda/resident_graph.h"

#include <algorithm>
#include <bit>

#include "cuda/parts.h"
#include "runtime/failure.h"
#include "runtime/replay_cache.h"

namespace tilestitch::cuda {

static_assert(runtime::ReplayCache::kMostBytesEach / sizeof(runtime::RecordedTask) +
                  4 * runtime::kRingSize <
              gpu::kQueueSlots);

ResidentGraph::ResidentGraph(const std::shared_ptr<const runtime::Recording>& recording,
                             const Executable& executable, gpu::Task* exits, Stream& stream)
    : recording_(recording) {
  using runtime::kRecorded;
  const runtime::Graph& graph = recording->graph;
  const std::size_t words = graph.successors.size() + graph.roots.size() + graph.parameters.size() +
                            graph.bindings.size();
  std::vector<char> image(graph.tasks.size() * sizeof(gpu::Task) + words * sizeof(gpu::Word));
  memory_ = stream.allocate(std::ssize(image), "a recorded graph");

  Parts parts(image.data(), memory_.get());
  const auto tasks = parts.add<gpu::Task>(graph.tasks.size());
  const auto successors = parts.add<gpu::Task*>(graph.successors.size());
  const auto roots = parts.add<gpu::Task*>(graph.roots.size());
  const auto parameters = parts.add<gpu::Word>(graph.parameters.size());
  addresses_ = parts.add<void*>(graph.bindings.size()).on_device;

  const auto address_of = [&](runtime::Handle task) {
    return (task & kRecorded) != 0 ? tasks.on_device + (task & ~kRecorded)
                                   : exits + (task - runtime::kFinalExit);
  };
  std::ranges::transform(graph.successors, successors.on_host, address_of);
  std::ranges::transform(graph.roots, roots.on_host,
                         [&](runtime::Ready root) { return address_of(root.task()); });
  std::ranges::transform(graph.parameters, parameters.on_host,
                         [](abi::Word word) { return std::bit_cast<gpu::Word>(word); });
  for (std::uint32_t position = 0; position < graph.tasks.size(); ++position) {
    const runtime::RecordedTask& task = graph.tasks[position];
    const runtime::Graph::Grid& grid = graph.grids[task.grid];
    const auto producers = static_cast<gpu::u32>(std::max(graph.pending[position], 1));
    tasks.on_host[position] = {
        .parameters = parameters.on_device + grid.first_parameter,
        .buffers = addresses_ + grid.first_binding,
        .tile = task.tile,
        .order = runtime::order_of_recorded(position),
        .successors = successors.on_device + task.first_successor,
        .pending = producers,
        .producers = producers,
        .successor_count = task.successor_count,
        .kernel = grid.kernel ? *executable.origins[grid.origin].kernel : gpu::kJoin};
  }
  start_.successors = roots.on_device;
  start_.successor_count = static_cast<gpu::u32>(graph.roots.size());
  stream.upload(memory_.get(), image.data(), image.size());
}

gpu::Task ResidentGraph::bind(std::span<void* const> addresses, const Stream& stream) {
  if (!std::ranges::equal(addresses, bound_)) {
    bound_.assign(addresses.begin(), addresses.end());
    stream.upload(addresses_, bound_.data(), addresses.size_bytes());
  }
  return start_;
}

}  // namespace tilestitch::cuda
