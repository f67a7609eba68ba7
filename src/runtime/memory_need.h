// The memory that a call needs, found by running its control program without any task.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "program/executable.h"
#include "runtime/walk.h"

namespace tilestitch::runtime {

struct MemoryNeed {
  std::int64_t bytes = 0;
  const Origin* origin = nullptr;  ///< The allocation that first reaches it.
};

/// Absent if control reads a computed value, fails, or `go_on` returns false.
std::optional<MemoryNeed> measure_memory(const Executable& executable, const Arguments& arguments,
                                         WalkState& state, const std::function<bool()>& go_on);

}  // namespace tilestitch::runtime
