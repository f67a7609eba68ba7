// How blocks learn that a task has finished, and how the host learns it from them.
//
// A tile is written by all threads of a block. A barrier orders those writes before the release of
// its flag by one thread, and an acquire by any thread before the reads that follow a barrier.
#pragma once

#include "cuda/device/block.h"

namespace tilestitch::gpu {

enum class Outcome : int { Unfinished, Done, Stopped };

TILESTITCH_DEVICE void set_flag(const Service& service, u64 task, bool stopped) {
  store_release(service.flags + task % kFlags, 2 * (service.first_stamp + task) + stopped);
}

/// If the task has finished, this acquires its tile.
TILESTITCH_DEVICE Outcome outcome_of(const Service& service, u64 task) {
  const u64* flag = service.flags + task % kFlags;
  const u64 seen = load_relaxed(flag);
  if (seen / 2 < service.first_stamp + task) return Outcome::Unfinished;
  acquire_from(flag);
  return seen % 2 == 0 ? Outcome::Done : Outcome::Stopped;
}

/// Sets a word of the mailbox that says that tasks have finished. They may have been cancelled by a
/// block that has yet to tell the host of its error, so this tells it first.
TILESTITCH_DEVICE void tell_host(const Resources& resources, u64& word, u64 value) {
  if (load_relaxed(&resources.counters->failed) != kNoError) {
    store_host_release(&resources.mailbox->failed, 1);
  }
  store_host_release(&word, value);
}

}  // namespace tilestitch::gpu
