#include "dist/patience.h"

#include <sstream>

#include "tilestitch/errors.h"

namespace tilestitch::dist {

using namespace std::chrono_literals;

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
