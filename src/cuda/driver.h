// The CUDA driver, loaded at run time. Its handles are `void*` here, its addresses are pointers,
// and its enumerations are `int`. A test checks this file against cuda.h.
#pragma once

#include <cstddef>

namespace tilestitch::cuda {

// X(name in the documentation, symbol, parameters)
#define TILESTITCH_DRIVER_FUNCTIONS(X)                                                        \
  X(cuInit, cuInit, unsigned)                                                                 \
  X(cuGetErrorString, cuGetErrorString, int, const char**)                                    \
  X(cuDriverGetVersion, cuDriverGetVersion, int*)                                             \
  X(cuDeviceGetCount, cuDeviceGetCount, int*)                                                 \
  X(cuDeviceGet, cuDeviceGet, int*, int)                                                      \
  X(cuDeviceGetAttribute, cuDeviceGetAttribute, int*, int, int)                               \
  X(cuDeviceTotalMem, cuDeviceTotalMem_v2, std::size_t*, int)                                 \
  X(cuDevicePrimaryCtxRetain, cuDevicePrimaryCtxRetain, void**, int)                          \
  X(cuCtxPushCurrent, cuCtxPushCurrent_v2, void*)                                             \
  X(cuCtxPopCurrent, cuCtxPopCurrent_v2, void**)                                              \
  X(cuMemAlloc, cuMemAlloc_v2, void**, std::size_t)                                           \
  X(cuMemFree, cuMemFree_v2, void*)                                                           \
  X(cuMemHostAlloc, cuMemHostAlloc, void**, std::size_t, unsigned)                            \
  X(cuMemHostGetDevicePointer, cuMemHostGetDevicePointer_v2, void**, void*, unsigned)         \
  X(cuMemFreeHost, cuMemFreeHost, void*)                                                      \
  X(cuMemcpyHtoDAsync, cuMemcpyHtoDAsync_v2, void*, const void*, std::size_t, void*)          \
  X(cuMemcpyDtoHAsync, cuMemcpyDtoHAsync_v2, void*, const void*, std::size_t, void*)          \
  X(cuMemsetD8Async, cuMemsetD8Async, void*, unsigned char, std::size_t, void*)               \
  X(cuStreamSynchronize, cuStreamSynchronize, void*)                                          \
  X(cuStreamIsCapturing, cuStreamIsCapturing, void*, int*)                                    \
  X(cuEventCreate, cuEventCreate, void**, unsigned)                                           \
  X(cuEventRecord, cuEventRecord, void*, void*)                                               \
  X(cuEventQuery, cuEventQuery, void*)                                                        \
  X(cuEventSynchronize, cuEventSynchronize, void*)                                            \
  X(cuEventDestroy, cuEventDestroy_v2, void*)                                                 \
  X(cuModuleLoadData, cuModuleLoadData, void**, const void*)                                  \
  X(cuModuleUnload, cuModuleUnload, void*)                                                    \
  X(cuModuleGetFunction, cuModuleGetFunction, void**, void*, const char*)                     \
  X(cuFuncSetAttribute, cuFuncSetAttribute, void*, int, int)                                  \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor, cuOccupancyMaxActiveBlocksPerMultiprocessor, \
    int*, void*, int, std::size_t)                                                            \
  X(cuLaunchKernel, cuLaunchKernel, void*, unsigned, unsigned, unsigned, unsigned, unsigned,  \
    unsigned, unsigned, void*, void**, void**)

// X(our name, its name, value)
#define TILESTITCH_DRIVER_CONSTANTS(X)                                                  \
  X(kSuccess, CUDA_SUCCESS, 0)                                                          \
  X(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY, 2)                                          \
  X(kNotReady, CUDA_ERROR_NOT_READY, 600)                                               \
  X(kProcessorCount, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                      \
  X(kCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                 \
  X(kCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                 \
  X(kSharedPerProcessor, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 81)  \
  X(kSharedReservedPerBlock, CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK, 111) \
  X(kMostDynamicShared, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)             \
  X(kMapToDevice, CU_MEMHOSTALLOC_DEVICEMAP, 2)                                         \
  X(kNoTiming, CU_EVENT_DISABLE_TIMING, 2)                                              \
  X(kNotCapturing, CU_STREAM_CAPTURE_STATUS_NONE, 0)

#define TILESTITCH_CONSTANT(name, original, value) inline constexpr int name = value;
TILESTITCH_DRIVER_CONSTANTS(TILESTITCH_CONSTANT)
#undef TILESTITCH_CONSTANT

/// Throws `ErrorKind::Runtime`, or `Memory`, unless the result of that function is success.
void check(int result, const char* function);

template <class... Parameters>
struct DriverFunction {
  const char* name;
  int (*unchecked)(Parameters...) = nullptr;

  void operator()(Parameters... arguments) const { check(unchecked(arguments...), name); }
};

struct Api {
#define TILESTITCH_FUNCTION(name, symbol, ...) DriverFunction<__VA_ARGS__> name{#name};
  TILESTITCH_DRIVER_FUNCTIONS(TILESTITCH_FUNCTION)
#undef TILESTITCH_FUNCTION
};

/// Loads the driver the first time, from `TILESTITCH_LIBCUDA` if that is set: a process can have
/// only one. Throws `ErrorKind::Runtime` if there is none.
const Api& api();

}  // namespace tilestitch::cuda
