#include "dist/collectives.h"

#include <functional>
#include <vector>

#include "dist/rounds.h"

namespace tilestitch::dist {
namespace {

/// The tiles of a product are tall and narrow. Tiles of that kind can leave while it is computed.
constexpr Index kTallTile = 128;
constexpr Index kColumnUnit = 64;
/// With fewer ranks, relaying takes as many messages as sending to each.
constexpr Index kFewestRelaying = 4;
constexpr Index kMostRelayedBytes = 16 << 10;

/// The part of an array between two positions along one axis.
struct Piece {
  Index begin = 0, length = 0;
};
using PieceOf = std::function<Piece(Index rank)>;

Index divided_up(Index a, Index b) { return (a + b - 1) / b; }

class Collective {
 public:
  Collective(abi::Control& control, const abi::Exchange& exchange, const Site& site, Index& round)
      : control_(control),
        exchange_(exchange),
        round_(round),
        rank_(exchange.values[0]),
        size_(exchange.values[1]) {
    const Index axes = exchange.values[2];
    std::copy_n(control.shape(&control, exchange.slots[abi::kSource]), axes,
                common_.piece.lengths.begin());
    std::copy_n(control.strides(&control, exchange.slots[abi::kSource]), axes,
                common_.source.strides.begin());
    std::copy_n(control.strides(&control, exchange.slots[abi::kTarget]), axes,
                common_.target.strides.begin());
    common_.piece.rank = axes;
    common_.size = size_;
    common_.tag = {.site = exchange.site,
                   .tile_elements = std::min(exchange.grain, kCellBytes / size_of(site.dtype)),
                   .rank = axes,
                   .shape = common_.piece.lengths};
    const Index elements = common_.piece.elements();
    common_.is_relayed =
        static_cast<Index>(size_ >= kFewestRelaying && site.kind != Site::Kind::AllToAll &&
                           elements * size_of(site.dtype) <= kMostRelayedBytes &&
                           elements <= common_.tag.tile_elements);
  }

  bool all_reduce() {
    // Sending everything to everyone takes one step, but more traffic than the two below.
    if (size_ <= 2 || common_.piece.elements() <= common_.tag.tile_elements) {
      return reduce([&](Index) { return whole(); }, 0);
    }
    const auto lengths = std::span(common_.piece.lengths).first(common_.piece.rank);
    axis_ = std::ranges::max_element(lengths) - lengths.begin();
    // An outer axis keeps rows whole.
    for (Index axis = axis_; axis-- > 0;) axis_ = lengths[axis] >= 8 * size_ ? axis : axis_;
    const Index length = whole().length;
    const Index part = divided_up(length, size_);
    const PieceOf part_of = [&](Index rank) {
      const Index begin = std::min(rank * part, length);
      return Piece{begin, std::min(part, length - begin)};
    };
    if (!reduce(part_of, part_of(rank_).begin)) return false;
    common_.source = common_.target;
    return swap(
        part, Move::PutOfTarget, [&](Index) { return part_of(rank_); }, part_of);
  }

  bool reduce_scatter(Index axis) {
    common_.tag.detail = axis_ = axis;
    const Index part = whole().length / size_;
    return reduce([&](Index rank) { return Piece{rank * part, part}; }, 0);
  }

  bool all_gather(Index axis) {
    common_.tag.detail = axis_ = axis;
    const Index part = whole().length;
    return swap(
        part, Move::Put, [&](Index) { return whole(); },
        [&](Index rank) {
          return Piece{rank * part, part};
        });
  }

  bool broadcast(Index root) {
    common_.tag.detail = root;
    const PieceOf from = [&](Index rank) { return rank == root ? whole() : Piece{}; };
    return swap(
        whole().length, Move::Put, [&](Index) { return from(rank_); }, from);
  }

  bool all_to_all() {
    std::vector<Piece> sent(size_);
    std::vector<Piece> received(size_);
    Index longest = 0;
    for (Index from = 0; from < size_; ++from) {
      for (Index to = 0; to < size_; ++to) {
        const std::array element{from, to};
        Index count = 0;
        if (!control_.read(&control_, exchange_.slots[abi::kCounts], element.data(), &count)) {
          return false;
        }
        longest = std::max(longest, count);
        if (from == rank_) sent[to].length = count;
        if (to == rank_) received[from].length = count;
      }
    }
    for (Index rank = 1; rank < size_; ++rank) {
      sent[rank].begin = sent[rank - 1].begin + sent[rank - 1].length;
      received[rank].begin = received[rank - 1].begin + received[rank - 1].length;
    }
    common_.tag.shape[0] = longest;
    return swap(
        longest, Move::Put, [&](Index rank) { return sent[rank]; },
        [&](Index rank) { return received[rank]; });
  }

