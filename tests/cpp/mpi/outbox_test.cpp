// The outbox, against an MPI that puts off each write for as long as the standard lets it.
#include "mpi/outbox.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace tilestitch::dist {
namespace {

constexpr MPI_Aint kStampOffset = 64;
constexpr MPI_Aint kDataOffset = 72;

/// The peer's window.
struct LazyTarget {
  struct Write {
    MPI_Aint offset;
    std::vector<std::byte> data;
  };

  static int bytes_of(int count, MPI_Datatype type) { return type == MPI_BYTE ? count : 8 * count; }

  void write(MPI_Aint offset, const void* data, int bytes) {
    if (offset == kStampOffset) has_been_overtaken |= !pending.empty();
    const auto* first = static_cast<const std::byte*>(data);
    pending.push_back({offset, {first, first + bytes}});
  }
  /// An accumulating read must see the earlier writes to its own bytes, and no others.
  void read(MPI_Aint offset, void* data, int bytes) {
    std::erase_if(pending, [&](const Write& write) {
      const bool meets =
          write.offset < offset + bytes && offset < write.offset + std::ssize(write.data);
      if (meets) apply(write);
      return meets;
    });
    std::memcpy(data, &memory[offset], bytes);
  }
  void flush() {
    ++flushes;
    for (const Write& write : std::exchange(pending, {})) apply(write);
  }
  void apply(const Write& write) { std::ranges::copy(write.data, &memory[write.offset]); }

  std::vector<std::byte> memory = std::vector<std::byte>(1 << 14);
  std::vector<Write> pending;
  bool has_been_overtaken = false;
  int flushes = 0;
};

LazyTarget target;

class OutboxOfBytes : public testing::TestWithParam<int> {};

TEST_P(OutboxOfBytes, DataArrivesBeforeItsStampAndBothBeforeDone) {
  target = {};
  const int bytes = GetParam();
  const auto transfer = std::make_shared<Transfer>();
  if (bytes > 0) transfer->runs = {{kDataOffset, bytes}};
  transfer->data.assign(bytes, std::byte{7});
  transfer->then = {kStampOffset, 1};
  Outbox outbox(MPI_WIN_NULL, 1);
  outbox.add(transfer);

  ASSERT_TRUE(outbox.advance());
  EXPECT_TRUE(transfer->done);
  EXPECT_FALSE(target.has_been_overtaken);
  EXPECT_EQ(std::ranges::count(target.memory, std::byte{7}), bytes);
  EXPECT_EQ(target.memory[kStampOffset], std::byte{1});
  // The words that begin and end a call go to ranks that may not be listening, and a flush blocks.
  EXPECT_EQ(target.flushes, bytes > 4096 ? 1 : 0);
}

INSTANTIATE_TEST_SUITE_P(Sizes, OutboxOfBytes, testing::Values(0, 1, 4096, 4097));

}  // namespace
}  // namespace tilestitch::dist

// MPI's profiling interface lets a program define its functions.

using tilestitch::dist::target;

int MPI_Put(const void* data, int count, MPI_Datatype type, int, MPI_Aint offset, int, MPI_Datatype,
            MPI_Win) {
  target.write(offset, data, target.bytes_of(count, type));
  return MPI_SUCCESS;
}

int MPI_Raccumulate(const void* data, int count, MPI_Datatype type, int, MPI_Aint offset, int,
                    MPI_Datatype, MPI_Op, MPI_Win, MPI_Request*) {
  target.write(offset, data, target.bytes_of(count, type));
  return MPI_SUCCESS;
}

int MPI_Rget_accumulate(const void* data, int, MPI_Datatype, void* reply, int count,
                        MPI_Datatype type, int, MPI_Aint offset, int, MPI_Datatype, MPI_Op op,
                        MPI_Win, MPI_Request*) {
  target.read(offset, reply, target.bytes_of(count, type));
  if (op != MPI_NO_OP) target.write(offset, data, target.bytes_of(count, type));
  return MPI_SUCCESS;
}

int MPI_Testall(int, MPI_Request*, int* complete, MPI_Status*) {
  *complete = 1;
  return MPI_SUCCESS;
}

int MPI_Win_flush(int, MPI_Win) {
  target.flush();
  return MPI_SUCCESS;
}
