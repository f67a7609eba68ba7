// Finds out whether the recording of one call can serve another whose control reads other values,
// as a step of decoding does while its sequences grow. It runs the control program with no tasks.
//
// The recorded edges order every pair of tasks whose recorded boxes conflict. So they also order
// the new tasks, if the grids and their buffers are the same, and each new box lies in the old.
#pragma once

#include <vector>

#include "runtime/recording.h"
#include "runtime/walk.h"

namespace tilestitch::runtime {

/// What stands in for a recording's own parameters and results. It is kept for its memory.
struct Rehearsed {
  std::vector<Word> parameters;
  std::vector<Returned> results;
};

/// For a recording of a whole call with arguments of these shapes and strides. The scalars of
/// `state` must be set. `guards` gets the elements that control reads.
bool rehearse(const Recording& recording, const Executable& executable, const Arguments& arguments,
              WalkState& state, Ranks* ranks, GuardLog& guards, Rehearsed& out);

}  // namespace tilestitch::runtime
