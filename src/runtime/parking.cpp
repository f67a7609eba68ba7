#include "runtime/parking.h"

#include <algorithm>

namespace tilestitch::runtime {

void Parking::begin(Ranks* ranks) {
  ranks_ = ranks;
  patience_.renew();
}

void Parking::add(Handle task, Order order, std::unique_ptr<Awaited> awaited) {
  const std::lock_guard lock(mutex_);
  parked_.push_back({task, order, std::move(awaited), now()});
}

std::span<const Handle> Parking::take_ready(Activity activity, CallLog* log) {
  try {
    ranks_->progress(activity);
  } catch (const Error& error) {
    failure_.record(kBeforeAllTasks, error);
  }
  ready_.clear();
  const std::lock_guard lock(mutex_);
  std::erase_if(parked_, [&](const Parked& parked) {
    if (!failure_.at_or_before(parked.order) && !parked.awaited->has_come()) return false;
    if (log != nullptr) log->add_wait(parked.order, parked.since);
    ready_.push_back(parked.task);
    return true;
  });
  return ready_;
}

void Parking::check_other_ranks() {
  if (failure_.any()) return;
  if (std::exception_ptr error = ranks_->trouble()) failure_.record(kBeforeAllTasks, error);
}

void Parking::idle(bool others_busy) {
  const std::chrono::duration<double> waited = patience_.pause();
  if (others_busy || waited < last_busy_) last_busy_ = waited;
  if (others_busy) return;
  const std::lock_guard lock(mutex_);
  const auto earliest = std::ranges::min_element(parked_, {}, &Parked::order);
  if (earliest == parked_.end() || earliest->awaited->has_come()) return;
  if (std::exception_ptr error = ranks_->obstacle_to(*earliest->awaited, waited - last_busy_)) {
    failure_.record(earliest->order, error);
  }
}

}  // namespace tilestitch::runtime
