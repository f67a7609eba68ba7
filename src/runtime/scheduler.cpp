#include "runtime/scheduler.h"

#include <algorithm>
#include <thread>

namespace tilestitch::runtime {
namespace {

using Clock = std::chrono::steady_clock;

/// Longer than a typical task and than the gap between two calls, and a few times a wake-up.
constexpr std::chrono::microseconds kSpinTime{300};
constexpr std::chrono::microseconds kTimeBeforeYielding{30};
/// Watching so many deques costs less than keeping their offers up to date.
constexpr int kFewSeats = 4;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

}  // namespace

std::optional<Run> Scheduler::steal_from_seats(int thief, bool near) {
  const int domain = seats_[thief].domain.load(std::memory_order_relaxed);
  return offers_.find(thief, [&](int seat) -> std::optional<Run> {
    Seat& victim = seats_[seat];
    if ((victim.domain.load(std::memory_order_relaxed) == domain) != near) return std::nullopt;
    const std::optional<Run> run = victim.deque.steal();
    if (!run && std::ssize(seats_) > kFewSeats) {
      offers_.lower(seat);
      if (!victim.deque.empty()) offers_.raise(seat);
    }
    return run;
  });
}

std::optional<Run> Scheduler::steal(int thief) {
  if (!may_steal(thief)) return std::nullopt;
  if (const auto run = steal_from_seats(thief, true)) return run;
  if (const auto run = published_.steal()) return run;
  return steal_from_seats(thief, false);
}

/// It decides who may sleep, so it does not trust the offers, of which one may be down for a
/// moment.
bool Scheduler::has_work() const {
  return !published_.empty() ||
         std::ranges::any_of(seats_, [](const Seat& seat) { return !seat.deque.empty(); });
}

std::optional<Run> Scheduler::search(int seat, const SuccessorList& until) {
  searching_.fetch_add(1);
  std::optional<Run> run;
  do {
    run = spin(seat, until);
  } while (!run && !until.closed() && sleep(seat, until));
  // Pushers woke nobody because this thread was looking, so it passes the duty on.
  if (searching_.fetch_sub(1) == 1 && sleeping() > 0 && has_work()) wake(1);
  return run;
}

std::optional<Run> Scheduler::spin(int seat, const SuccessorList& until) {
  const auto start = Clock::now();
  while (true) {
    for (int attempt = 0; attempt < 16; ++attempt) {
      if (until.closed()) return std::nullopt;
      if (const auto run = steal(seat)) return run;
      relax();
    }
    const auto spent = Clock::now() - start;
    if (spent > kSpinTime) return std::nullopt;
    // A yield can cost a whole time slice, which the caller's latency cannot afford.
    if (oversubscribed_ || (seat != kCallerSeat && spent > kTimeBeforeYielding)) {
      std::this_thread::yield();
    }
  }
}

/// Returns false on a time-out. Either way the seat counts as searching again.
bool Scheduler::sleep(int seat, const SuccessorList& until) {
  Seat& self = seats_[seat];
  self.asleep.store(true);
  sleeping_.fetch_add(1);
  searching_.fetch_sub(1);
  bool in_time = true;
  if (!(may_steal(seat) && has_work()) && !until.closed()) {
    std::unique_lock lock(self.mutex);
    const auto woken = [&] { return !self.asleep.load(); };
    if (seat == kCallerSeat) {
      in_time = self.bell.wait_for(lock, kPollInterval, woken);
    } else {
      self.bell.wait(lock, woken);
    }
  }
  rouse(self);
  return in_time;
}

bool Scheduler::rouse(Seat& seat) {
  if (!seat.asleep.load() || !seat.asleep.exchange(false)) return false;
  searching_.fetch_add(1);
  sleeping_.fetch_sub(1);
  return true;
}

bool Scheduler::wake_seat(int seat) {
  Seat& sleeper = seats_[seat];
  if (!rouse(sleeper)) return false;
  // Once the lock has been free, the sleeper either waits already or will see the flag.
  sleeper.mutex.lock();
  sleeper.mutex.unlock();
  sleeper.bell.notify_one();
  return true;
}

void Scheduler::wake_sleepers(std::int64_t count) {
  count -= searching_.load();
  for (int seat = 0; count > 0 && seat < std::ssize(seats_); ++seat) {
    if (wake_seat(seat)) --count;
  }
}

}  // namespace tilestitch::runtime
