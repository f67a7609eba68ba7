// Finds what each of several sorted runs gives to a window of their merged order, so that windows
// can be merged apart from each other.
#pragma once

#include "tileops/library/keys.h"

namespace tilestitch::tile::TILESTITCH_TARGET {

/// Moves the cuts of the runs past the next `count` keys of the stable order.
template <class T>
void advance_cuts(const T* elements, Index runs, Index* cuts, const Index* ends, Index count) {
  using Key = KeyOf<T>;
  constexpr int kStep = kWidth<Key>;
  Key probes[kMostRuns];
  for (Key& probe : probes) probe = kLargest<Key>;
  // Look `step` keys ahead in each run. At most `runs * (step - 1)` keys come before the least of
  // those, so its run can move on while more than that are still to be passed.
  for (Index step = divide_up(count, 2 * runs); count > 0; step = divide_up(step, 2)) {
    const auto has_step = [&](Index run) { return cuts[run] + step <= ends[run]; };
    const auto look = [&](Index run) {
      probes[run] = kLargest<Key>;
      if (has_step(run))
        probes[run] = key_of<T>(load<kStep>(elements + cuts[run] + step - 1, 1))[0];
    };
    for (Index run = 0; run < runs; ++run) look(run);
    for (; count > runs * (step - 1); count -= step) {
      Key least = kLargest<Key>;
      for (const Key probe : probes) least = smaller(least, probe);
      Index run = 0;
      while (probes[run] != least || !has_step(run)) ++run;
      cuts[run] += step;
      look(run);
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
    Index cuts[kMostRuns];
    Index ends[kMostRuns] = {};
    for (Index run = 0; run < all; ++run) {
      cuts[run] = run * merging.run;
      ends[run] = smaller(cuts[run] + merging.run, merging.count);
    }
    advance_cuts(elements, all, cuts, ends, merging.first);
    for (Index run = 0; run < all; ++run) firsts[run] = cuts[run];
    advance_cuts(elements, all, cuts, ends, merging.length);
    for (Index run = 0; run < all; ++run) {
      if (firsts[run] == cuts[run]) continue;
      starts[runs + 1] = starts[runs] + cuts[run] - firsts[run];
      firsts[runs++] = firsts[run];
    }
  }

  Index length(Index run) const { return starts[run + 1] - starts[run]; }
};

}  // namespace tilestitch::tile::TILESTITCH_TARGET
