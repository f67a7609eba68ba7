// Binds a recording to the memory of one launch, and starts it.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/executor.h"
#include "runtime/live_graph.h"
#include "runtime/pool.h"
#include "runtime/recording.h"

namespace tilestitch::runtime {

class Replayer {
 public:
  /// Gets the recording's memory from the pool. Fails if the system has too little.
  /// `parameters` are the recording's, or stand in for them.
  bool bind(const Recording& recording, const Word* parameters, const Arguments& arguments,
            Pool& pool);

  /// Makes the exits the first tasks of `live`, and publishes the whole recorded graph.
  void start(const std::shared_ptr<const Recording>& recording, LiveGraph& live,
             Executor& executor);

 private:
  std::vector<void*> memory_;
  std::vector<void*> addresses_;
  std::vector<BoundGrid> grids_;
  std::vector<std::int32_t> pending_;
};

}  // namespace tilestitch::runtime
