// The memory that the ranks of a group can reach of each other. `src/mpi` implements it.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "runtime/patience.h"

namespace tilestitch::dist {

using runtime::Activity;

/// A put or a get, to a rank on another node.
struct Transfer {
  struct Run {
    std::int64_t offset, bytes;
  };

  int peer = 0;
  bool is_get = false;
  std::vector<Run> runs;
  std::vector<std::byte> data;    ///< Of all the runs, one after another.
  std::atomic<bool> done{false};  ///< Release publishes the data of a get.
};

/// Bytes for the window of a rank on another node. They begin with a word that is stored last.
struct Post {
  int peer = 0;
  std::int64_t offset = 0;
  std::size_t bytes = 0;  ///< At most those of a `Cell`.
  bool may_wait = false;  ///< More is about to follow, and can share its message.
};

/// Only `memory_of`, `post` and `submit` may be called by workers. What one rank posts and submits
/// to another takes effect in that order.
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
  virtual void post(const Post& post, const std::function<void(std::byte*)>& fill) = 0;
  virtual void submit(std::shared_ptr<Transfer> transfer) = 0;
  /// Sends what is due, and takes in what has come. Says whether nothing is left to send.
  virtual bool progress(Activity activity) = 0;

  /// Collective. Runs `calls` while no other group's thread is in MPI, if its thread level asks so.
  virtual void in_turn(const std::function<void()>& calls) = 0;
  // These are collective, and block, so they are for `in_turn`.
  virtual void take_greatest(std::span<int> values) = 0;
  virtual void free() = 0;
};

}  // namespace tilestitch::dist
