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
  api().cuModuleGetFunction(&function, handle, "tilestitch_run");
  api().cuFuncSetAttribute(function, kMostDynamicShared, gpu.shared_bytes);
  int fitting = 0;
  api().cuOccupancyMaxActiveBlocksPerMultiprocessor(&fitting, function, gpu::kThreads,
                                                    gpu.shared_bytes);
  blocks = gpu.processors * std::min(fitting, gpu::kBlocksPerProcessor);
  if (blocks < 2) throw Error(ErrorKind::Runtime, "the GPU has no room for two blocks at once");
}

}  // namespace tilestitch::cuda
