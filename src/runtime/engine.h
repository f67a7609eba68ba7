// Everything that a launch works with. Engines are kept, so a warm call starts no thread and
// allocates almost nothing.
#pragma once

#include <memory>

#include "runtime/executor.h"
#include "runtime/failure.h"
#include "runtime/guards.h"
#include "runtime/live_graph.h"
#include "runtime/pages.h"
#include "runtime/pool.h"
#include "runtime/rehearsal.h"
#include "runtime/replay_cache.h"
#include "runtime/replayer.h"
#include "runtime/stitcher.h"
#include "runtime/walk.h"

namespace tilestitch::runtime {

/// Belongs to one launch at a time, so concurrent callers share no counter, table or worker.
struct Engine {
  Engine(int threads, bool pin);

  /// An idle engine with this team of workers, or a new one.
  static std::unique_ptr<Engine> acquire(int threads, bool pin);
  /// Keeps an engine whose launch has drained. Destroying one instead stops its tasks.
  static void release(std::unique_ptr<Engine> engine);

  const int threads;
  const bool pin;
  int generation = 0;  ///< Its workers exist only in the process that made it.

  Ring ring;
  Failure failure;
  LiveGraph graph;
  Stitcher stitcher;
  Pool pool;
  WalkState walk;
  ReplayKey key;
  GuardLog guards;
  std::shared_ptr<const Recording> recording;  ///< The one being replayed.
  Rehearsed rehearsed;
  Replayer replayer;
  Pages pages;
  // These are last, so that tasks stop before anything they use is destroyed.
  Executor executor;
  std::unique_ptr<Device> device;  ///< If set, it runs the tasks, and the executor only polls.
};

}  // namespace tilestitch::runtime
