// The transfers to one rank on another node, as one-sided operations of MPI.
//
// Some MPIs serve such an operation only while its target calls MPI. So completion is learnt from
// requests, which can be tested, and the one call that blocks, a flush, is made only to a rank that
// has just answered. The request of a write says nothing of its target, so a write that is not
// flushed is read back.
#pragma once

#include <mpi.h>

#include <deque>
#include <memory>
#include <vector>

#include "dist/window.h"

namespace tilestitch::dist {

class Outbox {
 public:
  Outbox(MPI_Win window, int peer) : window_(window), peer_(peer) {}

  void add(std::shared_ptr<Transfer> transfer) { queue_.push_back(std::move(transfer)); }
  /// Goes as far as it can without waiting. Says whether all transfers are done.
  bool advance();

 private:
  /// A batch of transfers takes each step together.
  enum class Step : std::uint8_t { Idle, MovingData, StoringWords };

  void start_batch();
  void start_requests(Transfer& transfer);
  void write_and_read_back(const void* data, int count, MPI_Datatype type, int bytes,
                           MPI_Aint offset);
  void move_and_flush();
  void store_words();
  /// Room for what an operation fetches, until the batch is done.
  std::byte* reply_of(std::size_t bytes) { return replies_.emplace_back(bytes).data(); }

  MPI_Win window_;
  int peer_;
  Step step_ = Step::Idle;
  std::deque<std::shared_ptr<Transfer>> queue_;
  std::vector<std::shared_ptr<Transfer>> batch_;
  std::vector<MPI_Request> requests_;
  std::vector<std::vector<std::byte>> replies_;
};

}  // namespace tilestitch::dist
