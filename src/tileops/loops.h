// The loops of generated kernels. Each runs its body on full vectors, then once on a partial one.
#pragma once

#include "tileops/elementwise.h"

#define TILESTITCH_RARELY(condition) __builtin_expect_with_probability(condition, 0, 0.9999)

namespace tilestitch::tile {

/// The C library's, under a name that cannot clash with its header's.
int advise_memory(void* memory, __SIZE_TYPE__ bytes, int advice) __asm__("madvise");

TILESTITCH_INLINE f64 infinity() { return __builtin_inf(); }
TILESTITCH_INLINE f64 not_a_number() { return __builtin_nan(""); }

/// The lanes of a loop whose widest value has `bytes` and whose length is at most `longest`.
constexpr int lanes_for(int bytes, i64 longest = kVectorBytes) {
  int lanes = kVectorBytes / bytes;
  while (lanes > 2 && lanes / 2 >= longest) lanes /= 2;
  return lanes;
}

/// Calls `body(first, count)` over `length` elements.
template <int N, class Body>
TILESTITCH_INLINE void for_lanes(i64 length, Body body) {
  i64 i = 0;
  for (; i + N <= length; i += N) body(i, Full{});
  if (i < length) body(i, static_cast<int>(length - i));
}

/// The same for a body so cheap that counting the loop would take as long.
template <int N, class Body>
TILESTITCH_INLINE void for_cheap_lanes(i64 length, Body body) {
  i64 i = 0;
#pragma GCC unroll 4
  for (; i + N <= length; i += N) body(i, Full{});
  if (i < length) body(i, static_cast<int>(length - i));
}

/// The same for a few vectors, unrolled, so that a short row of scratch can live in registers.
template <int N, i64 kLength, class Body>
TILESTITCH_INLINE void for_few_lanes(Body body) {
  constexpr i64 kWhole = kLength / N * N;
#pragma GCC unroll 8
  for (i64 i = 0; i < kWhole; i += N) body(i, Full{});
  if constexpr (kWhole < kLength) body(kWhole, static_cast<int>(kLength - kWhole));
}

/// A store that bypasses the cache, if `stream` and if it can. The kernel must end with
/// `finish_streaming`.
template <int N, class T, class V, class Count>
TILESTITCH_INLINE void store_final(T* p, V v, Count count, [[maybe_unused]] bool stream) {
#ifdef TILESTITCH_AVX2
  if constexpr (__is_same(Count, Full) && N * sizeof(T) == kRegisterBytes) {
    if (stream && reinterpret_cast<__UINTPTR_TYPE__>(p) % kRegisterBytes == 0) {
      using Register = Vec<f32, kRegisterBytes / 4>;
      const auto bits = reinterpret<Register>(encode<T>(v));
      asm("vmovntps %1, %0" : "=m"(*reinterpret_cast<Register*>(p)) : "v"(bits));
      return;
    }
  }
#endif
  store<N>(p, v, count);
}

/// A store that takes no branch, since `condition` may be as good as random.
template <class T, class V>
TILESTITCH_INLINE void store_if(bool condition, T* base, i64 offset, V x) {
  T sink;
  const auto mask = -u64{condition};
  const u64 address = reinterpret_cast<u64>(base) + offset * sizeof(T);
  store(reinterpret_cast<T*>((address & mask) | (reinterpret_cast<u64>(&sink) & ~mask)), x);
}

/// Calls `ask(context)`. No vector register survives an ordinary call on x86-64, so a rare one in a
/// loop would push its floats into integer registers or memory. This convention saves ten.
template <class Context>
#ifdef __x86_64__
__attribute__((ms_abi))
#endif
__attribute__((noinline, cold)) static bool
ask_rarely(bool (*ask)(Context*), Context* context) {
  return ask(context);
}

/// Any address will do. A long row goes only as far as the second-level cache.
template <class T>
TILESTITCH_INLINE void prefetch_row(const T* base, i64 offset, i64 length) {
  const u64 bytes = length * sizeof(T);
  const u64 first = reinterpret_cast<u64>(base) + offset * sizeof(T);
  if (__builtin_constant_p(length) && length == 1) {
    return __builtin_prefetch(reinterpret_cast<const void*>(first));
  }
  for (u64 at = 0; at < first % 64 + bytes; at += 64) {
    const auto* line = reinterpret_cast<const void*>(first / 64 * 64 + at);
    // As a conditional expression, this crashes Clang 14.
    if (bytes > 1024) {
      __builtin_prefetch(line, 0, 2);
    } else {
      __builtin_prefetch(line);
    }
  }
}

/// Orders streaming stores before the release that publishes the tile.
TILESTITCH_INLINE void finish_streaming() {
#ifdef TILESTITCH_AVX2
  asm volatile("sfence" ::: "memory");
#endif
}

/// Folds `total = step(total, first, count)` over `length` elements. A short step is bound by the
/// latency of its accumulator, so if `kInterleave` there are four, which `merge` joins.
template <int N, bool kInterleave, class V, class Step, class Merge>
TILESTITCH_INLINE V fold_lanes(i64 length, V total, Step step, Merge merge) {
  i64 i = 0;
  if constexpr (kInterleave) {
    constexpr i64 kStep = N;
    if (length >= 4 * kStep) {
      V second = total;
      V third = total;
      V fourth = total;
      for (; i + 4 * kStep <= length; i += 4 * kStep) {
        total = step(total, i, Full{});
        second = step(second, i + kStep, Full{});
        third = step(third, i + 2 * kStep, Full{});
        fourth = step(fourth, i + 3 * kStep, Full{});
      }
      total = merge(merge(total, second), merge(third, fourth));
    }
  }
  for (; i + N <= length; i += N) total = step(total, i, Full{});
  return i < length ? step(total, i, static_cast<int>(length - i)) : total;
}

/// The same for a sum of floats that may be long. Blocks are added up in pairs, then pairs of
/// pairs, so the error grows only with the logarithm of the length.
template <int N, bool kInterleave, class V, class Step, class Merge>
TILESTITCH_INLINE V fold_lanes_pairwise(i64 length, V zero, Step step, Merge merge) {
  constexpr i64 kBlock = i64{N} * (kInterleave ? 128 : 64);
  if (kInterleave && length < i64{4} * N) return fold_lanes<N, false>(length, zero, step, merge);
  V pending[56];
  int depth = 0;
  for (i64 first = 0;; first += kBlock) {
    const auto in_block = [&](V total, i64 i, auto count)
                              TILESTITCH_LAMBDA { return step(total, first + i, count); };
    V total = fold_lanes<N, kInterleave>(minimum(length - first, kBlock), zero, in_block, merge);
    if (__builtin_expect(length - first <= kBlock, 1)) {
      while (depth > 0) total = merge(pending[--depth], total);
      return total;
    }
    for (i64 done = first / kBlock; (done & 1) != 0; done >>= 1) {
      total = merge(pending[--depth], total);
    }
    pending[depth++] = total;
  }
}

/// One step of `scan_lanes`: in each 2 * Half lanes, the upper half takes in the last of the lower.
template <int Half, class V, class Combine, int... I>
TILESTITCH_INLINE V scan_halves(V v, Combine combine, Sequence<int, I...>) {
  const V joined =
      combine(__builtin_shufflevector(v, v, (I / (2 * Half) * 2 * Half + Half - 1)...), v);
  return __builtin_shufflevector(v, joined, ((I & Half) != 0 ? I + kLanes<V> : I)...);
}

/// The running totals of the lanes. Each builds on the very bits of an earlier one, so a sum of
/// floats never falls unless a term is negative, and a zero leaves it as it is.
template <int Half = 1, class V, class Combine>
TILESTITCH_INLINE V scan_lanes(V v, Combine combine) {
  if constexpr (Half < kLanes<V>) {
    v = scan_lanes<2 * Half>(scan_halves<Half>(v, combine, UpTo<kLanes<V>>{}), combine);
  }
  return v;
}

template <class V>
TILESTITCH_INLINE V last_in_all_lanes(V v) {
  return pick<kLanes<V> - 1, 0>(v, v, UpTo<kLanes<V>>{});
}

/// Bytes that read as zero from now on. Whole pages go back to the system, and cost nothing until
/// they are next touched. The memory must be private and anonymous.
inline void clear_lazily(void* memory, i64 bytes) {
  constexpr u64 kLargestPage = 64 << 10;
  constexpr int kDontNeed = 4;
  char* const begin = static_cast<char*>(memory);
  const i64 lead = minimum(i64(-reinterpret_cast<u64>(begin) % kLargestPage), bytes);
  i64 pages = (bytes - lead) / i64{kLargestPage} * i64{kLargestPage};
  if (advise_memory(begin + lead, pages, kDontNeed) != 0) pages = 0;
  __builtin_memset(begin, 0, lead);
  __builtin_memset(begin + lead + pages, 0, bytes - lead - pages);
}

/// The product of sizes that are not negative, or one that no allocation can meet.
template <class... Sizes>
TILESTITCH_INLINE i64 checked_product(Sizes... sizes) {
  i64 total = 1;
  const bool overflow = (__builtin_mul_overflow(total, sizes, &total) || ...);
  return ((sizes == 0) || ...) ? 0 : overflow ? i64{1} << 62 : total;
}

}  // namespace tilestitch::tile
