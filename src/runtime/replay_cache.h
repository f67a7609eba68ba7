// The recordings of one executable.
#pragma once

#include <cstdint>
#include <memory>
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
  /// The first so many words are the same for calls that differ only in values. So is their hash.
  std::size_t shape_words = 0;
  std::uint64_t shape_hash = 0;

  void assign(const Executable& executable, const Arguments& arguments, const RunOptions& options);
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

  // A *precedent* is a recording of a call with these shapes but other values, which a rehearsal
  // may find fit for this one. These are for a call that `look_up` found new.

  Advice look_up_precedent(const ReplayKey& key);
  /// The first null says that there has been such a call, and a later one that it cannot be
  /// recorded.
  void set_precedent(const ReplayKey& key, std::shared_ptr<const Recording> recording);
  /// It was not fit. Says whether to record this call in its place: at once if it has served well,
  /// and otherwise ever more rarely.
  bool drop_precedent(const ReplayKey& key);

 private:
  struct Entry {
    ReplayKey key;
    std::vector<Guard> guards;
    std::shared_ptr<const Recording> recording;
    std::size_t bytes = 0;
    std::uint64_t last_use = 0;
    // Of a precedent.
    int tries = 0;
    int patience = 0;  ///< The calls that were to pass before it was recorded.
    int wait = 0;      ///< Those that have yet to.

    void back_off();
  };
  using Entries = std::vector<Entry>;

  Entries::iterator find(Entries& entries, const ReplayKey& key, const Arguments& arguments);
  Entries::iterator find_precedent(const ReplayKey& key);
  void insert(Entries& entries, std::size_t most_bytes, Entry entry);

  Entries recordings_;
  Entries notes_;
  Entries precedents_;
  std::uint64_t clock_ = 0;
};

}  // namespace tilestitch::runtime
