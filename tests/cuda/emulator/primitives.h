// Stands in for `cuda/device/primitives.h`, so that the rest of the device's source compiles for
// the host unchanged.
#pragma once

#define TILESTITCH_EMULATED
#define TILESTITCH_DEVICE inline
#define TILESTITCH_ROUTINE [[gnu::noinline, maybe_unused]] static
#define TILESTITCH_UNROLL
#define TILESTITCH_ROLLED
#define TILESTITCH_KERNEL(name, Argument)                                              \
  extern "C" [[gnu::visibility("default")]] const int name##_bytes = sizeof(Argument); \
  extern "C" [[gnu::visibility("default")]] void name(const Argument& argument)

#include <math.h>

#pragma GCC visibility push(default)
namespace tilestitch::gpu {

// A thread of a block is a fiber, whose answers never change.
[[gnu::const]] int thread_index();
[[gnu::const]] int block_index();
[[gnu::const]] int block_count();
[[gnu::const]] char* shared_memory();

/// The line tells when threads wait at different barriers.
bool barrier_or(bool mine, int line = __builtin_LINE());
inline void barrier(int line = __builtin_LINE()) { barrier_or(false, line); }
unsigned shuffle_xor(unsigned mine, int lanes);
void multiply_f16_fragments(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]);
void multiply_bf16_fragments(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]);

float widen_f16(unsigned short bits);
unsigned short narrow_f16(float value);
unsigned long long nanoseconds();
void relax();
void trap();

using Atom = unsigned long long;

void check_global(const void* address);
template <class T>
T* in_global(T* address) {
  check_global(address);
  return address;
}

// A copy takes place as late as it may.
void start_copy(void* to, const void* from);
void close_copies();
void finish_copies(int groups_left);
template <int kLeft>
void await_copies() {
  finish_copies(kLeft);
}

inline void prefetch(Atom /*address*/) {}

// Each has the memory order of its instruction and no stronger, which ThreadSanitizer then checks.
inline Atom load_relaxed(const Atom* word) { return __atomic_load_n(word, __ATOMIC_RELAXED); }
inline Atom load_acquire(const Atom* word) { return __atomic_load_n(word, __ATOMIC_ACQUIRE); }
inline void acquire_from(const Atom* word) { load_acquire(word); }
inline Atom load_host_relaxed(const Atom* word) { return load_relaxed(word); }
inline Atom load_host_acquire(const Atom* word) { return load_acquire(word); }
inline void store_relaxed(Atom* word, Atom x) { __atomic_store_n(word, x, __ATOMIC_RELAXED); }
inline void store_release(Atom* word, Atom x) { __atomic_store_n(word, x, __ATOMIC_RELEASE); }
inline void store_host_release(Atom* word, Atom x) { store_release(word, x); }

inline Atom add_relaxed(Atom* word, Atom x) {
  return __atomic_fetch_add(word, x, __ATOMIC_RELAXED);
}
inline Atom min_relaxed(Atom* word, Atom x) {
  Atom old = load_relaxed(word);
  while (x < old &&
         !__atomic_compare_exchange_n(word, &old, x, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
  return old;
}

}  // namespace tilestitch::gpu
#pragma GCC visibility pop
