// Finds what each of several sorted runs gives to a window of their merged order, so that windows
// can be merged apart from each other.
#pragma once

#include "tileops/library/target.h"

namespace tilestitch::tile::TILESTITCH_TARGET {

template <class X>
TILESTITCH_INLINE bool sorts_before(X a, X b) {
  return (a < b) | ((a == a) & (b != b));
}

/// Moves each of `low` to where its run is cut, so that the keys before the cuts are the first
/// `rank` of the stable order. The cuts must lie between `low` and `high`, which count from
/// `elements`.
template <class T>
void find_cuts(const T* elements, Index runs, Index run_length, Index rank, Index* low,
               Index* high) {
  while (true) {
    Index widest = 0;
    for (Index run = 1; run < runs; ++run) {
      if (high[run] - low[run] > high[widest] - low[widest]) widest = run;
    }
    const Index width = high[widest] - low[widest];
    if (width == 0) return;
    const Index middle = low[widest] + width / 2;
    const auto pivot = load(elements + middle);
    // The searches for the pivot go in step, so that their loads overlap.
    Index cuts[kMostRuns];
    for (Index run = 0; run < runs; ++run) cuts[run] = low[run];
    for (Index step = Index{1} << (bit_count(width) - 1); step > 0; step /= 2) {
      for (Index run = 0; run < runs; ++run) {
        const Index probe = cuts[run] + step - 1;
        const bool inside = probe < high[run];
        const auto key = load(elements + (probe & -Index{inside}));
        const bool before =
            sorts_before(key, pivot) | ((probe < middle) & !sorts_before(pivot, key));
        cuts[run] += step & -Index{inside && before};
      }
    }
    Index before = 0;
    for (Index run = 0; run < runs; ++run) before += cuts[run] - run * run_length;
    if (before < rank) ++cuts[widest];
    for (Index run = 0; run < runs; ++run) {
      if (before <= rank) low[run] = cuts[run];
      if (before >= rank) high[run] = cuts[run];
    }
  }
}

/// The pieces that are not empty, in the order of their runs.
struct Window {
  Index runs = 0;
  Index firsts[kMostRuns];           ///< Of each piece, among the elements.
  Index starts[kMostRuns + 1] = {};  ///< The same if the pieces are laid end to end.

  template <class T>
  Window(const T* elements, const Merging& merging) {
    const Index all = divide_up(merging.count, merging.run);
    const auto end_of = [&](Index run) { return smaller((run + 1) * merging.run, merging.count); };
    Index begins[kMostRuns];
    Index ends[kMostRuns];
    Index high[kMostRuns];
    for (Index run = 0; run < all; ++run) {
      begins[run] = run * merging.run;
      high[run] = smaller(begins[run] + merging.first, end_of(run));
    }
    find_cuts(elements, all, merging.run, merging.first, begins, high);
    for (Index run = 0; run < all; ++run) {
      ends[run] = begins[run];
      high[run] = smaller(begins[run] + merging.length, end_of(run));
    }
    find_cuts(elements, all, merging.run, merging.first + merging.length, ends, high);
    for (Index run = 0; run < all; ++run) {
      if (begins[run] == ends[run]) continue;
      firsts[runs] = begins[run];
      starts[runs + 1] = starts[runs] + ends[run] - begins[run];
      ++runs;
    }
  }

  Index length(Index run) const { return starts[run + 1] - starts[run]; }
};

}  // namespace tilestitch::tile::TILESTITCH_TARGET
