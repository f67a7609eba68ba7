#include "runtime/live_graph.h"

#include <algorithm>
#include <memory>
#include <new>
#include <utility>

namespace tilestitch::runtime {
namespace {

constexpr BoundGrid kJoin{};

}  // namespace

void LiveGraph::begin(std::int64_t window) {
  recorder_ = nullptr;
  log_ = nullptr;
  stats_ = {};
  horizon_ = retired_ = published_ = next_ = 1;
  window_ = window;
  grids_.clear();
  links_.clear();
}

void LiveGraph::set_recorder(Recorder* recorder) {
  recorder_ = recorder;
  if (!recorder_) horizon_ = retired_;
}

std::span<void*> LiveGraph::begin_grid(const abi::Grid& grid) {
  const abi::Kernel& kernel = *grid.kernel;
  const std::size_t bytes = sizeof(BoundGrid) + kernel.parameter_count * sizeof(Word) +
                            kernel.buffer_count * sizeof(void*);
  auto* bound = new (grids_.allocate(bytes, next_, retired_)) BoundGrid{kernel.run};
  auto* parameters = reinterpret_cast<Word*>(bound + 1);
  auto* buffers = reinterpret_cast<void**>(
      std::uninitialized_copy_n(grid.parameters, kernel.parameter_count, parameters));
  bound->parameters = parameters;
  bound->buffers = buffers;
  grid_ = bound;
  priority_ = priority_of(grid.cost);
  cost_ = work_of(grid);
  if (device_) device_->begin_grid(grid, *bound);
  return {buffers, static_cast<std::size_t>(kernel.buffer_count)};
}

TaskId LiveGraph::add_join(std::span<const TaskId> producers) {
  if (recorder_) recorder_->add_join();
  ++stats_.joins;
  const TaskId id = open(&kJoin, 0, kJoinPriority);
  connect(id, producers);
  return id;
}

void LiveGraph::add_exit(std::int32_t producers) {
  if (recorder_) recorder_->add_join();
  LiveTask& task = at(open(&kJoin, 0, kJoinPriority));
  task.pending.store(producers, std::memory_order_relaxed);
  if (producers == 0 && !device_) task.later.close();
  published_ = next_;
}

Link* LiveGraph::link_to(TaskId consumer) {
  return new (links_.allocate(sizeof(Link), next_, retired_)) Link{nullptr, handle_of(consumer)};
}

/// The device keeps the counters and the edges. Its tasks in the ring are never closed.
void LiveGraph::send_to_device(TaskId id, std::span<const TaskId> producers) {
  distinct_.clear();
  for (const TaskId producer : producers) {
    if (producer >= retired_ && std::exchange(last_consumer_[handle_of(producer)], id) != id) {
      distinct_.push_back(producer);
    }
  }
  if (at(id).grid == &kJoin) {
    device_->add_join(id, distinct_);
  } else {
    device_->add_tile(id, at(id).tile, distinct_);
  }
  stats_.edges += recorder_ ? recorder_->add_edges(producers, id) : std::ssize(distinct_);
}

void LiveGraph::connect(TaskId id, std::span<const TaskId> producers) {
  if (device_) [[unlikely]] {
    return send_to_device(id, producers);
  }
  const Handle handle = handle_of(id);
  std::int32_t unpublished = 0;
  std::int32_t running = 0;
  const TaskId retired = retired_;
  const TaskId published = published_;
  for (const TaskId producer : producers) {
    if (producer < retired || std::exchange(last_consumer_[handle_of(producer)], id) == id) {
      continue;
    }
    LiveTask& source = at(producer);
    if (producer < published) {
      if (!source.later.closed()) running_producers_[running++] = &source;
      continue;
    }
    ++unpublished;
    if (source.successor_count < source.successors.size()) {
      source.successors[source.successor_count++] = static_cast<std::uint16_t>(handle);
    } else {
      source.later.push_unpublished(link_to(id));
    }
  }

  // A task must not start while its window is open, as its successors are still plain stores. An
  // unpublished producer sees to that; without one, an extra count does.
  LiveTask& task = ring_[handle];
  const std::int32_t edges = unpublished + running;
  const bool held = unpublished == 0 && edges > 0;
  task.pending.store(edges + (held ? 1 : 0), std::memory_order_relaxed);
  for (LiveTask* source : std::span(running_producers_.data(), running)) {
    // Release passes on the writes of a producer that has just finished.
    if (!source->later.push(link_to(id))) task.pending.fetch_sub(1, std::memory_order_release);
  }
  if (held) held_.push_back(handle);
  if (edges == 0) ready_.emplace_back(handle, task.priority);
  stats_.edges += recorder_ ? recorder_->add_edges(producers, id) : edges;
}

void LiveGraph::publish(bool caller_waits) {
  if (published_ == next_) return;
  const auto timed = span(Stage::Window);
  for (const Handle handle : held_) {
    // Release publishes the window to the last producer; acquire is for when that is us.
    LiveTask& task = ring_[handle];
    if (task.pending.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      ready_.emplace_back(handle, task.priority);
    }
  }
  if (!std::is_sorted(ready_.begin(), ready_.end())) std::sort(ready_.begin(), ready_.end());
  if (device_) {
    device_->submit(next_);
  } else {
    executor_.submit(ready_, work_, caller_waits);
  }
  ++stats_.windows;
  published_ = next_;
  work_ = 0;
  ready_.clear();
  held_.clear();
  retire();
}

void LiveGraph::retire() {
  if (device_) retired_ = device_->finished();
  while (retired_ < published_ && at(retired_).later.closed()) ++retired_;
  if (!recorder_) horizon_ = retired_;
}

void LiveGraph::wait(TaskId id) {
  const bool done = finished(id);
  publish(!done);
  if (done) return;
  if (device_) {
    device_->wait(id);
  } else {
    executor_.wait(at(id));
  }
}

const std::byte* LiveGraph::fetch(std::span<const TaskId> producers, const std::byte* address,
                                  std::int64_t bytes) {
  publish();
  distinct_.assign(producers.begin(), producers.end());
  std::erase_if(distinct_, [&](TaskId producer) { return producer < retired_; });
  std::sort(distinct_.begin(), distinct_.end());
  distinct_.erase(std::unique(distinct_.begin(), distinct_.end()), distinct_.end());
  return device_->fetch(distinct_, address, bytes);
}

void LiveGraph::drain() {
  if (device_) device_->expect_drain();
  retire_through(next_ - 1);
}

void LiveGraph::retire_through(TaskId last) {
  while (retired_ <= last) {
    wait(retired_);
    retire();
  }
}

/// Frees a good part of the ring, so that stitching and running each keep their data in cache.
void LiveGraph::catch_up() {
  const auto timed = span(Stage::WaitForRoom);
  if (!links_.swollen()) return retire_through(retired_ + kRingSize / 8);
  drain();
  links_.clear();
}

}  // namespace tilestitch::runtime
