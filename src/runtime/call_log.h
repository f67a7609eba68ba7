// What a traced call notes while it runs: times, and its graph. All else that a trace shows is
// worked out from these when it is saved, so that tracing costs little.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "program/executable.h"
#include "runtime/failure.h"
#include "runtime/recorder.h"
#include "tilestitch/trace.h"

namespace tilestitch::runtime {

/// Nanoseconds of the steady clock.
using Time = std::int64_t;
inline Time now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// What the calling thread is doing. Stages nest, and it runs tasks during the waits.
enum class Stage : std::uint8_t {
  Control,
  Stitch,  ///< Its subject is the grid's origin.
  Window,
  Replay,
  WaitForValue,  ///< Its subject is the task that writes the value.
  WaitForRoom,
  WaitForMemory,
  WaitForEnd,
};

struct CallLog {
  struct TaskTime {
    Order order;
    Time begin, end;
  };
  /// Only its own thread writes it, before it releases the successors of each task.
  struct alignas(64) Seat {
    std::deque<TaskTime> tasks;
  };
  struct Event {
    Stage stage;
    std::uint64_t subject;
    Time begin, end;
    TaskId first, next;  ///< The tasks from `first` up to `next` were stitched meanwhile.
  };

  /// Adds an event that lasts as long as it does. With no log it does nothing.
  class Span {
   public:
    Span(CallLog* log, Stage stage, std::uint64_t subject, const TaskId& next) : next_(next) {
      if (log != nullptr) [[unlikely]] {
        event_ = log->open(stage, subject, next);
      }
    }
    Span(const Span&) = delete;
    Span& operator=(const Span&) = delete;
    ~Span() {
      if (event_ == nullptr) return;
      event_->end = now();
      event_->next = next_;
    }

   private:
    Event* event_ = nullptr;
    const TaskId& next_;
  };

  Event* open(Stage stage, std::uint64_t subject, TaskId next);
  void add_task(int seat, Order order, Time begin);
  /// Notes that a task has waited for another rank until now.
  void add_wait(Order order, Time begin);
  /// Whether the trace has room for a grid of so many more tasks.
  bool admit(Index tiles) { return (unused_room -= std::min(tiles, room + 1)) >= 0; }
  /// Control may read any number of elements that one task wrote; only the first can wait.
  bool is_first_wait_for(TaskId task);

  std::shared_ptr<const Executable> executable;
  std::thread::id thread = std::this_thread::get_id();
  std::int64_t window = 0;
  Time begin = 0, end = 0;  ///< A device sets them, to leave out its handling of the trace.
  Stats stats;
  std::optional<std::string> error;

  std::int64_t room = 0;  ///< For so many tasks, when the call began.
  std::int64_t unused_room = 0;
  bool complete = false;  ///< Otherwise the call passed that bound, and nothing below counts.
  std::vector<Seat> seats;
  std::deque<TaskTime> waits;
  std::deque<Event> events;  ///< In the order of their beginnings.
  std::vector<bool> awaited;
  std::shared_ptr<const Recording> replayed;
  std::optional<Recorder> recorder;  ///< Absent if no control program ran.
};

}  // namespace tilestitch::runtime

class tilestitch::Trace::State {
 public:
  /// A trace is bounded, so that one left on cannot fill the memory or the disk.
  static constexpr std::int64_t kMostTasks = 500'000;
  static constexpr std::size_t kMostCalls = 50'000;

  std::unique_ptr<runtime::CallLog> begin(std::shared_ptr<const Executable> executable,
                                          const RunOptions& options);
  /// Keeps the log if all of it fits.
  void end(std::unique_ptr<runtime::CallLog> log, const Stats& stats,
           const std::exception_ptr& error);

  const runtime::Time start = runtime::now();
  std::mutex mutex;  ///< Guards the rest.
  std::vector<std::unique_ptr<runtime::CallLog>> calls;
  std::int64_t tasks = 0;
  std::int64_t dropped_calls = 0;
};
