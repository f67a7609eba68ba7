// A program's kernel. When it is persistent, the first block to arrive is the supervisor: it alone
// reads the host's ring. Every other block is a worker: it claims a ready task, runs it, and
// releases its successors.
//
// A tile is written by all threads of a block. A barrier orders those writes before the release
// that one thread then makes, and an acquire by one thread before the reads that follow a barrier.
#pragma once

#include "cuda/device/block.h"
#include "cuda/device/packs.h"

namespace tilestitch::gpu {

/// The program defines it.
static TILESTITCH_DEVICE void run_tile(int kernel, i64 tile, const Word* parameters,
                                       void* const* buffers);

/// In the queue in place of a task: the worker that takes it leaves.
constexpr u64 kLeave = 1;
/// With nothing to run for so many nanoseconds, the kernel leaves the GPU to others.
constexpr u64 kStarved = 200'000;

template <class T>
TILESTITCH_DEVICE T* pointer(u64 word) {
  return reinterpret_cast<T*>(word);
}
TILESTITCH_DEVICE u64 word_of(const void* p) { return reinterpret_cast<u64>(p); }

/// Only the leader gets an answer. It asks before it loads its task, so that the two waits overlap.
/// A task that depends on a failed one acquires the failure along that edge; others may see it
/// late.
TILESTITCH_DEVICE u64 first_failed(const Resources& resources) {
  return is_leader() ? load_relaxed(&resources.counters->failed) : kNoError;
}

TILESTITCH_ROUTINE void note_time() {
  const Resources& resources = shared().resources;
  const u64 end = nanoseconds();
  const u64 at = add_relaxed(&resources.counters->timed, 1);
  if (at < resources.most_times) {
    resources.times[at] = {shared().order, shared().begin, end, block_index()};
  }
}

/// A cancelled task skips its tile but still releases its successors, so every wait ends.
TILESTITCH_DEVICE void run_unless_cancelled(u64 failed, int kernel, i64 tile, u64 order,
                                            const Word* parameters, void* const* buffers) {
  if (is_leader()) shared().order = order;
  tell_watchdog();
  const bool cancelled = barrier_or(failed <= order);
  const bool timed = is_leader() && !cancelled && shared().resources.times != nullptr;
  if (timed) shared().begin = nanoseconds();
  if (!cancelled) run_tile(kernel, tile, parameters, buffers);
  barrier();
  if (timed) note_time();
}

/// The ready queue. Each side draws a ticket and uses that ticket's slot, so a waiting worker
/// spins on a word of its own. Release passes on all that made the task ready.
TILESTITCH_DEVICE void push(const Service& service, u64 task) {
  const u64 ticket = add_relaxed(&service.resources.counters->tail, 1);
  store_release(service.queue + ticket % kQueueSlots, task);
}

TILESTITCH_DEVICE u64 pop(const Service& service) {
  u64* slot = service.queue + add_relaxed(&service.resources.counters->head, 1) % kQueueSlots;
  // An acquire empties the cache that this processor's other block is using, so it comes last.
  while (load_relaxed(slot) == 0) relax();
  const u64 task = load_acquire(slot);
  store_relaxed(slot, 0);
  return task;
}

/// Whether this was the last producer. Release publishes our tile, and acquire lets the last
/// producer see all the others'.
TILESTITCH_DEVICE bool count_down(u64& pending) {
  return add_acquire_release(&pending, ~u64{0}) == 1;
}

/// The block keeps one ready successor for itself, and queues the rest.
TILESTITCH_DEVICE void release(const Service& service, Task* task) {
  if (count_down(task->pending) && !claim_shared(&shared().kept, word_of(task))) {
    push(service, word_of(task));
  }
}

TILESTITCH_DEVICE void release(const Service& service, Task* const* tasks, u32 first, u32 end) {
  for (u32 i = first + thread_index(); i < end; i += kThreads) release(service, tasks[i]);
}

/// Once the host hears of it, it may fill the window's part of the ring again.
TILESTITCH_DEVICE void finish_in(const Service& service, Window& window) {
  if (!count_down(window.unfinished)) return;
  // Its tasks may have been cancelled by a block that has yet to tell the host.
  if (load_relaxed(&service.resources.counters->failed) != kNoError) {
    store_host_release(&service.resources.mailbox->failed, 1);
  }
  char* original = service.host_ring + (reinterpret_cast<char*>(&window) - service.ring);
  store_host_release(&reinterpret_cast<Window*>(original)->done, 1);
  add_acquire_release(&service.resources.counters->windows_done, 1);
}

TILESTITCH_DEVICE void run_task(const Service& service, Task& task) {
  const u64 failed = first_failed(service.resources);
  // Copied, because a recording may be over as soon as its last successor is released.
  Task* const* const successors = task.successors;
  const u32 successor_count = task.successor_count;
  Window* const window = task.window;
  const int kernel = task.kernel;
  const i64 tile = task.tile;
  const u64 order = task.order;
  const Word* const parameters = task.parameters;
  void* const* const buffers = task.buffers;
  if (is_leader()) store_relaxed(&task.pending, task.producers);
  // Loaded before the tile, since the successor waits for whatever comes after it.
  Task* const mine = u32(thread_index()) < successor_count ? successors[thread_index()] : nullptr;
  if (kernel >= 0) {
    run_unless_cancelled(failed, kernel, tile, order, parameters, buffers);
  } else {
    const auto* from = reinterpret_cast<const u8*>(buffers);
    for (int i = thread_index(); kernel == kFetch && i < tile; i += kThreads) {
      service.resources.mailbox->fetched[i] = from[i];
    }
    barrier();
  }
  if (mine != nullptr) release(service, mine);
  release(service, successors, kThreads, successor_count);
  if (window != nullptr) {
    // Release is for the supervisor, should it find the list closed. Acquire is for its bundles.
    if (is_leader()) shared().later = exchange_acquire_release(&task.later, kClosed);
    barrier();
    for (auto* bundle = pointer<const Bundle>(shared().later); bundle; bundle = bundle->next) {
      release(service, bundle->successors, 0, bundle->count);
    }
  }
  barrier();
  if (window != nullptr && is_leader()) finish_in(service, *window);
}

TILESTITCH_DEVICE void work(const Service& service) {
  while (true) {
    if (is_leader()) {
      shared().current = shared().kept != 0 ? shared().kept : pop(service);
      shared().kept = 0;
    }
    barrier();
    const u64 task = shared().current;
    if (task == kLeave) break;
    run_task(service, *pointer<Task>(task));
  }
  if (is_leader()) add_relaxed(&service.resources.counters->departures, 1);
}

/// Measures how long nothing has happened. Time for which the whole kernel was suspended, as by a
/// debugger or another process, counts for little.
class Lull {
 public:
  TILESTITCH_DEVICE u64 length(u64 events) {
    constexpr u64 kLongestStep = 1'000'000;
    const u64 time = nanoseconds();
    length_ = events == events_ ? length_ + minimum(time - time_, kLongestStep) : 0;
    events_ = events;
    time_ = time;
    return length_;
  }

