// A program's machine code, loaded on a device.
#pragma once

#include <memory>
#include <string>

#include "cuda/gpu.h"

namespace tilestitch::cuda {

class Module {
 public:
  struct Entry {
    void* function = nullptr;
    int blocks = 0;  ///< So many fit on the device at once.
  };

  /// Needs the device's context.
  Module(const Gpu& gpu, const std::string& cubin);

  // The two kernels of `device/scheduler.h`.
  Entry serve;
  Entry wave;

 private:
  Entry find(const Gpu& gpu, const char* name) const;

  std::shared_ptr<void> handle_;
};

}  // namespace tilestitch::cuda
