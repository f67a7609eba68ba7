#include "dist/rounds.h"

#include <bit>
#include <utility>
#include <vector>

#include "dist/combine.h"
#include "dist/kernels.h"

namespace tilestitch::dist {
namespace {

/// One tile of a stretch. That of a smaller piece may be empty.
class Tile {
 public:
  Tile(const Stretch& stretch, Index number)
      : round(stretch.first_round + number), extents{stretch.piece.rank} {
    Index rest = stretch.first_tile + number;
    for (Index axis = extents.rank; axis-- > 0; rest /= stretch.counts[axis]) {
      corner_[axis] = rest % stretch.counts[axis] * stretch.tile[axis];
      extents.lengths[axis] =
          std::clamp<Index>(stretch.piece.lengths[axis] - corner_[axis], 0, stretch.tile[axis]);
    }
  }

  abi::Range* box_in(const Stretch::Side& side, abi::Range* out) const {
    for (Index axis = 0; axis < extents.rank; ++axis) {
      const Index begin = side.corner[axis] + corner_[axis];
      *out++ = {begin, begin + extents.lengths[axis]};
    }
    return out;
  }

  std::byte* address_in(const Stretch::Side& side, std::byte* buffer, DType dtype) const {
    if (extents.elements() == 0) return buffer;
    Index offset = 0;
    for (Index axis = 0; axis < extents.rank; ++axis) {
      offset += (side.corner[axis] + corner_[axis]) * side.strides[axis];
    }
    return buffer + offset * size_of(dtype);
  }

  const Index round;
  Extents extents;

 private:
  PerAxis corner_{};
};

std::string describe_tag(const Channel& channel, const Tag& tag) {
  using std::to_string;
  const Site& site = channel.site(tag.site);
  std::string text = std::string(site.name()) + (site.place.empty() ? "" : " at " + site.place);
  const bool ragged = site.kind == Site::Kind::AllToAll;
  text += " of " + std::string(name_of(site.dtype)) + (ragged ? " rows [" : " [");
  for (Index axis = ragged ? 1 : 0; axis < tag.rank; ++axis) {
    text += to_string(tag.shape[axis]) + (axis + 1 < tag.rank ? ", " : "");
  }
  text += "]";
  if (site.combine != Combine::Sum) {
    text += " by " + std::string(kCombineNames[static_cast<int>(site.combine)]);
  }
  if (site.kind == Site::Kind::Broadcast) text += " from root " + to_string(tag.detail);
  if (site.kind == Site::Kind::AllGather || site.kind == Site::Kind::ReduceScatter) {
    text += " along axis " + to_string(tag.detail);
  }
  return text;
}

/// The two may be at different lines, as in the branches of `if rank == root`.
bool are_partners(const Channel& channel, const Tag& ours, Tag theirs) {
  const Site& a = channel.site(ours.site);
  const Site& b = channel.site(std::exchange(theirs.site, ours.site));
  return ours == theirs && a.kind == b.kind && a.dtype == b.dtype && a.combine == b.combine;
}

/// The peer's cell, or null if it is not there yet. Throws if it belongs to another collective.
const Cell* expect_cell(const Channel& channel, const Tag& tag, int peer, Index round) {
  const Cell* cell = channel.received(peer, round);
  if (cell == nullptr || are_partners(channel, tag, cell->tag)) return cell;
  const std::string ours = describe_tag(channel, tag);
  const std::string theirs = describe_tag(channel, cell->tag);
  throw Error(ErrorKind::Value,
              "the ranks disagree: rank " + std::to_string(channel.rank()) + " has reached " +
                  ours + ", but rank " + std::to_string(peer) + " has reached " +
                  (ours != theirs ? theirs : "another like it, or has another grain"));
}

Wait wait_for_tile(const Stretch& stretch, const Task& task, int peer, Index round) {
  return {.channel = &task.channel,
          .site = stretch.tag.site,
          .peer = peer,
          .count = round,
          .origin = peer};
}

/// What the tasks share.
template <Uses Used, bool OfAllPeers = false>
struct TileStep {
  using Parameters = Stretch;
  static constexpr Uses kUses = Used;

  static void boxes(const Stretch& stretch, Index number, abi::Range* out) {
    const Tile tile(stretch, number);
    if (kUses.writes_order) {
      out = order_box(out, tile.round % rounds_in_flight(stretch.size),
                      OfAllPeers ? std::nullopt : std::optional(stretch.peer));
    }
    if (kUses.reads_source) out = tile.box_in(stretch.source, out);
    if (kUses.writes_target) tile.box_in(stretch.target, out);
  }
};

struct PutTile : TileStep<Uses{.writes_order = true, .reads_source = true}> {
  static Pending run(const Stretch& stretch, const Task& task) {
    const Tile tile(stretch, task.tile);
    const DType dtype = task.channel.site(stretch.tag.site).dtype;
    const std::byte* from = tile.address_in(stretch.source, task.source, dtype);
    task.channel.send(static_cast<int>(stretch.peer), tile.round, stretch.tag,
                      tile.extents.elements() * size_of(dtype),
                      stretch.first_tile + task.tile < stretch.last_tile, [&](std::byte* cell) {
                        copy_elements(tile.extents, dtype, cell, tile.extents.packed_strides(),
                                      from, stretch.source.strides);
                      });
    return std::nullopt;
  }
};

/// Each task waits for the step before, and takes the next. The last only waits.
struct RelayStep : TileStep<Uses{.writes_order = true}, true> {
  static void boxes(const Stretch& stretch, Index /*step*/, abi::Range* out) {
    TileStep::boxes(stretch, 0, out);
  }

