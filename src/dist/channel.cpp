#include "dist/channel.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <thread>
#include <utility>

#include "os/process.h"

namespace tilestitch::dist {
namespace {

using std::to_string;

/// Depends on the address, so that no copy of the argument passes for it.
std::int64_t seal_for(const void* argument) {
  return std::bit_cast<std::int64_t>(argument) ^ 0x7473'6772'6f75'7021;
}

/// Acquires all that the writer stored before it.
std::uint64_t read_word(const std::uint64_t& word) {
  return __atomic_load_n(&word, __ATOMIC_ACQUIRE);
}

/// Copies as much as fits, with an end mark, and never half a UTF-8 character.
void write_text(std::byte* to, std::size_t room, std::string_view text) {
  std::size_t length = std::min(text.size(), room - 1);
  while (length > 0 && length < text.size() && (text[length] & 0xc0) == 0x80) --length;
  std::memcpy(to, text.data(), length);
  to[length] = std::byte{0};
}

template <std::size_t N>
std::string read_text(const std::array<char, N>& text) {
  return {text.begin(), std::ranges::find(text, '\0')};
}

/// Ranks in C++ may build their programs from different lines, or load one that has no lines.
bool is_in_cpp(std::string_view place) {
  constexpr std::string_view kEndings[] = {".cpp", ".cc",  ".cxx", ".c++", ".C",   ".cu", ".cppm",
                                           ".h",   ".hpp", ".hh",  ".hxx", ".inl", ".ipp"};
  const std::string_view file = place.substr(0, place.rfind(':'));
  return std::ranges::any_of(kEndings, [&](std::string_view end) { return file.ends_with(end); });
}

}  // namespace

Purpose Purpose::of(std::string what, std::span<const Site> sites) {
  // FNV-1a, which is the same on every machine.
  std::uint64_t hash = 0xcbf29ce484222325;
  const auto add = [&](std::string_view text) {
    for (const char c : text) hash = (hash ^ static_cast<std::uint8_t>(c)) * 0x100000001b3;
    hash = (hash ^ 0xff) * 0x100000001b3;
  };
  add(what);
  for (const Site& site : sites) {
    add(site.name());
    add(name_of(site.dtype));
    add(kCombineNames[static_cast<int>(site.combine)]);
    add(site.signal);
    add(is_in_cpp(site.place) ? std::string_view() : site.place);
  }
  if (!sites.empty()) {
    const Site& first = sites.front();
    what += " (" + std::string(first.name()) + " of " + std::string(name_of(first.dtype)) +
            (first.place.empty() ? "" : " at " + first.place) +
            (sites.size() > 1 ? ", and " + to_string(sites.size() - 1) + " more)" : ")");
  }
  return {std::move(what), hash, sites};
}

Channel::Channel(std::shared_ptr<Window> window, Index heap_bytes)
    : window_(std::move(window)),
      rank_(window_->rank()),
      size_(window_->size()),
      own_(window_->memory_of(rank_)),
      heap_bytes_(heap_bytes),
      process_(os::process_id()),
      sent_signals_(size_) {
  argument_[abi::kSealWord] = seal_for(argument_.data());
  argument_[abi::kChannelWord] = std::bit_cast<std::int64_t>(this);
  argument_[abi::kRankWord] = rank_;
  argument_[abi::kSizeWord] = size_;
}

ArrayRef Channel::argument() {
  const std::array<std::int64_t, 1> shape{abi::kGroupWords};
  ArrayRef array = ArrayRef::dense(argument_.data(), DType::Int64, shape);
  array.writable = false;
  return array;
}

Channel* Channel::of(const ArrayRef& argument) {
  const bool fits = argument.dtype == DType::Int64 && argument.rank == 1 &&
                    argument.shape[0] == abi::kGroupWords && argument.data != nullptr;
  if (!fits) return nullptr;
  std::int64_t seal = 0;
  std::memcpy(&seal, argument.data, sizeof seal);
  return seal == seal_for(argument.data) ? &of_checked(argument.data) : nullptr;
}

Channel& Channel::of_checked(const void* argument) {
  return *std::bit_cast<Channel*>(static_cast<const std::int64_t*>(argument)[abi::kChannelWord]);
}

void Channel::acquire() {
  if (os::process_id() != process_) {
    throw Error(ErrorKind::Value, "a forked process cannot use its parent's group");
  }
  if (window_->is_open()) window_->check_thread();
  if (in_use_.exchange(true, std::memory_order_acquire)) {
    throw Error(ErrorKind::Value,
                "the group is in use: by another thread, or as another argument of this call");
  }
  if (!is_closed()) return;
  release();
  throw Error(ErrorKind::Value, "the group has been closed, or MPI has been finalized");
}

void Channel::begin(const Purpose& purpose, CallId call) {
  ++epoch_;
  purpose_ = &purpose;
  held_.clear();
  failed_thread_.store({}, std::memory_order_relaxed);
  const Index offset =
      mailbox_offset(rank_) + Index{offsetof(Mailbox, entries)} + epoch_ % 2 * Index{sizeof(Entry)};
  for (int peer = 0; peer < size_; ++peer) {
    post(peer, offset, sizeof(Entry), stamp(epoch_, 1), true, [&](std::byte* entry) {
      std::memcpy(entry + offsetof(Entry, fingerprint), &purpose.fingerprint, sizeof(Stamp));
      std::memcpy(entry + offsetof(Entry, call), &call, sizeof call);
      std::memcpy(entry + offsetof(Entry, failed_before), &failed_call, sizeof failed_call);
      write_text(entry + offsetof(Entry, what), sizeof(Entry::what), purpose.what);
    });
  }
}

void Channel::end_well() {
  for (int peer = 0; peer < size_; ++peer) {
    post(peer, ending_offset(rank_, epoch_), sizeof(Stamp), stamp(epoch_, Ending::kSucceeded), true,
         [](std::byte*) {});
  }
}

void Channel::end_with(const Error& error, CallId call) {
  const bool own = dynamic_cast<const PeerError*>(&error) == nullptr;
  const int in_job = window_->rank_in_job();
  const std::string who = "rank " + to_string(rank_) +
                          (in_job == rank_ ? "" : " (" + to_string(in_job) + " of the whole job)");
  const std::string message = (own ? who + " failed: " : "") + error.what();
  const auto kind = static_cast<std::int64_t>(error.kind());
  for (int peer = 0; peer < size_; ++peer) {
    post(peer, ending_offset(rank_, epoch_), sizeof(Ending),
         stamp(epoch_, own ? Ending::kFailed : Ending::kFailedForAnother), true,
         [&](std::byte* ending) {
           std::memcpy(ending + offsetof(Ending, error_kind), &kind, sizeof kind);
           std::memcpy(ending + offsetof(Ending, call), &call, sizeof call);
           write_text(ending + offsetof(Ending, message), sizeof(Ending::message), message);
         });
  }
}

void Channel::announce_waiting(CallId call) {
  const Index offset = mailbox_offset(rank_) + Index{offsetof(Mailbox, waiting)};
  for (int peer = 0; peer < size_; ++peer) {
    post(peer, offset, sizeof(Stamp), std::bit_cast<Stamp>(call), true, [](std::byte*) {});
  }
}

void Channel::leave() noexcept try {
  if (os::process_id() != process_ || !window_->is_open()) return;
  if (!std::exchange(left_, true)) {
    const Index offset = mailbox_offset(rank_) + Index{offsetof(Mailbox, has_left)};
    for (int peer = 0; peer < size_; ++peer) {
      post(peer, offset, sizeof(Stamp), 1, true, [](std::byte*) {});
    }
  }
  // Ranks on other nodes may not be listening, and will then time out instead.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(200);
  while (!window_->progress() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::yield();
  }
} catch (const std::exception&) {
  // So will all, if this thread cannot call MPI.
}

const Mailbox& Channel::mailbox(int peer) const {
  return *reinterpret_cast<const Mailbox*>(own_ + mailbox_offset(peer));
}

Index Channel::outcome_of(int peer) const {
  return number_in(read_word(mailbox(peer).endings[epoch_ % 2].outcome), epoch_);
}

bool Channel::has_left(int peer) const { return read_word(mailbox(peer).has_left) != 0; }

bool Channel::has_joined(int peer) const {
  const Entry& entry = mailbox(peer).entries[epoch_ % 2];
  return number_in(read_word(entry.begun), epoch_) != 0 &&
         entry.fingerprint == purpose_->fingerprint;
}

std::optional<int> Channel::first_running() const {
  for (int peer = 0; peer < size_ && purpose_ != nullptr; ++peer) {
    if (!has_ended(peer) && !has_left(peer)) return peer;
  }
  return std::nullopt;
}

PeerError Channel::failure_of(int peer) const {
  const Ending& ending = mailbox(peer).endings[epoch_ % 2];
  return {static_cast<ErrorKind>(ending.error_kind), read_text(ending.message)};
}

std::optional<PeerError> Channel::trouble() const {
  for (int peer = 0; peer < size_; ++peer) {
    if (outcome_of(peer) == Ending::kFailed) return failure_of(peer);
  }
  for (int peer = 0; peer < size_; ++peer) {
    // A rank ends its last call before it leaves, so this order of reading cannot mislead.
    if (has_left(peer) && !has_ended(peer)) {
      return PeerError(ErrorKind::Runtime, "rank " + to_string(peer) + " has left the group, but " +
                                               "rank " + to_string(rank_) + " runs " +
                                               purpose_->what);
    }
    const Entry& entry = mailbox(peer).entries[epoch_ % 2];
    if (number_in(read_word(entry.begun), epoch_) == 0 || has_joined(peer)) continue;
    if (entry.fingerprint == kFailedToStart) continue;
    const std::string theirs = read_text(entry.what);
    return PeerError(ErrorKind::Value,
                     "the ranks run different programs: rank " + to_string(rank_) + " runs " +
                         purpose_->what + ", but rank " + to_string(peer) + " runs " +
                         (theirs == purpose_->what ? "one that communicates otherwise" : theirs));
  }
  for (int peer = 0; peer < size_; ++peer) {
    if (outcome_of(peer) == Ending::kFailedForAnother) return failure_of(peer);
  }
  return std::nullopt;
}

bool Channel::has_any_failed() const {
  for (int peer = 0; peer < size_; ++peer) {
    if (outcome_of(peer) > Ending::kSucceeded) return true;
  }
  return false;
}

Standing Channel::standing_of(int peer) const {
  const Entry& entry = mailbox(peer).entries[epoch_ % 2];
  Standing standing{.has_begun = number_in(read_word(entry.begun), epoch_) != 0,
                    .has_left = has_left(peer)};
  if (!standing.has_begun) return standing;
  standing.call = entry.call;
  standing.failed_before = entry.failed_before;
  // A rank clears this word before it begins the call that waited, and after it has ended one that
  // it gave up. So read between the two stamps, it speaks of a later call than this one.
  const auto waiting = std::bit_cast<CallId>(read_word(mailbox(peer).waiting));
  if (outcome_of(peer) > Ending::kSucceeded) {
    const Ending& ending = mailbox(peer).endings[epoch_ % 2];
    standing.call = ending.call;
    standing.has_given_up = gives_up(static_cast<ErrorKind>(ending.error_kind));
  }
  standing.waiting = waiting;
  standing.has_given_up |= static_cast<bool>(waiting);
  return standing;
}

void Channel::write_tag(std::byte* cell, const Tag& tag) {
  std::memcpy(cell + offsetof(Cell, tag), &tag, sizeof tag);
}

void Channel::publish(std::byte* word, Stamp value) {
  __atomic_store_n(reinterpret_cast<Stamp*>(word), value, __ATOMIC_RELEASE);
}

void Channel::submit(int peer, Index offset, std::vector<std::byte> record, Stamp value,
                     bool follows_all) {
  auto transfer = std::make_shared<Transfer>();
  transfer->peer = peer;
  record.erase(record.begin(), record.begin() + sizeof(Stamp));
  if (!record.empty()) transfer->runs = {{offset + Index{sizeof(Stamp)}, std::ssize(record)}};
  transfer->data = std::move(record);
  transfer->then = {offset, value};
  transfer->follows_all = follows_all;
  window_->submit(std::move(transfer));
}

const Cell* Channel::received(int peer, Index round) const {
  const auto* cell = reinterpret_cast<const Cell*>(own_ + cell_offset(size_, peer, round));
  return read_word(cell->round) == stamp(epoch_, round + 1) && has_joined(peer) ? cell : nullptr;
}

void Channel::signal(int peer, int number) {
  Stamp& sent = sent_signals_[peer][number];
  sent = stamp(epoch_, number_in(sent, epoch_) + 1);
  const Index offset =
      mailbox_offset(rank_) + Index{offsetof(Mailbox, signals)} + number * Index{sizeof(Stamp)};
  post(peer, offset, sizeof(Stamp), sent, false, [](std::byte*) {});
}

Index Channel::signals(int number, std::optional<int> source) const {
  Index total = 0;
  for (int peer = source.value_or(0); peer <= source.value_or(size_ - 1); ++peer) {
    const Index count = number_in(read_word(mailbox(peer).signals[number]), epoch_);
    if (count > 0 && has_joined(peer)) total += count;
  }
  return total;
}

void Channel::hold(const void* task, std::shared_ptr<Transfer> transfer) {
  const std::lock_guard lock(mutex_);
  held_[task] = std::move(transfer);
}

std::shared_ptr<Transfer> Channel::take_held(const void* task) {
  const std::lock_guard lock(mutex_);
  auto held = held_.extract(task);
  return held ? std::move(held.mapped()) : nullptr;
}

}  // namespace tilestitch::dist
