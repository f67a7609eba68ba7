#include "runtime/executor.h"

#include <algorithm>
#include <new>
#include <string>
#include <utility>

#include "os/processors.h"
#include "runtime/float_environment.h"
#include "tileops/library.h"

namespace tilestitch::runtime {
namespace {

constexpr unsigned kTasksBetweenPolls = 16;

/// Whether this was the last producer. Release publishes our tile. Acquire lets the last producer
/// see every other producer's tile before it queues the consumer.
template <class Counter>
bool count_down(Counter&& pending) {
  return pending.load(std::memory_order_acquire) == 1 ||
         pending.fetch_sub(1, std::memory_order_acq_rel) == 1;
}

/// Removes the leading run of tasks with consecutive handles and one priority.
Run take_run(std::span<const Ready>& ready) {
  std::uint32_t count = 1;
  while (count < ready.size() && ready[count].directly_follows(ready[count - 1])) ++count;
  const Run run{ready.front().task(), count};
  ready = ready.subspan(count);
  return run;
}

}  // namespace

Executor::Executor(Ring& ring, Failure& failure, int threads, bool pin)
    : ring_(ring),
      failure_(failure),
      pin_(pin),
      workers_(threads),
      scheduler_(threads, threads > os::usable_processors()) {
  lifetime_.reopen();
  for (int seat = 0; seat < threads; ++seat) {
    Worker& worker = workers_[seat];
    worker.executor = this;
    worker.seat = seat;
    worker.ready.reserve(256);
    worker.library_memory = acquire_memory(tile::kWorkspaceBytes);
    if (!worker.library_memory) throw std::bad_alloc();
    worker.workspace = worker.library_memory.get();
    worker.scratch = lend_scratch;
    worker.fail = report_error;
    worker.cancelled = is_cancelled;
  }
}

Executor::~Executor() {
  failure_.record(kBeforeAllTasks, std::exception_ptr());
  lifetime_.close();
  for (const Worker& worker : workers_) scheduler_.wake_seat(worker.seat);
  threads_.clear();
}

/// Other ranks may be waiting for this one to poll.
void Executor::set_ranks(Ranks* ranks) {
  parking_.begin(ranks);
  poll_mask_ = ranks != nullptr ? 0 : kTasksBetweenPolls - 1;
}

void Executor::begin(const Executable& executable, const Word* scalars,
                     const InterruptCheck& interrupted) {
  launch_ = {&executable, scalars, {}};
  interrupted_ = &interrupted;
  next_poll_.reset();
  work_ = 0;
  unannounced_ = 0;
  scheduler_.set_shared(false);
}

void Executor::submit(std::span<const Ready> ready, Index work, bool caller_waits) {
  unannounced_ += std::ssize(ready);
  while (!ready.empty()) scheduler_.publish(take_run(ready));
  work_ = std::min(work_ + work, kWorkWorthSharing);
  if (work_ == kWorkWorthSharing && !scheduler_.is_shared()) {
    work_alone_ += std::min(work, kWorkWorthWaking);
    const bool all_sleep =
        scheduler_.sleeping() > 0 && scheduler_.sleeping() == std::ssize(threads_);
    if (!all_sleep || work_alone_ >= kWorkWorthWaking) share();
  }
  if (caller_waits) unannounced_ = std::max<std::int64_t>(unannounced_ - 1, 0);
  if (scheduler_.is_shared()) scheduler_.wake(std::exchange(unannounced_, 0));
}

void Executor::share() {
  work_alone_ = 0;
  if (workers_.size() == 1 || scheduler_.is_shared()) return;
  scheduler_.set_shared(true);
  if (!topology_) start_workers();
  note_domain(kCallerSeat);
}

/// Results do not depend on the number of threads, so the team is as large as the system allows.
void Executor::start_workers() {
  topology_ = Topology::of_machine();
  placement_ = &Placement::of_machine();
  threads_.reserve(workers_.size());
  for (Worker& worker : std::span(workers_).subspan(1)) {
    const auto serve = [this, &worker] {
      const DefaultFloatEnvironment environment;
      settle(worker);
      work_until(worker, lifetime_);
    };
    auto thread =
        os::Thread::start(serve, pin_ ? topology_->processor_for_seat(worker.seat) : std::nullopt);
    if (!thread) break;
    threads_.push_back(std::move(thread));
  }
}

/// Unpinned threads move, mostly when they wake.
void Executor::note_domain(int seat) {
  if (topology_) scheduler_.set_domain(seat, topology_->domain_of(os::current_processor()));
}

/// Between tasks, moves what a worker has to itself to the node that it runs on.
void Executor::settle(Worker& worker) {
  if (!topology_) return;
  note_domain(worker.seat);
  Heap* const near = placement_->heap_on(topology_->node_of(os::current_processor()));
  if (near == nullptr || near == worker.near) return;
  Memory workspace = near->acquire(tile::kWorkspaceBytes);
  if (!workspace) return;
  worker.near = near;
  worker.scratches = Scratch(near);
  worker.library_memory = std::move(workspace);
  worker.workspace = worker.library_memory.get();
}

bool Executor::poll(Activity activity) {
  if (parking_.is_open()) resume_parked(activity);
  const auto now = std::chrono::steady_clock::now();
  if (!next_poll_) next_poll_ = now + kPollInterval;
  if (now < *next_poll_) return false;
  if (*interrupted_ && !failure_.at_or_before(kBeforeAllTasks)) {
    try {
      if ((*interrupted_)()) throw Error(ErrorKind::Interrupt, "the call was interrupted");
    } catch (...) {
      failure_.record(kBeforeAllTasks, std::current_exception());
    }
  }
  if (parking_.is_open()) parking_.check_other_ranks();
  next_poll_ = std::chrono::steady_clock::now() + kPollInterval;
  return true;
}

/// Over a network a poll makes system calls, and can take longer than a task.
void Executor::poll_between_tasks() {
  constexpr int kWorkForEachPoll = 10;
  constexpr std::chrono::nanoseconds kLongestRest = std::chrono::microseconds(200);
  const auto start = std::chrono::steady_clock::now();
  if (start < rest_until_) return;
  poll();
  const auto end = std::chrono::steady_clock::now();
  rest_until_ = end + std::min(kWorkForEachPoll * (end - start), kLongestRest);
}

void Executor::resume_parked(Activity activity) {
  const std::span<const Handle> ready = parking_.take_ready(activity, launch_.log);
  for (std::size_t i = ready.size(); i-- > 0;) scheduler_.push(kCallerSeat, {ready[i], 1});
  scheduler_.wake(std::ssize(ready) - 1);
}

/// Stands in for the scheduler's search, in which the calling thread would sleep and not poll.
std::optional<Run> Executor::attend_to_ranks(const SuccessorList& until) {
  parking_.note_activity();
  while (!until.closed()) {
    poll(Activity::Idle);
    if (const std::optional<Run> run = scheduler_.find(kCallerSeat)) return run;
    parking_.idle(scheduler_.sleeping() < std::ssize(threads_));
  }
  return std::nullopt;
}

void Executor::wait(LiveTask& task) { work_until(workers_[kCallerSeat], task.later); }

void Executor::work_until(Worker& worker, SuccessorList& until) {
  while (!until.closed()) {
    std::optional<Run> run = scheduler_.find(worker.seat);
    if (!run && worker.seat == kCallerSeat && parking_.is_open()) {
      run = attend_to_ranks(until);
    } else if (!run) {
      if (worker.seat == kCallerSeat) {
        poll();
        until.watch();
      }
      run = scheduler_.search(worker.seat, until);
      settle(worker);
    }
    if (run) run_chain(worker, *run, until);
  }
}

/// Runs the first task of `run`, then one of its successors, and so on, and queues all the rest.
void Executor::run_chain(Worker& worker, Run run, const SuccessorList& until) {
  std::int64_t queued = run.count - 1;
  while (true) {
    // Thieves take the larger and more distant halves, so each thread walks a stretch of tiles.
    while (run.count > 1) {
      const std::uint32_t half = run.count / 2;
      run.count -= half;
      scheduler_.push(worker.seat, {run.first + run.count, half});
    }
    scheduler_.wake(queued);
    worker.ready.clear();
    if ((run.first & kRecorded) != 0) {
      run_recorded(worker, run.first & ~kRecorded);
    } else {
      run_live(worker, ring_[run.first]);
    }
    if (worker.seat == kCallerSeat && (++worker.finished & poll_mask_) == 0) poll_between_tasks();
    if (worker.ready.empty()) return;
    run = keep_first_run(worker);
    queued = std::ssize(worker.ready) - 1;
    if (until.closed()) {
      scheduler_.push(worker.seat, run);
      return scheduler_.wake(queued + 1);
    }
  }
}

Run Executor::keep_first_run(Worker& worker) {
  if (worker.ready.size() == 1) return {worker.ready.front().task(), 1};
  std::sort(worker.ready.begin(), worker.ready.end());
  std::span<const Ready> rest = worker.ready;
  const Run first = take_run(rest);
  while (!rest.empty()) scheduler_.push(worker.seat, take_run(rest));
  return first;
}

void Executor::run_live(Worker& worker, LiveTask& task) {
  if (!run_kernel(worker, *task.grid, task.tile, order_of_live(task.id))) [[unlikely]] {
    return park(worker, static_cast<Handle>(&task - ring_.data()));
  }
  for (int i = 0; i < task.successor_count; ++i) release_live(worker, task.successors[i]);
  auto [link, watched] = task.later.close();
  while (link != nullptr) {
    // A link's memory is reused once its consumer has finished.
    const Link current = *link;
    release_live(worker, current.task);
    link = current.next;
  }
  if (watched) scheduler_.wake_seat(kCallerSeat);
}

void Executor::run_recorded(Worker& worker, std::uint32_t position) {
  // Copied, because the launch may be over as soon as the last successor is released.
  const BoundGraph graph = launch_.recorded;
  const RecordedTask task = graph.tasks[position];
  if (!run_kernel(worker, graph.grids[task.grid], task.tile, order_of_recorded(position)))
      [[unlikely]] {
    return park(worker, position | kRecorded);
  }
  for (const Handle next :
       std::span(graph.successors + task.first_successor, task.successor_count)) {
    if ((next & kRecorded) == 0) {
      release_live(worker, next);
    } else if (count_down(std::atomic_ref(graph.pending[next & ~kRecorded]))) {
      worker.ready.emplace_back(next, graph.tasks[next & ~kRecorded].priority);
    }
  }
}

void Executor::release_live(Worker& worker, Handle handle) {
  LiveTask& task = ring_[handle];
  if (count_down(task.pending)) worker.ready.emplace_back(handle, task.priority);
}

/// Says whether the task has finished. A cancelled task skips its kernel but still releases its
/// successors, so every wait ends.
bool Executor::run_kernel(Worker& worker, const BoundGrid& grid, Index tile, Order order) {
  if (grid.run == nullptr || failure_.at_or_before(order)) return true;
  worker.order = order;
  worker.scalars = launch_.scalars;
  worker.library = launch_.executable->library;
  CallLog* const log = launch_.log;
  const Time begin = log != nullptr ? now() : 0;
  const abi::Status status = grid.run(tile, grid.parameters, grid.buffers, &worker);
  if (status == abi::Status::Stop) [[unlikely]] {
    if (worker.awaited) return false;
    note_stop(worker);
  }
  if (log != nullptr) [[unlikely]] {
    log->add_task(worker.seat, order, begin);
  }
  worker.scratches.end_task();
  return true;
}

void Executor::note_stop(Worker& worker) {
  if (worker.error) failure_.record(worker.order, std::exchange(worker.error, nullptr));
  if (failure_.at_or_before(worker.order)) return;
  failure_.record(worker.order, InternalError("a kernel stopped without an error"));
}

void Executor::park(Worker& worker, Handle handle) {
  parking_.add(handle, worker.order, std::move(worker.awaited));
}

void* Executor::lend_scratch(abi::Context* context, int site, Index bytes) {
  auto& worker = static_cast<Worker&>(*context);
  void* memory = worker.scratches.get(site, bytes);
  if (memory == nullptr) {
    worker.executor->failure_.record(
        worker.order, Error(ErrorKind::Memory, "a task needs " + std::to_string(bytes) +
                                                   " bytes of scratch, which the system refused"));
  }
  return memory;
}

void Executor::report_error(abi::Context* context, Index error, const Index* values) {
  const auto& worker = static_cast<Worker&>(*context);
  Executor& self = *worker.executor;
  self.failure_.record(worker.order, error_at(self.launch_.executable->errors[error], values));
}

bool Executor::is_cancelled(abi::Context* context) {
  const auto& worker = static_cast<Worker&>(*context);
  Executor& self = *worker.executor;
  if (worker.seat == kCallerSeat) {
    self.poll();
    // A task that polls is long, whatever its estimate said.
    if (!self.scheduler_.is_shared() && self.scheduler_.has_work()) {
      self.share();
      self.scheduler_.wake(1);
    }
  }
  return self.failure_.at_or_before(worker.order);
}

}  // namespace tilestitch::runtime
