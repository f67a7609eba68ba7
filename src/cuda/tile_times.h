// The times of a traced call's tiles. Blocks note them on the device, by the device's clock.
#pragma once

#include <limits>

#include "cuda/device/protocol.h"
#include "cuda/gpu.h"
#include "runtime/call_log.h"

namespace tilestitch::cuda {

class TileTimes {
 public:
  /// Gives the log a seat for each block, and `resources` room for the times.
  TileTimes(runtime::CallLog& log, int blocks, gpu::Resources& resources, Stream& stream);

  /// Takes a time that the device's clock has shown, or 0. The sooner it is seen the better.
  void compare_clocks(gpu::u64 shown);
  /// Adds the tiles to the log, once the last kernel has ended.
  void collect(gpu::u64 shown);

 private:
  runtime::CallLog& log_;
  const gpu::Resources& resources_;
  Stream& stream_;
  runtime::Memory memory_;
  /// The host's clock is at most this far ahead of the device's.
  runtime::Time lead_ = std::numeric_limits<runtime::Time>::max();
};

}  // namespace tilestitch::cuda
