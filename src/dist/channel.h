// One rank's end of a group: the calls that the ranks make together, and the words that they send
// each other during one.
//
// Between nodes, a call that goes well costs a rank a number of messages that grows with the
// logarithm of the ranks. Its entry goes only to those that it sends something else. Its success is
// *agreed*: step k tells the rank 2^k further on that all the 2^k up to this one have succeeded. A
// rank that fails, or waits for long, *speaks up*: it sends its entry and its ending to every
// other.
#pragma once

#include <atomic>
#include <chrono>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "dist/layout.h"
#include "dist/window.h"
#include "tilestitch/errors.h"
#include "tilestitch/exchange.h"

namespace tilestitch::dist {

/// The error of another rank. Its message says which.
class PeerError : public Error {
 public:
  using Error::Error;
};

/// Whether a call that fails so returns without waiting for the other ranks.
constexpr bool gives_up(ErrorKind kind) {
  return kind == ErrorKind::Timeout || kind == ErrorKind::Interrupt;
}

/// What all ranks of a group must be doing in one call.
struct Purpose {
  std::string what;  ///< For people.
  std::uint64_t fingerprint = 0;
  std::span<const Site> sites;

  static Purpose of(std::string what, std::span<const Site> sites = {});
};

class Channel {
 public:
  Channel(std::shared_ptr<Window> window, Index heap_bytes);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  /// The array that a program takes for the group.
  ArrayRef argument();
  /// Null unless it is the very array that `argument` gave.
  static Channel* of(const ArrayRef& argument);
  static Channel& of_checked(const void* argument);

  Window& window() const { return *window_; }
  int rank() const { return rank_; }
  int size() const { return size_; }
  /// Making a group blocks, so ranks that share two groups made them in the same order.
  std::chrono::steady_clock::time_point made_at() const { return made_at_; }
  std::byte* heap() const { return own_ + heap_offset(size_); }
  Index heap_bytes() const { return heap_bytes_; }

  std::chrono::duration<double> timeout{};
  /// Calls that this rank gave up before it began them, and that the others have yet to learn of.
  std::deque<CallId> missed_calls;
  CallId failed_call;  ///< The latest call, if it failed.
  /// If set, gives a hash of the caller's stack, which is the same in every process.
  std::function<std::uint32_t()> hash_stack;

  // The calling thread uses these.

  /// Throws if the group is in use, or can be used no more.
  void acquire();
  void release() { in_use_.store(false, std::memory_order_release); }
  /// Every rank must have ended the call before. `purpose` must outlast this one's tasks.
  void begin(const Purpose& purpose, CallId call);
  void end_well();
  void end_with(const Error& error, CallId call);
  /// Lets data move, and the agreement go on. Says whether nothing is left to send.
  bool progress(Activity activity);
  /// Tells the others which call waits for them to end the latest, or that none does.
  void announce_waiting(CallId call);
  void note_failure() { failed_thread_ = std::this_thread::get_id(); }
  /// Whether the latest call was this thread's, of a program, and failed. It says so only once.
  bool take_failure() {
    std::thread::id own = std::this_thread::get_id();
    return failed_thread_.compare_exchange_strong(own, {});
  }
  /// Tells the others that this rank will make no more calls.
  void leave() noexcept;
  bool is_closed() const { return left_ || !window_->is_open(); }

  /// The first rank that has not ended the latest call, and has not left.
  std::optional<int> first_running() const;
  /// What keeps the call from succeeding: a rank has failed, has left, or runs something else.
  std::optional<PeerError> trouble() const;
  /// Whether a rank has failed the latest call.
  bool has_any_failed() const;
  Standing standing_of(int peer) const;

  // Tasks use these too.

  const Site& site(Index number) const { return purpose_->sites[number]; }
  /// Whether the rank has begun this call, with the same purpose.
  bool has_joined(int peer) const;
  bool has_ended(int peer) const;

  /// Lets `fill` write `bytes` of data into this rank's cell at a peer, and then announces them.
  template <class Fill>
  void send(int peer, Index round, const Tag& tag, Index bytes, bool may_wait, const Fill& fill) {
    const Post place{peer, cell_offset(size_, rank_, round), offsetof(Cell, data) + bytes,
                     may_wait};
    post(place, stamp(epoch_, round + 1), [&](std::byte* cell) {
      write_heading(cell, tag, bytes);
      fill(cell + offsetof(Cell, data));
    });
  }
  /// Passes on the tile of rank `origin`, which has been received.
  void forward(int peer, int origin, Index round, bool may_wait);
  /// Null until that rank's tile of that round is there.
  const Cell* received(int origin, Index round) const;

  /// Calls for one peer must not overlap.
  void signal(int peer, int number);
  /// How many have come in this call, from one rank or from all.
  Index signals(int number, std::optional<int> source) const;

  /// Keeps the transfer of a task while that is parked. `task` is any address of its own.
  void hold(const void* task, std::shared_ptr<Transfer> transfer);
  std::shared_ptr<Transfer> take_held(const void* task);

 private:
  using Clock = std::chrono::steady_clock;

  /// Writes a record into a peer's window, and then its first word, the stamp.
  template <class Fill>
  void write(const Post& place, Stamp first, const Fill& fill) {
    if (std::byte* memory = window_->memory_of(place.peer)) {
      fill(memory + place.offset);
      return publish(memory + place.offset, first);
    }
    window_->post(place, [&](std::byte* record) {
      fill(record);
      std::memcpy(record, &first, sizeof first);
    });
  }
  /// The same, after this rank's entry.
  template <class Fill>
  void post(const Post& place, Stamp first, const Fill& fill) {
    introduce(place.peer, true);
    write(place, first, fill);
  }
  void post_word(int peer, Index offset, Stamp word);
  void write_heading(std::byte* cell, const Tag& tag, Index bytes) const;

  bool is_far(int peer) const { return window_->memory_of(peer) == nullptr; }
  void introduce(int peer, bool may_wait);
  std::chrono::duration<double> longest_silence() const;
  void speak_up();
  void advance_agreement();

  const Mailbox& mailbox(int peer) const;
  Index outcome_of(int peer) const;
  bool has_left(int peer) const;
  PeerError failure_of(int peer) const;

  std::shared_ptr<Window> window_;
  const int rank_, size_;
  std::byte* const own_;
  const Index heap_bytes_;
  const int process_;
  const std::chrono::steady_clock::time_point made_at_ = std::chrono::steady_clock::now();
  std::array<std::int64_t, abi::kGroupWords> argument_{};
  std::atomic<bool> in_use_{false};
  std::atomic<std::thread::id> failed_thread_;
  bool left_ = false;

  std::uint32_t epoch_ = 0;
  const Purpose* purpose_ = nullptr;
  Entry entry_{};
  std::vector<std::atomic<bool>> is_introduced_;  ///< To each rank, in this call.

  // Only a group that spans nodes uses these.
  bool spans_nodes_ = false;
  bool has_succeeded_ = false;
  bool is_agreed_ = false;
  int distance_ = 0;  ///< Of the step of the agreement that it has sent last.
  std::optional<Clock::time_point> silent_since_;  ///< While some rank lacks its entry or ending.
  Clock::time_point last_begun_;

  std::vector<std::array<Stamp, abi::kMostSignals>> sent_signals_;
  std::mutex mutex_;  ///< Guards `held_`.
  std::map<const void*, std::shared_ptr<Transfer>> held_;
};

}  // namespace tilestitch::dist
