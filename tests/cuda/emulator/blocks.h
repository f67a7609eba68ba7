// Runs a kernel's blocks, each on a thread of the host.
#pragma once

#include <cstddef>

namespace emulator {

using KernelFunction = void (*)(const void* argument);

/// Returns false if a thread trapped.
bool run_grid(KernelFunction function, const void* argument, int blocks, std::size_t shared_bytes);

}  // namespace emulator