 private:
  Piece whole() const { return {0, common_.tag.shape[axis_]}; }

  /// Sends each rank its piece, and combines this rank's into the target from `begin`.
  bool reduce(const PieceOf& piece_of, Index begin) {
    const bool is_relayed = common_.is_relayed != 0;
    const PieceOf sent = [&](Index rank) { return is_relayed ? whole() : piece_of(rank); };
    return in_batches(sent(0).length, [&] {
      return send(Move::Put, sent) && emit(Move::Reduce, rank_, piece_of(rank_), begin);
    });
  }

  /// Sends each rank a piece, and stores the piece that each sends.
  bool swap(Index longest, Move put, const PieceOf& sent, const PieceOf& received) {
    return in_batches(longest, [&] {
      const bool keeps_own = put == Move::Put && sent(rank_).length > 0;
      return send(put, sent) &&
             (!keeps_own || emit(Move::Copy, rank_, sent(rank_), received(rank_).begin)) &&
             with_each_peer([&](Index peer) {
               return emit(Move::Receive, peer, received(peer), received(peer).begin);
             });
    });
  }

  bool send(Move put, const PieceOf& sent) {
    if (common_.is_relayed == 0) {
      return with_each_peer([&](Index peer) { return emit(put, peer, sent(peer), 0); });
    }
    return emit(put, rank_, sent(rank_), 0) && emit(Move::Relay, rank_, {}, 0);
  }

  /// Each rank begins with the next, so that they do not all turn to the same one.
  bool with_each_peer(const std::function<bool(Index)>& visit) const {
    for (Index step = 1; step < size_; ++step) {
      if (!visit((rank_ + step) % size_)) return false;
    }
    return true;
  }

  /// A batch is no more rounds than may be in flight, and its puts come before its waits. So the
  /// tasks could also run one after another. Even an empty array takes a round, which compares
  /// tags.
  bool in_batches(Index longest, const std::function<bool()>& emit_batch) {
    const Index tiles = choose_tiles(longest);
    common_.last_tile = tiles - 1;
    for (Index first = 0; first < tiles; first += batch_) {
      batch_ = std::min(rounds_in_flight(size_), tiles - first);
      common_.first_tile = first;
      common_.first_round = round_;
      round_ += batch_;
      if (!emit_batch()) return false;
    }
    return true;
  }

  /// Depends only on what the ranks agree on. Gives the number of tiles.
  Index choose_tiles(Index longest) {
    Extents largest = common_.piece;
    largest.lengths[axis_] = longest;
    const bool empty = largest.elements() == 0;
    Index room = common_.tag.tile_elements;
    Index tiles = 1;
    for (Index axis = largest.rank; axis-- > 0;) {
      const Index length = empty ? 1 : largest.lengths[axis];
      Index most = room;
      if (axis > 0 && axis + 1 == largest.rank && largest.elements() > room) {
        const Index rows = std::min(largest.elements() / length, kTallTile);
        most = std::min(room, std::max(room / rows / kColumnUnit, Index{1}) * kColumnUnit);
      }
      common_.tile[axis] = std::min(length, most);
      common_.counts[axis] = divided_up(length, common_.tile[axis]);
      room /= common_.tile[axis];
      tiles *= common_.counts[axis];
    }
    return tiles;
  }

  bool emit(Move move, Index peer, Piece piece, Index target_begin) {
    Stretch stretch = common_;
    stretch.peer = peer;
    stretch.piece.lengths[axis_] = piece.length;
    stretch.source.corner[axis_] = piece.begin;
    stretch.target.corner[axis_] = target_begin;
    return emit_stretch(control_, exchange_, move, batch_, stretch);
  }

  abi::Control& control_;
  const abi::Exchange& exchange_;
  Index& round_;
  const Index rank_, size_;
  Stretch common_;
  Index axis_ = 0;  ///< Along which the pieces lie.
  Index batch_ = 0;
};

}  // namespace

bool emit_collective(abi::Control& control, const abi::Exchange& exchange, const Site& site,
                     Index& round) {
  Collective collective(control, exchange, site, round);
  switch (site.kind) {
    case Site::Kind::AllReduce: return collective.all_reduce();
    case Site::Kind::AllGather: return collective.all_gather(exchange.values[4]);
    case Site::Kind::ReduceScatter: return collective.reduce_scatter(exchange.values[4]);
    case Site::Kind::Broadcast: return collective.broadcast(exchange.values[4]);
    default: return collective.all_to_all();
  }
}

}  // namespace tilestitch::dist
