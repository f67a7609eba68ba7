// A program's machine code, loaded on a device.
#pragma once

#include <memory>
#include <string>

#include "cuda/gpu.h"

namespace tilestitch::cuda {

class Module {
 public:
  /// Needs the device's context.
  Module(const Gpu& gpu, const std::string& cubin);

  void* function = nullptr;  ///< The kernel of `device/scheduler.h`.
  int blocks = 0;            ///< So many fit on the device at once.

 private:
  std::shared_ptr<void> handle_;
};

}  // namespace tilestitch::cuda
