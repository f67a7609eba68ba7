// Which seats may have work in their deques, so that an idle thread looks at no other.
#pragma once

#include <atomic>
#include <bit>
#include <cstdint>
#include <optional>
#include <vector>

namespace tilestitch::runtime {

/// All accesses are sequentially consistent. An owner pushes and then raises its bit, and a thief
/// lowers the bit and then looks at the deque again, so one of them sees the other.
class Offers {
 public:
  explicit Offers(int seats) : lines_((seats + kSeatsInLine - 1) / kSeatsInLine) {}

  void raise(int seat) {
    std::atomic<std::uint32_t>& bits = lines_[seat / kSeatsInLine].bits;
    if ((bits.load() & bit_of(seat)) == 0) bits.fetch_or(bit_of(seat));
  }
  void lower(int seat) { lines_[seat / kSeatsInLine].bits.fetch_and(~bit_of(seat)); }

  /// Calls `visit` with each seat that offers, from the neighbours of `thief` on, until it gives
  /// something. Thieves so begin at different seats.
  template <class Visit>
  auto find(int thief, const Visit& visit) const -> decltype(visit(0)) {
    const int count = static_cast<int>(lines_.size());
    const int turn = thief % kSeatsInLine;
    for (int i = 0, line = thief / kSeatsInLine; i < count;
         ++i, line = line + 1 < count ? line + 1 : 0) {
      auto bits = std::rotr(static_cast<std::uint16_t>(lines_[line].bits.load()), turn);
      for (; bits != 0; bits &= bits - 1) {
        const int seat = line * kSeatsInLine + (std::countr_zero(bits) + turn) % kSeatsInLine;
        if (seat == thief) continue;
        if (auto found = visit(seat)) return found;
      }
    }
    return std::nullopt;
  }

 private:
  /// More would contend for the line, and fewer would give idle threads more lines to watch.
  static constexpr int kSeatsInLine = 16;

  struct alignas(64) Line {
    std::atomic<std::uint32_t> bits{0};
  };

  static std::uint32_t bit_of(int seat) { return 1U << seat % kSeatsInLine; }

  std::vector<Line> lines_;
};

}  // namespace tilestitch::runtime
