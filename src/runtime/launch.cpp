#include "runtime/launch.h"

#include <new>
#include <string>

#include "runtime/call.h"
#include "runtime/engine.h"
#include "runtime/float_environment.h"
#include "runtime/memory_need.h"

namespace tilestitch::runtime {
namespace {

constexpr int kMostThreads = 1024;

void require(bool holds, const char* option, std::int64_t value, const char* rule) {
  if (holds) return;
  throw Error(ErrorKind::Value,
              std::string(option) + " is " + std::to_string(value) + ", but must be " + rule);
}

}  // namespace

void check_options(const RunOptions& options) {
  require(options.threads >= 1 && options.threads <= kMostThreads, "threads", options.threads,
          "from 1 to 1024");
  require(options.window >= 1, "window", options.window, "at least 1");
  const std::int64_t limit = options.memory_limit.value_or(0);
  require(limit >= 0, "memory_limit", limit, "at least 0");
}

struct Runner::State {
  std::shared_ptr<const Executable> executable;
  ReplayCache cache;
};

Runner::Runner(std::shared_ptr<const Executable> executable) : state_(std::make_unique<State>()) {
  state_->executable = std::move(executable);
}
Runner::Runner(Runner&&) noexcept = default;
Runner& Runner::operator=(Runner&&) noexcept = default;
Runner::~Runner() = default;

std::vector<Result> Runner::run(const Arguments& arguments, const RunOptions& options, Stats* stats,
                                Ranks* ranks) {
  check_options(options);
  const DefaultFloatEnvironment environment;
  try {
    std::unique_ptr<CallLog> log;  // It outlives the engine, whose workers write to it.
    if (options.trace != nullptr) log = options.trace->state().begin(state_->executable, options);
    std::unique_ptr<Engine> engine = Engine::acquire(options.threads, options.pin);
    engine->walk.set_scalars(arguments);
    engine->executor.set_ranks(ranks);
    Stats unwanted;
    if (stats == nullptr) stats = &unwanted;
    std::vector<Result> results =
        Call(*state_->executable, arguments, options, state_->cache, *engine, log.get(), ranks)
            .run(*stats);
    const std::exception_ptr error = engine->failure.take();
    Engine::release(std::move(engine));
    if (log) options.trace->state().end(std::move(log), *stats, error);
    if (error) std::rethrow_exception(error);
    return results;
  } catch (const std::bad_alloc&) {
    throw Error(ErrorKind::Memory, "the system has no memory left for the task graph");
  }
}

std::optional<std::int64_t> Runner::memory_needed(const Arguments& arguments) const {
  const DefaultFloatEnvironment environment;
  WalkState state;
  state.set_scalars(arguments);
  const auto need = measure_memory(*state_->executable, arguments, state, [] { return true; });
  return need ? std::optional(need->bytes) : std::nullopt;
}

}  // namespace tilestitch::runtime
