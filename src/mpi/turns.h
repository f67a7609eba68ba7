// Below MPI_THREAD_MULTIPLE, one thread of a process may be in MPI at a time. So the threads of
// different groups take turns.
#pragma once

#include <mpi.h>

#include <functional>
#include <mutex>

namespace tilestitch::dist {

/// Throws if MPI's thread level never lets this thread call it.
void check_thread_level();

/// Leave to make calls that wait for no other rank.
class Turn {
 public:
  Turn();
  /// Does not wait for it.
  explicit Turn(std::try_to_lock_t);

  explicit operator bool() const { return lock_.mutex() == nullptr || lock_.owns_lock(); }

 private:
  std::unique_lock<std::recursive_mutex> lock_;
};

/// Collective. Runs `calls`, which may wait for the other ranks, once it has a turn on all of them.
void in_common_turn(MPI_Comm communicator, const std::function<void()>& calls);

}  // namespace tilestitch::dist
