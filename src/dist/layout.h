// What lies where in each rank's window: a mailbox and cells for each rank, and then the symmetric
// arrays. Only rank `p` writes mailbox `p`, and only one rank writes cell `p` in a round, so no
// word needs an atomic update.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "dist/realign.h"
#include "program/exchange_abi.h"
#include "tilestitch/array.h"

namespace tilestitch::dist {

using abi::Index;

/// A number that holds for one call of the group, its epoch. So no word is ever reset.
using Stamp = std::uint64_t;
constexpr Stamp stamp(std::uint32_t epoch, Index number) {
  return Stamp{epoch} << 32 | static_cast<std::uint32_t>(number);
}
/// The number, or 0 if the stamp is of another call.
constexpr Index number_in(Stamp word, std::uint32_t epoch) {
  return word >> 32 == epoch ? static_cast<std::uint32_t>(word) : 0;
}

/// Releases all that was stored before it.
inline void publish(std::byte* word, Stamp value) {
  __atomic_store_n(reinterpret_cast<Stamp*>(word), value, __ATOMIC_RELEASE);
}

// Each of the next three begins with a stamp, which is stored last and publishes the rest.

/// Says that a rank has begun a call.
struct alignas(64) Entry {
  Stamp begun;
  std::uint64_t fingerprint;
  CallId call, failed_before;  ///< Known only once a call has failed.
  std::array<char, 224> what;
};

/// The fingerprint of a rank that takes part in a call only to report an error.
inline constexpr std::uint64_t kFailedToStart = 0;

/// Says that a rank has ended a call.
struct alignas(64) Ending {
  enum Outcome : std::uint8_t { kRunning, kSucceeded, kFailed, kFailedForAnother };
  Stamp outcome;
  std::int64_t error_kind;
  CallId call;
  std::array<char, 1000> message;
};

/// What a tile belongs to. The ranks must agree on it, except that their sites need only be alike.
struct Tag {
  Index site = 0;
  Index detail = 0;  ///< The root or the axis.
  Index tile_elements = 0;
  Index rank = 0;
  std::array<Index, kMaxRank> shape{};

  bool operator==(const Tag&) const = default;
};

inline constexpr Index kCellBytes = Index{64} << 10;

/// Holds one tile of a collective on its way.
struct Cell {
  Stamp round;                ///< One more than the number of the round that filled it.
  std::uint64_t fingerprint;  ///< As in the entry of the rank whose tile it is.
  Index bytes;
  Tag tag;
  alignas(64) std::array<std::byte, kCellBytes> data;
};

/// A rank may be one call ahead of another, so calls take turns with two of some things.
struct Mailbox {
  std::array<Entry, 2> entries;
  std::array<Ending, 2> endings;
  std::array<Stamp, 2> closings;  ///< Its step of the closing agreement.
  std::array<Stamp, abi::kMostSignals> signals;
  std::uint64_t has_left;
  std::uint64_t waiting;  ///< The `CallId` of a call that waits for the one before to end.
};

/// How many rounds of collectives may be under way. Each pair of ranks has twice as many cells.
constexpr Index rounds_in_flight(Index size) {
  return std::clamp<Index>(64 / size, 2, abi::kOrderRows - 1);
}

constexpr Index mailbox_offset(Index writer) { return writer * Index{sizeof(Mailbox)}; }

constexpr Index ending_offset(Index writer, std::uint32_t epoch) {
  return mailbox_offset(writer) + Index{offsetof(Mailbox, endings)} +
         epoch % 2 * Index{sizeof(Ending)};
}

constexpr Index closing_offset(Index writer, std::uint32_t epoch) {
  return mailbox_offset(writer) + Index{offsetof(Mailbox, closings)} +
         epoch % 2 * Index{sizeof(Stamp)};
}

constexpr Index cell_offset(Index size, Index writer, Index round) {
  const Index cells = 2 * rounds_in_flight(size);
  return mailbox_offset(size) + (writer * cells + round % cells) * Index{sizeof(Cell)};
}

constexpr Index heap_offset(Index size) { return cell_offset(size, size, 0); }

/// Prepares a window, and touches no more of its pages than it must.
inline void clear_stamps(std::byte* window, Index size) {
  std::fill_n(window, mailbox_offset(size), std::byte{0});
  for (Index at = mailbox_offset(size); at < heap_offset(size); at += sizeof(Cell)) {
    std::fill_n(window + at, sizeof(Stamp), std::byte{0});
  }
}

}  // namespace tilestitch::dist
