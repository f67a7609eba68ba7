// What a control program needs beyond `abi.h`, mostly to communicate. Generated code embeds this
// file.
#pragma once

#include "program/abi.h"

namespace tilestitch::abi {

/// The positions of an exchange's buffers. It writes `kOrder` and `kTarget`, and reads the rest.
enum ExchangeBuffer : int {
  kGroup,   ///< The argument that stands for the group: `kGroupWords` of int64.
  kOrder,   ///< Bytes that nothing reads. Tasks claim boxes of them in order to be ordered.
  kSource,  ///< For a signal or a wait, the same as the target.
  kTarget,
  kCounts,  ///< Only of `all_to_all`: the rows that each rank sends to each.
};

/// The words of a group's argument.
enum GroupWord : int { kSealWord, kChannelWord, kRankWord, kSizeWord, kGroupWords };

/// The shape of the buffer `kOrder`. Column `p % kOrderColumns` stands for rank `p`.
inline constexpr Index kOrderRows = 33;
inline constexpr Index kOrderColumns = 64;

inline constexpr int kMostSignals = 64;

/// Every exchange's values begin with this rank, the group's size, and the numbers of axes of the
/// source and the target. They go on by its kind:
///
///   all_gather, reduce_scatter   the axis
///   broadcast                    the root
///   put, get                     the peer, the number of axes, their lengths, and then for the
///                                source and for the target an offset, strides and a box
///   signal                       the peer, the signal's number, and a box
///   wait_until                   whether there is a source, it, the signal's number, the count,
///                                and a box
///
/// A box is a `Range` for each axis of its buffer.
struct Exchange {
  int site;    ///< Position in `Signature::sites`.
  int origin;  ///< Of the tasks that send. The next origin is that of those that receive.
  Index grain;
  const int* slots;
  const Index* values;
};

/// What every `Control` is.
struct ExchangeControl : Control {
  /// Emits the tasks of an exchange.
  bool (*exchange)(Control*, const Exchange* exchange);
  /// Null, or for each buffer of the next grid, a bit for each axis along which that grid's
  /// accesses move. Traces estimate memory traffic from it.
  const unsigned* sweeps = nullptr;
};

}  // namespace tilestitch::abi
