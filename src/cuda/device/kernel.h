// A program's one kernel. It runs a wave of tiles, or else it is persistent: the first block to
// arrive supervises, and all others work.
#pragma once

#include "cuda/device/supervisor.h"
#include "cuda/device/worker.h"

namespace tilestitch::gpu {

TILESTITCH_KERNEL(tilestitch_run, Job) {
  const Service& service = argument.service;
  const Resources& resources = service.resources;
  if (is_leader()) shared().resources = resources;
  if (resources.times != nullptr && block_index() == 0 && is_leader()) {
    store_host_release(&resources.mailbox->clock, nanoseconds());
  }
  if (argument.wave.tiles > 0) {
    run_wave(argument.wave, resources);
  } else if (const u64 ticket = draw_ticket(service); ticket == 0) {
    Supervisor(service).run();
  } else {
    work(service, ticket);
  }
}

}  // namespace tilestitch::gpu
