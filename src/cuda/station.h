// What both of a GPU's executors have: the memory that tile kernels need, the mailbox, and ways to
// launch, to wait, and to hear of errors.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>

#include "cuda/device/protocol.h"
#include "cuda/module.h"
#include "cuda/tile_times.h"
#include "runtime/engine.h"

namespace tilestitch::cuda {

/// Memory of the host that the device can reach while a kernel runs.
class MappedMemory {
 public:
  explicit MappedMemory(std::size_t bytes);

  char* on_host() const { return static_cast<char*>(memory_.get()); }
  char* on_device() const { return static_cast<char*>(device_address_); }

 private:
  std::unique_ptr<void, int (*)(void*)> memory_;
  void* device_address_ = nullptr;
};

/// Every function needs the device's context. One that throws leaves it unusable.
class Station : public runtime::Device {
 public:
  struct Call {
    const Executable* executable = nullptr;
    const Module* module = nullptr;
    Stream* stream = nullptr;
    const void* scalars = nullptr;  ///< On the device.
    double watchdog = 0;
    runtime::CallLog* log = nullptr;
  };

  virtual void begin(const Call& call);
  /// Once every task has finished: waits for the last kernel, and reports the earliest error.
  virtual void end();

 protected:
  Station(runtime::Engine& engine, Stream& stream);

  /// Cancels all tasks and waits for the kernels. A derived class's destructor calls it.
  void halt() noexcept;

  /// Launches the kernel with `job_`.
  void launch(int blocks);
  /// Whether all kernels have ended. Throws if one has faulted.
  bool is_idle() const;
  /// Makes no synchronising call. It passes on interrupts, and notices faults.
  void wait_until(const std::function<bool()>& done);
  /// Tells each side whether the other has failed, and a trace what the device's time is.
  void exchange_failures();
  /// Sets `Mailbox::orders`, and gives them. Once it has `kCancel`, that stays.
  gpu::u64 post(gpu::u64 orders);

  int kernel_of(int origin) const { return *call_.executable->origins[origin].kernel; }
  gpu::Mailbox& mailbox() const { return *reinterpret_cast<gpu::Mailbox*>(mailbox_.on_host()); }
  static gpu::u64 acquire(gpu::u64& word) {
    return std::atomic_ref(word).load(std::memory_order_acquire);
  }

  Call call_;
  gpu::Job job_{};

 private:
  gpu::Resources& resources() { return job_.service.resources; }
  void report_error();
  void clear_errors(const Stream& stream);

  runtime::Engine& engine_;
  const int most_blocks_;
  MappedMemory mailbox_;
  runtime::Memory counters_, errors_, arenas_;
  std::unique_ptr<void, int (*)(void*)> last_kernel_;  ///< An event.
  std::optional<TileTimes> times_;
  std::int64_t launches_ = 0;  ///< In this call.
  gpu::u64 posted_ = 0;
};

}  // namespace tilestitch::cuda
