// A recorded graph in a device's memory. Its counters set themselves back as it runs, so a replay
// sends nothing but the addresses of its buffers, and those only if they have changed.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "cuda/device/protocol.h"
#include "cuda/gpu.h"
#include "program/executable.h"
#include "runtime/recording.h"

namespace tilestitch::cuda {

class ResidentGraph {
 public:
  /// `exits` is where the live tasks that stand for its exits will be in every launch.
  ResidentGraph(const std::shared_ptr<const runtime::Recording>& recording,
                const Executable& executable, gpu::Task* exits, Stream& stream);

  /// Null once nothing else holds it.
  std::shared_ptr<const runtime::Recording> recording() const { return recording_.lock(); }

  /// Gives a join whose successors are the graph's roots.
  gpu::Task bind(std::span<void* const> addresses, const Stream& stream);

 private:
  std::weak_ptr<const runtime::Recording> recording_;
  runtime::Memory memory_;
  gpu::Task start_{.kernel = gpu::kJoin};
  void** addresses_ = nullptr;  ///< On the device.
  std::vector<void*> bound_;    ///< What is there.
};

}  // namespace tilestitch::cuda
