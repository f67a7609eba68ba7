#include "os/thread.h"

#include <csignal>

#include "os/processors.h"

namespace tilestitch::os {
namespace {

constexpr std::size_t kStackBytes = std::size_t{8} << 20;

sigset_t all_but_faults() {
  sigset_t signals;
  sigfillset(&signals);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF}) sigdelset(&signals, fault);
  return signals;
}

}  // namespace

std::unique_ptr<Thread> Thread::start(std::function<void()> body, std::optional<int> processor) {
  std::unique_ptr<Thread> thread(new Thread(std::move(body), processor));
  const Unbound unbound;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  // The new thread inherits the mask, so there is no moment at which it could take a signal.
  const sigset_t blocked = all_but_faults();
  sigset_t previous;
  pthread_sigmask(SIG_BLOCK, &blocked, &previous);
  pthread_t handle{};
  const int error = pthread_create(&handle, &attributes, run, thread.get());
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  pthread_attr_destroy(&attributes);
  if (error != 0) return nullptr;
  thread->handle_ = handle;
  return thread;
}

Thread::~Thread() {
  if (handle_) pthread_join(*handle_, nullptr);
}

void* Thread::run(void* self) {
  const Thread& thread = *static_cast<Thread*>(self);
  pthread_setname_np(pthread_self(), "tilestitch");
  if (thread.processor_) run_on({*thread.processor_});
  thread.body_();
  return nullptr;
}

}  // namespace tilestitch::os
