// What a thread block lends to the tile that it runs: errors, cancellation, scratch, and ways for
// its threads to pass values. All threads call these together, unless a function says otherwise.
#pragma once

#include "cuda/device/elements.h"

#define TILESTITCH_RARELY(condition) (condition)

namespace tilestitch::gpu {

/// `Stop` follows an error or a cancellation.
enum class Status : int { Ok, Stop };

/// Loops ask whether to stop after about so many scalar iterations.
constexpr i64 kPollBudget = 16384;
constexpr int kWorkspaceBytes = 18 << 10;

/// The start of a block's shared memory. Whoever uses its arrays ends with a barrier.
struct Shared {
  alignas(16) char workspace[kWorkspaceBytes];
  u64 exchange[kThreads];
  u64 product[12];
  Resources resources;
  u64 number, order, begin;  ///< Of the task that it runs.
  bool stopped;              ///< That task has failed, or was cancelled.
  u64 ticket;
  Word parameters[kStagedWords], buffers[kStagedWords];  ///< The first of each.
};
static_assert(sizeof(Shared) <= kReservedSharedBytes);

TILESTITCH_DEVICE Shared& shared() { return *reinterpret_cast<Shared*>(shared_memory()); }
TILESTITCH_DEVICE bool is_leader() { return thread_index() == 0; }

struct StagedParameters {
  const Word* all;

  TILESTITCH_DEVICE Word operator[](int i) const {
    return i < kStagedWords ? shared().parameters[i] : all[i];
  }
};

/// The address of a buffer, from shared memory. Each operation loads it again,
/// so that it holds no registers in between.
template <class T, int kWord>
struct StagedBuffer {
  TILESTITCH_DEVICE T* operator+(i64 offset) const {
    return in_global(reinterpret_cast<T*>(shared().buffers[kWord].integer)) + offset;
  }
};

/// Any thread may call it, and the leader's call counts.
TILESTITCH_DEVICE void tell_watchdog() {
  if (is_leader()) add_relaxed(&shared().resources.counters->pulse, 1);
}

/// What a long loop asks now and then. It looks at the host too, as there may be no supervisor.
TILESTITCH_ROUTINE bool leader_must_stop() {
  const Resources& resources = shared().resources;
  if ((load_host_relaxed(&resources.mailbox->orders) & kCancel) != 0) {
    min_relaxed(&resources.counters->failed, 0);
  }
  tell_watchdog();
  shared().stopped = load_relaxed(&resources.counters->failed) <= shared().order;
  return shared().stopped;
}
TILESTITCH_DEVICE bool must_stop() { return barrier_or(is_leader() && leader_must_stop()); }

/// Records an error at this task's place in program order. The leader's call counts.
TILESTITCH_ROUTINE void fail(i64 error, const i64* values, int count) {
  if (!is_leader()) return;
  const Resources& resources = shared().resources;
  const u64 order = shared().order;
  shared().stopped = true;
  if (min_relaxed(&resources.counters->failed, order) <= order) return;
  ErrorRecord& record = resources.errors[block_index()];
  record.order = order;
  record.error = error;
  TILESTITCH_ROLLED
  for (int i = 0; i < count; ++i) record.values[i] = values[i];
  store_host_release(&resources.mailbox->failed, 1);
}
template <int kCount>
TILESTITCH_DEVICE void fail(i64 error, const i64 (&values)[kCount]) {
  static_assert(kCount <= kMostErrorValues, "a message has too many values for a GPU");
  fail(error, values, kCount);
}

/// Scratch that the compiler has placed so far below the end of shared memory.
template <class T>
TILESTITCH_DEVICE T* fixed_scratch(int depth) {
  return reinterpret_cast<T*>(shared_memory() + (kSharedBytes - depth));
}

/// The room that a tile has left, in shared memory, in its block's arena, and in whatever the
/// control program has given it besides. An inner scope works on a copy.
class Scratch {
 public:
  TILESTITCH_DEVICE explicit Scratch(int fixed_bytes, void* spill = nullptr, i64 spill_bytes = 0)
      : shared_left_(kSharedBytes - kReservedSharedBytes - fixed_bytes),
        spill_(static_cast<char*>(spill)),
        spill_left_(spill_bytes) {}

  /// Null if there is no room, and then the error is recorded.
  template <class T, class... Lengths>
  TILESTITCH_DEVICE T* take(Lengths... lengths) {
    // In floating point, a product that is too large for any memory cannot wrap around.
    const bool absurd = (f32(sizeof(T)) * ... * f32(lengths)) > 0x1p60f;
    const i64 bytes = absurd ? i64{1} << 60 : ((sizeof(T) * ... * u64(lengths)) + 15) / 16 * 16;
    return reinterpret_cast<T*>(take_bytes(bytes));
  }

  /// Shared memory from `kReservedSharedBytes` on that nothing has taken.
  TILESTITCH_DEVICE int spare_shared_bytes() const { return shared_left_; }

 private:
  TILESTITCH_DEVICE char* take_bytes(i64 bytes) {
    if (bytes <= shared_left_) {
      shared_left_ -= int(bytes);
      return shared_memory() + kReservedSharedBytes + shared_left_;
    }
    if (bytes <= arena_left_) {
      arena_left_ -= int(bytes);
      return shared().resources.arenas + block_index() * kArenaBytes + arena_left_;
    }
    if (bytes <= spill_left_) return spill_ + (spill_left_ -= bytes);
    const i64 values[] = {bytes};
    fail(kNoScratch, values);
    return nullptr;
  }

  int shared_left_;
  int arena_left_ = kArenaBytes;
  char* spill_;
  i64 spill_left_;
};

/// The leader's value.
template <class T>
TILESTITCH_DEVICE T broadcast(T value) {
  T* place = reinterpret_cast<T*>(shared().exchange);
  if (is_leader()) *place = value;
  barrier();
  value = *place;
  barrier();
  return value;
}

/// The value of the lane whose number differs in the bits of `lanes`. A whole warp calls it.
template <class T>
TILESTITCH_DEVICE T from_lane(T value, int lanes) {
  const auto bits = reinterpret<Bits<T>>(value);
  u64 other = shuffle_xor(u32(bits), lanes);
  if constexpr (sizeof(T) == 8) other |= u64(shuffle_xor(u32(bits >> 32), lanes)) << 32;
  return reinterpret<T>(Bits<T>(other));
}

/// Combines the values of each group of `size` threads that are `stride` apart, for its first
/// thread. Both are powers of two. Where a group is within a warp, one warp may call it alone.
template <class T, class Combine>
TILESTITCH_DEVICE T combine_group(T value, int stride, int size, Combine combine) {
  const int span = stride * size;
  for (int lanes = stride; lanes < span && lanes < kWarp; lanes *= 2) {
    value = combine(value, from_lane(value, lanes));
  }
  if (size == 1 || span <= kWarp) return value;
  T* values = reinterpret_cast<T*>(shared().exchange) + thread_index();
  *values = value;
  barrier();
  if (thread_index() % span < stride) {
    const int step = maximum(stride, kWarp);
    TILESTITCH_ROLLED
    for (int other = step; other < span; other += step) value = combine(value, values[other]);
  }
  barrier();
  return value;
}

}  // namespace tilestitch::gpu
