// The tables of Fourier transforms. Each thread keeps its own, so that no task takes a lock.
#pragma once

#include "tileops/library.h"

namespace tilestitch::tile {

enum class TableKind : int { Roots, Places, Chirp, ChirpSpectrum, LongChirpSpectrum, Twists };

struct KeptTable {
  void* data;  ///< Aligned to 64.
  bool is_new;
};

/// The table of that kind for a length, in reals of `real_bytes` and vectors of `lanes`. The caller
/// fills a new one. It lasts until the end of `with_tables`. Throws `std::bad_alloc`.
KeptTable kept_table(TableKind kind, Index length, int real_bytes, int lanes, Index bytes);
/// Runs `work(argument)`, having dropped this thread's tables if they are many. False: it ran out
/// of memory for them.
bool with_tables(void (*work)(void*), void* argument);

struct Root {
  double re, im;
};

/// `exp(-2 pi i k / n)`, which is exact at the axes.
Root root_of_unity(Index k, Index n);

}  // namespace tilestitch::tile
