// What a launch leaves behind so that later ones need not stitch. It holds no address: memory goes
// by number, with the arguments first and the pool's blocks after them.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "program/executable.h"
#include "runtime/results.h"
#include "runtime/task.h"
#include "tilestitch/options.h"

namespace tilestitch::runtime {

/// Recorded tasks release live joins, its exits, which stand for them in the rest of the launch.
/// The first exit follows every task that has no other successor.
inline constexpr TaskId kFinalExit = 1;
inline constexpr std::size_t kMostExits = kRingSize / 4;

/// Each saved access has an exit of its own, unless there are so many that neighbours must share.
constexpr TaskId exit_for(std::size_t access, std::size_t accesses) {
  return kFinalExit + 1 + (accesses <= kMostExits ? access : access * kMostExits / accesses);
}

/// What a grid adds to `Graph::work`. A short task runs sooner on the thread that released it than
/// it can move to another. It is worth moving only while the caller is stitching, and a replay
/// never is.
inline Index shared_work_of(const abi::Grid& grid) {
  constexpr Index kCostOfHandOver = 256;
  return grid.cost < kCostOfHandOver ? 0 : work_of(grid) * std::min<Index>(grid.tiles, kRingSize);
}

struct Graph {
  struct Grid {
    const abi::Kernel* kernel = nullptr;  ///< Null for the first grid, to which all joins belong.
    int origin = 0;
    std::size_t first_parameter = 0;
    std::size_t first_binding = 0;
    Index tiles = 0;
    Index bytes = 0;  ///< An estimate of what its tiles move to and from memory.
  };
  struct Buffer {
    std::int64_t memory;
    std::size_t first_extent;
    const Origin* origin = nullptr;  ///< Null for an argument.
  };

  std::vector<RecordedTask> tasks;  ///< The tiles are in program order.
  std::vector<Handle> successors;
  std::vector<std::int32_t> pending;
  std::vector<std::int32_t> exit_pending;
  std::vector<Ready> roots;
  Index work = 0;  ///< Of the tasks that are worth sharing.

  std::vector<Grid> grids{1};
  std::vector<Word> parameters;
  std::vector<std::uint32_t> bindings;  ///< Positions in `buffers`.
  std::vector<Buffer> buffers;
  std::vector<Index> extents;

  std::size_t bytes() const;
};

struct SavedAccess {
  enum class Kind : std::uint8_t { Read, Write, Fence };
  int slot;
  Kind kind;
  std::size_t first_range;
};

/// The accesses that later tasks may conflict with, when control first reads a computed value.
struct Snapshot {
  std::vector<SavedAccess> accesses;
  std::vector<Range> ranges;
};

struct Recording {
  /// Blocks that were free when the recording ended lie side by side in one arena.
  struct Placement {
    std::int64_t bytes;
    std::optional<std::int64_t> arena_offset;
  };

  Graph graph;
  Stats stats;
  std::vector<Placement> blocks;
  std::int64_t arena_bytes = 0;
  std::optional<Snapshot> snapshot;  ///< Present if only the first part of the launch is recorded.
  std::vector<Returned> results;     ///< Otherwise, what it returns.

  std::size_t bytes() const;
};

}  // namespace tilestitch::runtime
