#include "cuda/waves.h"

#include <algorithm>
#include <cstring>

namespace tilestitch::cuda {

void Waves::begin(const Call& call) {
  Station::begin(call);
  submitted_ = finished_ = 1;
}

void Waves::begin_grid(const abi::Grid& grid, const runtime::BoundGrid& bound) {
  launch_wave();
  wave_.kernel = kernel_of(grid.origin);
  wave_.parameter_count = grid.kernel->parameter_count;
  buffer_count_ = grid.kernel->buffer_count;
  bound_ = &bound;
  if (wave_.parameter_count + buffer_count_ > gpu::kMostWaveWords) {
    throw Error(ErrorKind::Value, call_.executable->origins[grid.origin].place +
                                      ": this kernel has too many arguments for persistent=False");
  }
}

std::uint64_t Waves::latest_wave(std::span<const TaskId> tasks) const {
  std::uint64_t latest = 0;
  for (const TaskId task : tasks) latest = std::max(latest, wave_of_[task % wave_of_.size()]);
  return latest;
}

void Waves::add_tile(TaskId id, abi::Index tile, std::span<const TaskId> producers) {
  if (latest_wave(producers) == number_) launch_wave();
  wave_of_[id % wave_of_.size()] = number_;
  if (wave_.tiles++ > 0) return;
  wave_.first_tile = tile;
  wave_.first_order = runtime::order_of_live(id);
  constexpr std::size_t kWord = sizeof(gpu::Word);
  std::memcpy(wave_.words, bound_->parameters, wave_.parameter_count * kWord);
  std::memcpy(wave_.words + wave_.parameter_count, bound_->buffers, buffer_count_ * kWord);
}

void Waves::add_join(TaskId id, std::span<const TaskId> producers) {
  wave_of_[id % wave_of_.size()] = latest_wave(producers);
}

void Waves::replay(const std::shared_ptr<const runtime::Recording>&, std::span<void* const>) {
  throw InternalError("a replay in stream order");
}

void Waves::launch_wave() {
  if (wave_.tiles == 0) return;
  launch(static_cast<int>(std::min<gpu::i64>(wave_.tiles, call_.module->blocks)));
  wave_.tiles = 0;
  ++number_;
}

/// A window may end in the middle of a grid, so the wave stays open.
void Waves::submit(TaskId next) {
  submitted_ = next;
  exchange_failures();
}

void Waves::wait(TaskId /*id*/) {
  launch_wave();
  wait_until([&] { return is_idle(); });
  finished_ = submitted_;
}

const std::byte* Waves::fetch(std::span<const TaskId> /*producers*/, const std::byte* address,
                              std::int64_t bytes) {
  wait(submitted_ - 1);
  call_.stream->download(mailbox().fetched, address, bytes);
  call_.stream->synchronize();
  return reinterpret_cast<const std::byte*>(mailbox().fetched);
}

}  // namespace tilestitch::cuda
