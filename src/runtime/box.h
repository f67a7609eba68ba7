// Boxes of a fixed rank. A buffer of lower rank is padded with axes of length 1.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "program/abi.h"

namespace tilestitch::runtime {

template <int Rank>
struct Box {
  std::array<abi::Range, Rank> axes;

  abi::Range& operator[](int axis) { return axes[axis]; }
  const abi::Range& operator[](int axis) const { return axes[axis]; }

  /// Sets the box to the part of `ranges` that lies in `shape`, and says whether there is one.
  bool assign_clamped(const abi::Range* ranges, std::span<const abi::Index> shape) {
    bool any = true;
    for (int a = 0; a < Rank; ++a) {
      axes[a] = a < std::ssize(shape) ? abi::Range{std::max<abi::Index>(ranges[a].begin, 0),
                                                   std::min(ranges[a].end, shape[a])}
                                      : abi::Range{0, 1};
      any &= axes[a].begin < axes[a].end;
    }
    return any;
  }

  bool operator==(const Box& other) const {
    for (int a = 0; a < Rank; ++a) {
      if (axes[a].begin != other[a].begin || axes[a].end != other[a].end) return false;
    }
    return true;
  }

  bool overlaps(const Box& other) const {
    for (int a = 0; a < Rank; ++a) {
      if (axes[a].begin >= other[a].end || other[a].begin >= axes[a].end) return false;
    }
    return true;
  }

  enum class Remainder { Nothing, OneBox, SeveralBoxes };

  /// Takes out `cut`, which overlaps it. Changes the box only if one box remains.
  Remainder trim(const Box& cut) {
    int partial = Rank;
    for (int a = 0; a < Rank; ++a) {
      if (cut[a].begin <= axes[a].begin && cut[a].end >= axes[a].end) continue;
      if (partial != Rank) return Remainder::SeveralBoxes;
      partial = a;
    }
    if (partial == Rank) return Remainder::Nothing;
    abi::Range& range = axes[partial];
    if (cut[partial].begin <= range.begin) {
      range.begin = cut[partial].end;
    } else if (cut[partial].end >= range.end) {
      range.end = cut[partial].begin;
    } else {
      return Remainder::SeveralBoxes;
    }
    return Remainder::OneBox;
  }

  /// Visits disjoint boxes that together hold all of this one that lies outside `cut`.
  template <class Visit>
  void for_each_piece_outside(const Box& cut, Visit visit) const {
    Box rest = *this;
    for (int a = 0; a < Rank; ++a) {
      for (const abi::Range side :
           {abi::Range{rest[a].begin, cut[a].begin}, abi::Range{cut[a].end, rest[a].end}}) {
        if (side.begin >= side.end) continue;
        Box piece = rest;
        piece[a] = side;
        visit(piece);
      }
      rest[a] = {std::max(rest[a].begin, cut[a].begin), std::min(rest[a].end, cut[a].end)};
    }
  }
};

}  // namespace tilestitch::runtime
