// The error of one launch, and the cancellation that follows from it.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <limits>
#include <mutex>
#include <string>

#include "program/executable.h"
#include "runtime/task.h"

namespace tilestitch::runtime {

/// A place in program order. Replayed tasks come before all live ones.
using Order = std::uint64_t;
inline constexpr Order kBeforeAllTasks = 0;
constexpr Order order_of_recorded(std::uint32_t position) { return Order{position} + 1; }
constexpr Order order_of_live(TaskId id) { return id + kRecorded; }

/// Keeps the error that is earliest in program order.
///
/// Loads are relaxed. A task that depends on a failed one acquires the failure along that edge, and
/// any other may notice it late.
class Failure {
 public:
  bool any() const { return order_.load(std::memory_order_relaxed) != kNever; }
  bool at_or_before(Order order) const { return order_.load(std::memory_order_relaxed) <= order; }

  void record(Order order, std::exception_ptr error);
  template <class Exception>
  void record(Order order, const Exception& error) {
    record(order, std::make_exception_ptr(error));
  }

  /// Returns the error, if there is one, and forgets it. No task may be running.
  std::exception_ptr take();

 private:
  static constexpr Order kNever = std::numeric_limits<Order>::max();

  std::atomic<Order> order_{kNever};
  std::mutex mutex_;
  std::exception_ptr error_;
};

/// The error that generated code reports with `fail`.
Error error_at(const ErrorSite& site, const Index* values);

/// A `MemoryError` that says "`place`: allocating `name` `problem`".
Error allocation_error(const Origin& origin, const std::string& problem);

Error over_limit_error(const Origin& origin, const std::string& need, std::int64_t limit);

}  // namespace tilestitch::runtime
