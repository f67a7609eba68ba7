#include "fibers.h"

#include <algorithm>

namespace emulator {
namespace {

// A switch leaves a frame of so many words, with the address to go on at in one of them.
#if defined(__x86_64__)
constexpr int kFrameWords = 8;
constexpr int kReturnWord = 6;
asm(R"(
  .pushsection .text
  .globl switch_fiber
switch_fiber:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rsi)
  mov %rdi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");
#elif defined(__aarch64__)
constexpr int kFrameWords = 20;
constexpr int kReturnWord = 1;
asm(R"(
  .pushsection .text
  .balign 4
  .globl switch_fiber
switch_fiber:
  stp x29, x30, [sp, -160]!
  stp x19, x20, [sp, 16]; stp x21, x22, [sp, 32]; stp x23, x24, [sp, 48]
  stp x25, x26, [sp, 64]; stp x27, x28, [sp, 80]
  stp d8, d9, [sp, 96]; stp d10, d11, [sp, 112]; stp d12, d13, [sp, 128]; stp d14, d15, [sp, 144]
  mov x2, sp
  str x2, [x1]
  mov sp, x0
  ldp x19, x20, [sp, 16]; ldp x21, x22, [sp, 32]; ldp x23, x24, [sp, 48]
  ldp x25, x26, [sp, 64]; ldp x27, x28, [sp, 80]
  ldp d8, d9, [sp, 96]; ldp d10, d11, [sp, 112]; ldp d12, d13, [sp, 128]; ldp d14, d15, [sp, 144]
  ldp x29, x30, [sp], 160
  ret
  .popsection
)");
#endif

}  // namespace

Fiber make_fiber(char* top, void (*body)()) {
  void** frame = reinterpret_cast<void**>(top) - kFrameWords;
  std::fill_n(frame, kFrameWords, nullptr);
  frame[kReturnWord] = reinterpret_cast<void*>(body);
  return static_cast<Fiber>(frame);
}

}  // namespace emulator
