// Turns what a rank posts, puts and gets into messages, and carries out those that it receives.
// A message is a list of records. Those for one peer gather until one of them cannot wait, so a
// band of tiles leaves together, and a call's first tile takes its entry along.
#pragma once

#include <chrono>
#include <deque>
#include <mutex>
#include <vector>

#include "dist/window.h"
#include "runtime/memory.h"

namespace tilestitch::dist {

struct Message {
  /// Past this a message is sent, so that the receiver can begin on it.
  static constexpr std::int64_t kBandBytes = 496 << 10;
  static constexpr std::int64_t kMostBytes = 640 << 10;

  /// With room for `kMostBytes`.
  static Message to_or_from(int peer);

  int peer = 0;
  std::int64_t bytes = 0;
  runtime::Memory memory;
};

class Courier {
 public:
  Courier(std::byte* window, int ranks) : window_(window), peers_(ranks) {}

  // Any thread may call these two, and one thread the rest.
  void post(const Post& post, const std::function<void(std::byte*)>& fill);
  void submit(std::shared_ptr<Transfer> transfer);

  /// Whether `take_due` would give anything.
  bool has_due(Activity activity) const;
  /// The messages that are to leave now, in order.
  std::vector<Message> take_due(Activity activity);
  /// A peer's messages must come in the order in which it sent them.
  void deliver(const Message& message);
  /// From now on it answers no put or get, since their ranks have stopped waiting.
  void close() { is_closed_ = true; }

 private:
  using Clock = std::chrono::steady_clock;

  struct Record {
    enum class Kind : std::uint32_t {
      Post,   ///< Its data goes to `offset`, the first word last.
      Write,  ///< Its data goes to `offset`.
      Read,   ///< It has no data, and asks for a Reply. One of no bytes acknowledges a put.
      Reply,
    };
    Kind kind;
    std::uint32_t bytes;
    std::int64_t offset;

    std::int64_t length() const;
  };

  struct Unanswered {
    std::shared_ptr<Transfer> transfer;
    std::size_t replies = 0;  ///< That have yet to come.
    std::size_t filled = 0;
  };

  struct Peer {
    Message open;
    bool may_wait = true;  ///< All of `open` may.
    std::deque<Unanswered> unanswered;
  };

  /// Gives the place for its data. Hold the mutex, for this and the next two.
  std::byte* append(int peer, const Record& record, bool may_wait);
  void seal(Peer& peer);
  bool may_all_wait(Activity activity) const;
  void take_reply(int peer, const std::byte* data, std::size_t bytes);

  std::byte* const window_;
  bool is_closed_ = false;
  mutable std::mutex mutex_;
  std::vector<Peer> peers_;
  std::vector<int> open_;  ///< The peers that may have an open message.
  Clock::time_point opened_at_;
  std::vector<Message> sealed_;
};

}  // namespace tilestitch::dist
