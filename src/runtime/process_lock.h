// The lock over everything that launches share.
#pragma once

#include <mutex>

namespace tilestitch::runtime {

/// Guards the idle engines, the cached memory and the replay caches. It is one lock so that `fork`
/// can take it, which leaves all of them consistent in the child. No task's path takes it.
std::unique_lock<std::mutex> lock_process();

/// How many forks lie between this process and the one that first used the runtime. Hold the lock.
int fork_generation();

}  // namespace tilestitch::runtime
