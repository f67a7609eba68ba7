// Ranks pair their calls by counting them, so a rank that skips one stays a call ahead of the
// others. This finds that out from what the calls are, and not from their times: a rank that is
// only late looks the same by the clock, and its call must not be paired with the next.
#pragma once

#include <cstdint>
#include <span>

namespace tilestitch::dist {

/// Tells calls apart, by two hashes. It is all zero where there is no call, or none is known.
struct CallId {
  std::uint32_t what = 0;   ///< Of the purpose.
  std::uint32_t where = 0;  ///< Of the caller's stack, if the front end can see that.

  explicit operator bool() const { return what != 0; }
  bool operator==(const CallId&) const = default;
};

/// What a rank has said of its part in the present call.
struct Standing {
  bool has_begun = false;
  bool has_left = false;
  bool has_given_up = false;  ///< It waits for nobody in this call any more.
  CallId call = {};
  CallId failed_before = {};  ///< Its call before this one, if that failed.
  CallId waiting = {};        ///< A later call, which waits for this one to end.
};

enum class Alignment : std::uint8_t {
  Unknown,  ///< As yet.
  Level,    ///< Or nothing shows otherwise.
  Ahead,    ///< This rank has passed the call that the others are in.
  Behind,   ///< Another has passed this rank's call, which failed there.
};

Alignment alignment_of(const Standing& own, std::span<const Standing> others);

}  // namespace tilestitch::dist
