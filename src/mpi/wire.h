// A courier's messages, as non-blocking sends and receives of MPI. No call here waits for a peer.
#pragma once

#include <mpi.h>

#include <chrono>
#include <vector>

#include "dist/courier.h"

namespace tilestitch::dist {

class Wire {
 public:
  Wire(MPI_Comm group, std::byte* window, int ranks)
      : courier(window, ranks), group_(group), sent_(ranks) {}

  Courier courier;

  /// Whether a rank that has other work should call MPI now.
  bool is_due() const;
  /// Says whether nothing is left to send.
  bool progress(Activity activity);
  /// Collective. Returns when every message has arrived, as MPI requires of a communicator that is
  /// to be freed.
  void drain();

 private:
  using Clock = std::chrono::steady_clock;

  struct Flight {
    Message message;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  void send_due(Activity activity);
  void receive(Activity activity);

  MPI_Comm group_;
  std::vector<Flight> leaving_, arriving_;  ///< In the order in which they were started.
  std::vector<std::int64_t> sent_;          ///< To each rank, ever.
  std::int64_t received_ = 0;
  Clock::time_point last_poll_;
};

}  // namespace tilestitch::dist
