// What NVRTC would be given: the device's scheduler, and a kernel.
#include "../emulator/primitives.h"

constexpr int kSharedBytes = 64 << 10;

#include "cuda/device/kernel.h"
#include "mix.h"

namespace tilestitch::gpu {

static void run_tile(int /*kernel*/, i64 tile, const Word* parameters, void* const* buffers) {
  if (tile == parameters[mix::kFailingTile].integer) return fail(0, &tile, 1);
  const i64 width = parameters[mix::kWidth].integer;
  if (thread_index() >= width) return;
  mix::update(tile * width + thread_index(), parameters[mix::kShift].integer,
              parameters[mix::kMirrored].integer != 0, static_cast<u64*>(buffers[0]),
              static_cast<u64*>(buffers[1]));
}

}  // namespace tilestitch::gpu
