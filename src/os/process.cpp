#include "os/process.h"

#include <pthread.h>
#include <unistd.h>

namespace tilestitch::os {

int process_id() { return getpid(); }

bool is_main_thread() { return gettid() == getpid(); }

void at_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  pthread_atfork(before, in_parent, in_child);
}

void sleep_until_exit() {
  for (;;) pause();
}

}  // namespace tilestitch::os
