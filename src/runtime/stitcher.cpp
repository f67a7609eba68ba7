#include "runtime/stitcher.h"

#include <array>

namespace tilestitch::runtime {
namespace {

/// Counts once each element along the axes that a grid sweeps, but no more elements of a buffer
/// than the grid has operations. Small temporaries are taken to stay in cache.
Index traffic_of(const abi::Grid& grid, const Slots& slots, const unsigned* sweeps) {
  constexpr Index kCachedBytes = Index{8} << 20;
  const double operations = static_cast<double>(grid.cost) * static_cast<double>(grid.tiles);
  double bytes = 0;
  for (int i = 0; i < grid.kernel->buffer_count; ++i) {
    const Buffer& buffer = slots[grid.slots[i]];
    if (!buffer.is_argument && buffer.bytes < kCachedBytes) continue;
    double elements = 1;
    for (int axis = 0; axis < buffer.rank; ++axis) {
      if ((sweeps[i] >> axis & 1) != 0) elements *= static_cast<double>(buffer.shape[axis]);
    }
    bytes += std::min(elements, operations) * buffer.element_bytes;
  }
  return static_cast<Index>(std::clamp(bytes, 0.0, 0x1p62));
}

}  // namespace

void Stitcher::begin_grid(const abi::Grid& grid, const Slots& slots, const unsigned* sweeps) {
  const abi::Kernel& kernel = *grid.kernel;
  const std::span<void*> addresses = graph_.begin_grid(grid);
  for (int i = 0; i < kernel.buffer_count; ++i) addresses[i] = slots[grid.slots[i]].data;
  if (Recorder* recorder = graph_.recorder()) {
    recorder->add_grid(grid, sweeps != nullptr ? traffic_of(grid, slots, sweeps) : 0);
    for (int i = 0; i < kernel.buffer_count; ++i) recorder->bind(slots[grid.slots[i]].number);
  }

  uses_.clear();
  for (const bool write : {false, true}) {
    int ranges = 0;
    for (const abi::Access& access : std::span(kernel.accesses, kernel.access_count)) {
      if (access.write == write) {
        Buffer& buffer = slots[grid.slots[access.buffer]];
        if (buffer.rank != access.rank) throw InternalError("a box and its buffer differ in rank");
        if (buffer.tracked) uses_.push_back({&buffer, ranges, write});
      }
      ranges += access.rank;
    }
    if (ranges > std::ssize(ranges_)) ranges_.resize(ranges);
  }
}

void Stitcher::add_tiles(const abi::Grid& grid, Range tiles) {
  for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
    graph_.make_room();
    producers_.begin(graph_.open_task(tile));
    if (!uses_.empty()) grid.kernel->footprint(tile, grid.parameters, ranges_.data());
    for (const Use& use : uses_) access(use);
    if (barrier_ != 0) producers_.add(barrier_);
    graph_.close_task(producers_.consumer(), producers_.tasks());
  }
}

/// The tables keep their rare paths out of line, and all the rest is inlined here.
[[gnu::flatten]] void Stitcher::access(const Use& use) {
  Buffer& buffer = *use.buffer;
  buffer.hazards.with_table(buffer.rank, [&](auto& table, auto box) {
    if (!box.assign_clamped(ranges_.data() + use.first_range, buffer.extents())) return;
    const std::size_t before = producers_.count();
    if (use.write) {
      table.write(box, producers_);
    } else {
      table.read(box, producers_);
    }
    // Any producer found in this buffer comes after the fence itself.
    if (buffer.fence >= graph_.horizon() && producers_.count() == before) {
      producers_.add(buffer.fence);
      ++graph_.stats().reuse_edges;
    }
  });
}

std::span<const TaskId> Stitcher::writers_of(Buffer& buffer, const Range* ranges) {
  producers_.begin(0);
  buffer.hazards.with_table(buffer.rank, [&](auto& table, auto box) {
    box.assign_clamped(ranges, buffer.extents());
    table.for_each_writer_of(box, graph_.horizon(), [&](TaskId task) { producers_.add(task); });
  });
  producers_.add(buffer.fence);
  return producers_.tasks();
}

void Stitcher::wait_for_element(Buffer& buffer, const Index* index, CallLog* log) {
  std::array<Range, kMaxRank> element;
  for (int axis = 0; axis < buffer.rank; ++axis) element[axis] = {index[axis], index[axis] + 1};
  for (const TaskId task : writers_of(buffer, element.data())) {
    const bool is_news = log != nullptr && log->is_first_wait_for(task);
    const CallLog::Span timed(is_news ? log : nullptr, Stage::WaitForValue, task, graph_.next());
    graph_.wait(task);
  }
}

std::span<const TaskId> Stitcher::fence_over(Buffer& buffer) {
  producers_.begin(0);
  buffer.hazards.with_table(buffer.rank, [&](auto& table, auto) { table.add_fence(producers_); });
  if (producers_.count() == 0 && buffer.fence >= graph_.horizon()) producers_.add(buffer.fence);
  return producers_.tasks();
}

void Stitcher::inherit(Buffer& buffer, std::span<const TaskId> fence) {
  if (fence.size() == 1) buffer.fence = fence.front();
  if (fence.size() <= 1) return;
  graph_.make_room();
  buffer.fence = graph_.add_join(fence);
  graph_.stats().reuse_edges += std::ssize(fence);
}

void Stitcher::save(int slot, Buffer& buffer, Recorder& recorder, Snapshot& snapshot) {
  using Kind = SavedAccess::Kind;
  const auto add = [&](Kind kind, std::span<const TaskId> tasks) {
    recorder.add_saved_access(tasks);
    snapshot.accesses.push_back({slot, kind, snapshot.ranges.size()});
  };
  if (buffer.fence >= graph_.horizon()) add(Kind::Fence, {&buffer.fence, 1});
  buffer.hazards.with_table(buffer.rank, [&](auto& table, auto) {
    table.save(producers_, [&](const auto& box, bool is_write) {
      add(is_write ? Kind::Write : Kind::Read, producers_.tasks());
      for (int axis = 0; axis < buffer.rank; ++axis) snapshot.ranges.push_back(box[axis]);
    });
  });
}

void Stitcher::restore(const Snapshot& snapshot, const Slots& slots) {
  for (std::size_t i = 0; i < snapshot.accesses.size(); ++i) {
    const SavedAccess& access = snapshot.accesses[i];
    const TaskId exit = exit_for(i, snapshot.accesses.size());
    Buffer& buffer = slots[access.slot];
    if (access.kind == SavedAccess::Kind::Fence) {
      buffer.fence = exit;
      continue;
    }
    buffer.hazards.with_table(buffer.rank, [&](auto& table, auto box) {
      box.assign_clamped(snapshot.ranges.data() + access.first_range, buffer.extents());
      table.restore(box, access.kind == SavedAccess::Kind::Write, exit, graph_.horizon());
    });
  }
}

}  // namespace tilestitch::runtime
