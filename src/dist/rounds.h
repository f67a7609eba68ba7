// The tasks that collectives are made of.
//
// A collective is cut into tiles, and each tile takes one round. In a round every rank puts a tile,
// perhaps an empty one, into a cell of every other, signals it, and waits for theirs. A small tile
// that all ranks get is *relayed* instead: at step k, a rank passes the 2^k tiles that it holds to
// the rank 2^k further on.
//
// The signals also acknowledge. With H rounds in flight there are 2H cells, and a box of the order
// buffer makes a rank's put of round n + H follow its reading of round n. So the put of round
// n + 2H, which reuses the cell of round n, follows the peer's reading of that cell.
#pragma once

#include "dist/layout.h"
#include "dist/rows.h"
#include "program/exchange_abi.h"

namespace tilestitch::dist {

/// Consecutive tiles of one piece of a collective, a round each.
struct Stretch {
  /// Where the piece lies in a buffer.
  struct Side {
    PerAxis corner{}, strides{};
  };

  Tag tag;
  Index size = 0;  ///< Of the group.
  Index peer = 0;
  Index first_round = 0;
  Index first_tile = 0;
  Index last_tile = 0;   ///< Of the collective.
  Index is_relayed = 0;  ///< If so, a cell holds the whole array, and not only this rank's piece.
  PerAxis tile{};        ///< The lengths of a full tile.
  PerAxis counts{};      ///< Of tiles along each axis, for the largest piece of any rank.
  Extents piece;
  Side source, target;
};

enum class Move : std::uint8_t {
  Put,          ///< From the source to the peer.
  PutOfTarget,  ///< The same from the target, which the collective has partly filled.
  Relay,        ///< From this rank's own cell and those that arrive, until it has those of all.
  Receive,      ///< From the peer to the target.
  Copy,         ///< From the source to the target.
  Reduce,       ///< From the source and all peers to the target.
};

bool emit_stretch(abi::Control& control, const abi::Exchange& exchange, Move move, Index tiles,
                  const Stretch& stretch);

}  // namespace tilestitch::dist
