// As much of the CUDA driver as Tilestitch uses, and as strict as its documentation allows. Streams
// are asynchronous, and the device's memory faults if it is touched while they are all idle.
// Device 0 describes itself as sm_90, 1 as sm_80, and 2 as sm_75.
#include "cuda/driver.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "blocks.h"
#include "cuda/device/protocol.h"

namespace emulator {
namespace {

using namespace tilestitch::cuda;

constexpr int kInvalidValue = 1;
constexpr int kInvalidImage = 200;
constexpr int kNoContext = 201;
constexpr int kNotFound = 500;
constexpr int kLaunchFailed = 719;

constexpr int kProcessors = 2;
constexpr std::size_t kAddresses = std::size_t{64} << 30;
constexpr std::size_t kCapacity = std::size_t{4} << 30;

struct Stream {
  std::deque<std::function<void()>> work;  ///< The first is running.
  std::uint64_t queued = 0;
  bool capturing = false;

  bool has_done(std::uint64_t count) const { return queued - work.size() >= count; }
};

struct Event {
  const Stream* stream = nullptr;
  std::uint64_t count = 0;
};

struct Function {
  KernelFunction run;
  int argument_bytes;
  unsigned most_shared = 48 << 10;
};

struct Module {
  void* library;
  std::deque<Function> functions;
};

/// It is never destroyed. The mutex guards it all.
struct Machine {
  std::mutex mutex;
  std::condition_variable changed;
  std::map<void*, Stream> streams;
  int busy_streams = 0;
  char* const memory = static_cast<char*>(
      mmap(nullptr, kAddresses, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::size_t addresses_used = 0;
  std::size_t allocated = 0;
  std::map<const char*, std::size_t> allocations;
  int fault = kSuccess;
  std::int64_t launches = 0;
  std::int64_t uploaded_bytes = 0;

  void protect() const {
    mprotect(memory, addresses_used, busy_streams > 0 ? PROT_READ | PROT_WRITE : PROT_NONE);
  }
  bool holds(const void* address, std::size_t bytes) const {
    const auto* first = static_cast<const char*>(address);
    auto found = allocations.upper_bound(first);
    if (found == allocations.begin()) return false;
    --found;
    return first + bytes <= found->first + found->second;
  }
  /// 0 and 1 both name the default stream.
  Stream& stream(void* handle) {
    return streams[handle == reinterpret_cast<void*>(1) ? nullptr : handle];
  }
};

Machine& machine = *new Machine();
thread_local std::vector<void*> contexts;

using Lock = std::unique_lock<std::mutex>;

template <class Body>
int in_context(Body body) {
  Lock lock(machine.mutex);
  if (contexts.empty()) return kNoContext;
  const int result = machine.fault != kSuccess ? machine.fault : body(lock);
  return machine.fault != kSuccess ? machine.fault : result;
}

void serve(Stream& stream) {
  Lock lock(machine.mutex);
  while (true) {
    machine.changed.wait(lock, [&] { return !stream.work.empty(); });
    if (machine.busy_streams++ == 0) machine.protect();
    for (; !stream.work.empty(); stream.work.pop_front()) {
      const std::function<void()>& next = stream.work.front();
      machine.changed.notify_all();
      lock.unlock();
      next();
      lock.lock();
    }
    if (--machine.busy_streams == 0) machine.protect();
    machine.changed.notify_all();
  }
}

int enqueue(void* handle, std::function<void()> work) {
  Stream& stream = machine.stream(handle);
  if (stream.queued++ == 0) std::thread(serve, std::ref(stream)).detach();
  stream.work.push_back(std::move(work));
  machine.changed.notify_all();
  return kSuccess;
}

int wait_for(Event event, Lock& lock) {
  machine.changed.wait(lock, [&] { return !event.stream || event.stream->has_done(event.count); });
  return kSuccess;
}

Event end_of(void* handle) { return {&machine.stream(handle), machine.stream(handle).queued}; }

/// The real driver may wait for the device at these calls, so this one does.
void wait_for_device(Lock& lock) {
  for (const auto& [handle, stream] : machine.streams) wait_for({&stream, stream.queued}, lock);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

#define TILESTITCH_DECLARE(name, symbol, ...) int symbol(__VA_ARGS__);
TILESTITCH_DRIVER_FUNCTIONS(TILESTITCH_DECLARE)

int cuInit(unsigned) { return kSuccess; }
int cuGetErrorString(int, const char** text) {
  *text = "in the emulator";
  return kSuccess;
}
int cuDriverGetVersion(int* version) {
  *version = 13000;
  return kSuccess;
}
int cuDeviceGetCount(int* count) {
  *count = 3;
  return kSuccess;
}
int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return kSuccess;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  const std::map<int, std::array<int, 3>> attributes{
      {kProcessorCount, {kProcessors, kProcessors, kProcessors}},
      {kCapabilityMajor, {9, 8, 7}},
      {kCapabilityMinor, {0, 0, 5}},
      {kSharedPerProcessor, {228 << 10, 164 << 10, 64 << 10}},
      {kSharedReservedPerBlock, {1 << 10, 1 << 10, 0}}};
  *value = attributes.at(attribute).at(device);
  return kSuccess;
}

int cuDeviceTotalMem_v2(std::size_t* bytes, int) {
  *bytes = kCapacity;
  return kSuccess;
}

int cuDevicePrimaryCtxRetain(void** context, int) {
  *context = &machine;
  return kSuccess;
}
int cuCtxPushCurrent_v2(void* context) {
  contexts.push_back(context);
  return kSuccess;
}
int cuCtxPopCurrent_v2(void** context) {
  if (contexts.empty()) return kNoContext;
  *context = contexts.back();
  contexts.pop_back();
  return kSuccess;
}

int cuMemAlloc_v2(void** address, std::size_t bytes) {
  return in_context([&](Lock&) {
    if (bytes == 0) return kInvalidValue;
    if (bytes > kCapacity - machine.allocated) return kOutOfMemory;
    const std::size_t page = getpagesize();
    char* data = machine.memory + machine.addresses_used;
    const std::size_t taken = (bytes / page + 2) * page;
    mprotect(data, taken, PROT_READ | PROT_WRITE);
    std::memset(data, 0xcd, std::min(taken, std::size_t{32} << 20));
    machine.addresses_used += taken;
    machine.protect();
    machine.allocated += machine.allocations[data] = bytes;
    *address = data;
    return kSuccess;
  });
}

int cuMemFree_v2(void* address) {
  return in_context([&](Lock& lock) {
    wait_for_device(lock);
    const auto freed = machine.allocations.extract(static_cast<char*>(address));
    if (!freed) std::abort();
    machine.allocated -= freed.mapped();
    return madvise(address, freed.mapped(), MADV_DONTNEED);
  });
}

int cuMemHostAlloc(void** address, std::size_t bytes, unsigned) {
  return in_context([&](Lock&) { return posix_memalign(address, 4096, bytes); });
}
int cuMemHostGetDevicePointer_v2(void** address, void* on_host, unsigned) {
  return in_context([&](Lock&) {
    *address = on_host;
    return kSuccess;
  });
}
int cuMemFreeHost(void* address) {
  return in_context([&](Lock& lock) {
    wait_for_device(lock);
    std::free(address);
    return kSuccess;
  });
}

int cuMemcpyHtoDAsync_v2(void* to, const void* from, std::size_t bytes, void* stream) {
  return in_context([&](Lock&) {
    if (!machine.holds(to, bytes) || machine.holds(from, 1)) return kInvalidValue;
    machine.uploaded_bytes += static_cast<std::int64_t>(bytes);
    std::string staged(static_cast<const char*>(from), bytes);
    return enqueue(stream, [to, staged = std::move(staged)] {
      staged.copy(static_cast<char*>(to), staged.size());
    });
  });
}

int cuMemcpyDtoHAsync_v2(void* to, const void* from, std::size_t bytes, void* stream) {
  return in_context([&](Lock&) {
    if (!machine.holds(from, bytes) || machine.holds(to, 1)) return kInvalidValue;
    return enqueue(stream, [=] { std::memcpy(to, from, bytes); });
  });
}

int cuMemsetD8Async(void* to, unsigned char byte, std::size_t bytes, void* stream) {
  return in_context([&](Lock&) {
    if (!machine.holds(to, bytes)) return kInvalidValue;
    return enqueue(stream, [=] { std::memset(to, byte, bytes); });
  });
}

int cuStreamSynchronize(void* stream) {
  return in_context([&](Lock& lock) { return wait_for(end_of(stream), lock); });
}
int cuStreamIsCapturing(void* stream, int* status) {
  return in_context([&](Lock&) {
    *status = machine.stream(stream).capturing;
    return kSuccess;
  });
}

int cuEventCreate(void** event, unsigned) {
  return in_context([&](Lock&) {
    *event = new Event();
    return kSuccess;
  });
}
int cuEventRecord(void* event, void* stream) {
  return in_context([&](Lock&) {
    *static_cast<Event*>(event) = end_of(stream);
    return kSuccess;
  });
}
int cuEventQuery(void* handle) {
  const Event& event = *static_cast<Event*>(handle);
  return in_context([&](Lock&) {
    return !event.stream || event.stream->has_done(event.count) ? kSuccess : kNotReady;
  });
}
int cuEventSynchronize(void* event) {
  return in_context([&](Lock& lock) { return wait_for(*static_cast<Event*>(event), lock); });
}
int cuEventDestroy_v2(void* event) {
  delete static_cast<Event*>(event);
  return kSuccess;
}

/// The image is a shared library of the host's, which ends with its section headers.
int cuModuleLoadData(void** module, const void* image) {
  const auto& header = *static_cast<const Elf64_Ehdr*>(image);
  const std::size_t bytes = header.e_shoff + std::size_t{header.e_shnum} * header.e_shentsize;
  // The loader takes a path that it has seen for the library that it loaded then.
  static std::atomic<int> loads;
  const std::string name =
      "/tilestitch-" + std::to_string(getpid()) + "-" + std::to_string(++loads);
  const char* folder = std::getenv("TMPDIR");
  std::string path = (folder != nullptr ? folder : "/tmp") + name + "-XXXXXX";
  const int file = mkstemp(path.data());
  const bool written = write(file, image, bytes) == static_cast<ssize_t>(bytes);
  void* library = written ? dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL) : nullptr;
  close(file);
  unlink(path.c_str());
  if (library == nullptr) return kInvalidImage;
  return in_context([&](Lock&) { return *module = new Module{library}, kSuccess; });
}

int cuModuleUnload(void* handle) {
  const std::unique_ptr<Module> module(static_cast<Module*>(handle));
  return dlclose(module->library);
}

int cuModuleGetFunction(void** function, void* handle, const char* name) {
  Module& module = *static_cast<Module*>(handle);
  const auto run = reinterpret_cast<KernelFunction>(dlsym(module.library, name));
  const auto* bytes =
      static_cast<int*>(dlsym(module.library, (name + std::string("_bytes")).c_str()));
  if (run == nullptr || bytes == nullptr) return kNotFound;
  return *function = &module.functions.emplace_back(Function{run, *bytes}), kSuccess;
}

int cuFuncSetAttribute(void* function, int attribute, int value) {
  if (attribute != kMostDynamicShared) return kInvalidValue;
  static_cast<Function*>(function)->most_shared = value;
  return kSuccess;
}

int cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, void*, int, std::size_t) {
  *blocks = 2;
  return kSuccess;
}

int cuLaunchKernel(void* handle, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned,
                   unsigned, unsigned shared_bytes, void* stream, void** arguments, void**) {
  const Function function = *static_cast<Function*>(handle);
  if (blocks == 0 || threads != tilestitch::gpu::kThreads || shared_bytes > function.most_shared) {
    return kInvalidValue;
  }
  const std::string argument(static_cast<char*>(arguments[0]), function.argument_bytes);
  return in_context([&](Lock& lock) {
    ++machine.launches;
    enqueue(stream, [=] {
      if (run_grid(function.run, argument.data(), static_cast<int>(blocks), shared_bytes)) return;
      const Lock held(machine.mutex);
      machine.fault = kLaunchFailed;
    });
    return std::getenv("CUDA_LAUNCH_BLOCKING") ? wait_for(end_of(stream), lock) : kSuccess;
  });
}

// For tests.

std::int64_t emulator_launches() {
  const Lock lock(machine.mutex);
  return machine.launches;
}

std::int64_t emulator_uploaded_bytes() {
  const Lock lock(machine.mutex);
  return machine.uploaded_bytes;
}

void emulator_wait() {
  Lock lock(machine.mutex);
  wait_for_device(lock);
}

void emulator_capture(void* stream, bool capturing) {
  const Lock lock(machine.mutex);
  machine.stream(stream).capturing = capturing;
}

/// Another library's kernel, which takes its time.
void emulator_copy_slowly(void* to, const void* from, std::size_t bytes, void* stream) {
  const Lock lock(machine.mutex);
  enqueue(stream, [=] {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    std::memcpy(to, from, bytes);
  });
}
}
#pragma GCC visibility pop

}  // namespace emulator
