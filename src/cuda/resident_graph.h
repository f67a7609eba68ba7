// A recorded graph in a device's memory. Running it changes nothing in it, so a replay sends only
// the addresses of its buffers, and those only if they have changed.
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
  ResidentGraph(const std::shared_ptr<const runtime::Recording>& recording,
                const Executable& executable, Stream& stream);

  /// Null once nothing else holds it.
  std::shared_ptr<const runtime::Recording> recording() const { return recording_.lock(); }
  /// The numbers of the tasks that stand for its exits.
  std::span<const gpu::u64> exits() const { return exits_; }

  /// Makes its tasks the first of a call.
  void bind(std::span<void* const> addresses, const Stream& stream, gpu::Service& service);

 private:
  std::weak_ptr<const runtime::Recording> recording_;
  runtime::Memory memory_;  ///< The tasks, and then their words, which begin with the addresses.
  std::size_t tasks_ = 0;
  std::vector<gpu::u64> exits_;
  std::vector<void*> bound_;  ///< The addresses that are there.
};

}  // namespace tilestitch::cuda
