#include "cuda/persistent.h"

#include <algorithm>
#include <sstream>

namespace tilestitch::cuda {
namespace {

constexpr std::size_t kMostResidentGraphs = 64;
/// A window is appended once it has so many, whatever the device still has to do. One more task
/// adds at most a ring of producers and its arguments, so the rings always have room for a window.
constexpr std::size_t kMostWindowTasks = runtime::kRingSize / 2;
constexpr std::size_t kMostWindowWords = gpu::kRingWords / 8;

static_assert(gpu::kFetchBytes == runtime::Device::kPageBytes);

}  // namespace

Persistent::Persistent(runtime::Engine& engine, Stream& stream)
    : Station(engine, stream),
      host_ring_(sizeof(gpu::Ring)),
      ring_(stream.allocate(sizeof(gpu::Ring), "tasks")),
      flags_(stream.allocate(gpu::kFlags * sizeof(gpu::u64), "flags of tasks")) {
  stream.fill(flags_.get(), 0, gpu::kFlags * sizeof(gpu::u64));
  stream.synchronize();
  service_.flags = reinterpret_cast<gpu::u64*>(flags_.get());
  service_.first_stamp = 1;
  service_.ring = reinterpret_cast<gpu::Ring*>(ring_.get());
  service_.host_ring = reinterpret_cast<gpu::Ring*>(host_ring_.on_device());
}

void Persistent::begin(const Call& call) {
  Station::begin(call);
  service_.patience = static_cast<gpu::u64>(std::min(call.watchdog, 1e9) * 1e9);
  service_.first_stamp += appended_.end.tasks;
  service_.recorded = service_.finished = finished_tasks_ = 0;
  service_.admitted = {};
  unfinished_.clear();
  submitted_ = 1;
  appended_ = retired_ = {.next = submitted_};
  draining_ = false;
  open_window();
}

void Persistent::end() {
  Station::end();
  if (running_) note_departure(appended_.end.tasks);
}

void Persistent::open_window() {
  window_.open(appended_.end.tasks);
  in_window_.clear();
  tile_.reset();
}

void Persistent::begin_grid(const abi::Grid& grid, const runtime::BoundGrid& bound) {
  grid_ = &grid;
  bound_ = &bound;
  tile_.reset();
}

void Persistent::prepare_to_add() {
  draining_ = false;
  if (window_.size() >= kMostWindowTasks || window_.words().size() >= kMostWindowWords) append();
}

gpu::u64 Persistent::add(const gpu::Task& task, runtime::Priority priority,
                         std::span<const TaskId> producers) {
  producers_.clear();
  for (const TaskId producer : producers) producers_.push_back(number_of(producer));
  return window_.add(task, priority, producers_);
}

void Persistent::add_tile(TaskId id, abi::Index tile, std::span<const TaskId> producers) {
  prepare_to_add();
  if (!tile_) {
    tile_ = {.parameters = window_.add_words(bound_->parameters, grid_->kernel->parameter_count),
             .buffers = window_.add_words(bound_->buffers, grid_->kernel->buffer_count),
             .kernel = kernel_of(grid_->origin)};
  }
  tile_->tile = tile;
  tile_->order = runtime::order_of_live(id);
  number_of(id) = add(*tile_, runtime::priority_of(grid_->cost), producers);
  in_window_.push_back(id);
}

void Persistent::add_join(TaskId id, std::span<const TaskId> producers) {
  prepare_to_add();
  number_of(id) = add({.kernel = gpu::kJoin}, runtime::kJoinPriority, producers);
  in_window_.push_back(id);
}

ResidentGraph& Persistent::resident(const std::shared_ptr<const runtime::Recording>& recording) {
  const auto found = std::ranges::find(graphs_, recording, &ResidentGraph::recording);
  if (found != graphs_.end()) {
    std::rotate(found, found + 1, graphs_.end());
    return graphs_.back();
  }
  std::erase_if(graphs_, [](const ResidentGraph& graph) { return !graph.recording(); });
  if (graphs_.size() == kMostResidentGraphs) graphs_.erase(graphs_.begin());
  return graphs_.emplace_back(recording, *call_.executable, *call_.stream);
}

/// No kernel runs yet, so what is sent now comes before it on the stream.
void Persistent::replay(const std::shared_ptr<const runtime::Recording>& recording,
                        std::span<void* const> addresses) {
  ResidentGraph& graph = resident(recording);
  graph.bind(addresses, *call_.stream, service_);
  for (const gpu::u64 exit : graph.exits()) number_of(submitted_++) = exit;
  service_.admitted.tasks = service_.recorded;
  appended_ = unfinished_.emplace_back(Appended{service_.admitted, submitted_});
  draining_ = !recording->snapshot;
  open_window();
  attend();
}

void Persistent::submit(TaskId next) {
  submitted_ = next;
  attend();
}

void Persistent::expect_drain() { draining_ = true; }

/// A window's words are adjacent, and begin and end with a chunk of the supervisor's.
void Persistent::append() {
  const gpu::u64 words = (window_.words().size() + 1) / 2 * 2;
  gpu::Position at = appended_.end;
  if (const gpu::u64 left = gpu::kRingWords - at.words % gpu::kRingWords; left < words) {
    at.words += left;
  }
  const gpu::Position end{at.tasks + window_.size(), at.words + words};
  const auto has_room = [&] {
    const gpu::u64 oldest = std::max(retired_.end.tasks, service_.recorded);
    return end.tasks - oldest <= gpu::kRingTasks &&
           end.words - retired_.end.words <= gpu::kRingWords;
  };
  if (!has_room()) {
    wait_until([&] {
      note_progress();
      return has_room();
    });
  }
  write_window(at);
  appended_ = unfinished_.emplace_back(Appended{end, submitted_});
  open_window();
  note_progress();
}

void Persistent::write_window(gpu::Position at) {
  window_.sort();
  for (const TaskId id : in_window_) number_of(id) = window_.final_number(number_of(id));
  auto& ring = *reinterpret_cast<gpu::Ring*>(host_ring_.on_host());
  const auto first_word = static_cast<std::uint32_t>(at.words % gpu::kRingWords);
  for (std::size_t place = 0; place < window_.size(); ++place) {
    ring.tasks[(at.tasks + place) % gpu::kRingTasks] = window_.at(place, first_word);
  }
  std::ranges::copy(window_.words(), ring.words + first_word);
}

/// Each block has drawn one ticket that it ran no task for.
void Persistent::note_departure(gpu::u64 finished) {
  running_ = false;
  service_.first_draw += finished - service_.finished + call_.module->blocks;
  service_.finished = finished;
  mailbox().progress = 2 * finished;
}

/// Exchanges news with the kernel. If it has left and there is work, this launches it again.
void Persistent::note_progress() {
  if (running_) {
    const gpu::u64 progress = acquire(mailbox().progress);
    finished_tasks_ = progress / 2;
    if (progress % 2 != 0) note_departure(finished_tasks_);
  }
  if (acquire(mailbox().stalled) != 0) {
    std::ostringstream message;
    message << "the GPU's tasks made no progress for " << call_.watchdog
            << " s, so the watchdog stopped them; the option watchdog sets that time";
    throw Error(ErrorKind::Runtime, message.str());
  }
  while (!unfinished_.empty() && unfinished_.front().end.tasks <= finished_tasks_) {
    retired_ = unfinished_.front();
    unfinished_.pop_front();
  }
  exchange_failures();
  const bool closing = draining_ && window_.size() == 0;
  service_.orders = post((appended_.end.tasks & gpu::kCountMask) << gpu::kTasksShift |
                         appended_.end.words << gpu::kWordsShift | (closing ? gpu::kClosing : 0));
  if (running_ || unfinished_.empty()) return;
  running_ = true;
  if (service_.finished > 0) service_.admitted = retired_.end;
  service_.farewell = service_.farewell % 2 + 1;
  launch(call_.module->blocks);
}

/// While every worker has a task in store, the window stays open: the more it holds when it is
/// sorted, the more chains run side by side.
void Persistent::attend() {
  note_progress();
  const bool hungry =
      appended_.end.tasks - finished_tasks_ < static_cast<gpu::u64>(call_.module->blocks);
  if (appended_.next != submitted_ && (hungry || draining_)) append();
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
  return retired_.next;
}

void Persistent::wait(TaskId id) {
  attend_until([&] { return retired_.next > id; });
}

/// The copy is a task of its own, so it waits for its producers and for nothing else.
const std::byte* Persistent::fetch(std::span<const TaskId> producers, const std::byte* address,
                                   std::int64_t bytes) {
  prepare_to_add();
  const gpu::u64 earlier = acquire(mailbox().last_fetch);
  const gpu::Task task{
      .tile = bytes, .buffers = window_.add_words(&address, 1), .kernel = gpu::kFetch};
  add(task, runtime::kJoinPriority, producers);
  append();
  attend_until([&] { return acquire(mailbox().last_fetch) != earlier; });
  return reinterpret_cast<const std::byte*>(mailbox().fetched);
}

}  // namespace tilestitch::cuda
