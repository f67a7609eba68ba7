// A worker's thread.
#pragma once

#include <pthread.h>

#include <functional>
#include <memory>
#include <optional>

namespace tilestitch::os {

/// Has a stack of known size, receives no signal meant for the process, and is joined when
/// destroyed.
class Thread {
 public:
  /// Null if the system allows no more threads.
  static std::unique_ptr<Thread> start(std::function<void()> body, std::optional<int> processor);

  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;
  ~Thread();

 private:
  Thread(std::function<void()> body, std::optional<int> processor)
      : body_(std::move(body)), processor_(processor) {}
  static void* run(void* self);

  std::function<void()> body_;
  std::optional<int> processor_;
  std::optional<pthread_t> handle_;
};

}  // namespace tilestitch::os
