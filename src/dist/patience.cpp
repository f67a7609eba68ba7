#include "dist/patience.h"

#include <algorithm>
#include <sstream>
#include <thread>

#include "tilestitch/errors.h"

namespace tilestitch::dist {

using namespace std::chrono_literals;

Seconds Patience::pause() {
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

void poll_until(const InterruptCheck& interrupted, const std::function<bool(Seconds)>& is_over) {
  Patience patience;
  Seconds next_check = 50ms;
  for (Seconds waited{}; !is_over(waited); waited = patience.pause()) {
    if (waited < next_check) continue;
    next_check = waited + 50ms;
    if (interrupted && interrupted()) throw Error(ErrorKind::Interrupt, "the call was interrupted");
  }
}

std::string timed_out(Seconds timeout) {
  std::ostringstream text;
  text << "timed out after " << timeout.count() << " s";
  return text.str();
}

}  // namespace tilestitch::dist
