// How a task that communicates gives its worker back until it can go on.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "program/abi.h"
#include "runtime/ranks.h"

namespace tilestitch::dist {

class Channel;
struct Transfer;

struct Wait {
  enum class For : std::uint8_t {
    Tile,      ///< The tile of rank `origin` in round `count`, which the peer brings.
    Signal,    ///< `count` signals of number `signal`, from the peer or from all.
    Entry,     ///< The peer's beginning the call.
    Transfer,  ///< A put or get between nodes.
  };

  For what = For::Tile;
  Channel* channel = nullptr;
  abi::Index site = 0;
  std::optional<int> peer;
  abi::Index count = 0;
  int signal = 0;
  const Transfer* transfer = nullptr;
  int origin = 0;

  bool is_over() const;
  /// Whether only ranks that have ended the call could have ended it.
  bool is_forsaken() const;
  /// "model.py:41: wait_until on rank 0 `problem`: ...", with the values as they are now.
  std::string describe(const std::string& problem) const;
};

/// A `Wait` as the runtime holds it. A session meets no other kind.
struct Waiting final : runtime::Awaited {
  explicit Waiting(const Wait& what) : wait(what) {}
  bool has_come() const override { return wait.is_over(); }

  Wait wait;
};

/// "model.py:41: all_reduce on rank 0".
std::string describe_site(const Channel& channel, abi::Index site);

}  // namespace tilestitch::dist
