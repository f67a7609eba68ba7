#include "runtime/engine.h"

#include <algorithm>
#include <vector>

#include "runtime/process_lock.h"

namespace tilestitch::runtime {
namespace {

constexpr std::ptrdiff_t kMostIdleEngines = 16;

/// Least recently used first. They are never destroyed at exit, where a launch may still be running
/// on another thread, nor after a fork, which leaves them without workers to join.
std::vector<std::unique_ptr<Engine>>& idle_engines() {
  static auto* const engines = new std::vector<std::unique_ptr<Engine>>();
  return *engines;
}

bool has_workers(const std::unique_ptr<Engine>& engine) {
  return engine->generation == fork_generation();
}

}  // namespace

Engine::Engine(int threads, bool pin)
    : threads(threads),
      pin(pin),
      graph(ring, executor),
      stitcher(graph),
      pool(graph),
      executor(ring, failure, threads, pin) {}

std::unique_ptr<Engine> Engine::acquire(int threads, bool pin) {
  auto lock = lock_process();
  auto& idle = idle_engines();
  for (auto at = idle.end(); at != idle.begin() && has_workers(*--at);) {
    if ((*at)->threads != threads || (*at)->pin != pin) continue;
    std::unique_ptr<Engine> engine = std::move(*at);
    idle.erase(at);
    return engine;
  }
  const int generation = fork_generation();
  lock.unlock();
  auto engine = std::make_unique<Engine>(threads, pin);
  engine->generation = generation;
  return engine;
}

void Engine::release(std::unique_ptr<Engine> engine) {
  engine->pool.end();
  engine->recording.reset();
  std::unique_ptr<Engine> surplus;  // Destroyed after the lock is given up.
  const auto lock = lock_process();
  auto& idle = idle_engines();
  idle.push_back(std::move(engine));
  const auto oldest = std::ranges::find_if(idle, has_workers);
  if (idle.end() - oldest > kMostIdleEngines) {
    surplus = std::move(*oldest);
    idle.erase(oldest);
  }
}

}  // namespace tilestitch::runtime
