#include "cuda/station.h"

#include <chrono>
#include <limits>
#include <thread>

#include "cuda/driver.h"

namespace tilestitch::cuda {
namespace {

using namespace std::chrono_literals;

/// After every real error, so that it stands only until the device's own is known.
constexpr runtime::Order kAfterAllErrors = std::numeric_limits<runtime::Order>::max() - 1;

}  // namespace

MappedMemory::MappedMemory(std::size_t bytes) : memory_(nullptr, api().cuMemFreeHost.unchecked) {
  void* memory = nullptr;
  api().cuMemHostAlloc(&memory, bytes, kMapToDevice);
  memory_.reset(memory);
  api().cuMemHostGetDevicePointer(&device_address_, memory, 0);
}

Station::Station(runtime::Engine& engine, Stream& stream)
    : engine_(engine),
      most_blocks_(stream.gpu().processors * gpu::kBlocksPerProcessor),
      mailbox_(sizeof(gpu::Mailbox)),
      counters_(stream.allocate(sizeof(gpu::Counters), "counters")),
      errors_(stream.allocate(most_blocks_ * sizeof(gpu::ErrorRecord), "error records")),
      arenas_(stream.allocate(most_blocks_ * gpu::kArenaBytes, "scratch")),
      last_kernel_(nullptr, api().cuEventDestroy.unchecked) {
  void* event = nullptr;
  api().cuEventCreate(&event, kNoTiming);
  last_kernel_.reset(event);
  resources() = {.counters = reinterpret_cast<gpu::Counters*>(counters_.get()),
                 .mailbox = reinterpret_cast<gpu::Mailbox*>(mailbox_.on_device()),
                 .errors = reinterpret_cast<gpu::ErrorRecord*>(errors_.get()),
                 .arenas = reinterpret_cast<char*>(arenas_.get())};
  stream.fill(counters_.get(), 0, sizeof(gpu::Counters));
  clear_errors(stream);
}

/// It waits, since the next call may be on another stream.
void Station::clear_errors(const Stream& stream) {
  stream.fill(&resources().counters->failed, 0xff, sizeof(gpu::u64));
  stream.fill(errors_.get(), 0, most_blocks_ * sizeof(gpu::ErrorRecord));
  stream.synchronize();
}

void Station::begin(const Call& call) {
  call_ = call;
  resources().scalars = static_cast<const gpu::Word*>(call.scalars);
  gpu::Mailbox& box = mailbox();
  posted_ = box.orders = box.progress = box.failed = box.stalled = box.clock = box.last_fetch = 0;
  resources().times = nullptr;
  times_.reset();
  if (call.log != nullptr)
    times_.emplace(*call.log, call.module->blocks, resources(), *call.stream);
}

void Station::end() {
  if (launches_ == 0) return call_.stream->synchronize();  // A result may be a view of an argument.
  post(posted_ | gpu::kClosing);
  api().cuEventSynchronize(last_kernel_.get());
  launches_ = 0;
  if (times_) times_->collect(mailbox().clock);
  if (mailbox().failed == 0 && (posted_ & gpu::kCancel) == 0) return;
  report_error();
  clear_errors(*call_.stream);
}

void Station::halt() noexcept {
  if (launches_ == 0) return;
  post(posted_ | gpu::kClosing | gpu::kCancel);
  api().cuEventSynchronize.unchecked(last_kernel_.get());
}

void Station::report_error() {
  std::vector<gpu::ErrorRecord> records(most_blocks_);
  call_.stream->download(records.data(), errors_.get(), std::span(records).size_bytes());
  call_.stream->synchronize();
  for (const gpu::ErrorRecord& record : records) {
    if (record.order == 0) continue;
    const std::vector<runtime::Index> values(std::begin(record.values), std::end(record.values));
    engine_.failure.record(
        record.order,
        record.error != gpu::kNoScratch
            ? runtime::error_at(call_.executable->errors.at(record.error), values.data())
            : Error(ErrorKind::Memory, "a task needs an array of " + std::to_string(values[0]) +
                                           " bytes, which is more scratch than the GPU provides "
                                           "for it; a larger grain provides more"));
  }
}

void Station::launch(int blocks) {
  const Stream& stream = *call_.stream;
  void* argument = &job_;
  api().cuLaunchKernel(call_.module->function, blocks, 1, 1, gpu::kThreads, 1, 1,
                       stream.gpu().shared_bytes, stream.handle(), &argument, nullptr);
  ++launches_;
  api().cuEventRecord(last_kernel_.get(), stream.handle());
}

bool Station::is_idle() const {
  const int result = api().cuEventQuery.unchecked(last_kernel_.get());
  if (result != kNotReady) check(result, "the GPU's kernel");
  return result == kSuccess;
}

// Release publishes the ring up to the position in the orders.
gpu::u64 Station::post(gpu::u64 orders) {
  orders |= posted_ & gpu::kCancel;
  if (orders != posted_) std::atomic_ref(mailbox().orders).store(orders, std::memory_order_release);
  return posted_ = orders;
}

void Station::exchange_failures() {
  if (times_) times_->compare_clocks(acquire(mailbox().clock));
  runtime::Failure& failure = engine_.failure;
  if (failure.at_or_before(runtime::kBeforeAllTasks)) post(posted_ | gpu::kCancel);
  if (!failure.any() && acquire(mailbox().failed) != 0) {
    failure.record(kAfterAllErrors, InternalError("the GPU reported an error without a cause"));
  }
}

void Station::wait_until(const std::function<bool()>& done) {
  // Most waits are shorter than a sleep would be.
  constexpr auto kSpinning = 5ms;
  const auto start = std::chrono::steady_clock::now();
  while (!done()) {
    if (std::chrono::steady_clock::now() - start < kSpinning) {
      std::this_thread::yield();
    } else if (const auto before = launches_; is_idle() && !done() && launches_ == before) {
      throw InternalError("the GPU's kernel ended before its tasks");
    } else {
      std::this_thread::sleep_for(50us);
    }
    engine_.executor.poll();
    exchange_failures();
  }
  exchange_failures();
}

}  // namespace tilestitch::cuda
