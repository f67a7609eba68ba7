// The block that stands between the host and the workers. It copies new tasks from the host's ring,
// tells the host how far the workers have come, watches for a stall, and ends the launch.
#pragma once

#include "cuda/device/flags.h"
#include "cuda/device/packs.h"

namespace tilestitch::gpu {

/// With nothing to run for so many nanoseconds, the kernel leaves the GPU to others.
constexpr u64 kStarved = 200'000;
/// A look at the host takes over a microsecond. While it can only cancel, it gets one so often.
constexpr u64 kTimeBetweenLooks = 100'000;

/// Measures how long nothing has happened. Time for which the whole kernel was suspended, as by a
/// debugger or another process, counts for little.
class Lull {
 public:
  TILESTITCH_DEVICE u64 length(u64 events, u64 time) {
    constexpr u64 kLongestStep = 1'000'000;
    length_ = events == events_ ? length_ + minimum(time - time_, kLongestStep) : 0;
    events_ = events;
    time_ = time;
    return length_;
  }

 private:
  u64 events_ = ~u64{0};
  u64 time_ = 0;
  u64 length_ = 0;
};

/// All threads keep the same position and progress. The rest of its state is the leader's.
class Supervisor {
 public:
  TILESTITCH_DEVICE explicit Supervisor(const Service& service)
      : service_(service),
        counters_(*service.resources.counters),
        mailbox_(*service.resources.mailbox),
        admitted_(service.admitted),
        finished_(service.finished),
        told_(service.finished),
        orders_(service.orders),
        looked_(nanoseconds()) {}

  TILESTITCH_DEVICE void run() {
    do {
      admit(broadcast(orders_));
      follow_workers();
    } while (!barrier_or(is_leader() && confer()));
    if (!is_leader()) return;
    announce(service_.farewell);
    tell_host(service_.resources, mailbox_.progress, 2 * finished_ + 1);
  }

 private:
  using Chunk = Pack<u32, 4>;

  /// Release publishes the ring to the workers.
  TILESTITCH_DEVICE void announce(u64 farewell) const {
    store_release(&counters_.admitted, 4 * (service_.first_stamp + admitted_.tasks) + farewell);
  }

  /// Copies what the host has added. Its memory is far away, so each thread has loads in flight.
  TILESTITCH_DEVICE void admit(u64 orders) {
    constexpr u64 kChunksInTask = sizeof(Task) / sizeof(Chunk);
    constexpr u64 kWordsInChunk = sizeof(Chunk) / sizeof(Word);
    const u64 tasks = ((orders >> kTasksShift) - admitted_.tasks) & kCountMask;
    const u64 words = ((orders >> kWordsShift) - admitted_.words) & kCountMask;
    if (tasks == 0) return;
    const i64 of_tasks = tasks * kChunksInTask;
    for_overlapped<4>(thread_index(), kThreads, of_tasks + words / kWordsInChunk, [&](i64 i) {
      const u64 among_tasks = (admitted_.tasks * kChunksInTask + i) % (kRingTasks * kChunksInTask);
      const u64 among_words =
          (admitted_.words / kWordsInChunk + (i - of_tasks)) % (kRingWords / kWordsInChunk);
      const u64 at = i < of_tasks ? among_tasks : kRingTasks * kChunksInTask + among_words;
      const Chunk chunk = in_global(reinterpret_cast<const Chunk*>(service_.host_ring))[at];
      Chunk* const copy = reinterpret_cast<Chunk*>(service_.ring) + at;
      return [=] { *copy = chunk; };
    });
    barrier();
    admitted_ = {admitted_.tasks + tasks, admitted_.words + words};
    if (is_leader()) announce(0);
  }

  /// Moves on to the first task that has not finished.
  TILESTITCH_DEVICE void follow_workers() {
    u64 mine = finished_ + thread_index();
    while (mine < admitted_.tasks && outcome_of(service_, mine) != Outcome::Unfinished) {
      mine += kThreads;
    }
    const auto earlier = [](u64 a, u64 b) { return minimum(a, b); };
    finished_ = broadcast(combine_group(mine, 1, kThreads, earlier));
  }

  /// The leader's dealings with the host and the watchdog. Says whether to leave.
  TILESTITCH_DEVICE bool confer() {
    const bool closing = (orders_ & kClosing) != 0 || abandoned_;
    const bool idle = finished_ == admitted_.tasks;
    if (idle && closing) return true;
    const u64 time = nanoseconds();
    if (closing && time - looked_ < kTimeBetweenLooks) {
      relax();
      return false;
    }
    looked_ = time;
    if (told_ != finished_) {
      told_ = finished_;
      tell_host(service_.resources, mailbox_.progress, 2 * finished_);
    }
    const u64 pulse = load_relaxed(&counters_.pulse);
    const u64 orders = load_host_relaxed(&mailbox_.orders);
    if ((orders & kCancel) != 0) min_relaxed(&counters_.failed, 0);
    if (orders != orders_) {
      orders_ = load_host_acquire(&mailbox_.orders);
      return false;
    }
    const u64 quiet = lull_.length(admitted_.tasks + finished_ + pulse, time);
    if (!idle && quiet > service_.patience) abandon();
    relax();
    return idle && quiet > kStarved;
  }

  /// Cancels all tasks. One that stalls even so takes the whole kernel down.
  TILESTITCH_DEVICE void abandon() {
    if (abandoned_) trap();
    abandoned_ = true;
    lull_ = {};
    store_host_release(&mailbox_.stalled, 1);
    min_relaxed(&counters_.failed, 0);
  }

  const Service& service_;
  Counters& counters_;
  Mailbox& mailbox_;
  Position admitted_;
  u64 finished_;  ///< All tasks below this have.

  u64 told_;  ///< What the host knows of that.
  u64 orders_;
  u64 looked_;  ///< When it read them.
  Lull lull_;
  bool abandoned_ = false;
};

}  // namespace tilestitch::gpu
