#include "dist/realign.h"

#include <algorithm>

namespace tilestitch::dist {
namespace {

/// `behind` ran f and g, and `ahead` runs g and h, so f met g. Now g meets h.
bool is_a_call_ahead(const Standing& ahead, const Standing& behind) {
  return behind.call && behind.call == ahead.failed_before && behind.call != ahead.call &&
         behind.failed_before != ahead.failed_before && behind.failed_before != ahead.call;
}

/// The call differs from the one that `other` gave up, in a way in which it is like its next.
bool has_skipped(const CallId& call, const Standing& other) {
  return (call.what != other.call.what && call.what == other.waiting.what) ||
         (call.where != other.call.where && call.where == other.waiting.where);
}

}  // namespace

Alignment alignment_of(const Standing& own, std::span<const Standing> others) {
  const auto any = [&](const auto& holds) { return std::ranges::any_of(others, holds); };
  if (any([&](const Standing& other) {
        return is_a_call_ahead(own, other) || (other.waiting && has_skipped(own.call, other));
      })) {
    return Alignment::Ahead;
  }
  if (any([&](const Standing& other) { return is_a_call_ahead(other, own); })) {
    return Alignment::Behind;
  }
  const auto is_late_for = [&](const Standing& other) {
    return other.has_given_up && other.call == own.call;
  };
  const auto has_more_to_say = [](const Standing& other) {
    return !other.has_left && (!other.has_begun || (other.has_given_up && !other.waiting));
  };
  return any(has_more_to_say) && !any(is_late_for) ? Alignment::Unknown : Alignment::Level;
}

}  // namespace tilestitch::dist
