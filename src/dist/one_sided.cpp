#include "dist/one_sided.h"

#include <vector>

#include "dist/kernels.h"
#include "dist/rows.h"

namespace tilestitch::dist {
namespace {

/// Puts and gets read this row of the order buffer, and signals write it. So a signal follows the
/// earlier puts, gets and signals to its rank.
constexpr Index kPeerRow = abi::kOrderRows - 1;

struct Box {
  Index rank = 0;
  std::array<abi::Range, kMaxRank> ranges{};

  abi::Range* write_to(abi::Range* out) const { return std::copy_n(ranges.begin(), rank, out); }
};

/// Takes an exchange's values one after another.
class Values {
 public:
  explicit Values(const abi::Exchange& exchange) : next_(exchange.values + 4) {}

  Index one() { return *next_++; }
  PerAxis per_axis(Index rank) {
    PerAxis values{};
    for (Index axis = 0; axis < rank; ++axis) values[axis] = one();
    return values;
  }
  Box box(Index rank) {
    Box box{rank};
    for (Index axis = 0; axis < rank; ++axis) box.ranges[axis] = {one(), one()};
    return box;
  }

 private:
  const Index* next_;
};

struct Copying {
  struct View {
    Index offset = 0;
    PerAxis strides{};
    Box box;
  };

  Index site = 0;
  Index peer = 0;
  Extents extents;
  View source, target;
};

/// Where a view of a symmetric array lies in every rank's window.
Index offset_in_window(const Channel& channel, const Copying& copying, const std::byte* first,
                       const PerAxis& strides) {
  const Site& site = channel.site(copying.site);
  const auto offset = static_cast<Index>(reinterpret_cast<std::uintptr_t>(first) -
                                         reinterpret_cast<std::uintptr_t>(channel.heap()));
  Index low = offset;
  Index high = offset + size_of(site.dtype);
  for (Index axis = 0; axis < copying.extents.rank; ++axis) {
    const Index span = (copying.extents.lengths[axis] - 1) * strides[axis] * size_of(site.dtype);
    (span < 0 ? low : high) += span;
  }
  if (low >= 0 && high <= channel.heap_bytes()) return heap_offset(channel.size()) + offset;
  throw Error(ErrorKind::Value, describe_site(channel, copying.site) + ": its " +
                                    (site.kind == Site::Kind::Put ? "target" : "source") +
                                    " is not a view of a symmetric array of this group; make one " +
                                    "with the group's `zeros`");
}

std::vector<Transfer::Run> runs_of(const Extents& extents, DType dtype, Index offset,
                                   const PerAxis& strides) {
  const Rows<1> rows(extents, {&strides});
  const Index length = rows.step(0) == 1 ? rows.length() : 1;
  std::vector<Transfer::Run> runs;
  rows.for_each([&](const Rows<1>::Offsets& at) {
    for (Index i = 0; i < rows.length(); i += length) {
      runs.push_back(
          {offset + (at[0] + i * rows.step(0)) * size_of(dtype), length * size_of(dtype)});
    }
  });
  return runs;
}

/// A put or a get. It counts as an access to the same box of this rank's symmetric array.
struct CopyBetween {
  using Parameters = Copying;
  static constexpr Uses kUses{.reads_order = true, .reads_source = true, .writes_target = true};

  static void boxes(const Copying& copying, Index /*tile*/, abi::Range* out) {
    out = order_box(out, kPeerRow, copying.peer);
    copying.target.box.write_to(copying.source.box.write_to(out));
  }

