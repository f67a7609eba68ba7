// What the sources that are built once for each instruction set share.
//
// They live in the namespace TILESTITCH_TARGET and include no system header: the linker keeps one
// copy of an inline function, and might keep one that this processor cannot run.
#pragma once

#include "tileops/arithmetic.h"
#include "tileops/extended.h"
#include "tileops/memory.h"

// For loops over arrays that must stay in registers.
#define TILESTITCH_UNROLL _Pragma("GCC unroll 16")

namespace tilestitch::tile::TILESTITCH_TARGET {

#if defined(TILESTITCH_AVX512) || defined(__aarch64__)
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = 16;
#endif

constexpr Index kLineBytes = 64;

/// The lanes of a whole vector of T.
template <class T>
constexpr int kWidth = kVectorBytes / sizeof(T);
template <class T>
using Wide = Vec<T, kWidth<T>>;

template <bool First, class A, class B>
struct Either {
  using Type = A;
};
template <class A, class B>
struct Either<false, A, B> {
  using Type = B;
};

template <class Key>
constexpr Key kLargest = Unsigned<Key>(-1) >> 1;

/// The binary digits that `x` needs.
constexpr int bit_count(u64 x) { return x == 0 ? 0 : 64 - __builtin_clzll(x); }

constexpr Index divide_up(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index b) { return divide_up(a, b) * b; }

/// The lanes of `a` and `b` in turn: the first half of them, or the second.
template <int Half, class V, int... I>
TILESTITCH_INLINE V zip(V a, V b, Sequence<int, I...>) {
  return __builtin_shufflevector(a, b, (Half * kLanes<V> / 2 + I / 2 + I % 2 * kLanes<V>)...);
}

/// Calls `body(first, lanes)` for each vector of `count` lanes.
template <int Step, class Body>
TILESTITCH_INLINE void each_vector(Index count, Body body) {
  Index i = 0;
  for (; i + Step <= count; i += Step) body(i, Full{});
  if (i < count) body(i, static_cast<int>(count - i));
}

bool sort(const Sorting& sorting);
bool argsort(const Sorting& sorting);
void merge(const Merging& merging);
bool transform(const Transform& transform);

}  // namespace tilestitch::tile::TILESTITCH_TARGET
