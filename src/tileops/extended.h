// What the tile library has beyond `library.h`. Generated code embeds this file.
#pragma once

#include "tileops/library.h"

namespace tilestitch::tile {

inline constexpr Index kMostRuns = 32;

/// Finds a window of the stable order of `count` adjacent keys, which lie in sorted runs.
struct Merging {
  const void* keys;
  const Index* labels;  ///< Unless null, one for each key. They are written in place of the keys.
  Element type;
  Index count;
  Index run;            ///< The length of each run but the last. There are at most `kMostRuns`.
  Index first, length;  ///< Of the window, which has from 1 to 2^30 keys.
  void* out;
  void* spare;  ///< 24 bytes for each key of the window, aligned to 64.
};

/// Every build of the library is one of these.
struct ExtendedLibrary : Library {
  void (*merge)(const Merging& merging);
  ProductFunction matmul_bf16;  ///< `a` and `b` are bfloat16, and `c` is float32.
};

}  // namespace tilestitch::tile
