#include "dist/courier.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "dist/layout.h"

namespace tilestitch::dist {
namespace {

/// A rank that is busy sends an unfinished band after this long.
constexpr std::chrono::milliseconds kLongestWait{2};

/// Calls `visit` with the offset and the length of each piece that fits a record.
template <class Visit>
void for_each_piece(const Transfer& transfer, const Visit& visit) {
  for (const Transfer::Run& run : transfer.runs) {
    for (Index done = 0; done < run.bytes; done += kCellBytes) {
      visit(run.offset + done, static_cast<std::uint32_t>(std::min(run.bytes - done, kCellBytes)));
    }
  }
}

}  // namespace

Message Message::to_or_from(int peer) {
  static_assert(kBandBytes + 2 * Index{sizeof(Stamp)} + Index{sizeof(Cell)} <= kMostBytes);
  runtime::Memory memory = runtime::acquire_memory(kMostBytes);
  if (!memory) throw std::bad_alloc();
  return {peer, 0, std::move(memory)};
}

std::int64_t Courier::Record::length() const {
  constexpr Index kUnit = sizeof(Record);
  return kUnit + (kind == Kind::Read ? 0 : (bytes + kUnit - 1) / kUnit * kUnit);
}

std::byte* Courier::append(int peer, const Record& record, bool may_wait) {
  Peer& to = peers_[peer];
  if (to.open.bytes >= Message::kBandBytes) seal(to);
  if (!to.open.memory) {
    to.open = Message::to_or_from(peer);
    if (open_.empty()) opened_at_ = Clock::now();
    if (std::ranges::find(open_, peer) == open_.end()) open_.push_back(peer);
  }
  std::byte* const place = to.open.memory.get() + to.open.bytes;
  to.open.bytes += record.length();
  to.may_wait = to.may_wait && may_wait && to.open.bytes < Message::kBandBytes;
  std::memcpy(place, &record, sizeof record);
  return place + sizeof record;
}

void Courier::seal(Peer& peer) {
  sealed_.push_back(std::exchange(peer.open, {}));
  peer.may_wait = true;
}

void Courier::post(const Post& post, const std::function<void(std::byte*)>& fill) {
  const std::lock_guard lock(mutex_);
  const Record record{Record::Kind::Post, static_cast<std::uint32_t>(post.bytes), post.offset};
  fill(append(post.peer, record, post.may_wait));
}

void Courier::submit(std::shared_ptr<Transfer> transfer) {
  const std::lock_guard lock(mutex_);
  const int peer = transfer->peer;
  std::size_t replies = 0;
  const auto ask = [&](Index offset, std::uint32_t bytes) {
    append(peer, {Record::Kind::Read, bytes, offset}, false);
    ++replies;
  };
  if (transfer->is_get) {
    for_each_piece(*transfer, ask);
  } else {
    const std::byte* data = transfer->data.data();
    for_each_piece(*transfer, [&](Index offset, std::uint32_t bytes) {
      std::memcpy(append(peer, {Record::Kind::Write, bytes, offset}, false), data, bytes);
      data += bytes;
    });
    ask(0, 0);
  }
  peers_[peer].unanswered.push_back({std::move(transfer), replies});
}

bool Courier::may_all_wait(Activity activity) const {
  return activity == Activity::Busy && Clock::now() - opened_at_ < kLongestWait;
}

bool Courier::has_due(Activity activity) const {
  const std::lock_guard lock(mutex_);
  const auto may_wait = [&](int peer) { return peers_[peer].may_wait; };
  return !sealed_.empty() ||
         (!open_.empty() && !(std::ranges::all_of(open_, may_wait) && may_all_wait(activity)));
}

std::vector<Message> Courier::take_due(Activity activity) {
  const std::lock_guard lock(mutex_);
  const bool has_time = open_.empty() || may_all_wait(activity);
  std::erase_if(open_, [&](int peer) {
    if (has_time && peers_[peer].may_wait) return false;
    seal(peers_[peer]);
    return true;
  });
  return std::exchange(sealed_, {});
}

void Courier::deliver(const Message& message) {
  Record record{};
  for (Index at = 0; at < message.bytes; at += record.length()) {
    std::memcpy(&record, message.memory.get() + at, sizeof record);
    const std::byte* const data = message.memory.get() + at + sizeof record;
    std::byte* const place = window_ + record.offset;
    switch (record.kind) {
      case Record::Kind::Post: {
        Stamp first = 0;
        std::memcpy(&first, data, sizeof first);
        std::memcpy(place + sizeof first, data + sizeof first, record.bytes - sizeof first);
        publish(place, first);
        break;
      }
      case Record::Kind::Write: std::memcpy(place, data, record.bytes); break;
      case Record::Kind::Read:
        if (const std::lock_guard lock(mutex_); !is_closed_) {
          std::memcpy(append(message.peer, {Record::Kind::Reply, record.bytes, 0}, false), place,
                      record.bytes);
        }
        break;
      case Record::Kind::Reply: take_reply(message.peer, data, record.bytes); break;
    }
  }
}

void Courier::take_reply(int peer, const std::byte* data, std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  Unanswered& oldest = peers_[peer].unanswered.front();
  std::memcpy(oldest.transfer->data.data() + oldest.filled, data, bytes);
  oldest.filled += bytes;
  if (--oldest.replies > 0) return;
  oldest.transfer->done.store(true, std::memory_order_release);
  peers_[peer].unanswered.pop_front();
}

}  // namespace tilestitch::dist
