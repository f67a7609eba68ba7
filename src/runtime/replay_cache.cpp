#include "runtime/replay_cache.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/process_lock.h"

namespace tilestitch::runtime {

void ReplayKey::assign(const Executable& executable, const Arguments& arguments,
                       std::optional<std::int64_t> memory_limit) {
  words.clear();
  words.push_back(memory_limit.has_value() ? 1 : 0);
  words.push_back(memory_limit.value_or(0));
  for (const int scalar : executable.steering_scalars) {
    std::memcpy(&words.emplace_back(), &arguments.scalars[scalar].integer, sizeof(std::int64_t));
  }
  for (const ArrayRef& array : arguments.arrays) {
    for (int axis = 0; axis < array.rank; ++axis) {
      words.push_back(array.shape[axis]);
      words.push_back(array.strides[axis]);
    }
  }
  hash = 0;
  for (const std::int64_t word : words) hash = std::rotl(hash, 7) + word * 0x9E3779B97F4A7C15;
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
