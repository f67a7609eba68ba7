// The recordings of one executable.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "program/executable.h"
#include "runtime/guards.h"
#include "runtime/recording.h"

namespace tilestitch::runtime {

/// All that decides a graph, but for the argument elements that guards check.
struct ReplayKey {
  std::vector<std::int64_t> words;
  std::uint64_t hash = 0;

  void assign(const Executable& executable, const Arguments& arguments,
              std::optional<std::int64_t> memory_limit);
};

/// A call is recorded the second time that it is seen, so one that never repeats costs only a note.
/// Notes are kept apart, where they cannot push recordings out. Any thread may use the cache.
class ReplayCache {
 public:
  static constexpr std::size_t kMostEntries = 64;
  static constexpr std::size_t kMostBytes = std::size_t{128} << 20;
  static constexpr std::size_t kMostBytesEach = std::size_t{32} << 20;

  struct Advice {
    std::shared_ptr<const Recording> recording;
    bool is_new = false;         ///< Call `note` after the launch.
    bool should_record = false;  ///< Call `store` after the launch.
  };

  Advice look_up(const ReplayKey& key, const Arguments& arguments);
  void note(const ReplayKey& key, std::span<const Guard> guards);
  /// A null recording says that the call cannot be recorded, and should not be tried again.
  void store(const ReplayKey& key, std::span<const Guard> guards,
             std::shared_ptr<const Recording> recording);

 private:
  struct Entry {
    ReplayKey key;
    std::vector<Guard> guards;
    std::shared_ptr<const Recording> recording;
    std::size_t bytes = 0;
    std::uint64_t last_use = 0;
  };
  using Entries = std::vector<Entry>;

  Entries::iterator find(Entries& entries, const ReplayKey& key, const Arguments& arguments);
  void insert(Entries& entries, std::size_t most_bytes, Entry entry);

  Entries recordings_;
  Entries notes_;
  std::uint64_t clock_ = 0;
};

}  // namespace tilestitch::runtime
