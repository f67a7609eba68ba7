// The blocks that hold one launch's temporaries.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "runtime/live_graph.h"
#include "runtime/memory.h"

namespace tilestitch::runtime {

/// How much freed memory may wait for its tasks before a block is reused behind its fence. It is
/// about what a last-level cache can keep.
inline constexpr std::int64_t kRunAheadBytes = std::int64_t{16} << 20;
/// A device needs hundreds of independent tasks, and so their temporaries, at once.
inline constexpr std::int64_t kDeviceRunAheadBytes = std::int64_t{256} << 20;

struct Block {
  Memory memory;
  std::int64_t bytes = 0;     ///< What it counts for against the limit.
  std::int64_t number = 0;    ///< Continues the numbers of the arguments.
  std::vector<TaskId> fence;  ///< Tasks that may still access its last contents.
  bool in_use = false;
};

class Pool {
 public:
  explicit Pool(const LiveGraph& graph) : graph_(graph) {}

  /// Takes blocks from a device from now on.
  void set_heap(Heap& heap) { heap_ = &heap; }
  /// New blocks are numbered from `first_number`.
  void begin(std::optional<std::int64_t> limit, std::int64_t first_number);
  /// Whether a block that was given back may be taken again. It may after `begin`.
  void set_reuse(bool reuse) { reuse_ = reuse; }
  /// Gives all memory back. No task may be in flight.
  void end();

  /// A block for a new buffer, with what is left of its fence. Null if memory is short.
  Block* take(std::int64_t bytes);
  void give_back(Block& block, std::span<const TaskId> fence);

  /// Gives up all blocks that are not in use. No task may be in flight.
  void release_unused();

  /// A new block in use, with a number from a recording. Null if the system has no more memory.
  Block* adopt(std::int64_t bytes, std::int64_t number);
  /// Holds memory that only recorded tasks use, until `release_unused`.
  std::byte* hold_for_replay(std::int64_t bytes);

  std::span<const std::unique_ptr<Block>> blocks() const { return {blocks_.data(), used_}; }
  Block& block(std::int64_t number) const;
  std::int64_t live_bytes() const { return live_bytes_; }
  std::int64_t peak_bytes() const { return peak_bytes_; }

 private:
  /// The free blocks of one size, oldest first.
  struct Shelf {
    std::vector<Block*> idle;
    std::deque<Block*> busy;
  };

  bool fence_passed(Block& block) const;
  Block* take_passed(Shelf& shelf);
  bool may_grow(const Shelf& shelf, std::int64_t bytes) const;
  void mark_in_use(Block& block);
  void clear_shelves();

  const LiveGraph& graph_;
  Heap* heap_ = nullptr;
  std::optional<std::int64_t> limit_;
  std::vector<std::unique_ptr<Block>> blocks_;  ///< Those after `used_` have no memory.
  std::size_t used_ = 0;
  std::unordered_map<std::int64_t, Shelf> shelves_;
  bool shelved_ = false;
  bool reuse_ = true;
  std::int64_t next_number_ = 0;
  std::int64_t held_bytes_ = 0;
  std::int64_t live_bytes_ = 0;
  std::int64_t replay_bytes_ = 0;
  std::int64_t peak_bytes_ = 0;
  std::int64_t peak_live_bytes_ = 0;
};

}  // namespace tilestitch::runtime
