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

/// Packed weights lie in panels of so many columns. A panel is a run of rows of 32-bit words, one
/// word for each column, and a word holds as many consecutive terms as fit.
inline constexpr Index kPanelWidth = 16;
/// A panel is padded with zeros to whole groups of so many terms. Integers have a scale for each.
inline constexpr Index kGroupTerms = 32;

/// `c[m, n] = a[m, k] @ b[k, first : first + n]` in float32, where `b` is packed.
struct PackedProduct {
  Index m, n, k;
  Element a_type;  ///< Float32 or BFloat16; or Int8, if `b` holds integers too.
  Matrix a;
  Matrix a_scales;  ///< For Int8: a float32 for each row and group.
  /// Float32, Float16, BFloat16 or Int8; or UInt8, for nibbles that are 8 more than their values.
  /// The low nibbles of a word are its first four terms.
  Element b_type;
  const void* panels;
  const void* scales;  ///< For integers: a bfloat16 for each panel, group and column.
  Index first;
  float* c;
  Index c_row_stride;
};

using PackedFunction = void (*)(const PackedProduct& product, void* workspace);

/// `scale` times the discrete Fourier transform of each of `rows` rows. `n` is at least 1.
struct Transform {
  enum class Form : int {
    Forward,  ///< It writes the first `count` terms.
    Inverse,  ///< The same, with the other sign in the exponent.
    ToReal,   ///< The inverse of a symmetric spectrum, of which `n / 2 + 1` terms are given.
  };
  Form form;
  Element type;  ///< Float32 or Float64.
  Index rows, n, count;
  double scale;
  Matrix re, im;  ///< If the input is real, `im.data` is null.
  void* out;      ///< It overlaps no input.
  Index out_row_stride, out_stride, out_part_stride;
  void* workspace;
  /// For more memory than that: `abi::Context::scratch`, with its first two arguments.
  void* (*scratch)(abi::Context*, int, Index);
  abi::Context* context;
  int site;
};

/// Every build of the library is one of these.
struct ExtendedLibrary : Library {
  void (*merge)(const Merging& merging);
  ProductFunction matmul_bf16;  ///< `a` and `b` are bfloat16, and `c` is float32.
  PackedFunction matmul_packed;
  bool (*transform)(const Transform& transform);  ///< False: there was no memory.
};

}  // namespace tilestitch::tile
