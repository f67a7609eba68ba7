// Two couriers, with their messages carried by hand.
#include "dist/courier.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>

#include "dist/layout.h"

namespace tilestitch::dist {
namespace {

struct Rank {
  std::vector<std::byte> window = std::vector<std::byte>(4 << 20);
  Courier courier{window.data(), 2};

  /// Gives the number of messages.
  std::size_t send_to(Rank& other, Activity activity = Activity::Idle) {
    std::vector<Message> messages = courier.take_due(activity);
    for (Message& message : messages) {
      message.peer = 1 - message.peer;
      other.courier.deliver(message);
    }
    return messages.size();
  }

  void post_tile(Index number, bool may_wait) {
    courier.post({1, number * kCellBytes, kCellBytes, may_wait},
                 [](std::byte* data) { std::memset(data, 7, kCellBytes); });
  }
};

TEST(Courier, SendsABandOfTilesInOneMessage) {
  Rank sender;
  Rank receiver;
  for (Index tile = 0; tile < 16; ++tile) sender.post_tile(tile, true);
  EXPECT_EQ(sender.send_to(receiver, Activity::Busy), 2);
  EXPECT_EQ(std::ranges::count(receiver.window, std::byte{7}), 16 * kCellBytes);
  EXPECT_EQ(receiver.send_to(sender), 0);
}

TEST(Courier, TakesWhatWaitsAlongWithWhatCannot) {
  Rank sender;
  Rank receiver;
  sender.post_tile(0, true);
  EXPECT_TRUE(sender.courier.has_due(Activity::Idle));
  sender.post_tile(1, false);
  EXPECT_TRUE(sender.courier.has_due(Activity::Busy));
  EXPECT_EQ(sender.send_to(receiver, Activity::Busy), 1);
  EXPECT_FALSE(sender.courier.has_due(Activity::Idle));
}

class TransferOfBytes : public testing::TestWithParam<Index> {};

TEST_P(TransferOfBytes, IsDoneOnlyOnceItsPeerHasAnswered) {
  const Index bytes = GetParam();
  Rank near;
  Rank far;
  const auto submit = [&](bool is_get) {
    auto transfer = std::make_shared<Transfer>();
    transfer->peer = 1;
    transfer->is_get = is_get;
    transfer->runs = {{3, bytes}, {bytes + 5, 2}};
    for (Index i = 0; i < bytes + 2; ++i)
      transfer->data.push_back(std::byte(is_get ? 0 : i % 255 + 1));
    near.courier.submit(transfer);
    return transfer;
  };
  const auto put = submit(false);
  const auto get = submit(true);
  near.send_to(far);
  EXPECT_EQ(std::ranges::count(far.window, std::byte{0}), std::ssize(far.window) - bytes - 2);
  EXPECT_FALSE(put->done || get->done);
  far.send_to(near);
  EXPECT_TRUE(put->done && get->done);
  EXPECT_EQ(get->data, put->data);
}

INSTANTIATE_TEST_SUITE_P(Sizes, TransferOfBytes,
                         testing::Values(1, kCellBytes - 1, kCellBytes, kCellBytes + 1, 1 << 20));

}  // namespace
}  // namespace tilestitch::dist
