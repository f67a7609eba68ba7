// What the kernels that communicate have in common. They are written here, not generated, and each
// takes one structure as its parameters.
#pragma once

#include <array>
#include <cstring>
#include <type_traits>

#include "dist/channel.h"
#include "dist/wait.h"
#include "program/exchange_abi.h"

namespace tilestitch::dist {

/// What a task is given.
struct Task {
  Index tile;
  Channel& channel;
  std::byte* source;
  std::byte* target;
  const void* identity;  ///< Of its grid, in this call.
};

/// A task's result: nothing if it is finished.
using Pending = std::optional<Wait>;

/// The cost that these tasks claim. Of tasks that become ready together the costliest starts first,
/// and another rank may be waiting for these.
inline constexpr Index kUrgent = Index{1} << 50;

struct Uses {
  bool reads_order = false, writes_order = false, reads_source = false, writes_target = false;
};

/// Makes kernels of `Step`, which has
///
///   Parameters                    trivially copyable
///   kUses                         what it touches
///   run(parameters, task)         gives `Pending`, and may throw
///   boxes(parameters, tile, out)  those of the order, the source and the target, as far as used
template <class Step>
class Kernels {
 public:
  using Parameters = typename Step::Parameters;

  /// Emits a grid. The source is bound to `source`, which is `kSource` or `kTarget`.
  static bool emit(abi::Control& control, const abi::Exchange& exchange, int origin, Index tiles,
                   const Parameters& parameters, int source = abi::kSource) {
    static const Kernels kernels;
    const int* given = exchange.slots;
    const std::array slots{given[abi::kGroup], given[abi::kOrder], given[source],
                           given[abi::kTarget]};
    std::array<abi::Word, kWords> words;
    std::memcpy(words.data(), &parameters, sizeof parameters);
    const Entry& entry = kernels.entries_[exchange.values[2]][exchange.values[3]];
    const abi::Grid grid{&entry.kernel, origin, tiles, kUrgent, words.data(), slots.data()};
    return control.emit(&control, &grid);
  }

 private:
  static constexpr int kWords = sizeof(Parameters) / sizeof(abi::Word);
  static_assert(std::is_trivially_copyable_v<Parameters> && alignof(Parameters) == 8);

  struct Entry {
    abi::Kernel kernel;
    std::array<abi::Access, 3> accesses;
  };

  /// A kernel names the ranks of its boxes, so there is one for each pair of them.
  Kernels() {
    for (int source = 0; source <= kMaxRank; ++source) {
      for (int target = 0; target <= kMaxRank; ++target) {
        Entry& entry = entries_[source][target];
        int count = 0;
        constexpr Uses kUses = Step::kUses;
        if (kUses.reads_order || kUses.writes_order) {
          entry.accesses[count++] = {abi::kOrder, 2, kUses.writes_order};
        }
        if (kUses.reads_source) entry.accesses[count++] = {abi::kSource, source, false};
        if (kUses.writes_target) entry.accesses[count++] = {abi::kTarget, target, true};
        entry.kernel = {run, footprint, kWords, abi::kTarget + 1, count, entry.accesses.data()};
      }
    }
  }

  static Parameters unpack(const abi::Word* words) {
    Parameters parameters;
    std::memcpy(static_cast<void*>(&parameters), words, sizeof parameters);
    return parameters;
  }

  static abi::Status run(Index tile, const abi::Word* words, void* const* buffers,
                         abi::Context* context) noexcept {
    auto& outcome = static_cast<runtime::TaskContext&>(*context);
    try {
      const std::optional<Wait> wait =
          Step::run(unpack(words), {tile, Channel::of_checked(buffers[abi::kGroup]),
                                    static_cast<std::byte*>(buffers[abi::kSource]),
                                    static_cast<std::byte*>(buffers[abi::kTarget]), words});
      if (wait) outcome.awaited = std::make_unique<Waiting>(*wait);
    } catch (const std::bad_alloc&) {
      outcome.error = std::make_exception_ptr(
          Error(ErrorKind::Memory, "the system has no memory left for a message"));
    } catch (...) {
      outcome.error = std::current_exception();
    }
    return outcome.awaited || outcome.error ? abi::Status::Stop : abi::Status::Ok;
  }

  static void footprint(Index tile, const abi::Word* words, abi::Range* boxes) {
    Step::boxes(unpack(words), tile, boxes);
  }

  std::array<std::array<Entry, kMaxRank + 1>, kMaxRank + 1> entries_{};
};

/// Writes the box of the order buffer for one row and one rank, or all ranks.
inline abi::Range* order_box(abi::Range* out, Index row, std::optional<Index> peer) {
  const Index column = peer.value_or(0) % abi::kOrderColumns;
  *out++ = {row, row + 1};
  *out++ = {column, peer ? column + 1 : abi::kOrderColumns};
  return out;
}

}  // namespace tilestitch::dist
