// The host's side of the persistent kernel. It appends windows to a ring, launches the kernel
// whenever there is work and it has left, and hears of its progress through mapped memory.
#pragma once

#include <array>
#include <deque>
#include <optional>
#include <vector>

#include "cuda/resident_graph.h"
#include "cuda/station.h"
#include "cuda/task_list.h"

namespace tilestitch::cuda {

class Persistent final : public Station {
 public:
  Persistent(runtime::Engine& engine, Stream& stream);
  ~Persistent() override { halt(); }

  void begin(const Call& call) override;
  void end() override;

 private:
  using TaskId = runtime::TaskId;

  struct Appended {
    gpu::Position end;
    TaskId next;  ///< All tasks below this are in this window or an earlier one.
  };

  void begin_grid(const abi::Grid& grid, const runtime::BoundGrid& bound) override;
  void add_tile(TaskId id, abi::Index tile, std::span<const TaskId> producers) override;
  void add_join(TaskId id, std::span<const TaskId> producers) override;
  void replay(const std::shared_ptr<const runtime::Recording>& recording,
              std::span<void* const> addresses) override;
  void submit(TaskId next) override;
  void expect_drain() override;
  bool starved() override;
  TaskId finished() override;
  void wait(TaskId id) override;
  const std::byte* fetch(std::span<const TaskId> producers, const std::byte* address,
                         std::int64_t bytes) override;

  gpu::u64& number_of(TaskId id) { return numbers_[id % numbers_.size()]; }
  void prepare_to_add();
  gpu::u64 add(const gpu::Task& task, runtime::Priority priority,
               std::span<const TaskId> producers);
  ResidentGraph& resident(const std::shared_ptr<const runtime::Recording>& recording);
  void append();
  void write_window(gpu::Position at);
  void open_window();
  void note_progress();
  void note_departure(gpu::u64 finished);
  void attend();
  void attend_until(const std::function<bool()>& done);

  gpu::Service& service_ = job_.service;
  MappedMemory host_ring_;
  runtime::Memory ring_, flags_;
  std::vector<ResidentGraph> graphs_;  ///< The one that was used last is last.

  // The grid whose tiles are being added.
  const runtime::BoundGrid* bound_ = nullptr;
  const abi::Grid* grid_ = nullptr;
  std::optional<gpu::Task> tile_;  ///< What they share, once the window has their arguments.

  // The open window.
  TaskList window_;
  std::vector<TaskId> in_window_;
  std::vector<gpu::u64> producers_;

  // One call.
  std::array<gpu::u64, runtime::kRingSize> numbers_;
  std::deque<Appended> unfinished_;
  Appended appended_{};  ///< The last window.
  Appended retired_{};   ///< The last that has finished.
  gpu::u64 finished_tasks_ = 0;
  TaskId submitted_ = 1;
  bool draining_ = false;
  bool running_ = false;
};

}  // namespace tilestitch::cuda
