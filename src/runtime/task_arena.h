// Memory that lives as long as the tasks that use it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <memory>

#include "runtime/task.h"

namespace tilestitch::runtime {

/// Hands out pieces of chunks, and reuses a chunk once its tasks have retired.
class TaskArena {
 public:
  /// Uninitialised room for objects of at most pointer alignment. Whatever was handed out before is
  /// used only by tasks before `next`.
  void* allocate(std::size_t bytes, TaskId next, TaskId retired) {
    if (used_ + bytes > current_.size) turn_over(bytes, next, retired);
    used_ += bytes;
    return current_.data.get() + (used_ - bytes);
  }

  /// Whether it holds so much that tasks should finish before more are added.
  bool swollen() const { return swollen_; }

  /// No task may be in flight.
  void clear() {
    used_ = 0;
    swollen_ = false;
    if (full_.size() > kKeptChunks) full_.resize(kKeptChunks);
    for (Chunk& chunk : full_) chunk.end = 1;
  }

 private:
  static constexpr std::size_t kChunkBytes = std::size_t{64} << 10;
  static constexpr std::size_t kKeptChunks = 32;
  static constexpr std::size_t kMostChunks = 256;

  struct Chunk {
    std::unique_ptr<std::byte[]> data;
    std::size_t size = 0;
    TaskId end = 0;  ///< One past the last task that uses it.
  };

  void turn_over(std::size_t bytes, TaskId next, TaskId retired) {
    current_.end = next;
    if (current_.data) full_.push_back(std::move(current_));
    current_ = {};
    while (current_.size < bytes && !full_.empty() && full_.front().end <= retired) {
      current_ = std::move(full_.front());
      full_.pop_front();
    }
    if (current_.size < bytes) {
      current_.size = std::max(bytes, kChunkBytes);
      current_.data = std::make_unique_for_overwrite<std::byte[]>(current_.size);
    }
    used_ = 0;
    swollen_ = full_.size() > kMostChunks;
  }

  Chunk current_;
  bool swollen_ = false;
  std::size_t used_ = 0;
  std::deque<Chunk> full_;
};

}  // namespace tilestitch::runtime
