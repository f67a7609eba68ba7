#include "cuda/module.h"

#include <algorithm>

#include "cuda/device/protocol.h"
#include "cuda/driver.h"
#include "tilestitch/errors.h"

namespace tilestitch::cuda {

Module::Module(const Gpu& gpu, const std::string& cubin) {
  void* handle = nullptr;
  api().cuModuleLoadData(&handle, cubin.data());
  handle_ = {handle, [&gpu](void* loaded) {
               const Gpu::Context context(gpu);
               api().cuModuleUnload.unchecked(loaded);
             }};
  serve = find(gpu, "tilestitch_serve");
  wave = find(gpu, "tilestitch_wave");
}

Module::Entry Module::find(const Gpu& gpu, const char* name) const {
  Entry entry;
  api().cuModuleGetFunction(&entry.function, handle_.get(), name);
  api().cuFuncSetAttribute(entry.function, kMostDynamicShared, gpu.shared_bytes);
  int fitting = 0;
  api().cuOccupancyMaxActiveBlocksPerMultiprocessor(&fitting, entry.function, gpu::kThreads,
                                                    gpu.shared_bytes);
  entry.blocks = gpu.processors * std::min(fitting, gpu::kBlocksPerProcessor);
  if (entry.blocks < 2)
    throw Error(ErrorKind::Runtime, "the GPU has no room for two blocks at once");
  return entry;
}

}  // namespace tilestitch::cuda
