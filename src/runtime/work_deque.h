// A work-stealing deque, after Chase and Lev.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/task.h"

namespace tilestitch::runtime {

/// Ready tasks with consecutive handles.
struct alignas(8) Run {
  Handle first = 0;
  std::uint32_t count = 0;
};

/// One thread pushes and pops at the bottom; any thread steals from the top.
///
/// The ends are sequentially consistent, so that a pop and a steal cannot both miss the other's
/// claim, and so that either a pusher sees a sleeper or the sleeper sees the work. Storing
/// `bottom_` also publishes the run and all that its producers wrote.
class WorkDeque {
 public:
  WorkDeque() { grow(0, 0); }

  bool empty() const { return top_.load() >= bottom_.load(); }

  void push(Run run) {
    const std::int64_t bottom = bottom_.load(std::memory_order_relaxed);
    const std::int64_t top = top_.load(std::memory_order_acquire);
    if (bottom - top == std::ssize(*arrays_.back())) grow(top, bottom);
    cell(*arrays_.back(), bottom).store(run, std::memory_order_relaxed);
    bottom_.store(bottom + 1);
  }

  std::optional<Run> pop() {
    if (empty()) return std::nullopt;
    const std::int64_t last = bottom_.fetch_sub(1) - 1;
    std::int64_t top = top_.load();
    const Run run = cell(*arrays_.back(), last).load(std::memory_order_relaxed);
    if (top < last) return run;
    const bool won = top == last && top_.compare_exchange_strong(top, top + 1);
    bottom_.store(last + 1, std::memory_order_release);
    return won ? std::optional(run) : std::nullopt;
  }

  std::optional<Run> steal() {
    for (std::int64_t top = top_.load(); top < bottom_.load();) {
      // Acquire sees the runs that `grow` copied.
      Array& array = *array_.load(std::memory_order_acquire);
      const Run run = cell(array, top).load(std::memory_order_relaxed);
      if (top_.compare_exchange_strong(top, top + 1)) return run;
    }
    return std::nullopt;
  }

 private:
  using Array = std::vector<std::atomic<Run>>;

  static std::atomic<Run>& cell(Array& array, std::int64_t position) {
    return array[position & (std::ssize(array) - 1)];
  }

  void grow(std::int64_t top, std::int64_t bottom) {
    auto larger = std::make_unique<Array>(std::size_t{256} << arrays_.size());
    for (std::int64_t i = top; i < bottom; ++i) {
      const Run run = cell(*arrays_.back(), i).load(std::memory_order_relaxed);
      cell(*larger, i).store(run, std::memory_order_relaxed);
    }
    arrays_.push_back(std::move(larger));
    array_.store(arrays_.back().get(), std::memory_order_release);
  }

  alignas(64) std::atomic<std::int64_t> top_{0};
  std::atomic<std::int64_t> bottom_{0};
  std::atomic<Array*> array_{nullptr};
  std::vector<std::unique_ptr<Array>> arrays_;  ///< A thief may still read an outgrown one.
};

}  // namespace tilestitch::runtime
