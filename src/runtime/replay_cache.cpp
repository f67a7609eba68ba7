#include "runtime/replay_cache.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/process_lock.h"

namespace tilestitch::runtime {
namespace {

/// Recording a call costs about as much as two replays save. The last try is the one that failed.
constexpr int kTriesThatPay = 3;

}  // namespace

void ReplayKey::assign(const Executable& executable, const Arguments& arguments,
                       const RunOptions& options) {
  words.clear();
  words.push_back(options.barriers ? 1 : 0);
  words.push_back(options.memory_limit.value_or(-1));
  for (const ArrayRef& array : arguments.arrays) {
    for (int axis = 0; axis < array.rank; ++axis) {
      words.push_back(array.shape[axis]);
      words.push_back(array.strides[axis]);
    }
  }
  const auto mix = [&](std::int64_t word) {
    hash = std::rotl(hash, 7) + word * 0x9E3779B97F4A7C15;
  };
  hash = 0;
  std::ranges::for_each(words, mix);
  shape_words = words.size();
  shape_hash = hash;
  for (const int scalar : executable.steering_scalars) {
    std::memcpy(&words.emplace_back(), &arguments.scalars[scalar].integer, sizeof(std::int64_t));
    mix(words.back());
  }
}

ReplayCache::Entries::iterator ReplayCache::find(Entries& entries, const ReplayKey& key,
                                                 const Arguments& arguments) {
  return std::ranges::find_if(entries, [&](const Entry& entry) {
    return entry.key.hash == key.hash && entry.key.words == key.words &&
           std::ranges::all_of(entry.guards,
                               [&](const Guard& guard) { return guard.holds(arguments); });
  });
}

ReplayCache::Advice ReplayCache::look_up(const ReplayKey& key, const Arguments& arguments) {
  const auto lock = lock_process();
  if (const auto entry = find(recordings_, key, arguments); entry != recordings_.end()) {
    entry->last_use = ++clock_;
    return {.recording = entry->recording};
  }
  const auto note = find(notes_, key, arguments);
  if (note == notes_.end()) return {.is_new = true};
  // Only one of several threads with the same call records it.
  notes_.erase(note);
  return {.should_record = true};
}

void ReplayCache::note(const ReplayKey& key, std::span<const Guard> guards) {
  insert(notes_, kMostBytes / 16, {key, {guards.begin(), guards.end()}});
}

void ReplayCache::store(const ReplayKey& key, std::span<const Guard> guards,
                        std::shared_ptr<const Recording> recording) {
  if (recording && recording->bytes() > kMostBytesEach) recording = nullptr;
  insert(recordings_, kMostBytes, {key, {guards.begin(), guards.end()}, std::move(recording)});
}

ReplayCache::Entries::iterator ReplayCache::find_precedent(const ReplayKey& key) {
  const auto shapes = [](const ReplayKey& of) { return std::span(of.words).first(of.shape_words); };
  return std::ranges::find_if(precedents_, [&](const Entry& entry) {
    return entry.key.shape_hash == key.shape_hash &&
           std::ranges::equal(shapes(entry.key), shapes(key));
  });
}

void ReplayCache::Entry::back_off() {
  constexpr int kMostPatience = 1024;
  wait = patience = std::min(4 * patience + 3, kMostPatience);
}

ReplayCache::Advice ReplayCache::look_up_precedent(const ReplayKey& key) {
  const auto lock = lock_process();
  const auto entry = find_precedent(key);
  if (entry == precedents_.end()) return {.is_new = true};
  entry->last_use = ++clock_;
  if (entry->recording) {
    entry->tries = std::min(entry->tries + 1, kTriesThatPay);
    return {.recording = entry->recording};
  }
  if (entry->wait == 0) return {.should_record = true};
  --entry->wait;
  return {};
}

void ReplayCache::set_precedent(const ReplayKey& key, std::shared_ptr<const Recording> recording) {
  if (recording && recording->bytes() > kMostBytesEach) recording = nullptr;
  Entry fresh{.key = key, .recording = std::move(recording)};
  auto lock = lock_process();
  if (const auto entry = find_precedent(key); entry != precedents_.end()) {
    fresh.patience = entry->patience;
    if (!fresh.recording) fresh.back_off();
    precedents_.erase(entry);
  }
  lock.unlock();
  insert(precedents_, kMostBytes / 2, std::move(fresh));
}

bool ReplayCache::drop_precedent(const ReplayKey& key) {
  const auto lock = lock_process();
  const auto entry = find_precedent(key);
  if (entry == precedents_.end()) return false;
  entry->recording = nullptr;
  if (entry->tries < kTriesThatPay) {
    entry->back_off();
  } else {
    entry->patience = 0;
  }
  return entry->wait == 0;
}

void ReplayCache::insert(Entries& entries, std::size_t most_bytes, Entry entry) {
  entry.bytes = std::span(entry.key.words).size_bytes() + std::span(entry.guards).size_bytes() +
                (entry.recording ? entry.recording->bytes() : 0);
  const auto lock = lock_process();
  entry.last_use = ++clock_;
  std::size_t bytes = entry.bytes;
  for (const Entry& other : entries) bytes += other.bytes;
  while (!entries.empty() && (entries.size() >= kMostEntries || bytes > most_bytes)) {
    const auto stalest = std::ranges::min_element(entries, {}, &Entry::last_use);
    bytes -= stalest->bytes;
    std::iter_swap(stalest, entries.end() - 1);
    entries.pop_back();
  }
  entries.push_back(std::move(entry));
}

}  // namespace tilestitch::runtime
