// Tasks on their way to the persistent kernel: a window, or a whole recording.
//
// Workers take tasks in order, and one that is not ready holds its worker. So the list is sorted by
// depth in the graph: chains that the program has one after another then run side by side.
#pragma once

#include <cstdint>
#include <span>
#include <tuple>
#include <vector>

#include "cuda/device/protocol.h"
#include "runtime/task.h"

namespace tilestitch::cuda {

class TaskList {
 public:
  /// Empties it. Its tasks will have the numbers from `first` on.
  void open(gpu::u64 first);

  gpu::Slice add_words(const void* words, std::size_t count);
  /// Gives the task a provisional number. Those of its `producers` that are in this list go by
  /// theirs, and must have been added already.
  gpu::u64 add(gpu::Task task, runtime::Priority priority, std::span<const gpu::u64> producers);

  std::size_t size() const { return tasks_.size(); }
  std::span<const gpu::Word> words() const { return words_; }

  /// Gives each task its final number. No more may be added.
  void sort();
  gpu::u64 final_number(gpu::u64 provisional) const {
    return provisional < first_ ? provisional : first_ + places_[provisional - first_];
  }
  /// The task at this place of the sorted list, for when the words begin at `first_word`.
  gpu::Task at(std::size_t place, std::uint32_t first_word) const;

 private:
  /// They compare in the order of starting: shallowest, then longest, then earliest.
  struct Rank {
    std::uint32_t depth;
    runtime::Priority shortness;
    std::uint32_t task;

    bool operator<(const Rank& other) const {
      return std::tie(depth, shortness, task) < std::tie(other.depth, other.shortness, other.task);
    }
  };

  gpu::u64 first_ = 0;
  std::vector<gpu::Task> tasks_;  ///< In the order of adding.
  std::vector<gpu::Word> words_;
  std::vector<Rank> ranks_;
  std::vector<std::uint32_t> places_;  ///< Of each task, once `ranks_` is sorted.
};

}  // namespace tilestitch::cuda
