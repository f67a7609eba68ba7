// One CUDA device: what it is like, its primary context, and its memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "runtime/memory.h"

namespace tilestitch::cuda {

class Gpu;

/// A stream of a device, and the memory that belongs to it. Whoever had a result may have freed it
/// with work on that stream still to come, so its memory serves no other stream.
class Stream final : public runtime::Heap {
 public:
  Stream(Gpu& gpu, void* handle) : gpu_(gpu), handle_(handle) {}

  Gpu& gpu() const { return gpu_; }
  void* handle() const { return handle_; }

  /// The memory for a call whose kernel may be running already. Work that was queued behind that
  /// kernel may still read a block that is freed meanwhile, so such a block is left to later calls.
  class CallHeap final : public runtime::Heap {
   public:
    explicit CallHeap(Stream& stream);

    runtime::Memory acquire(std::int64_t bytes) override { return stream_.acquire(bytes, began_); }
    void give_back(std::byte* data, std::int64_t bytes) noexcept override {
      stream_.give_back(data, bytes);
    }

   private:
    Stream& stream_;
    std::uint64_t began_;
  };

  /// For work that is yet to be queued.
  runtime::Memory acquire(std::int64_t bytes) override;
  void give_back(std::byte* data, std::int64_t bytes) noexcept override;
  /// Throws `ErrorKind::Memory` where `acquire` gives null.
  runtime::Memory allocate(std::int64_t bytes, const char* purpose);
  /// Says that work on the stream `user` may use a result. If that is not the result's own, its
  /// memory will go back to the driver, which waits for the device.
  static void lend(const std::shared_ptr<void>& owner, void* user);

  // These are ordered on the stream, and need the device's context.
  void upload(void* to, const void* from, std::size_t bytes) const;
  void download(void* to, const void* from, std::size_t bytes) const;
  void fill(void* to, unsigned char byte, std::size_t bytes) const;
  void synchronize() const;

 private:
  friend class Gpu;

  struct Cached {
    std::byte* data;
    std::uint64_t number;  ///< Blocks are numbered as they are freed.
  };

  /// Takes no cached block whose number is `end` or more.
  runtime::Memory acquire(std::int64_t bytes, std::uint64_t end);

  Gpu& gpu_;
  void* const handle_;
  std::uint64_t freed_ = 0;
  std::unordered_map<std::int64_t, std::vector<Cached>> cached_;
  std::unordered_set<void*> lent_;
};

/// It is never destroyed, since results may outlive every static destructor.
class Gpu {
 public:
  /// Throws `ErrorKind::Runtime` if there is no such device, or it is too old.
  static Gpu& at(int ordinal);

  /// Makes the device's context the calling thread's for as long as it lasts.
  class Context {
   public:
    explicit Context(const Gpu& gpu) noexcept;
    Context(const Context&) = delete;
    Context& operator=(const Context&) = delete;
    ~Context();

   private:
    bool pushed_;
  };

  Stream& stream(void* handle);

  const int ordinal;
  int architecture = 0;  ///< 90 for sm_90.
  int processors = 0;
  int shared_bytes = 0;  ///< Of each block.

 private:
  friend class Stream;

  explicit Gpu(int ordinal);
  /// Gives all cached memory back to the driver, which waits for the device.
  void trim() noexcept;

  void* context_ = nullptr;
  std::int64_t most_cached_bytes_ = 0;
  std::mutex mutex_;  ///< Guards the rest, and the caches of the streams.
  std::map<void*, Stream> streams_;
  std::int64_t cached_bytes_ = 0;
};

}  // namespace tilestitch::cuda
