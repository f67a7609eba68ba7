#include "runtime/process_lock.h"

#include "os/process.h"

namespace tilestitch::runtime {
namespace {

constinit std::mutex mutex;
constinit int generation = 0;

void before_fork() { mutex.lock(); }
void in_parent() { mutex.unlock(); }
void in_child() {
  ++generation;
  mutex.unlock();
}

}  // namespace

std::unique_lock<std::mutex> lock_process() {
  [[maybe_unused]] static const bool registered = [] {
    os::at_fork(before_fork, in_parent, in_child);
    return true;
  }();
  return std::unique_lock(mutex);
}

int fork_generation() { return generation; }

}  // namespace tilestitch::runtime
