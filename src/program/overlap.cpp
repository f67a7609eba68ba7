#include "program/overlap.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>

namespace tilestitch {
namespace {

/// A sum of terms `step * x`, where each `x` is any integer from 0 to its term's `most`.
class Sum {
 public:
  void add(std::int64_t step, std::int64_t most) {
    if (step == 0 || most == 0) return;
    step = std::abs(step);
    Term* const end = terms_.data() + count_;
    Term* const at = std::find_if(terms_.data(), end, [&](Term t) { return t.step <= step; });
    if (at != end && at->step == step) {
      at->most += most;
      return;
    }
    std::move_backward(at, end, end + 1);
    *at = {step, most};
    ++count_;
  }

  bool may_lie_between(std::int64_t low, std::int64_t high) {
    for (int i = count_ - 1; i >= 0; --i) {
      terms_[i].reach = terms_[i + 1].reach + terms_[i].step * terms_[i].most;
      terms_[i].divisor = std::gcd(terms_[i + 1].divisor, terms_[i].step);
    }
    return search(0, low, high);
  }

 private:
  struct Term {
    std::int64_t step = 0;
    std::int64_t most = 0;
    std::int64_t reach = 0;    ///< The largest sum of this term and those after it.
    std::int64_t divisor = 0;  ///< Divides every such sum.
  };

  /// Steps descend, so the axes of an ordinary view leave one or two choices at each depth.
  bool search(int depth, std::int64_t low, std::int64_t high) {
    const Term& term = terms_[depth];
    if (high < 0 || low > term.reach) return false;
    if (low <= 0 || --patience_ < 0) return true;
    if (high / term.divisor * term.divisor < low) return false;
    const std::int64_t shortfall = std::max<std::int64_t>(low - terms_[depth + 1].reach, 0);
    const std::int64_t last = std::min(term.most, high / term.step);
    for (std::int64_t x = (shortfall + term.step - 1) / term.step; x <= last; ++x) {
      if (search(depth + 1, low - x * term.step, high - x * term.step)) return true;
    }
    return false;
  }

  std::array<Term, 2 * kMaxRank + 1> terms_{};
  int count_ = 0;
  std::int64_t patience_ = 1 << 22;
};

}  // namespace

bool is_empty(const ArrayRef& array) {
  return std::count(array.shape.begin(), array.shape.begin() + array.rank, 0) > 0;
}

Extent extent_of(const ArrayRef& array) {
  const auto base = reinterpret_cast<std::intptr_t>(array.data);
  const int bytes = size_of(array.dtype);
  Extent extent{base, base + bytes};
  for (int axis = 0; axis < array.rank; ++axis) {
    const std::int64_t span = (array.shape[axis] - 1) * array.strides[axis] * bytes;
    (span < 0 ? extent.begin : extent.end) += span;
  }
  return extent;
}

bool share_memory(const ArrayRef& a, const ArrayRef& b) {
  // Walk up from the first byte of `a` and down from the last byte of `b`, and try to meet.
  Sum steps;
  for (const ArrayRef* array : {&a, &b}) {
    for (int axis = 0; axis < array->rank; ++axis) {
      steps.add(array->strides[axis] * size_of(array->dtype), array->shape[axis] - 1);
    }
  }
  const std::int64_t distance = extent_of(b).end - 1 - extent_of(a).begin;
  const int within_elements = size_of(a.dtype) + size_of(b.dtype) - 2;
  return steps.may_lie_between(distance - within_elements, distance);
}

bool overlaps_itself(const ArrayRef& array) {
  // Two indices of one element first differ on some axis. Steps of either sign on the later axes
  // must then cancel at least one step on that axis.
  for (int first = 0; first < array.rank; ++first) {
    if (array.shape[first] == 1) continue;
    Sum steps;
    steps.add(array.strides[first], array.shape[first] - 2);
    std::int64_t target = -std::abs(array.strides[first]);
    for (int axis = first + 1; axis < array.rank; ++axis) {
      steps.add(array.strides[axis], 2 * (array.shape[axis] - 1));
      target += std::abs(array.strides[axis]) * (array.shape[axis] - 1);
    }
    if (steps.may_lie_between(target, target)) return true;
  }
  return false;
}

}  // namespace tilestitch
