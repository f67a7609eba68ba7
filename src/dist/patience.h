// Waiting for other ranks, which cannot wake this one.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>

#include "tilestitch/options.h"

namespace tilestitch::dist {

using Seconds = std::chrono::duration<double>;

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

/// Polls until `is_over`, which is told how long that has taken. Throws if it is interrupted.
void poll_until(const InterruptCheck& interrupted, const std::function<bool(Seconds)>& is_over);

/// "timed out after 60 s".
std::string timed_out(Seconds timeout);

}  // namespace tilestitch::dist