 private:
  u64 events_ = ~u64{0};
  u64 time_ = 0;
  u64 length_ = 0;
};

enum class Next : int { Admit, Leave, Abandon };

/// For the supervisor's leader, which has seen to `windows` windows, up to `position`.
TILESTITCH_DEVICE Next await_host(const Service& service, u64 position, u64 windows) {
  Counters& counters = *service.resources.counters;
  const u64* appended = &service.resources.mailbox->appended;
  for (Lull lull;; relax()) {
    const u64 orders = load_host_relaxed(appended);
    if ((orders & kCancel) != 0) min_relaxed(&counters.failed, 0);
    if (orders - orders % kWindowAlignment != position) {
      load_host_acquire(appended);
      return Next::Admit;
    }
    const u64 done = load_relaxed(&counters.windows_done);
    const u64 quiet = lull.length(done + load_relaxed(&counters.pulse));
    if (done == windows && ((orders & kClosing) != 0 || quiet > kStarved)) {
      load_acquire(&counters.windows_done);
      return Next::Leave;
    }
    if (done != windows && quiet > service.patience) return Next::Abandon;
  }
}

/// The host's memory is far away, so each thread has several loads in flight.
TILESTITCH_DEVICE void copy_from_host(char* to, const char* from, u64 bytes) {
  using Chunk = Pack<u32, 4>;
  for_overlapped<4>(thread_index(), kThreads, bytes / sizeof(Chunk), [&](i64 at) {
    const Chunk chunk = reinterpret_cast<const Chunk*>(from)[at];
    return [=] { reinterpret_cast<Chunk*>(to)[at] = chunk; };
  });
  barrier();
}

/// Puts a bundle on its producer's list. Success publishes the window; failure acquires the tile.
TILESTITCH_DEVICE bool attach(Bundle& bundle) {
  for (u64 first = 0; first != kClosed;) {
    bundle.next = pointer<const Bundle>(first);
    const u64 seen =
        compare_exchange_acquire_release(&bundle.producer->later, first, word_of(&bundle));
    if (seen == first) return true;
    first = seen;
  }
  return false;
}

/// Copies a window to the device and starts its tasks.
TILESTITCH_DEVICE void admit(const Service& service, u64 offset, u64 bytes) {
  copy_from_host(service.ring + offset, service.host_ring + offset, bytes);
  const Window& window = *reinterpret_cast<Window*>(service.ring + offset);
  for (u32 i = thread_index(); i < window.root_count; i += kThreads) {
    push(service, word_of(window.roots[i]));
  }
  for (u32 i = thread_index(); i < window.bundle_count; i += kThreads) {
    window.bundles[i].late = !attach(window.bundles[i]);
  }
  barrier();
  for (u32 i = thread_index(); i < window.link_count; i += kThreads) {
    Task* task = window.links[i];
    if (window.bundles[window.link_bundle[i]].late && count_down(task->pending)) {
      push(service, word_of(task));
    }
  }
  barrier();  // Or the leader's spinning could hold up the rest of its warp.
}

/// A worker that does not leave, though its task is cancelled, takes the whole kernel down.
TILESTITCH_DEVICE void see_workers_off(const Service& service, u64 earlier_departures) {
  const u64* departures = &service.resources.counters->departures;
  for (Lull lull; load_relaxed(departures) - earlier_departures < block_count() - 1U; relax()) {
    if (lull.length(0) > service.patience) trap();
  }
}

TILESTITCH_DEVICE void supervise(const Service& service) {
  Counters& counters = *service.resources.counters;
  Mailbox& mailbox = *service.resources.mailbox;
  u64 position = service.position;
  u64 windows = is_leader() ? load_relaxed(&counters.windows_done) : 0;
  const u64 departures = is_leader() ? load_relaxed(&counters.departures) : 0;
  Next next;
  while ((next = broadcast(is_leader() ? await_host(service, position, windows) : Next::Leave)) ==
         Next::Admit) {
    const u64 offset = position % kRingBytes;
    const auto* original = reinterpret_cast<const Window*>(service.host_ring + offset);
    const u64 bytes = broadcast(is_leader() ? original->bytes : 0);
    admit(service, offset, bytes);
    position += bytes;
    ++windows;
  }
  if (next == Next::Abandon && is_leader()) {
    min_relaxed(&counters.failed, 0);
    store_host_release(&mailbox.stalled, 1);
  }
  for (int i = thread_index(); i < block_count() - 1; i += kThreads) push(service, kLeave);
  barrier();
  if (!is_leader()) return;
  if (next == Next::Abandon) see_workers_off(service, departures);
  store_host_release(&mailbox.left_at, position + 1);
}

TILESTITCH_DEVICE void serve(const Service& service) {
  bool first = false;
  if (is_leader()) {
    shared().kept = 0;
    u64* supervised = &service.resources.counters->supervised;
    first = exchange_acquire_release(supervised, service.serial) != service.serial;
  }
  if (barrier_or(first)) {
    supervise(service);
  } else {
    work(service);
  }
}

TILESTITCH_DEVICE void run_wave(const Wave& wave, const Resources& resources) {
  const auto* buffers = reinterpret_cast<void* const*>(wave.words + wave.parameter_count);
  for (i64 i = block_index(); i < wave.tiles; i += block_count()) {
    run_unless_cancelled(first_failed(resources), wave.kernel, wave.first_tile + i,
                         wave.first_order + i, wave.words, buffers);
  }
}

TILESTITCH_KERNEL(tilestitch_run, Job) {
  const Resources& resources = argument.service.resources;
  if (is_leader()) shared().resources = resources;
  if (resources.times != nullptr && block_index() == 0 && is_leader()) {
    store_host_release(&resources.mailbox->clock, nanoseconds());
  }
  if (argument.wave.tiles > 0) {
    run_wave(argument.wave, resources);
  } else {
    serve(argument.service);
  }
}

}  // namespace tilestitch::gpu
