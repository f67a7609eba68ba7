#include "runtime/call.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <unordered_set>
#include <utility>

#include "runtime/memory_need.h"
#include "runtime/verify.h"

namespace tilestitch::runtime {
namespace {

/// How often a grid looks for starved workers and for errors.
constexpr Index kTilesBetweenChecks = 64;

}  // namespace

Call::Call(const Executable& executable, const Arguments& arguments, const RunOptions& options,
           ReplayCache& cache, Engine& engine, CallLog* log, Ranks* ranks)
    : Walk(executable, arguments, engine.walk, ranks),
      options_(options),
      cache_(cache),
      engine_(engine),
      graph_(engine.graph),
      log_(log) {}

std::vector<Result> Call::run(Stats& stats) {
  engine_.executor.begin(executable_, state_.scalars.data(), options_.interrupted);
  graph_.begin(options_.window);
  engine_.executor.trace(log_);
  graph_.set_log(log_);
  if (options_.replay && options_.reuse_memory) consult_cache();
  bind_recording();
  engine_.pool.set_reuse(options_.reuse_memory);

  const Recording* recording = engine_.recording.get();
  const bool whole = recording != nullptr && !recording->snapshot;
  if (whole) {
    replay_whole();
  } else if (recording != nullptr || fits_limit()) {
    stitch();
  }
  if (log_ != nullptr) finish_log();
  stats = graph_.stats();
  stats.peak_bytes = engine_.pool.peak_bytes();
  if (!going()) return {};
  const std::vector<Returned>* results = &state_.returned;
  if (whole) results = rehearsed_ ? &engine_.rehearsed.results : &recording->results;
  return collect_results(executable_.signature, arguments_, *results, engine_.pool);
}

void Call::consult_cache() {
  engine_.key.assign(executable_, arguments_, options_);
  advice_ = cache_.look_up(engine_.key, *readable_);
  engine_.recording = std::move(advice_.recording);
  // A device keeps the parameters of a recording with its graph.
  if (advice_.is_new && !engine_.device) consult_precedent();
}

void Call::consult_precedent() {
  precedent_ = cache_.look_up_precedent(engine_.key);
  if (!precedent_.recording) return;
  const auto timed = graph_.span(Stage::Control);
  engine_.guards.clear();
  rehearsed_ = rehearse(*precedent_.recording, executable_, arguments_, state_, ranks_,
                        engine_.guards, engine_.rehearsed);
  if (!rehearsed_) {
    precedent_ = {.should_record = cache_.drop_precedent(engine_.key)};
    return;
  }
  engine_.recording = std::move(precedent_.recording);
  if (engine_.guards.complete()) cache_.note(engine_.key, engine_.guards.guards());
}

/// After a call that was stitched, and has succeeded.
void Call::update_cache() {
  const std::span<const Guard> guards = engine_.guards.guards();
  const bool reads_values = !guards.empty() || !executable_.steering_scalars.empty();
  if (precedent_.should_record || (precedent_.is_new && reads_values)) {
    cache_.set_precedent(engine_.key, recorded_);
  }
  if (!engine_.guards.complete()) return;
  if (advice_.is_new) cache_.note(engine_.key, guards);
  if (advice_.should_record) cache_.store(engine_.key, guards, recorded_);
}

/// Starts the pool. A recording that the system has no memory for is dropped: stitching needs less.
void Call::bind_recording() {
  Pool& pool = engine_.pool;
  const std::int64_t arguments = std::ssize(arguments_.arrays);
  if (const Recording* recording = engine_.recording.get()) {
    pool.begin(options_.memory_limit, arguments + std::ssize(recording->blocks));
    const auto& parameters =
        rehearsed_ ? engine_.rehearsed.parameters : recording->graph.parameters;
    if (engine_.replayer.bind(*recording, parameters.data(), arguments_, pool)) return;
    pool.end();
    engine_.recording.reset();
  }
  pool.begin(options_.memory_limit, arguments);
}

bool Call::fits_limit() {
  if (!options_.memory_limit) return true;
  const auto need = measure_memory(executable_, *readable_, state_, [&] { return on_pause(); });
  if (need && need->bytes > *options_.memory_limit) {
    on_error(over_limit_error(*need->origin, std::to_string(need->bytes), *options_.memory_limit));
  }
  return going();
}

void Call::replay_whole() {
  engine_.replayer.start(engine_.recording, graph_, engine_.executor);
  drain(Stage::WaitForEnd);
  if (!options_.verify || !going()) return;
  Graph graph = engine_.recording->graph;
  if (rehearsed_) graph.parameters = engine_.rehearsed.parameters;
  check_graph(graph);
}

void Call::drain(Stage stage) {
  const auto timed = graph_.span(stage);
  graph_.drain();
}

/// The log gets the graph of a replayed call, or else the recorder, which it finishes later.
void Call::finish_log() {
  log_->replayed = engine_.recording;
  log_->recorder = std::move(recorder_);
  log_->complete = true;
}

void Call::stitch() {
  engine_.stitcher.begin();
  engine_.guards.clear();
  if (!engine_.pages.empty()) engine_.pages.clear();
  if (advice_.is_new || advice_.should_record) guards_ = &engine_.guards;
  skipping_ = engine_.recording != nullptr;
  recording_ = advice_.should_record || precedent_.should_record;
  if (recording_ || options_.verify || log_ != nullptr) start_recorder();

  const bool ended = [&] {
    const auto timed = graph_.span(Stage::Control);
    return walk();
  }();
  drain(Stage::WaitForEnd);
  if (!going()) return;
  if (!ended || skipping_) throw InternalError("the control program stopped without an error");
  if (recording_) finish_recording(std::nullopt);
  if (options_.verify) check_graph(recorder_->finish());
  if (going()) update_cache();
}

/// Control has rebuilt the slots as they were when the recording ended. The recorded tasks start
/// only now, because they may overwrite argument elements that control had to read again.
void Call::resume() {
  skipping_ = false;
  const Recording& recording = *engine_.recording;
  for (int slot = 0; slot < state_.slots.count(); ++slot) {
    Buffer* buffer = state_.slots.peek(slot);
    if (buffer == nullptr || buffer->is_argument) continue;
    buffer->block = &engine_.pool.block(recording.graph.buffers[buffer->number].memory);
    buffer->data = buffer->block->memory.get();
  }
  engine_.replayer.start(engine_.recording, graph_, engine_.executor);
  engine_.stitcher.restore(*recording.snapshot, state_.slots);
}

void Call::check_graph(const Graph& graph) {
  try {
    graph_.stats().critical_path = verify(graph, executable_, [&] {
      engine_.executor.poll();
      if (!going()) std::rethrow_exception(engine_.failure.take());
    });
  } catch (...) {
    engine_.failure.record(kBeforeAllTasks, std::current_exception());
  }
}

void Call::start_recorder() {
  if (engine_.recording) {
    recorder_.emplace(engine_.recording->graph);
  } else {
    recorder_.emplace();
    for (std::size_t i = 0; i < arguments_.arrays.size(); ++i) {
      const ArrayRef& array = arguments_.arrays[i];
      recorder_->add_buffer(static_cast<std::int64_t>(i), std::span(array.shape).first(array.rank));
    }
  }
  graph_.set_recorder(&*recorder_);
}

Snapshot Call::take_snapshot() {
  Snapshot snapshot;
  std::unordered_set<const Buffer*> saved;
  for (int slot = 0; slot < state_.slots.count(); ++slot) {
    Buffer* buffer = state_.slots.peek(slot);
    if (buffer != nullptr && saved.insert(buffer).second) {
      engine_.stitcher.save(slot, *buffer, *recorder_, snapshot);
    }
  }
  return snapshot;
}

void Call::finish_recording(std::optional<Snapshot> snapshot) {
  auto recording = std::make_shared<Recording>();
  recording->graph = recorder_->finish();
  recording->stats = graph_.stats();
  recording->stats.replayed_tasks = recording->stats.tasks;
  recording->stats.windows = std::min<std::int64_t>(recording->stats.tasks, 1);

  // A block needs memory of its own if it may be returned, or is a reservation.
  std::unordered_set<std::int64_t> returned;
  for (const Returned& result : state_.returned) {
    if (const auto* view = std::get_if<ReturnedView>(&result)) returned.insert(view->memory);
  }
  for (const auto& block : engine_.pool.blocks()) {
    Recording::Placement& placement =
        recording->blocks.emplace_back(Recording::Placement{block->bytes});
    if (block->bytes == kReservation) continue;
    if (snapshot ? block->in_use : returned.contains(block->number)) continue;
    placement.arena_offset = recording->arena_bytes;
    recording->arena_bytes += block->bytes;
  }

  // A view returned before the snapshot would have no memory while control skips ahead.
  if (!snapshot) recording->results = state_.returned;
  if (!snapshot || returned.empty()) recorded_ = recording;
  recording->snapshot = std::move(snapshot);
  stop_recording();
}

void Call::stop_recording() {
  recording_ = false;
  if (options_.verify || log_ != nullptr) return;
  graph_.set_recorder(nullptr);
  recorder_.reset();
}

bool Call::on_allocate(Buffer& buffer, const Origin& origin) {
  if (skipping_) return true;
  Pool& pool = engine_.pool;
  Block* block = pool.take(buffer.bytes);
  if (block == nullptr) {
    // A graph cannot say that memory is given back part of the way through.
    stop_recording();
    drain(Stage::WaitForMemory);
    pool.release_unused();
    block = pool.take(buffer.bytes);
  }
  if (block == nullptr) {
    on_error(shortage(buffer, origin));
    return false;
  }
  buffer.block = block;
  buffer.data = block->memory.get();
  if (recorder_) recorder_->add_buffer(block->number, buffer.extents(), &origin);
  engine_.stitcher.inherit(buffer, block->fence);
  return going();
}

Error Call::shortage(const Buffer& buffer, const Origin& origin) const {
  if (buffer.bytes > kMostBytes) {
    std::string shape;
    for (const Index extent : buffer.extents()) {
      shape += (shape.empty() ? "" : ", ") + std::to_string(extent);
    }
    return allocation_error(origin, "of shape [" + shape + "] needs more memory than can exist");
  }
  const std::int64_t need = engine_.pool.live_bytes() + buffer.bytes;
  if (options_.memory_limit && need > *options_.memory_limit) {
    return over_limit_error(origin, "at least " + std::to_string(need), *options_.memory_limit);
  }
  return allocation_error(
      origin, "needs " + std::to_string(buffer.bytes) + " bytes, which the system refused");
}

void Call::on_free(Buffer& buffer) {
  if (!engine_.pages.empty()) engine_.pages.forget(buffer);
  if (buffer.block != nullptr) {
    engine_.pool.give_back(*buffer.block, engine_.stitcher.fence_over(buffer));
  }
}

bool Call::on_grid(const abi::Grid& grid) {
  if (skipping_) return true;
  if (log_ != nullptr && !log_->admit(grid.tiles)) {
    graph_.set_log(log_ = nullptr);
    if (!recording_) stop_recording();
  }
  for (int i = 0; !engine_.pages.empty() && i < grid.kernel->access_count; ++i) {
    const abi::Access& access = grid.kernel->accesses[i];
    if (access.write) engine_.pages.forget(state_.slots[grid.slots[access.buffer]]);
  }
  const auto timed = graph_.span(Stage::Stitch, grid.origin);
  engine_.stitcher.begin_grid(grid, state_.slots, sweeps_of_grid());
  TaskId whole_grid = 0;
  for (Index tile = 0; tile < grid.tiles && going();) {
    const Index count = std::min(grid.tiles - tile, kTilesBetweenChecks);
    const TaskId first = graph_.next();
    engine_.stitcher.add_tiles(grid, {tile, tile + count});
    if (options_.barriers) whole_grid = join_from(first, whole_grid);
    tile += count;
    graph_.publish_if_starved();
    if (recording_ && recorder_->bytes() > ReplayCache::kMostBytesEach) stop_recording();
    if (tile % Index{kRingSize} == 0) engine_.executor.poll();
  }
  engine_.stitcher.set_barrier(whole_grid);
  return going();
}

/// Joins the tasks from `first` on, and `earlier` unless that is 0.
TaskId Call::join_from(TaskId first, TaskId earlier) {
  std::vector<TaskId> tasks(graph_.next() - first);
  std::iota(tasks.begin(), tasks.end(), first);
  if (earlier != 0) tasks.push_back(earlier);
  graph_.make_room();
  return graph_.add_join(tasks);
}

const std::byte* Call::on_computed_read(Buffer& buffer, const Index* index, Index offset) {
  guards_ = nullptr;
  if (skipping_) resume();
  // A precedent is the recording of a whole call.
  if (recording_ && precedent_.should_record) stop_recording();
  if (recording_) finish_recording(take_snapshot());
  const std::byte* element = buffer.data + offset;
  if (engine_.device) {
    element = engine_.pages.read(buffer, index, offset, engine_.stitcher, graph_);
  } else {
    engine_.stitcher.wait_for_element(buffer, index, log_);
  }
  return going() ? element : nullptr;
}

void Call::on_error(const Error& error) {
  engine_.failure.record(order_of_live(graph_.next()), error);
}

/// A control program that has emitted nothing for a whole poll interval may never end, so the tasks
/// before it must run now: one of them may fail.
bool Call::on_pause() {
  graph_.publish_if_starved();
  if (engine_.executor.poll() &&
      std::exchange(next_at_last_poll_, graph_.next()) == graph_.next()) {
    drain(Stage::WaitForEnd);
  }
  return going();
}

}  // namespace tilestitch::runtime
