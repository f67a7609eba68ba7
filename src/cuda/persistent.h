// The host's side of the persistent kernel. It appends windows to a ring, launches the kernel
// whenever there is work and it has left, and hears of finished windows through mapped memory.
#pragma once

#include <array>
#include <deque>
#include <vector>

#include "cuda/resident_graph.h"
#include "cuda/station.h"
#include "cuda/window_writer.h"

namespace tilestitch::cuda {

class Persistent final : public Station {
 public:
  Persistent(runtime::Engine& engine, Stream& stream);
  ~Persistent() override { halt(); }

  void begin(const Call& call) override;

 private:
  using TaskId = runtime::TaskId;

  struct Appended {
    gpu::u64 position;
    TaskId next;  ///< All tasks below this are in this window or an earlier one.
  };

  void begin_grid(const abi::Grid& grid, const runtime::BoundGrid& bound) override;
  void add_tile(TaskId id, abi::Index tile, std::span<const TaskId> producers) override;
  void add_join(TaskId id, std::span<const TaskId> producers) override;
  void replay(const std::shared_ptr<const runtime::Recording>& recording,
              std::span<void* const> addresses) override;
  void submit(TaskId next) override;
  bool starved() override;
  TaskId finished() override;
  void wait(TaskId id) override;
  const std::byte* fetch(std::span<const TaskId> producers, const std::byte* address,
                         std::int64_t bytes) override;

  WindowWriter::Place& place_of(TaskId id) { return places_[id % places_.size()]; }
  WindowWriter::Place add(const gpu::Task& task, std::span<const TaskId> producers);
  ResidentGraph& resident(const std::shared_ptr<const runtime::Recording>& recording);
  char* device_ring() const { return reinterpret_cast<char*>(ring_.get()); }
  void open_window();
  void append();
  bool is_done(const Appended& window) const;
  void attend();
  void attend_until(const std::function<bool()>& done);

  MappedMemory host_ring_;
  runtime::Memory ring_, queue_;
  std::vector<ResidentGraph> graphs_;  ///< The one that was used last is last.

  // One call.
  WindowWriter writer_;
  std::array<WindowWriter::Place, runtime::kRingSize> places_;
  int kernel_ = 0;
  std::deque<Appended> unfinished_;
  std::uint64_t oldest_ = 0;  ///< The number of the first of those.
  gpu::u64 position_ = 0;     ///< Of the open window.
  gpu::u64 taken_ = 0;        ///< Where the last kernel left off.
  bool running_ = false;
  TaskId submitted_ = 1;
  TaskId finished_ = 1;
};

}  // namespace tilestitch::cuda
