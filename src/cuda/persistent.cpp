#include "cuda/persistent.h"

#include <algorithm>
#include <sstream>

namespace tilestitch::cuda {
namespace {

constexpr std::int64_t kWholeRing = gpu::kRingBytes + gpu::kMostWindowBytes;
constexpr std::size_t kMostResidentGraphs = 64;

static_assert(gpu::kFetchBytes == runtime::Device::kPageBytes);

}  // namespace

Persistent::Persistent(runtime::Engine& engine, Stream& stream)
    : Station(engine, stream),
      host_ring_(kWholeRing),
      ring_(stream.allocate(kWholeRing, "tasks")),
      queue_(stream.allocate(gpu::kQueueSlots * sizeof(gpu::u64), "ready tasks")) {
  stream.fill(queue_.get(), 0, gpu::kQueueSlots * sizeof(gpu::u64));
  stream.synchronize();
  job_.service.queue = reinterpret_cast<gpu::u64*>(queue_.get());
  job_.service.ring = device_ring();
  job_.service.host_ring = host_ring_.on_device();
}

void Persistent::begin(const Call& call) {
  Station::begin(call);
  job_.service.patience = static_cast<gpu::u64>(std::min(call.watchdog, 1e9) * 1e9);
  unfinished_.clear();
  oldest_ = position_ = taken_ = 0;
  running_ = false;
  submitted_ = finished_ = 1;
  open_window();
}

void Persistent::open_window() {
  writer_.open(oldest_ + unfinished_.size(), device_ring() + position_ % gpu::kRingBytes);
}

void Persistent::begin_grid(const abi::Grid& grid, const runtime::BoundGrid& bound) {
  kernel_ = kernel_of(grid.origin);
  writer_.set_grid(bound, *grid.kernel);
}

/// No one task can take the other half of a window: it has at most a ring of producers.
WindowWriter::Place Persistent::add(const gpu::Task& task, std::span<const TaskId> producers) {
  if (writer_.most_bytes() > gpu::kMostWindowBytes / 2) append();
  const WindowWriter::Place place = writer_.add(task);
  for (const TaskId producer : producers) writer_.add_edge(place_of(producer));
  return place;
}

void Persistent::add_tile(TaskId id, abi::Index tile, std::span<const TaskId> producers) {
  place_of(id) =
      add({.tile = tile, .order = runtime::order_of_live(id), .kernel = kernel_}, producers);
}

void Persistent::add_join(TaskId id, std::span<const TaskId> producers) {
  place_of(id) = add({.kernel = gpu::kJoin}, producers);
}

ResidentGraph& Persistent::resident(const std::shared_ptr<const runtime::Recording>& recording) {
  const auto found = std::ranges::find(graphs_, recording, &ResidentGraph::recording);
  if (found != graphs_.end()) {
    std::rotate(found, found + 1, graphs_.end());
    return graphs_.back();
  }
  std::erase_if(graphs_, [](const ResidentGraph& graph) { return !graph.recording(); });
  if (graphs_.size() == kMostResidentGraphs) graphs_.erase(graphs_.begin());
  return graphs_.emplace_back(recording, *call_.executable, WindowWriter::tasks_of(device_ring()),
                              *call_.stream);
}

/// No kernel runs yet, so what is sent now comes before it on the stream.
void Persistent::replay(const std::shared_ptr<const runtime::Recording>& recording,
                        std::span<void* const> addresses) {
  TaskId next = runtime::kFinalExit;
  for (const std::int32_t producers : recording->graph.exit_pending) {
    place_of(next++) =
        add({.producers = static_cast<gpu::u32>(producers), .kernel = gpu::kJoin}, {});
  }
  add(resident(recording).bind(addresses, *call_.stream), {});
  submit(next);
}

void Persistent::submit(TaskId next) {
  submitted_ = next;
  append();
}

void Persistent::append() {
  const gpu::u64 end = position_ + writer_.most_bytes();
  attend_until(
      [&] { return unfinished_.empty() || end - unfinished_.front().position <= gpu::kRingBytes; });
  unfinished_.push_back({position_, submitted_});
  position_ += writer_.write(host_ring_.on_host() + position_ % gpu::kRingBytes, oldest_);
  post(position_);
  open_window();
  attend();
}

bool Persistent::is_done(const Appended& window) const {
  char* head = host_ring_.on_host() + window.position % gpu::kRingBytes;
  return acquire(reinterpret_cast<gpu::Window*>(head)->done) != 0;
}

/// Takes in the kernel's news. If it left just as a window came, this launches it again.
void Persistent::attend() {
  if (const gpu::u64 left_at = running_ ? acquire(mailbox().left_at) : 0) {
    running_ = false;
    taken_ = left_at - 1;
    mailbox().left_at = 0;
  }
  if (acquire(mailbox().stalled) != 0) {
    std::ostringstream message;
    message << "the GPU's tasks made no progress for " << call_.watchdog
            << " s, so the watchdog stopped them; the option watchdog sets that time";
    throw Error(ErrorKind::Runtime, message.str());
  }
  for (; !unfinished_.empty() && is_done(unfinished_.front()); unfinished_.pop_front()) {
    finished_ = unfinished_.front().next;
    ++oldest_;
  }
  exchange_failures();
  if (running_ || taken_ == position_) return;
  running_ = true;
  job_.service.position = taken_;
  ++job_.service.serial;
  launch(call_.module->blocks);
}

void Persistent::attend_until(const std::function<bool()>& done) {
  wait_until([&] {
    attend();
    return done();
  });
}

bool Persistent::starved() {
  attend();
  return unfinished_.empty();
}

runtime::TaskId Persistent::finished() {
  attend();
  return finished_;
}

void Persistent::wait(TaskId id) {
  attend_until([&] { return finished_ > id; });
}

/// The copy is a task of its own, so it waits for its producers and for nothing else.
const std::byte* Persistent::fetch(std::span<const TaskId> producers, const std::byte* address,
                                   std::int64_t bytes) {
  const std::uint64_t window = add({.buffers = reinterpret_cast<void* const*>(address),
                                    .tile = bytes,
                                    .kernel = gpu::kFetch},
                                   producers)
                                   .window;
  append();
  attend_until([&] { return oldest_ > window || is_done(unfinished_.back()); });
  return reinterpret_cast<const std::byte*>(mailbox().fetched);
}

}  // namespace tilestitch::cuda
