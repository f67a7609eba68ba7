// Waiting for what cannot wake this thread, such as another rank.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <thread>

namespace tilestitch::runtime {

using Seconds = std::chrono::duration<double>;

/// Whether a thread that polls has other work. If it has, messages may wait for more to join them.
enum class Activity : std::uint8_t { Busy, Idle };

/// Passes the time of a thread that can only poll: it spins, then yields, then sleeps.
class Patience {
 public:
  void renew() { pauses_ = 0; }
  /// Gives the time since the first pause after `renew`.
  Seconds pause();

 private:
  std::int64_t pauses_ = 0;
  std::chrono::steady_clock::time_point since_;
};

inline Seconds Patience::pause() {
  using namespace std::chrono_literals;
  const auto now = std::chrono::steady_clock::now();
  if (pauses_++ == 0) since_ = now;
  const Seconds waited = now - since_;
  // There may be more ranks than processors, and the one that is awaited may need this one.
  if (waited > 5ms) {
    std::this_thread::sleep_for(std::min<Seconds>(waited / 100, 1ms));
  } else if (waited > 5us) {
    std::this_thread::yield();
  }
  return waited;
}

}  // namespace tilestitch::runtime