  static Pending run(const Copying& copying, const Task& task) {
    const Extents& extents = copying.extents;
    if (extents.elements() == 0) return std::nullopt;
    Channel& channel = task.channel;
    const Site& site = channel.site(copying.site);
    const bool is_get = site.kind == Site::Kind::Get;
    const int peer = static_cast<int>(copying.peer);
    const PerAxis& from_strides = copying.source.strides;
    const PerAxis& to_strides = copying.target.strides;
    const std::byte* from = task.source + copying.source.offset * size_of(site.dtype);
    std::byte* to = task.target + copying.target.offset * size_of(site.dtype);
    const PerAxis& far_strides = is_get ? from_strides : to_strides;
    const Index far = offset_in_window(channel, copying, is_get ? from : to, far_strides);

    // Until the peer begins the call, its symmetric arrays are its caller's.
    if (!channel.has_joined(peer)) return Wait{Wait::For::Entry, &channel, copying.site, peer};
    const PerAxis packed = extents.packed_strides();
    if (peer == channel.rank() && !is_get) {
      // The two may overlap.
      std::vector<std::byte> saved(extents.elements() * size_of(site.dtype));
      copy_elements(extents, site.dtype, saved.data(), packed, from, from_strides);
      copy_elements(extents, site.dtype, to, to_strides, saved.data(), packed);
      return std::nullopt;
    }
    if (std::byte* memory = channel.window().memory_of(peer)) {
      copy_elements(extents, site.dtype, is_get ? to : memory + far, to_strides,
                    is_get ? memory + far : from, from_strides);
      return std::nullopt;
    }

    if (const auto done = channel.take_held(task.identity)) {
      if (is_get) copy_elements(extents, site.dtype, to, to_strides, done->data.data(), packed);
      return std::nullopt;
    }
    auto transfer = std::make_shared<Transfer>();
    transfer->peer = peer;
    transfer->is_get = is_get;
    transfer->runs = runs_of(extents, site.dtype, far, far_strides);
    transfer->data.resize(extents.elements() * size_of(site.dtype));
    if (!is_get) {
      copy_elements(extents, site.dtype, transfer->data.data(), packed, from, from_strides);
    }
    channel.hold(task.identity, transfer);
    channel.window().submit(transfer);
    return Wait{Wait::For::Transfer, &channel, copying.site, peer, 0, 0, transfer.get()};
  }
};

struct Signalling {
  Index site = 0;
  Index has_peer = 1;
  Index peer = 0;
  Index signal = 0;
  Index count = 0;
  Box box;
};

/// It counts as a write of its box, so it follows the readers that it acknowledges for.
struct SendSignal {
  using Parameters = Signalling;
  static constexpr Uses kUses{.writes_order = true, .writes_target = true};

  static void boxes(const Signalling& signalling, Index /*tile*/, abi::Range* out) {
    signalling.box.write_to(order_box(out, kPeerRow, signalling.peer));
  }

  static Pending run(const Signalling& signalling, const Task& task) {
    task.channel.signal(static_cast<int>(signalling.peer), static_cast<int>(signalling.signal));
    return std::nullopt;
  }
};

struct AwaitSignal {
  using Parameters = Signalling;
  static constexpr Uses kUses{.writes_target = true};

  static void boxes(const Signalling& signalling, Index /*tile*/, abi::Range* out) {
    signalling.box.write_to(out);
  }

  static Pending run(const Signalling& signalling, const Task& task) {
    Wait wait{Wait::For::Signal, &task.channel, signalling.site};
    if (signalling.has_peer != 0) wait.peer = static_cast<int>(signalling.peer);
    wait.count = signalling.count;
    wait.signal = static_cast<int>(signalling.signal);
    return wait.is_over() ? Pending() : wait;
  }
};

}  // namespace

bool emit_one_sided(abi::Control& control, const abi::Exchange& exchange, const Site& site) {
  Values values(exchange);
  const Index source_rank = exchange.values[2];
  const Index target_rank = exchange.values[3];
  if (site.kind == Site::Kind::Signal) {
    const Signalling signalling{.site = exchange.site,
                                .peer = values.one(),
                                .signal = values.one(),
                                .box = values.box(target_rank)};
    return Kernels<SendSignal>::emit(control, exchange, exchange.origin, 1, signalling);
  }
  if (site.kind == Site::Kind::WaitUntil) {
    const Signalling signalling{exchange.site, values.one(), values.one(),
                                values.one(),  values.one(), values.box(target_rank)};
    return Kernels<AwaitSignal>::emit(control, exchange, exchange.origin, 1, signalling);
  }
  Copying copying{exchange.site, values.one(), {values.one()}};
  const Index rank = copying.extents.rank;
  copying.extents.lengths = values.per_axis(rank);
  copying.source = {values.one(), values.per_axis(rank), values.box(source_rank)};
  copying.target = {values.one(), values.per_axis(rank), values.box(target_rank)};
  return Kernels<CopyBetween>::emit(control, exchange, exchange.origin, 1, copying);
}

}  // namespace tilestitch::dist
