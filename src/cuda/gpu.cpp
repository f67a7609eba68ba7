#include "cuda/gpu.h"

#include <algorithm>
#include <limits>
#include <string>
#include <utility>

#include "cuda/device/protocol.h"
#include "cuda/driver.h"
#include "tilestitch/errors.h"

namespace tilestitch::cuda {
namespace {

constexpr int kOldestArchitecture = 80;
/// The rest of a processor's shared memory serves as its cache.
constexpr int kMostSharedBytes = 96 << 10;
/// Other libraries cannot make us give back what we cache, so it is a small part of the device.
constexpr std::size_t kCacheShare = 8;
constexpr std::int64_t kMostRoundedBytes = 256 << 20;

}  // namespace

Gpu& Gpu::at(int ordinal) {
  static auto* const mutex = new std::mutex();
  static auto* const known = new std::map<int, Gpu*>();
  const std::lock_guard lock(*mutex);
  Gpu*& gpu = (*known)[ordinal];
  if (gpu == nullptr) gpu = new Gpu(ordinal);
  return *gpu;
}

Gpu::Gpu(int ordinal) : ordinal(ordinal) {
  const std::string name = "cuda:" + std::to_string(ordinal);
  int count = 0;
  api().cuInit(0);
  api().cuDeviceGetCount(&count);
  if (ordinal < 0 || ordinal >= count) {
    throw Error(ErrorKind::Runtime,
                "there is no device " + name + "; CUDA sees " + std::to_string(count));
  }
  int device = 0;
  api().cuDeviceGet(&device, ordinal);
  const auto attribute = [&](int which) {
    int value = 0;
    api().cuDeviceGetAttribute(&value, which, device);
    return value;
  };
  architecture = 10 * attribute(kCapabilityMajor) + attribute(kCapabilityMinor);
  if (architecture < kOldestArchitecture) {
    throw Error(ErrorKind::Runtime, name + " is sm_" + std::to_string(architecture) +
                                        ", but Tilestitch needs sm_80 (Ampere) or later");
  }
  processors = attribute(kProcessorCount);
  const int share = attribute(kSharedPerProcessor) / gpu::kBlocksPerProcessor -
                    attribute(kSharedReservedPerBlock);
  shared_bytes = std::min(share / 1024 * 1024, kMostSharedBytes);
  std::size_t memory = 0;
  api().cuDeviceTotalMem(&memory, device);
  most_cached_bytes_ = static_cast<std::int64_t>(memory / kCacheShare);
  api().cuDevicePrimaryCtxRetain(&context_, device);
}

// If the context cannot be had, the next call of the driver says so.
Gpu::Context::Context(const Gpu& gpu) noexcept
    : pushed_(api().cuCtxPushCurrent.unchecked(gpu.context_) == kSuccess) {}

Gpu::Context::~Context() {
  void* popped = nullptr;
  if (pushed_) api().cuCtxPopCurrent.unchecked(&popped);
}

Stream& Gpu::stream(void* handle) {
  if (handle == reinterpret_cast<void*>(1)) handle = nullptr;  // CU_STREAM_LEGACY.
  const std::lock_guard lock(mutex_);
  return streams_.try_emplace(handle, *this, handle).first->second;
}

void Gpu::trim() noexcept {
  const Context context(*this);
  std::unique_lock lock(mutex_);
  for (auto& [handle, stream] : streams_) {
    const auto cached = std::exchange(stream.cached_, {});
    for (const auto& [bytes, blocks] : cached) cached_bytes_ -= bytes * std::ssize(blocks);
    // The driver may wait for a kernel whose caller is about to need the lock.
    lock.unlock();
    for (const auto& [bytes, blocks] : cached) {
      for (const Stream::Cached& block : blocks) api().cuMemFree.unchecked(block.data);
    }
    lock.lock();
  }
}

Stream::CallHeap::CallHeap(Stream& stream) : stream_(stream) {
  const std::lock_guard lock(stream.gpu_.mutex_);
  began_ = stream.freed_;
}

runtime::Memory Stream::acquire(std::int64_t bytes) {
  return acquire(bytes, std::numeric_limits<std::uint64_t>::max());
}

runtime::Memory Stream::acquire(std::int64_t bytes, std::uint64_t end) {
  if (bytes > runtime::kMostBytes) return nullptr;
  if (bytes < kMostRoundedBytes) bytes = runtime::size_class(bytes);
  {
    const std::lock_guard lock(gpu_.mutex_);
    std::vector<Cached>& blocks = cached_[bytes];
    const auto too_new = std::ranges::lower_bound(blocks, end, {}, &Cached::number);
    if (too_new != blocks.begin()) {
      std::byte* data = (too_new - 1)->data;
      blocks.erase(too_new - 1);
      gpu_.cached_bytes_ -= bytes;
      return {data, {bytes, this}};
    }
  }
  void* data = nullptr;
  int result = api().cuMemAlloc.unchecked(&data, bytes);
  if (result == kOutOfMemory) {
    gpu_.trim();
    result = api().cuMemAlloc.unchecked(&data, bytes);
  }
  if (result == kOutOfMemory) return nullptr;
  check(result, api().cuMemAlloc.name);
  return {static_cast<std::byte*>(data), {bytes, this}};
}

void Stream::give_back(std::byte* data, std::int64_t bytes) noexcept {
  std::unique_lock lock(gpu_.mutex_);
  if (lent_.erase(data) > 0) {
    lock.unlock();
    const Gpu::Context context(gpu_);
    api().cuMemFree.unchecked(data);
    return;
  }
  cached_[bytes].push_back({data, freed_++});
  gpu_.cached_bytes_ += bytes;
  const bool too_much = gpu_.cached_bytes_ > gpu_.most_cached_bytes_;
  lock.unlock();
  if (too_much) gpu_.trim();
}

void Stream::lend(const std::shared_ptr<void>& owner, void* user) {
  const auto* deleter = std::get_deleter<runtime::ReturnToCache>(owner);
  auto* home = static_cast<Stream*>(deleter != nullptr ? deleter->heap : nullptr);
  if (home == nullptr || home == &home->gpu_.stream(user)) return;
  const std::lock_guard lock(home->gpu_.mutex_);
  home->lent_.insert(owner.get());
}

runtime::Memory Stream::allocate(std::int64_t bytes, const char* purpose) {
  if (runtime::Memory memory = acquire(bytes)) return memory;
  throw Error(ErrorKind::Memory, "cuda:" + std::to_string(gpu_.ordinal) + " has no room for " +
                                     std::to_string(bytes) + " bytes of " + purpose);
}

void Stream::upload(void* to, const void* from, std::size_t bytes) const {
  if (bytes > 0) api().cuMemcpyHtoDAsync(to, from, bytes, handle_);
}

void Stream::download(void* to, const void* from, std::size_t bytes) const {
  if (bytes > 0) api().cuMemcpyDtoHAsync(to, from, bytes, handle_);
}

void Stream::fill(void* to, unsigned char byte, std::size_t bytes) const {
  api().cuMemsetD8Async(to, byte, bytes, handle_);
}

void Stream::synchronize() const { api().cuStreamSynchronize(handle_); }

}  // namespace tilestitch::cuda