  static Pending run(const Stretch& stretch, const Task& task) {
    Channel& channel = task.channel;
    const int size = channel.size();
    const int distance = 1 << task.tile;
    const auto before = [&](int by) { return (channel.rank() + size - by) % size; };
    for (int by = distance / 2; by < std::min(distance, size); ++by) {
      if (expect_cell(channel, stretch.tag, before(by), stretch.first_round) != nullptr) continue;
      Wait wait = wait_for_tile(stretch, task, before(by), stretch.first_round);
      wait.peer = before(distance / 2);
      return wait;
    }
    const int count = std::min(distance, size - distance);
    for (int by = 0; by < count; ++by) {
      channel.forward((channel.rank() + distance) % size, before(by), stretch.first_round,
                      by + 1 < count);
    }
    return std::nullopt;
  }
};

struct ReceiveTile : TileStep<Uses{.writes_order = true, .writes_target = true}> {
  static Pending run(const Stretch& stretch, const Task& task) {
    const Tile tile(stretch, task.tile);
    const int peer = static_cast<int>(stretch.peer);
    const Cell* cell = expect_cell(task.channel, stretch.tag, peer, tile.round);
    if (cell == nullptr) return wait_for_tile(stretch, task, peer, tile.round);
    const DType dtype = task.channel.site(stretch.tag.site).dtype;
    copy_elements(tile.extents, dtype, tile.address_in(stretch.target, task.target, dtype),
                  stretch.target.strides, cell->data.data(), tile.extents.packed_strides());
    return std::nullopt;
  }
};

struct CopyTile : TileStep<Uses{.reads_source = true, .writes_target = true}> {
  static Pending run(const Stretch& stretch, const Task& task) {
    const Tile tile(stretch, task.tile);
    const DType dtype = task.channel.site(stretch.tag.site).dtype;
    copy_elements(tile.extents, dtype, tile.address_in(stretch.target, task.target, dtype),
                  stretch.target.strides, tile.address_in(stretch.source, task.source, dtype),
                  stretch.source.strides);
    return std::nullopt;
  }
};

struct ReduceTile
    : TileStep<Uses{.writes_order = true, .reads_source = true, .writes_target = true}, true> {
  static Pending run(const Stretch& stretch, const Task& task) {
    const Tile tile(stretch, task.tile);
    const Channel& channel = task.channel;
    const Site& site = channel.site(stretch.tag.site);
    const Extents whole{stretch.tag.rank, stretch.tag.shape};
    const PerAxis packed = (stretch.is_relayed != 0 ? whole : tile.extents).packed_strides();
    Index first = 0;
    for (Index axis = 0; stretch.is_relayed != 0 && axis < whole.rank; ++axis) {
      first += stretch.source.corner[axis] * packed[axis] * size_of(site.dtype);
    }
    std::vector<const std::byte*> tiles(channel.size());
    for (int peer = 0; peer < channel.size(); ++peer) {
      if (peer == channel.rank()) continue;
      const Cell* cell = expect_cell(channel, stretch.tag, peer, tile.round);
      if (cell == nullptr) return wait_for_tile(stretch, task, peer, tile.round);
      tiles[peer] = cell->data.data() + first;
    }
    tiles[channel.rank()] = tile.address_in(stretch.source, task.source, site.dtype);
    std::byte* out = tile.address_in(stretch.target, task.target, site.dtype);

    const Rows<3> rows(tile.extents, {&stretch.target.strides, &stretch.source.strides, &packed});
    const int bytes = size_of(site.dtype);
    // A tile one element wide is no dense row of the target.
    const Index length = rows.step(0) == 1 ? rows.length() : 1;
    std::vector<Term> terms(tiles.size());
    rows.for_each([&](const Rows<3>::Offsets& at) {
      rows.prefetch(0, out + at[0] * bytes, bytes);
      for (int peer = 0; peer < channel.size(); ++peer) {
        const int side = peer == channel.rank() ? 1 : 2;
        rows.prefetch(side, tiles[peer] + at[side] * bytes, bytes);
      }
      for (Index i = 0; i < rows.length(); i += length) {
        for (int peer = 0; peer < channel.size(); ++peer) {
          const int side = peer == channel.rank() ? 1 : 2;
          terms[peer] = {tiles[peer] + (at[side] + i * rows.step(side)) * bytes, rows.step(side)};
        }
        combine_row(site.combine, site.dtype, terms, length,
                    out + (at[0] + i * rows.step(0)) * bytes);
      }
    });
    return std::nullopt;
  }
};

}  // namespace

bool emit_stretch(abi::Control& control, const abi::Exchange& exchange, Move move, Index tiles,
                  const Stretch& stretch) {
  const int sends = exchange.origin;
  const int receives = exchange.origin + 1;
  switch (move) {
    case Move::Put: return Kernels<PutTile>::emit(control, exchange, sends, tiles, stretch);
    case Move::PutOfTarget:
      return Kernels<PutTile>::emit(control, exchange, sends, tiles, stretch, abi::kTarget);
    case Move::Relay: {
      const auto steps =
          static_cast<Index>(std::bit_width(static_cast<std::uint64_t>(stretch.size - 1)));
      return Kernels<RelayStep>::emit(control, exchange, sends, steps + 1, stretch);
    }
    case Move::Receive:
      return Kernels<ReceiveTile>::emit(control, exchange, receives, tiles, stretch);
    case Move::Copy: return Kernels<CopyTile>::emit(control, exchange, receives, tiles, stretch);
    case Move::Reduce:
      return Kernels<ReduceTile>::emit(control, exchange, receives, tiles, stretch);
  }
  return false;
}

}  // namespace tilestitch::dist
