// Switches stacks. `swapcontext` makes a system call each time, and sanitizers intercept `longjmp`.
#pragma once

namespace emulator {

/// The stack pointer of a fiber that is not running.
using Fiber = void*;

/// `top` is the end of its stack, aligned to 16 bytes. `body` must not return.
Fiber make_fiber(char* top, void (*body)());

extern "C" [[gnu::visibility("hidden")]] void switch_fiber(Fiber to, Fiber* from);

}  // namespace emulator
