// Finds the live accesses that overlap a box.
//
// Boxes are sorted into levels by the logarithm of their extents. Each level is a grid of cells
// about as large as its boxes, hashed so that only occupied cells take room, and a box is listed
// once, in the cell of its first corner. So cells are never crowded by boxes that share no element,
// whatever the buffer's size and whatever mixture of shapes it is accessed in.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

#include "runtime/box.h"
#include "runtime/task.h"

namespace tilestitch::runtime {

template <int Rank, class State>
struct CellEntry {
  Box<Rank> live;             ///< The part of `key` that no later write has replaced.
  TaskId task = 0;            ///< Below the horizon, the entry is dead.
  CellEntry* next = nullptr;  ///< In its bucket.
  bool whole = true;          ///< `key` is the box that the task accessed, and not a piece of it.
  State state;
  Box<Rank> key;  ///< Decides the level and the cell.
};

template <int Rank, class State>
class CellLevel {
 public:
  using Entry = CellEntry<Rank, State>;
  using Scale = std::array<std::uint8_t, Rank>;

  static Scale scale_of(const Box<Rank>& box) {
    Scale scale;
    for (int a = 0; a < Rank; ++a) {
      const auto extent = static_cast<std::uint64_t>(box[a].end - box[a].begin);
      scale[a] = static_cast<std::uint8_t>(63 - std::countl_zero(extent));
    }
    return scale;
  }

  void reset(const Scale& scale) {
    scale_ = scale;
    entries_.clear();
    reindex();
  }

  bool has_scale(const Scale& scale) const {
    for (int a = 0; a < Rank; ++a) {
      if (scale[a] != scale_[a]) return false;
    }
    return true;
  }
  bool empty() const { return entries_.empty(); }
  bool full() const { return size_ >= limit_; }
  /// Whether passing over dead entries has cost more than removing them would.
  bool stale() const { return dead_visits_ > 8 * limit_; }
  const std::vector<Entry>& entries() const { return entries_; }

  Entry& add(const Entry& entry) {
    cover(entry.key);
    // Growing moves the entries, which must then be linked afresh.
    if (size_++ == entries_.capacity()) linked_ = 0;
    return entries_.emplace_back(entry);
  }

  template <class Drop>
  void remove_if(Drop drop) {
    std::erase_if(entries_, drop);
    reindex();
  }

  /// May visit an entry twice.
  template <class Visit>
  void for_each_overlap(const Box<Rank>& box, TaskId horizon, Visit& visit) {
    Cell first;
    Cell last;
    std::uint64_t cells = 1;
    for (int a = 0; a < Rank; ++a) {
      const Index low = std::max(box[a].begin - longest_[a] + 1, corners_[a].begin);
      const Index high = std::min(box[a].end, corners_[a].end) - 1;
      if (low > high) return;
      first[a] = low >> scale_[a];
      last[a] = high >> scale_[a];
      cells *= last[a] - first[a] + 1;
    }
    const auto examine = [&](Entry& entry) {
      if (entry.task < horizon) {
        ++dead_visits_;
      } else if (entry.live.overlaps(box)) {
        visit(entry);
      }
    };
    if (size_ <= std::max<std::uint64_t>(kFew, cells)) {
      for (Entry& entry : entries_) examine(entry);
      return;
    }
    if (linked_ < size_) link_new_entries();
    Cell cell = first;
    do {
      for (Entry* entry = bucket(cell); entry != nullptr; entry = entry->next) examine(*entry);
    } while (advance(cell, first, last));
  }

  /// An entry, dead or alive, for exactly this access. It looks only at the newest of a cell.
  Entry* find(const Box<Rank>& box) {
    for (int a = 0; a < Rank; ++a) {
      if (box[a].begin < corners_[a].begin || box[a].begin >= corners_[a].end) return nullptr;
    }
    if (size_ <= kFew) {
      for (Entry& entry : entries_) {
        if (entry.key == box && entry.whole) return &entry;
      }
      return nullptr;
    }
    if (linked_ < size_) link_new_entries();
    Entry* entry = bucket(cell_of(box));
    for (int tried = 0; entry != nullptr && tried < kMostTried; ++tried, entry = entry->next) {
      if (entry->key == box && entry->whole) return entry;
    }
    return nullptr;
  }

 private:
  using Cell = std::array<Index, Rank>;
  static constexpr std::size_t kFew = 4;
  static constexpr int kMostTried = 16;

  static bool advance(Cell& cell, const Cell& first, const Cell& last) {
    for (int a = 0; a < Rank; ++a) {
      if (++cell[a] <= last[a]) return true;
      cell[a] = first[a];
    }
    return false;
  }

  Cell cell_of(const Box<Rank>& box) const {
    Cell cell;
    for (int a = 0; a < Rank; ++a) cell[a] = box[a].begin >> scale_[a];
    return cell;
  }

