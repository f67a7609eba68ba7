// Walking the elements of several strided arrays of one shape together, a row at a time.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "program/abi.h"
#include "tileops/loops.h"
#include "tilestitch/array.h"
#include "tilestitch/exchange.h"

namespace tilestitch::dist {

using abi::Index;
using PerAxis = std::array<Index, kMaxRank>;

struct Extents {
  Index rank = 0;
  PerAxis lengths{};

  Index elements() const;
  /// Those of a C-ordered array.
  PerAxis packed_strides() const;
};

/// Rows are as long as the strides of all `N` arrays allow.
template <std::size_t N>
class Rows {
 public:
  using Offsets = std::array<Index, N>;

  Rows(const Extents& extents, const std::array<const PerAxis*, N>& strides) {
    for (Index axis = extents.rank; axis-- > 0;) {
      const Index length = extents.lengths[axis];
      if (length == 1) continue;
      Axis next{length};
      bool continues = count_ > 0;
      for (std::size_t i = 0; i < N; ++i) {
        next.steps[i] = (*strides[i])[axis];
        continues = continues && next.steps[i] == last().steps[i] * last().length;
      }
      if (continues) {
        last().length *= length;
      } else {
        axes_[count_++] = next;
      }
    }
    if (count_ == 0) axes_[count_++] = {1};
  }

  Index length() const { return axes_[0].length; }
  /// Between the elements of a row.
  Index step(std::size_t array) const { return length() == 1 ? 1 : axes_[0].steps[array]; }

  /// Asks for a later row than the one at `row`. The processor does not foresee short rows that lie
  /// apart, and would wait for each. GCC drops a call that only prefetches, unless it is inlined.
  TILESTITCH_INLINE void prefetch(std::size_t array, const std::byte* row,
                                  int element_bytes) const {
    const Index bytes = length() * element_bytes;
    if (count_ < 2 || step(array) != 1 || bytes > kBytesAhead / 2) return;
    const Index ahead = std::min(kBytesAhead / bytes, kRowsAhead) * axes_[1].steps[array];
    tile::prefetch_row(row, ahead * element_bytes, bytes);
  }

  /// Calls `visit` with the offsets of the first element of each row, in row-major order.
  template <class Visit>
  void for_each(const Visit& visit) const {
    if (length() > 0) walk(count_ - 1, {}, visit);
  }

 private:
  static constexpr Index kBytesAhead = 2048, kRowsAhead = 16;

  struct Axis {
    Index length = 1;
    Offsets steps{};
  };

  Axis& last() { return axes_[count_ - 1]; }

  template <class Visit>
  void walk(int axis, Offsets at, const Visit& visit) const {
    if (axis == 0) return visit(at);
    for (Index i = 0; i < axes_[axis].length; ++i) {
      walk(axis - 1, at, visit);
      for (std::size_t array = 0; array < N; ++array) at[array] += axes_[axis].steps[array];
    }
  }

  std::array<Axis, kMaxRank> axes_;  ///< The innermost first.
  int count_ = 0;
};

/// Strides count elements.
void copy_elements(const Extents& extents, DType dtype, std::byte* to, const PerAxis& to_strides,
                   const std::byte* from, const PerAxis& from_strides);

}  // namespace tilestitch::dist
