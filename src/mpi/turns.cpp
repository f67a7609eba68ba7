#include "mpi/turns.h"

#include <array>
#include <chrono>
#include <random>
#include <string>
#include <thread>

#include "dist/patience.h"
#include "mpi/mpi_window.h"
#include "tilestitch/errors.h"

namespace tilestitch::dist {
namespace {

// MPI is one for the whole process, and so are these. They are recursive because a thread may drop
// one group while it has the turn for another.
std::recursive_mutex in_mpi;
/// Held by the one thread that may go on to block in MPI.
std::recursive_mutex may_block;

constexpr int kLongestRetreatMicroseconds = 500;

/// Any thread may ask, at any level.
int thread_level() {
  int level = MPI_THREAD_SINGLE;
  MPI_Query_thread(&level);
  return level;
}

std::unique_lock<std::recursive_mutex> unlocked(std::recursive_mutex& mutex) {
  check_thread_level();
  if (thread_level() == MPI_THREAD_MULTIPLE) return {};
  return {mutex, std::defer_lock};
}

}  // namespace

void check_thread_level() {
  const int level = thread_level();
  int is_main = 1;
  if (level < MPI_THREAD_SERIALIZED) MPI_Is_thread_main(&is_main);
  if (is_main != 0) return;
  throw Error(ErrorKind::Runtime,
              std::string("at ") +
                  (level == MPI_THREAD_SINGLE ? "MPI_THREAD_SINGLE" : "MPI_THREAD_FUNNELED") +
                  ", only the thread that started MPI may call it. Use the group on that thread, "
                  "or start MPI at MPI_THREAD_SERIALIZED: for mpi4py, "
                  "MPI4PY_RC_THREAD_LEVEL=serialized.");
}

Turn::Turn() : lock_(unlocked(in_mpi)) {
  if (!*this) lock_.lock();
}

Turn::Turn(std::try_to_lock_t /*tag*/) : lock_(unlocked(in_mpi)) {
  if (!*this) lock_.try_lock();
}

// If one rank gave its turn to one group and a second rank to another, each would block for ever.
// So the ranks first ask each other, without blocking, whether all could reserve the turn.
void in_common_turn(MPI_Comm communicator, const std::function<void()>& calls) {
  thread_local std::minstd_rand random(std::random_device{}());
  while (true) {
    std::unique_lock reserved = unlocked(may_block);
    const bool is_taken = reserved.mutex() != nullptr && !reserved.try_lock();
    std::array<int, 2> greatest{is_taken ? 1 : 0, static_cast<int>(random())};
    MPI_Request request = MPI_REQUEST_NULL;
    poll_until(nullptr, [&](Seconds) {
      const Turn turn;
      if (request == MPI_REQUEST_NULL) {
        check_mpi(MPI_Iallreduce(MPI_IN_PLACE, greatest.data(), greatest.size(), MPI_INT, MPI_MAX,
                                 communicator, &request),
                  "MPI_Iallreduce");
      }
      int done = 0;
      check_mpi(MPI_Test(&request, &done, MPI_STATUS_IGNORE), "MPI_Test");
      return done != 0;
    });
    if (greatest[0] == 0) {
      const Turn turn;
      return calls();
    }
    // The ranks of a group retreat for as long as each other, and rival groups for different times.
    reserved = {};
    std::this_thread::sleep_for(
        std::chrono::microseconds(greatest[1] % kLongestRetreatMicroseconds));
  }
}

}  // namespace tilestitch::dist
