#include "runtime/rehearsal.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace tilestitch::runtime {
namespace {

/// Whether the part of `box` inside a buffer of that shape lies in `outer`.
bool lies_in(const Range* box, const Range* outer, std::span<const Index> shape) {
  bool is_inside = true;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Index begin = std::max<Index>(box[axis].begin, 0);
    const Index end = std::min(box[axis].end, shape[axis]);
    if (begin >= end) return true;
    is_inside &= outer[axis].begin <= begin && end <= outer[axis].end;
  }
  return is_inside;
}

class Rehearsal final : Walk {
 public:
  Rehearsal(const Recording& recording, const Executable& executable, const Arguments& arguments,
            WalkState& state, Ranks* ranks, GuardLog& guards, Rehearsed& out)
      : Walk(executable, arguments, state, ranks),
        recording_(recording),
        graph_(recording.graph),
        out_(out),
        is_in_use_(arguments.arrays.size() + recording.blocks.size()),
        pauses_left_(kSparePauses + graph_.grids.size()) {
    guards_ = &guards;
    out_.parameters = graph_.parameters;
  }

  bool matches() {
    // The recorded work decides whether workers are woken.
    if (!walk() || next_grid_ != graph_.grids.size() || work_ > 2 * graph_.work) return false;
    out_.results = state_.returned;
    for (std::size_t i = 0; i < out_.results.size(); ++i) {
      auto* view = std::get_if<ReturnedView>(&out_.results[i]);
      if (view == nullptr) continue;
      view->memory = graph_.buffers[view->memory].memory;
      // Only the blocks that the recording returned have memory of their own.
      const auto* recorded = std::get_if<ReturnedView>(&recording_.results[i]);
      if (recorded == nullptr || recorded->memory != view->memory) return false;
    }
    return true;
  }

 private:
  /// It cannot be interrupted, and tasks that might fail do not run, so it gives up on a long walk.
  static constexpr std::size_t kSparePauses = 64;

  bool on_allocate(Buffer& buffer, const Origin& origin) override {
    if (buffer.number >= std::ssize(graph_.buffers)) return false;
    const Graph::Buffer& recorded = graph_.buffers[buffer.number];
    return recorded.origin == &origin && std::exchange(is_in_use_[recorded.memory], 1) == 0 &&
           std::ranges::equal(
               buffer.extents(),
               std::span(graph_.extents).subspan(recorded.first_extent, buffer.rank));
  }
  void on_free(Buffer& buffer) override { is_in_use_[graph_.buffers[buffer.number].memory] = 0; }

  bool on_grid(const abi::Grid& grid) override {
    if (next_grid_ == graph_.grids.size()) return false;
    const Graph::Grid& recorded = graph_.grids[next_grid_++];
    if (recorded.kernel != grid.kernel || recorded.tiles != grid.tiles) return false;
    for (int i = 0; i < grid.kernel->buffer_count; ++i) {
      if (graph_.bindings[recorded.first_binding + i] != state_.slots[grid.slots[i]].number)
        return false;
    }
    work_ += shared_work_of(grid);
    const Word* const old = graph_.parameters.data() + recorded.first_parameter;
    const std::size_t bytes = grid.kernel->parameter_count * sizeof(Word);
    if (bytes == 0 || std::memcmp(old, grid.parameters, bytes) == 0) return true;
    std::memcpy(out_.parameters.data() + recorded.first_parameter, grid.parameters, bytes);
    return stays_inside(grid, old);
  }

  bool stays_inside(const abi::Grid& grid, const Word* old_parameters) {
    const std::span accesses(grid.kernel->accesses, grid.kernel->access_count);
    const std::size_t most = accesses.size() * kMaxRank;
    boxes_.resize(2 * most);
    for (Index tile = 0; tile < grid.tiles && most > 0; ++tile) {
      grid.kernel->footprint(tile, grid.parameters, boxes_.data());
      grid.kernel->footprint(tile, old_parameters, boxes_.data() + most);
      const Range* box = boxes_.data();
      for (const abi::Access& access : accesses) {
        const Buffer& buffer = state_.slots[grid.slots[access.buffer]];
        if (buffer.tracked && !lies_in(box, box + most, buffer.extents())) return false;
        box += access.rank;
      }
    }
    return true;
  }

  const std::byte* on_computed_read(Buffer&, const Index*, Index) override { return nullptr; }
  void on_error(const Error&) override {}
  bool on_pause() override { return pauses_left_-- > 0; }

  const Recording& recording_;
  const Graph& graph_;
  Rehearsed& out_;
  std::vector<char> is_in_use_;  ///< Of each block.
  std::vector<Range> boxes_;
  std::size_t next_grid_ = 1;
  std::size_t pauses_left_;
  Index work_ = 0;
};

}  // namespace

bool rehearse(const Recording& recording, const Executable& executable, const Arguments& arguments,
              WalkState& state, Ranks* ranks, GuardLog& guards, Rehearsed& out) {
  return Rehearsal(recording, executable, arguments, state, ranks, guards, out).matches();
}

}  // namespace tilestitch::runtime
