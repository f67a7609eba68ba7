// Waiting for other ranks, which cannot wake this one.
#pragma once

#include <functional>
#include <string>

#include "runtime/patience.h"
#include "tilestitch/options.h"

namespace tilestitch::dist {

using runtime::Patience;
using runtime::Seconds;

/// Polls until `is_over`, which is told how long that has taken. Throws if it is interrupted.
void poll_until(const InterruptCheck& interrupted, const std::function<bool(Seconds)>& is_over);

/// "timed out after 60 s".
std::string timed_out(Seconds timeout);

}  // namespace tilestitch::dist
