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

/// Beside so long a wait, a message to each rank costs nothing.
constexpr std::chrono::duration<double> kLongestSilence = std::chrono::milliseconds(20);

/// Depends on the address, so that no copy of the argument passes for it.
std::int64_t seal_for(const void* argument) {
  return std::bit_cast<std::int64_t>(argument) ^ 0x7473'6772'6f75'7021;
}

/// Acquires all that the writer stored before it.
std::uint64_t read_word(const std::uint64_t& word) {
  return __atomic_load_n(&word, __ATOMIC_ACQUIRE);
}

void copy_after_stamp(std::byte* to, const void* record, std::size_t bytes) {
  std::memcpy(to + sizeof(Stamp), static_cast<const std::byte*>(record) + sizeof(Stamp),
              bytes - sizeof(Stamp));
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
      is_introduced_(size_),
      sent_signals_(size_) {
  for (int peer = 0; peer < size_; ++peer) {
    is_introduced_[peer] = true;
    spans_nodes_ |= is_far(peer);
  }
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
  entry_ = {.fingerprint = purpose.fingerprint, .call = call, .failed_before = failed_call};
  write_text(reinterpret_cast<std::byte*>(entry_.what.data()), sizeof(Entry::what), purpose.what);
  has_succeeded_ = is_agreed_ = false;
  for (int peer = 0; peer < size_; ++peer) {
    is_introduced_[peer].store(false, std::memory_order_relaxed);
    if (!is_far(peer)) introduce(peer, false);
  }
  if (!spans_nodes_) return;
  const Clock::time_point now = Clock::now();
  silent_since_ = now;
  // A put or a get waits for the entry of its peer, and so does a rank that is out of step.
  const auto is_one_sided = [](const Site& site) {
    return site.kind == Site::Kind::Put || site.kind == Site::Kind::Get;
  };
  if (failed_call || std::ranges::any_of(purpose.sites, is_one_sided)) speak_up();
  // After a pause, the others may have given this call up already. Only their messages tell.
  if (now - std::exchange(last_begun_, now) > longest_silence()) window_->progress(Activity::Idle);
}

void Channel::introduce(int peer, bool may_wait) {
  std::atomic<bool>& is_introduced = is_introduced_[peer];
  if (is_introduced.load(std::memory_order_relaxed) || is_introduced.exchange(true)) return;
  const Index offset =
      mailbox_offset(rank_) + Index{offsetof(Mailbox, entries)} + epoch_ % 2 * Index{sizeof(Entry)};
  write({peer, offset, sizeof(Entry), may_wait}, stamp(epoch_, 1),
        [&](std::byte* entry) { copy_after_stamp(entry, &entry_, sizeof(Entry)); });
}

void Channel::post_word(int peer, Index offset, Stamp word) {
  post({peer, offset, sizeof word}, word, [](std::byte*) {});
}

std::chrono::duration<double> Channel::longest_silence() const {
  return std::min(kLongestSilence, timeout / 4);
}

void Channel::speak_up() {
  if (!std::exchange(silent_since_, std::nullopt)) return;
  for (int peer = 0; peer < size_; ++peer) {
    introduce(peer, false);
    if (!has_succeeded_ || !is_far(peer)) continue;
    post_word(peer, ending_offset(rank_, epoch_), stamp(epoch_, Ending::kSucceeded));
  }
}

void Channel::end_well() {
  for (int peer = 0; peer < size_; ++peer) {
    if (!is_far(peer))
      post_word(peer, ending_offset(rank_, epoch_), stamp(epoch_, Ending::kSucceeded));
  }
  if (!spans_nodes_) return;
  has_succeeded_ = true;
  silent_since_ = Clock::now();
  distance_ = 1;
  post_word((rank_ + 1) % size_, closing_offset(rank_, epoch_), stamp(epoch_, 1));
}

/// Ranks that have spoken up may show that all have succeeded before the steps do. The remaining
/// steps are sent even then, since a rank that has returned in silence will never speak up.
void Channel::advance_agreement() {
  if (!has_succeeded_ || is_agreed_) return;
  const bool is_known = !first_running() && !trouble();
  while (true) {
    const int before = (rank_ + size_ - distance_) % size_;
    const Stamp closing = read_word(mailbox(before).closings[epoch_ % 2]);
    if (!is_known && (number_in(closing, epoch_) == 0 || !has_joined(before))) return;
    distance_ *= 2;
    if (distance_ >= size_) break;
    post_word((rank_ + distance_) % size_, closing_offset(rank_, epoch_), stamp(epoch_, 1));
  }
  is_agreed_ = true;
}

bool Channel::progress(Activity activity) {
  if (!spans_nodes_) return true;
  const bool is_done = window_->progress(activity);
  const int distance = distance_;
  advance_agreement();
  const bool speaks = silent_since_ && !is_agreed_ &&
                      (has_any_failed() || Clock::now() - *silent_since_ > longest_silence());
  if (speaks) speak_up();
  const bool has_stepped = distance_ != distance && 2 * distance < size_;
  return speaks || has_stepped ? window_->progress(Activity::Idle) : is_done;
}

void Channel::end_with(const Error& error, CallId call) {
  const bool own = dynamic_cast<const PeerError*>(&error) == nullptr;
  const int in_job = window_->rank_in_job();
  const std::string who = "rank " + to_string(rank_) +
                          (in_job == rank_ ? "" : " (" + to_string(in_job) + " of the whole job)");
  const std::string message = (own ? who + " failed: " : "") + error.what();
  const auto kind = static_cast<std::int64_t>(error.kind());
  has_succeeded_ = false;
  silent_since_.reset();
  for (int peer = 0; peer < size_; ++peer) {
    post({peer, ending_offset(rank_, epoch_), sizeof(Ending)},
         stamp(epoch_, own ? Ending::kFailed : Ending::kFailedForAnother), [&](std::byte* ending) {
           std::memcpy(ending + offsetof(Ending, error_kind), &kind, sizeof kind);
           std::memcpy(ending + offsetof(Ending, call), &call, sizeof call);
           write_text(ending + offsetof(Ending, message), sizeof(Ending::message), message);
         });
  }
}

void Channel::announce_waiting(CallId call) {
  const Index offset = mailbox_offset(rank_) + Index{offsetof(Mailbox, waiting)};
  for (int peer = 0; peer < size_; ++peer) post_word(peer, offset, std::bit_cast<Stamp>(call));
}

void Channel::leave() noexcept try {
  if (os::process_id() != process_ || !window_->is_open()) return;
  if (!std::exchange(left_, true)) {
    const Index offset = mailbox_offset(rank_) + Index{offsetof(Mailbox, has_left)};
    speak_up();
    for (int peer = 0; peer < size_; ++peer) post_word(peer, offset, 1);
  }
  // Ranks on other nodes may not be listening, and will then time out instead.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(200);
  while (!window_->progress(Activity::Idle) && std::chrono::steady_clock::now() < deadline) {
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

/// A rank that has begun the next call has ended this one, even if it was silent about that.
bool Channel::has_ended(int peer) const {
  return is_agreed_ || outcome_of(peer) != Ending::kRunning ||
         number_in(read_word(mailbox(peer).entries[(epoch_ + 1) % 2].begun), epoch_ + 1) != 0;
}

bool Channel::has_left(int peer) const { return read_word(mailbox(peer).has_left) != 0; }

bool Channel::has_joined(int peer) const {
  const Entry& entry = mailbox(peer).entries[epoch_ % 2];
  return number_in(read_word(entry.begun), epoch_) != 0 && entry.fingerprint == entry_.fingerprint;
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

void Channel::write_heading(std::byte* cell, const Tag& tag, Index bytes) const {
  std::memcpy(cell + offsetof(Cell, fingerprint), &entry_.fingerprint, sizeof entry_.fingerprint);
  std::memcpy(cell + offsetof(Cell, bytes), &bytes, sizeof bytes);
  std::memcpy(cell + offsetof(Cell, tag), &tag, sizeof tag);
}

void Channel::forward(int peer, int origin, Index round, bool may_wait) {
  const Cell& cell = *received(origin, round);
  const std::size_t bytes = offsetof(Cell, data) + cell.bytes;
  post({peer, cell_offset(size_, origin, round), bytes, may_wait}, cell.round,
       [&](std::byte* copy) { copy_after_stamp(copy, &cell, bytes); });
}

const Cell* Channel::received(int origin, Index round) const {
  const auto* cell = reinterpret_cast<const Cell*>(own_ + cell_offset(size_, origin, round));
  const bool is_there = read_word(cell->round) == stamp(epoch_, round + 1);
  return is_there && cell->fingerprint == entry_.fingerprint ? cell : nullptr;
}

void Channel::signal(int peer, int number) {
  Stamp& sent = sent_signals_[peer][number];
  sent = stamp(epoch_, number_in(sent, epoch_) + 1);
  const Index offset =
      mailbox_offset(rank_) + Index{offsetof(Mailbox, signals)} + number * Index{sizeof(Stamp)};
  post_word(peer, offset, sent);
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
