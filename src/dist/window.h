// The memory that the ranks of a group can reach of each other. `src/mpi` implements it.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace tilestitch::dist {

/// Moves bytes to or from the window of a rank on another node.
struct Transfer {
  struct Run {
    std::int64_t offset, bytes;
  };
  struct Store {
    std::int64_t offset;
    std::uint64_t word;
  };

  int peer = 0;
  bool is_get = false;
  std::vector<Run> runs;
  std::vector<std::byte> data;  ///< Of all the runs, one after another.
  /// Made once the data has arrived, and after earlier stores to the same word.
  std::optional<Store> then;
  bool follows_all = false;       ///< It starts only when all earlier ones to its peer are done.
  std::atomic<bool> done{false};  ///< Release publishes the data of a get.
};

/// Only `memory_of` and `submit` may be called by workers.
class Window {
 public:
  virtual ~Window() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// Among all the processes that were started together.
  virtual int rank_in_job() const = 0;
  /// Whether it has not been freed, and MPI has not ended.
  virtual bool is_open() const = 0;
  /// Throws if `progress` needs MPI, and this thread may not call it.
  virtual void check_thread() const = 0;
  /// The group's own communicator, as Fortran names it.
  virtual std::int64_t communicator() const = 0;

  /// Aligned to a page, with its stamps cleared. Null if that rank is on another node.
  virtual std::byte* memory_of(int rank) const = 0;
  virtual void submit(std::shared_ptr<Transfer> transfer) = 0;
  /// Advances this rank's transfers, and those of others to it. Says whether its own are all done.
  virtual bool progress() = 0;

  /// Collective. Runs `calls` while no other group's thread is in MPI, if its thread level asks so.
  virtual void in_turn(const std::function<void()>& calls) = 0;
  // These are collective, and block, so they are for `in_turn`.
  virtual void take_greatest(std::span<int> values) = 0;
  virtual void free() = 0;
};

}  // namespace tilestitch::dist
