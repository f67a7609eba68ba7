#include "runtime/call_log.h"

namespace tilestitch {
namespace runtime {

CallLog::Event* CallLog::open(Stage stage, std::uint64_t subject, TaskId next) {
  const Time time = now();
  return &events.emplace_back(Event{stage, subject, time, time, next, next});
}

void CallLog::add_task(int seat, Order order, Time task_begin) {
  std::deque<TaskTime>& tasks = seats[seat].tasks;
  if (std::ssize(tasks) < room) tasks.push_back({order, task_begin, now()});
}

void CallLog::add_wait(Order order, Time wait_begin) {
  if (std::ssize(waits) < room) waits.push_back({order, wait_begin, now()});
}

bool CallLog::is_first_wait_for(TaskId task) {
  if (task >= awaited.size()) awaited.resize(2 * task + 1);
  if (task == 0 || awaited[task]) return false;
  awaited[task] = true;
  return true;
}

}  // namespace runtime

std::unique_ptr<runtime::CallLog> Trace::State::begin(std::shared_ptr<const Executable> executable,
                                                      const RunOptions& options) {
  auto log = std::make_unique<runtime::CallLog>();
  log->executable = std::move(executable);
  log->window = options.window;
  log->seats.resize(options.threads);
  const std::scoped_lock lock(mutex);
  log->room = log->unused_room = calls.size() < kMostCalls ? kMostTasks - tasks : 0;
  log->begin = runtime::now();
  return log;
}

void Trace::State::end(std::unique_ptr<runtime::CallLog> log, const Stats& stats,
                       const std::exception_ptr& error) {
  if (log->end == 0) log->end = runtime::now();
  log->stats = stats;
  try {
    if (error) std::rethrow_exception(error);
  } catch (const std::exception& thrown) {
    log->error = thrown.what();
  } catch (...) {
    log->error = "the interrupt check threw an exception";
  }
  const std::scoped_lock lock(mutex);
  if (!log->complete || tasks + stats.tasks > kMostTasks || calls.size() == kMostCalls) {
    ++dropped_calls;
    return;
  }
  tasks += stats.tasks;
  calls.push_back(std::move(log));
}

}  // namespace tilestitch
