// Where ready tasks wait, who takes them, and who sleeps.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <vector>

#include "runtime/offers.h"
#include "runtime/task.h"
#include "runtime/work_deque.h"

namespace tilestitch::runtime {

/// Each thread has a seat.
inline constexpr int kCallerSeat = 0;

/// The longest that the calling thread goes without looking for an interrupt.
inline constexpr std::chrono::milliseconds kPollInterval{50};

class Scheduler {
 public:
  /// With more seats than processors, a spinning thread would hold up a working one.
  Scheduler(int seats, bool oversubscribed)
      : seats_(seats), offers_(seats), oversubscribed_(oversubscribed) {}

  /// Until a launch is shared, workers leave its tasks to the caller and nobody is woken.
  void set_shared(bool shared) {
    if (is_shared() != shared) shared_.store(shared);
  }
  bool is_shared() const { return shared_.load(); }

  /// Queues work that no thread has data for. Only the calling thread may.
  void publish(Run run) { published_.push(run); }
  /// Queues work that `seat` made ready.
  void push(int seat, Run run) {
    seats_[seat].deque.push(run);
    offers_.raise(seat);
  }

  /// Looks in the seat's own deque, its domain, the published work and other domains, in that
  /// order. Successors thus stay near their data, while distant threads start new iterations.
  std::optional<Run> find(int seat) {
    if (const auto run = seats_[seat].deque.pop()) return run;
    return steal(seat);
  }

  /// Spins and then sleeps until there is work. Gives up when `until` closes, and on the caller's
  /// seat after `kPollInterval`. Whoever closes `until` must then call `wake_seat`.
  std::optional<Run> search(int seat, const SuccessorList& until);

  /// Sees to it that `count` threads are looking for work, if so many are idle.
  void wake(std::int64_t count) {
    if (count > 0 && sleeping() > 0 && is_shared()) wake_sleepers(count);
  }
  bool wake_seat(int seat);

  /// Whether a thread is idle and there is nothing published for it.
  bool starved() const { return sleeping() + searching_.load() > 0 && published_.empty(); }
  bool has_work() const;
  const Offers& offers() const { return offers_; }
  int sleeping() const { return sleeping_.load(); }

  void set_domain(int seat, int domain) {
    std::atomic<int>& known = seats_[seat].domain;
    if (known.load(std::memory_order_relaxed) != domain) known.store(domain);
  }

 private:
  struct Seat {
    WorkDeque deque;
    alignas(64) std::atomic<int> domain{0};
    std::atomic<bool> asleep{false};
    std::mutex mutex;
    std::condition_variable bell;
  };

  bool may_steal(int seat) const { return seat == kCallerSeat || is_shared(); }
  std::optional<Run> steal(int thief);
  std::optional<Run> steal_from_seats(int thief, bool near);
  std::optional<Run> spin(int seat, const SuccessorList& until);
  bool sleep(int seat, const SuccessorList& until);
  bool rouse(Seat& seat);
  void wake_sleepers(std::int64_t count);

  std::vector<Seat> seats_;
  Offers offers_;
  bool oversubscribed_;
  std::atomic<bool> shared_{false};
  WorkDeque published_;
  // Sequentially consistent, like the deques: a thread counts itself asleep before its last look
  // for work, and a pusher reads the count after its push.
  alignas(64) std::atomic<int> sleeping_{0};
  alignas(64) std::atomic<int> searching_{0};
};

}  // namespace tilestitch::runtime
