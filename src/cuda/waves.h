// The second executor: a launch for each grid, in stream order, as other frameworks work. It is the
// baseline for the persistent kernel, and shows each grid apart to a debugger or a profiler.
#pragma once

#include <array>

#include "cuda/station.h"

namespace tilestitch::cuda {

/// A wave is a run of tiles of one grid, none of which needs another. It replays nothing.
class Waves final : public Station {
 public:
  Waves(runtime::Engine& engine, Stream& stream) : Station(engine, stream) {}
  ~Waves() override { halt(); }

  void begin(const Call& call) override;

 private:
  using TaskId = runtime::TaskId;

  void begin_grid(const abi::Grid& grid, const runtime::BoundGrid& bound) override;
  void add_tile(TaskId id, abi::Index tile, std::span<const TaskId> producers) override;
  void add_join(TaskId id, std::span<const TaskId> producers) override;
  void replay(const std::shared_ptr<const runtime::Recording>& recording,
              std::span<void* const> addresses) override;
  void submit(TaskId next) override;
  void expect_drain() override {}
  bool starved() override { return false; }
  TaskId finished() override { return finished_; }
  void wait(TaskId id) override;
  const std::byte* fetch(std::span<const TaskId> producers, const std::byte* address,
                         std::int64_t bytes) override;

  std::uint64_t latest_wave(std::span<const TaskId> tasks) const;
  void launch_wave();

  const runtime::BoundGrid* bound_ = nullptr;
  int buffer_count_ = 0;
  gpu::Wave& wave_ = job_.wave;
  std::uint64_t number_ = 1;  ///< Of the wave that is being gathered.
  std::array<std::uint64_t, runtime::kRingSize> wave_of_{};
  TaskId submitted_ = 1;
  TaskId finished_ = 1;
};

}  // namespace tilestitch::cuda