  Entry*& bucket(const Cell& cell) {
    std::uint64_t hash = 0;
    for (const Index coordinate : cell) hash = (hash + coordinate) * 0x9E3779B97F4A7C15;
    return buckets_[hash >> hash_shift_];
  }

  void cover(const Box<Rank>& box) {
    for (int a = 0; a < Rank; ++a) {
      corners_[a] = {std::min(corners_[a].begin, box[a].begin),
                     std::max(corners_[a].end, box[a].begin + 1)};
      longest_[a] = std::max(longest_[a], box[a].end - box[a].begin);
    }
  }

  void reindex() {
    size_ = entries_.size();
    limit_ = std::bit_ceil(std::max<std::size_t>(2 * size_, 64));
    linked_ = 0;
    dead_visits_ = 0;
    corners_.fill({INT64_MAX, 0});
    longest_.fill(0);
    for (const Entry& entry : entries_) cover(entry.key);
  }

  /// Entries join buckets only when a search needs them, so tiles that are written in order and
  /// read whole never do.
  [[gnu::noinline]] void link_new_entries() {
    if (linked_ == 0) {
      buckets_.assign(2 * limit_, nullptr);
      hash_shift_ = 64 - std::countr_zero(buckets_.size());
    }
    while (linked_ < entries_.size()) {
      Entry& entry = entries_[linked_++];
      entry.next = std::exchange(bucket(cell_of(entry.key)), &entry);
    }
  }

  Scale scale_{};
  int hash_shift_ = 0;
  std::size_t linked_ = 0;
  std::size_t size_ = 0;  ///< Of `entries_`, without a division.
  std::size_t limit_ = 0;
  std::size_t dead_visits_ = 0;
  std::array<Range, Rank> corners_{};  ///< Holds the first corner of every key.
  std::array<Index, Rank> longest_{};
  std::vector<Entry> entries_;
  std::vector<Entry*> buckets_;
};

/// Clearing keeps the memory, so a reused buffer allocates nothing. Any call may move entries.
template <int Rank, class State>
class Cells {
 public:
  using Entry = CellEntry<Rank, State>;

  void clear() { used_ = 0; }

  template <class Visit>
  void for_each_overlap(const Box<Rank>& box, TaskId horizon, Visit visit) {
    for (std::size_t i = used_; i-- > 0;) {
      if (levels_[i].stale() && !remove_dead(i, horizon)) continue;
      levels_[i].for_each_overlap(box, horizon, visit);
    }
  }

  template <class Visit>
  void for_each(TaskId horizon, Visit visit) const {
    for (std::size_t i = 0; i < used_; ++i) {
      for (const Entry& entry : levels_[i].entries()) {
        if (entry.task >= horizon) visit(entry);
      }
    }
  }

  /// The entry of an earlier access to exactly this box, or else a new dead one.
  Entry& entry_for(const Box<Rank>& box, TaskId horizon) {
    if (Entry* entry = level_for(box).find(box)) return *entry;
    return add({.live = box, .key = box}, horizon);
  }

  [[gnu::noinline]] Entry& add(const Entry& entry, TaskId horizon) {
    Level& level = level_for(entry.key);
    if (!level.full()) return level.add(entry);
    thin_out(level, horizon);
    return level_for(entry.key).add(entry);
  }

  /// What remains of `entry` in `box`, as an entry of its own.
  static Entry piece_of(const Entry& entry, const Box<Rank>& box) {
    return {.live = box, .task = entry.task, .whole = false, .state = entry.state, .key = box};
  }

 private:
  using Level = CellLevel<Rank, State>;

  Level& level_for(const Box<Rank>& box) {
    const auto scale = Level::scale_of(box);
    for (std::size_t i = 0; i < used_; ++i) {
      if (levels_[i].has_scale(scale)) return levels_[i];
    }
    return add_level(scale);
  }

  [[gnu::noinline]] Level& add_level(const typename Level::Scale& scale) {
    if (used_ == levels_.size()) levels_.emplace_back();
    levels_[used_].reset(scale);
    return levels_[used_++];
  }

  /// Says whether the level is still there.
  [[gnu::noinline]] bool remove_dead(std::size_t level, TaskId horizon) {
    levels_[level].remove_if([&](const Entry& entry) { return entry.task < horizon; });
    if (!levels_[level].empty()) return true;
    std::swap(levels_[level], levels_[--used_]);
    return false;
  }

  /// Drops dead entries, and moves out those that trimming has left too small for their cells.
  void thin_out(Level& level, TaskId horizon) {
    level.remove_if([&](const Entry& entry) {
      if (entry.task < horizon) return true;
      if (level.has_scale(Level::scale_of(entry.live))) return false;
      slivers_.push_back(piece_of(entry, entry.live));
      return true;
    });
    while (!slivers_.empty()) {
      const Entry sliver = slivers_.back();
      slivers_.pop_back();
      add(sliver, horizon);
    }
  }

  std::vector<Level> levels_;
  std::size_t used_ = 0;
  std::vector<Entry> slivers_;
};

}  // namespace tilestitch::runtime
