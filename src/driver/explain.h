// The text of `Program::explain`.
#pragma once

#include <chrono>
#include <map>
#include <span>
#include <string>
#include <utility>

#include "passes/passes.h"
#include "program/executable.h"

namespace tilestitch::driver {

using StageTime = std::pair<std::string, std::chrono::nanoseconds>;
/// How each kernel runs its array operations, in words.
using Schedules = std::map<const ir::Launch*, std::vector<std::string>>;

std::string explain_loops(std::span<const passes::Note> notes);
/// `executable` was emitted from `lowered`.
std::string explain_kernels(const ir::Function& lowered, const Executable& executable,
                            const Schedules& schedules);
/// The arrays that the program allocates, its results among them.
std::string explain_temporaries(const ir::Function& lowered);
std::string explain_times(std::span<const StageTime> times);

}  // namespace tilestitch::driver
