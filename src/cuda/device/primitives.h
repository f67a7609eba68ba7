// All that device code needs of CUDA and of PTX. The tests put an emulation in its place.
#pragma once

#include "cuda/device/protocol.h"

#ifndef TILESTITCH_EMULATED

#define TILESTITCH_DEVICE __device__ __forceinline__
#define TILESTITCH_ROUTINE static __device__ __noinline__
#define TILESTITCH_UNROLL _Pragma("unroll")
#define TILESTITCH_ROLLED _Pragma("unroll 1")
#define TILESTITCH_KERNEL(name, Argument)                                     \
  extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerProcessor) \
      name(const __grid_constant__ Argument argument)

namespace tilestitch::gpu {

/// Volatile, or all that is computed from it would be hoisted out of loops, and hold registers.
TILESTITCH_DEVICE int thread_index() {
  u32 index;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
  __builtin_assume(index < kThreads);
  return index;
}
TILESTITCH_DEVICE int block_index() { return blockIdx.x; }
TILESTITCH_DEVICE int block_count() { return gridDim.x; }

extern __shared__ __align__(16) char shared_bytes[];
TILESTITCH_DEVICE char* shared_memory() { return shared_bytes; }

TILESTITCH_DEVICE void barrier() { __syncthreads(); }
TILESTITCH_DEVICE bool barrier_or(bool mine) { return __syncthreads_or(mine) != 0; }
TILESTITCH_DEVICE u32 shuffle_xor(u32 mine, int lanes) { return __shfl_xor_sync(~0U, mine, lanes); }

/// Tells the compiler that an address is of the device's memory, and not of shared memory.
template <class T>
TILESTITCH_DEVICE T* in_global(T* address) {
  __builtin_assume(__isGlobal(address));
  return address;
}

/// Starts to copy 16 aligned bytes from the device's memory to shared memory, past the registers.
TILESTITCH_DEVICE void start_copy(void* to, const void* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
               :
               : "r"(u32(__cvta_generic_to_shared(to))), "l"(__cvta_generic_to_global(from))
               : "memory");
}
/// Makes a group of the copies that this thread has started since the last group.
TILESTITCH_DEVICE void close_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
/// Waits until at most so many of this thread's latest groups are under way.
template <int kLeft>
TILESTITCH_DEVICE void await_copies() {
  asm volatile("cp.async.wait_group %0;" : : "n"(kLeft) : "memory");
}

/// An atomic on a generic address must wait to learn which memory that is.
TILESTITCH_DEVICE u64 global(const u64* word) { return __cvta_generic_to_global(word); }

#define TILESTITCH_LOAD(name, qualifiers)                 \
  TILESTITCH_DEVICE u64 name(const u64* word) {           \
    u64 value;                                            \
    asm volatile("ld." qualifiers ".global.u64 %0, [%1];" \
                 : "=l"(value)                            \
                 : "l"(global(word))                      \
                 : "memory");                             \
    return value;                                         \
  }
TILESTITCH_LOAD(load_relaxed, "relaxed.gpu")
TILESTITCH_LOAD(load_acquire, "acquire.gpu")
TILESTITCH_LOAD(load_host_relaxed, "relaxed.sys")
TILESTITCH_LOAD(load_host_acquire, "acquire.sys")

/// Makes the last relaxed load of `word` an acquire. That empties the cache which the processor's
/// other block is using, so waits spin without it. The fence saves a second trip to the word.
TILESTITCH_DEVICE void acquire_from(const u64* word) {
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
  asm volatile("fence.acquire.gpu;" ::: "memory");
#else
  load_acquire(word);
#endif
}

#define TILESTITCH_STORE(name, qualifiers)                \
  TILESTITCH_DEVICE void name(u64* word, u64 value) {     \
    asm volatile("st." qualifiers ".global.u64 [%0], %1;" \
                 :                                        \
                 : "l"(global(word)), "l"(value)          \
                 : "memory");                             \
  }
TILESTITCH_STORE(store_relaxed, "relaxed.gpu")
TILESTITCH_STORE(store_release, "release.gpu")
TILESTITCH_STORE(store_host_release, "release.sys")

// Each gives the word's old value.
#define TILESTITCH_ATOMIC(name, instruction)          \
  TILESTITCH_DEVICE u64 name(u64* word, u64 value) {  \
    u64 old;                                          \
    asm volatile("atom." instruction " %0, [%1], %2;" \
                 : "=l"(old)                          \
                 : "l"(global(word)), "l"(value)      \
                 : "memory");                         \
    return old;                                       \
  }
TILESTITCH_ATOMIC(add_relaxed, "relaxed.gpu.global.add.u64")
TILESTITCH_ATOMIC(min_relaxed, "relaxed.gpu.global.min.u64")

/// Into the second-level cache. Any address will do.
TILESTITCH_DEVICE void prefetch(u64 address) {
  asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
}

TILESTITCH_DEVICE u64 nanoseconds() {
  u64 time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}
TILESTITCH_DEVICE void relax() { __nanosleep(40); }
TILESTITCH_DEVICE void trap() { __trap(); }

TILESTITCH_DEVICE f32 widen_f16(u16 bits) {
  f32 value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
TILESTITCH_DEVICE u16 narrow_f16(f32 value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

// c[16, 8] += a[16, 16] @ b[16, 8], by a whole warp. With g = lane / 4 and t = 2 * (lane % 4), a
// lane holds the pairs of elements that begin at
//   a: (g, t), (g + 8, t), (g, t + 8), (g + 8, t + 8), along a row, the first in the low half;
//   b: (t, g), (t + 8, g), along a column;
//   c: (g, t), (g + 8, t), along a row.
#define TILESTITCH_MMA(name, type)                                                    \
  TILESTITCH_DEVICE void name(f32(&c)[4], const u32(&a)[4], const u32(&b)[2]) {       \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type               \
                 ".f32 "                                                              \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"    \
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                     \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1])); \
  }
TILESTITCH_MMA(multiply_f16_fragments, "f16")
TILESTITCH_MMA(multiply_bf16_fragments, "bf16")

}  // namespace tilestitch::gpu

#endif
