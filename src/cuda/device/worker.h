// A block that runs tasks. It draws the number of the next one, loads all that describes it, and
// only then waits for its producers, so little is left to do once the last of them has finished.
//
// Numbers are drawn in order and producers come first, so the earliest unfinished task is always
// held by a block that has nothing to wait for.
#pragma once

#include "cuda/device/flags.h"

namespace tilestitch::gpu {

/// The program defines it.
TILESTITCH_ROUTINE void run_tile(int kernel, i64 tile, const Word* parameters,
                                 void* const* buffers);

/// Only the leader gets an answer. An error may show late here; a task that depends on the one that
/// failed learns of it from that task's flag.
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

/// Runs a tile unless any thread says that it is `cancelled`, and sets `Shared::stopped`.
TILESTITCH_DEVICE void run_unless(bool cancelled, int kernel, i64 tile, u64 order,
                                  const Word* parameters, void* const* buffers) {
  cancelled = barrier_or(cancelled);
  const bool runs = !cancelled && kernel >= 0;
  if (is_leader()) {
    shared().order = order;
    shared().stopped = cancelled;
  }
  if (!runs) return barrier();
  const auto is_timed = [] { return is_leader() && shared().resources.times != nullptr; };
  if (is_timed()) shared().begin = nanoseconds();
  run_tile(kernel, tile, parameters, buffers);
  barrier();
  if (is_timed()) note_time();
}

/// A barrier must follow.
TILESTITCH_DEVICE void stage_arguments(const Word* parameters, u32 parameter_count,
                                       const Word* buffers, u32 buffer_count) {
  const u32 i = thread_index() % kStagedWords;
  const int part = thread_index() / kStagedWords;
  if (part == 0 && i < parameter_count) shared().parameters[i] = parameters[i];
  if (part == 1 && i < buffer_count) shared().buffers[i] = buffers[i];
}

/// Word `i` of two slices, one after the other.
TILESTITCH_DEVICE Word word_of(const Word* words, Slice first, Slice second, u32 i) {
  return words[i < first.count ? first.first + i : second.first + (i - first.count)];
}

/// Whether one of this thread's share of the producers has stopped. The last threads go first,
/// since the first ones load the task's arguments.
TILESTITCH_DEVICE bool await_producers(const Service& service, const Task& task,
                                       const Word* words) {
  bool stopped = false;
  const u32 count = task.producers.count + task.borrowed.count;
  for (u32 i = kThreads - 1 - thread_index(); i < count; i += kThreads) {
    const u64 producer = word_of(words, task.producers, task.borrowed, i).integer;
    Outcome outcome;
    while ((outcome = outcome_of(service, producer)) == Outcome::Unfinished) relax();
    stopped |= outcome == Outcome::Stopped;
  }
  return stopped;
}

TILESTITCH_ROUTINE void fetch_for_host(u64 number, const void* page, i64 bytes) {
  const Resources& resources = shared().resources;
  for (int i = thread_index(); i < bytes; i += kThreads) {
    resources.mailbox->fetched[i] = in_global(static_cast<const u8*>(page))[i];
  }
  barrier();
  if (is_leader()) tell_host(resources, resources.mailbox->last_fetch, number + 1);
}

/// A cancelled task skips its tile but still sets its flag, so every wait ends.
TILESTITCH_DEVICE void run_task(const Service& service, u64 number) {
  const u64 failed = first_failed(service.resources);
  tell_watchdog();
  const bool recorded = number < service.recorded;
  const Task task = *in_global(recorded ? service.recorded_tasks + number
                                        : service.ring->tasks + number % kRingTasks);
  const Word* words = in_global(recorded ? service.recorded_words : service.ring->words);
  const Word* parameters = words + task.parameters.first;
  const Word* addresses = words + task.buffers.first;
  stage_arguments(parameters, task.parameters.count, addresses, task.buffers.count);
  const auto* buffers = reinterpret_cast<void* const*>(addresses);
  const bool cancelled = await_producers(service, task, words) || failed <= task.order;
  // A tile needs all the registers, so nothing is kept in them meanwhile.
  if (is_leader()) shared().number = number;
  if (task.kernel == kFetch) {
    barrier();
    fetch_for_host(number, buffers[0], task.tile);
  }
  run_unless(cancelled, task.kernel, task.tile, task.order, parameters, buffers);
  if (is_leader()) set_flag(service, shared().number, shared().stopped);
}

/// The first ticket of a launch is the supervisor's, and each other one names a task. The second
/// warp draws it, while the leader's may still be waiting for the last tile's stores.
TILESTITCH_DEVICE u64 draw_ticket(const Service& service) {
  if (thread_index() == kWarp) {
    shared().ticket = add_relaxed(&service.resources.counters->draws, 1) - service.first_draw;
  }
  barrier();
  return shared().ticket;
}

/// Waits until task `number` is on the device, or never will be. Gives how many tasks are.
TILESTITCH_DEVICE u64 await_admission(const Service& service, u64 number) {
  const u64* word = &service.resources.counters->admitted;
  u64 seen = load_relaxed(word);
  while (seen / 4 <= service.first_stamp + number && seen % 4 != service.farewell) {
    relax();
    seen = load_relaxed(word);
  }
  acquire_from(word);
  return seen / 4 - service.first_stamp;
}

TILESTITCH_DEVICE void work(const Service& service, u64 ticket) {
  for (u64 admitted = service.admitted.tasks;; ticket = draw_ticket(service)) {
    const u64 number = service.finished + ticket - 1;
    if (number >= admitted)
      admitted = broadcast(is_leader() ? await_admission(service, number) : 0);
    if (number >= admitted) return;
    run_task(service, number);
  }
}

TILESTITCH_DEVICE void run_wave(const Wave& wave, const Resources& resources) {
  const auto* buffers = reinterpret_cast<void* const*>(wave.words + wave.parameter_count);
  stage_arguments(wave.words, wave.parameter_count, wave.words + wave.parameter_count,
                  kMostWaveWords - wave.parameter_count);
  for (i64 i = block_index(); i < wave.tiles; i += block_count()) {
    const u64 order = wave.first_order + i;
    run_unless(first_failed(resources) <= order, wave.kernel, wave.first_tile + i, order,
               wave.words, buffers);
  }
}

}  // namespace tilestitch::gpu
