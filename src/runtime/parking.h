// The tasks that wait for other ranks. They hold no thread; the calling thread polls for them.
#pragma once

#include <mutex>
#include <span>
#include <vector>

#include "runtime/call_log.h"
#include "runtime/failure.h"
#include "runtime/ranks.h"

namespace tilestitch::runtime {

class Parking {
 public:
  explicit Parking(Failure& failure) : failure_(failure) {}

  /// Null for a launch without ranks, which then uses nothing else of this class.
  void begin(Ranks* ranks);
  bool is_open() const { return ranks_ != nullptr; }

  /// Any thread may call this, and only the calling thread the rest.
  void add(Handle task, Order order, std::unique_ptr<Awaited> awaited);

  /// Lets data move, and gives the tasks that are to run again: those whose wait is over, and
  /// those that are cancelled. `log` may be null.
  std::span<const Handle> take_ready(Activity activity, CallLog* log);

  /// Cancels the launch if another rank has failed.
  void check_other_ranks();

  /// Passes a moment in which the calling thread has no task. If no other has one either, the
  /// earliest wait fails when it can no longer end, or has timed out.
  void idle(bool others_busy);
  void note_activity() { patience_.renew(); }

 private:
  struct Parked {
    Handle task;
    Order order;
    std::unique_ptr<Awaited> awaited;
    Time since;
  };

  Failure& failure_;
  Ranks* ranks_ = nullptr;
  Patience patience_;
  std::chrono::duration<double> last_busy_{};  ///< On the clock of `patience_`.
  std::vector<Handle> ready_;
  std::mutex mutex_;  ///< Guards `parked_`.
  std::vector<Parked> parked_;
};

}  // namespace tilestitch::runtime
