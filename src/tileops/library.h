// The routines that are built once, for each instruction set, and that kernels call through a
// table. Generated code embeds this file, so it includes nothing.
#pragma once

namespace tilestitch::abi {
struct Context;
}

namespace tilestitch::tile {

using Index = __INT64_TYPE__;

inline constexpr Index kWorkspaceBytes = Index{1} << 20;

/// In the order of `tilestitch::DType`.
enum class Element : int {
  Bool,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Float16,
  BFloat16,
  Float32,
  Float64,
};

/// Strides count elements and may be zero or negative. That of an axis of length 1 is meaningless.
struct Matrix {
  const void* data;
  Index row_stride;
  Index column_stride;
};

/// `c[m, n] = a[m, k] @ b[k, n]`. Any extent may be 0. `c` has adjacent columns and
/// overlaps neither operand. The result's bits do not depend on addresses.
struct Product {
  Index m, n, k;
  Matrix a, b;
  void* c;
  Index c_row_stride;
  bool streamed;  ///< A hint: `b` is read from memory once, and should not stay in the cache.
};

using ProductFunction = void (*)(const Product& product, void* workspace);

/// Sorts `count` adjacent keys stably, NaN last, into adjacent outputs that do not overlap them.
struct Sorting {
  const void* keys;
  Element type;
  Index count;
  void* out;
  void* spare;  ///< 24 bytes a key, aligned to 64.
  Index kept;   ///< Unless 0, only so many positions are needed: the last, if it is negative.
  bool (*cancelled)(abi::Context*) = nullptr;  ///< Asked now and then in a long sort.
  abi::Context* context = nullptr;
};

/// Returns false if it was cancelled.
using SortFunction = bool (*)(const Sorting& sorting);

struct Library {
  ProductFunction matmul_f32;
  ProductFunction matmul_f64;
  // `a` and `c` are float32, and `b` has the named type.
  ProductFunction matmul_f32_f16;
  ProductFunction matmul_f32_bf16;
  ProductFunction matmul_f32_i8;
  ProductFunction matmul_i32_i8;  ///< `a` and `b` are int8, and `c` is int32.
  SortFunction sort;              ///< Writes the keys.
  SortFunction argsort;           ///< Writes their positions, as int64.
};

/// The best build that this processor can run.
const Library& host_library();

}  // namespace tilestitch::tile
