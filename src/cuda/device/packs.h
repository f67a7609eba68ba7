// A thread's run of adjacent elements, which moves in accesses of 16 bytes where it is aligned.
// Which thread gets which element never depends on that, so neither does any result.
#pragma once

#include "cuda/device/elements.h"

namespace tilestitch::gpu {

/// It holds words, whatever T is, so that compilers keep the wide accesses whole.
template <class T, int N>
struct Pack {
  static constexpr int kBytes = N * sizeof(T);
  static constexpr int kAlignment = kBytes < 4 ? 4 : kBytes < 16 ? kBytes : 16;
  static constexpr int kWordBytes = sizeof(T) == 8 ? 8 : 4;
  static constexpr int kInWord = kWordBytes / sizeof(T);
  using Word = Either<kWordBytes == 8, u64, u32>;

  alignas(kAlignment) Word words[(N + kInWord - 1) / kInWord];

  TILESTITCH_DEVICE T stored(int lane) const {
    return reinterpret<T>(Bits<T>(words[lane / kInWord] >> lane % kInWord * 8 * sizeof(T)));
  }
  TILESTITCH_DEVICE auto operator[](int lane) const { return decode(stored(lane)); }

  /// The lane must be zero.
  TILESTITCH_DEVICE void put(int lane, T element) {
    words[lane / kInWord] |= Word{reinterpret<Bits<T>>(element)} << lane % kInWord * 8 * sizeof(T);
  }

  static TILESTITCH_DEVICE bool moves_whole(const T* p, int count, i64 stride) {
    return N > 1 && kBytes >= 4 && count == N && stride == 1 &&
           reinterpret_cast<u64>(p) % kAlignment == 0;
  }
};

/// Lanes from `count` on are zero, and their memory is not touched.
template <int N, class T>
TILESTITCH_DEVICE Pack<T, N> load_pack(const T* p, int count, i64 stride = 1) {
  if (Pack<T, N>::moves_whole(p, count, stride)) return *reinterpret_cast<const Pack<T, N>*>(p);
  Pack<T, N> pack{};
  TILESTITCH_UNROLL
  for (int lane = 0; lane < N; ++lane) {
    if (lane < count) pack.put(lane, p[lane * stride]);
  }
  return pack;
}

template <int N, class T>
TILESTITCH_DEVICE void store_pack(T* p, const Pack<T, N>& pack, int count, i64 stride = 1) {
  if (Pack<T, N>::moves_whole(p, count, stride)) {
    *reinterpret_cast<Pack<T, N>*>(p) = pack;
    return;
  }
  TILESTITCH_UNROLL
  for (int lane = 0; lane < N; ++lane) {
    if (lane < count) p[lane * stride] = pack.stored(lane);
  }
}

/// How many lanes of a pack are within `left` elements, which may be fewer than none.
template <int N>
TILESTITCH_DEVICE int lanes_within(i64 left) {
  return int(minimum<i64>(extent(left), N));
}

/// Calls `fetch` at up to `kDepth` steps from `at`, and only then the functions that it returned.
/// A thread so has several loads in flight, which is what fills the memory's bandwidth.
template <int kDepth, class Fetch>
TILESTITCH_DEVICE void overlap(i64 at, i64 step, i64 end, Fetch fetch) {
  const auto finish = fetch(at);
  if constexpr (kDepth > 1) {
    if (at + step < end) overlap<kDepth - 1>(at + step, step, end, fetch);
  }
  finish();
}

template <int kDepth, class Fetch>
TILESTITCH_DEVICE void for_overlapped(i64 first, i64 step, i64 end, Fetch fetch) {
  TILESTITCH_ROLLED
  for (i64 at = first; at < end; at += kDepth * step) overlap<kDepth>(at, step, end, fetch);
}

}  // namespace tilestitch::gpu
