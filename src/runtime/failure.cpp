#include "runtime/failure.h"

#include <utility>

namespace tilestitch::runtime {

void Failure::record(Order order, std::exception_ptr error) {
  const std::lock_guard lock(mutex_);
  if (at_or_before(order)) return;
  error_ = std::move(error);
  order_.store(order, std::memory_order_relaxed);
}

std::exception_ptr Failure::take() {
  if (!any()) return nullptr;
  order_.store(kNever, std::memory_order_relaxed);
  return std::exchange(error_, nullptr);
}

Error error_at(const ErrorSite& site, const Index* values) {
  std::string message;
  for (std::size_t i = 0; i < site.text.size(); ++i) {
    if (i > 0) message += std::to_string(values[i - 1]);
    message += site.text[i];
  }
  return {site.kind, message};
}

Error allocation_error(const Origin& origin, const std::string& problem) {
  const std::string place = origin.place.empty() ? "" : origin.place + ": ";
  const std::string name = origin.name.empty() ? "an array" : origin.name;
  return {ErrorKind::Memory, place + "allocating " + name + " " + problem};
}

Error over_limit_error(const Origin& origin, const std::string& need, std::int64_t limit) {
  return allocation_error(origin, "needs " + need + " bytes of live temporaries, but " +
                                      "memory_limit is " + std::to_string(limit));
}

}  // namespace tilestitch::runtime
