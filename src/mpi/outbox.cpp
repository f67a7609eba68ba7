#include "mpi/outbox.h"

#include <algorithm>

#include "mpi/mpi_window.h"

namespace tilestitch::dist {
namespace {

/// A put of up to this many bytes is read back, which is quicker than a flush.
constexpr std::size_t kSmallPut = 4096;
/// MPI counts in `int`.
constexpr std::int64_t kLargestPart = std::int64_t{1} << 30;

/// MPICH 4.0 completes the request of a get with a derived type before its data has come.
bool needs_flush(const std::shared_ptr<Transfer>& transfer) {
  return transfer->runs.size() > 1 || (!transfer->is_get && transfer->data.size() > kSmallPut);
}

/// What one operation of MPI moves.
struct Part {
  std::byte* data;
  int bytes;
  MPI_Aint offset;  ///< In the window, where it is `count` of `type`.
  int count;
  MPI_Datatype type;
};

template <class Start>
void for_each_part(Transfer& transfer, const Start& start) {
  std::byte* data = transfer.data.data();
  std::vector<int> lengths;
  std::vector<MPI_Aint> offsets;
  int bytes = 0;
  const auto finish_part = [&] {
    if (lengths.size() == 1) {
      start(Part{data, bytes, offsets[0], bytes, MPI_BYTE});
    } else if (!lengths.empty()) {
      MPI_Datatype type = MPI_DATATYPE_NULL;
      check_mpi(MPI_Type_create_hindexed(static_cast<int>(lengths.size()), lengths.data(),
                                         offsets.data(), MPI_BYTE, &type),
                "MPI_Type_create_hindexed");
      check_mpi(MPI_Type_commit(&type), "MPI_Type_commit");
      start(Part{data, bytes, 0, 1, type});
      MPI_Type_free(&type);  // MPI keeps it for as long as the operation needs it.
    }
    data += bytes;
    bytes = 0;
    lengths.clear();
    offsets.clear();
  };
  for (const Transfer::Run& run : transfer.runs) {
    for (std::int64_t done = 0; done < run.bytes; done += lengths.back()) {
      if (bytes == kLargestPart) finish_part();
      lengths.push_back(static_cast<int>(std::min(run.bytes - done, kLargestPart - bytes)));
      offsets.push_back(run.offset + done);
      bytes += lengths.back();
    }
  }
  finish_part();
}

}  // namespace

bool Outbox::advance() {
  while (step_ != Step::Idle || !queue_.empty()) {
    int complete = 0;
    check_mpi(MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &complete,
                          MPI_STATUSES_IGNORE),
              "MPI_Testall");
    if (complete == 0) return false;
    requests_.clear();
    replies_.clear();
    if (step_ == Step::Idle) {
      start_batch();
      step_ = Step::MovingData;
    } else if (step_ == Step::MovingData) {
      move_and_flush();
      store_words();
      step_ = Step::StoringWords;
    } else {
      for (const auto& transfer : batch_) transfer->done.store(true, std::memory_order_release);
      batch_.clear();
      step_ = Step::Idle;
    }
  }
  return true;
}

void Outbox::start_batch() {
  do {
    batch_.push_back(std::move(queue_.front()));
    queue_.pop_front();
    if (!needs_flush(batch_.back())) start_requests(*batch_.back());
  } while (!queue_.empty() && !queue_.front()->follows_all);
  if (std::ranges::none_of(batch_, needs_flush)) return;
  // Its answer shows that the peer is calling MPI.
  check_mpi(MPI_Rget_accumulate(nullptr, 0, MPI_UINT64_T, reply_of(sizeof(std::uint64_t)), 1,
                                MPI_UINT64_T, peer_, 0, 1, MPI_UINT64_T, MPI_NO_OP, window_,
                                &requests_.emplace_back()),
            "MPI_Rget_accumulate");
}

void Outbox::start_requests(Transfer& transfer) {
  for_each_part(transfer, [&](const Part& part) {
    if (!transfer.is_get)
      return write_and_read_back(part.data, part.bytes, MPI_BYTE, part.bytes, part.offset);
    check_mpi(MPI_Rget(part.data, part.bytes, MPI_BYTE, peer_, part.offset, part.count, part.type,
                       window_, &requests_.emplace_back()),
              "MPI_Rget");
  });
}

/// By default, MPI keeps the order of one rank's accumulating operations on the same elements. So
/// once the read has its answer, the write is in the peer's window. The two travel together, and
/// unlike a flush they do not block if the peer stops calling MPI.
void Outbox::write_and_read_back(const void* data, int count, MPI_Datatype type, int bytes,
                                 MPI_Aint offset) {
  check_mpi(MPI_Raccumulate(data, count, type, peer_, offset, count, type, MPI_REPLACE, window_,
                            &requests_.emplace_back()),
            "MPI_Raccumulate");
  check_mpi(MPI_Rget_accumulate(nullptr, 0, type, reply_of(bytes), count, type, peer_, offset,
                                count, type, MPI_NO_OP, window_, &requests_.emplace_back()),
            "MPI_Rget_accumulate");
}

void Outbox::move_and_flush() {
  if (std::ranges::none_of(batch_, needs_flush)) return;
  for (const auto& transfer : batch_) {
    if (!needs_flush(transfer)) continue;
    for_each_part(*transfer, [&](const Part& part) {
      const auto start = [&](auto operation) {
        return operation(part.data, part.bytes, MPI_BYTE, peer_, part.offset, part.count, part.type,
                         window_);
      };
      check_mpi(transfer->is_get ? start(MPI_Get) : start(MPI_Put), "MPI_Get or MPI_Put");
    });
  }
  check_mpi(MPI_Win_flush(peer_, window_), "MPI_Win_flush");
}

void Outbox::store_words() {
  for (const auto& transfer : batch_) {
    if (const auto& store = transfer->then) {
      write_and_read_back(&store->word, 1, MPI_UINT64_T, sizeof store->word, store->offset);
    }
  }
}

}  // namespace tilestitch::dist
