// Proves by brute force that a graph orders every two tasks that conflict. It shares no code with
// the stitcher's tables.
#pragma once

#include <cstdint>
#include <functional>

#include "program/executable.h"
#include "runtime/recording.h"

namespace tilestitch::runtime {

/// Returns the critical path in tasks, or throws `InternalError`. Calls `pause` now and then.
std::int64_t verify(const Graph& graph, const Executable& executable,
                    const std::function<void()>& pause);

}  // namespace tilestitch::runtime
