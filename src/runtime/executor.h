// Runs published tasks on a team of threads. It knows nothing of buffers, boxes or windows.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "os/thread.h"
#include "program/executable.h"
#include "runtime/call_log.h"
#include "runtime/failure.h"
#include "runtime/parking.h"
#include "runtime/placement.h"
#include "runtime/scheduler.h"
#include "runtime/scratch.h"
#include "runtime/task.h"
#include "runtime/topology.h"
#include "tilestitch/options.h"

namespace tilestitch::runtime {

/// A launch with less work than this, in element operations, is over before a worker could wake.
inline constexpr Index kWorkWorthSharing = 32768;
/// Waking a team that is asleep costs the caller tens of microseconds. It first does this much work
/// alone, over one launch or several, so that it never loses more than a fraction of its time.
inline constexpr Index kWorkWorthWaking = Index{1} << 20;

/// Serves one launch at a time. Only that launch's calling thread may use it, and it is one of the
/// `threads`.
class Executor {
 public:
  Executor(Ring& ring, Failure& failure, int threads, bool pin);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  /// Lets running tasks give up, and joins the workers.
  ~Executor();

  /// Null for a launch without ranks. Call it before `begin`.
  void set_ranks(Ranks* ranks);
  void begin(const Executable& executable, const Word* scalars, const InterruptCheck& interrupted);
  void bind(const BoundGraph& graph) { launch_.recorded = graph; }
  /// Notes the time of each task of this launch. Call it before any is submitted.
  void trace(CallLog* log) { launch_.log = log; }

  /// Hands over a window: its ready tasks in order, and the work of all its tasks. A caller that is
  /// about to wait will take one of them.
  void submit(std::span<const Ready> ready, Index work, bool caller_waits);

  /// Whether a window would give an idle worker something to do.
  bool starved() const { return workers_.size() > 1 && (!topology_ || scheduler_.starved()); }

  /// Runs tasks until `task` has finished.
  void wait(LiveTask& task);

  /// Queues the tasks whose wait for other ranks is over. Looks for an interrupt if it is time to,
  /// and says whether it was.
  bool poll(Activity activity = Activity::Busy);

 private:
  struct alignas(64) Worker : TaskContext {
    Executor* executor = nullptr;
    int seat = 0;
    Order order = 0;  ///< Of the task that it runs.
    unsigned finished = 0;
    std::vector<Ready> ready;
    Scratch scratches;
    Memory library_memory;
    Heap* near = nullptr;  ///< Where those two are, on a machine of several NUMA nodes.
  };

  /// Written before the launch's first task is published, and read only by holders of its tasks.
  struct Launch {
    const Executable* executable = nullptr;
    const Word* scalars = nullptr;
    BoundGraph recorded;
    CallLog* log = nullptr;
  };

  static void* lend_scratch(abi::Context* context, int site, Index bytes);
  static void report_error(abi::Context* context, Index error, const Index* values);
  static bool is_cancelled(abi::Context* context);

  void share();
  void start_workers();
  void note_domain(int seat);
  void settle(Worker& worker);

  void work_until(Worker& worker, SuccessorList& until);
  void run_chain(Worker& worker, Run run, const SuccessorList& until);
  Run keep_first_run(Worker& worker);
  void run_live(Worker& worker, LiveTask& task);
  void run_recorded(Worker& worker, std::uint32_t position);
  bool run_kernel(Worker& worker, const BoundGrid& grid, Index tile, Order order);
  void note_stop(Worker& worker);
  void park(Worker& worker, Handle handle);
  void poll_between_tasks();
  void resume_parked(Activity activity);
  std::optional<Run> attend_to_ranks(const SuccessorList& until);
  void release_live(Worker& worker, Handle handle);

  Ring& ring_;
  Failure& failure_;
  bool pin_;
  Launch launch_;
  std::vector<Worker> workers_;
  std::optional<Topology> topology_;  ///< Read when the workers start.
  Placement* placement_ = nullptr;
  SuccessorList lifetime_;  ///< Closed to dismiss the workers.
  Scheduler scheduler_;
  Parking parking_{failure_};

  // Only the calling thread uses these.
  alignas(64) const InterruptCheck* interrupted_ = nullptr;
  std::optional<std::chrono::steady_clock::time_point> next_poll_;
  std::chrono::steady_clock::time_point rest_until_;  ///< Of polls between tasks.
  unsigned poll_mask_ = 0;  ///< It polls when these bits of its count of tasks are 0.
  Index work_ = 0;
  Index work_alone_ = 0;          ///< Since workers last shared a launch.
  std::int64_t unannounced_ = 0;  ///< Ready tasks for which no worker has been woken.
  std::vector<std::unique_ptr<os::Thread>> threads_;
};

}  // namespace tilestitch::runtime
