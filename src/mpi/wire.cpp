#include "mpi/wire.h"

#include <algorithm>
#include <utility>

#include "dist/patience.h"
#include "mpi/mpi_window.h"

namespace tilestitch::dist {
namespace {

/// The collectives on plain arrays send with tag 0.
constexpr int kTag = 1;
/// A look for messages is a system call over TCP. A busy rank that expects none looks this often.
constexpr std::chrono::microseconds kQuietInterval{800};

bool is_complete(MPI_Request& request) {
  int complete = 0;
  check_mpi(MPI_Test(&request, &complete, MPI_STATUS_IGNORE), "MPI_Test");
  return complete != 0;
}

}  // namespace

bool Wire::is_due() const {
  return !leaving_.empty() || !arriving_.empty() || courier.has_due(Activity::Busy) ||
         Clock::now() - last_poll_ > kQuietInterval;
}

bool Wire::progress(Activity activity) {
  send_due(activity);
  receive(activity);
  send_due(activity);
  // Each test that fails polls the network, so one is enough.
  const auto unsent = std::ranges::find_if_not(
      leaving_, [](Flight& flight) { return is_complete(flight.request); });
  leaving_.erase(leaving_.begin(), unsent);
  last_poll_ = Clock::now();
  return leaving_.empty() && !courier.has_due(Activity::Idle);
}

void Wire::send_due(Activity activity) {
  for (Message& due : courier.take_due(activity)) {
    auto& [message, request] = leaving_.emplace_back(Flight{std::move(due)});
    check_mpi(MPI_Isend(message.memory.get(), static_cast<int>(message.bytes), MPI_BYTE,
                        message.peer, kTag, group_, &request),
              "MPI_Isend");
    ++sent_[message.peer];
  }
}

void Wire::receive(Activity activity) {
  // A probe that fails may still take a message off the network, which only the next one finds. A
  // busy rank leaves that to its next look.
  for (int misses = 0; misses < (activity == Activity::Idle ? 2 : 1);) {
    int found = 0;
    MPI_Message matched = MPI_MESSAGE_NULL;
    MPI_Status status;
    check_mpi(MPI_Improbe(MPI_ANY_SOURCE, kTag, group_, &found, &matched, &status), "MPI_Improbe");
    if (found == 0) {
      ++misses;
      continue;
    }
    int bytes = 0;
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    auto& [message, request] =
        arriving_.emplace_back(Flight{Message::to_or_from(status.MPI_SOURCE)});
    message.bytes = bytes;
    check_mpi(MPI_Imrecv(message.memory.get(), bytes, MPI_BYTE, &matched, &request), "MPI_Imrecv");
  }
  // MPI matches a peer's messages in order, but a short one may be complete before a long one.
  std::vector<int> held_up;
  std::erase_if(arriving_, [&](Flight& flight) {
    const int peer = flight.message.peer;
    if (std::ranges::count(held_up, peer) > 0) return false;
    if (!is_complete(flight.request)) {
      held_up.push_back(peer);
      return false;
    }
    courier.deliver(flight.message);
    ++received_;
    return true;
  });
}

void Wire::drain() {
  courier.close();
  send_due(Activity::Idle);
  std::int64_t expected = 0;
  MPI_Request total = MPI_REQUEST_NULL;
  check_mpi(
      MPI_Ireduce_scatter_block(sent_.data(), &expected, 1, MPI_INT64_T, MPI_SUM, group_, &total),
      "MPI_Ireduce_scatter_block");
  poll_until(nullptr, [&](Seconds) {
    return progress(Activity::Idle) && is_complete(total) && received_ == expected;
  });
}

}  // namespace tilestitch::dist
