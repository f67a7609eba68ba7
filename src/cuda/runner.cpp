#include "cuda/runner.h"

#include <map>

#include "cuda/driver.h"
#include "cuda/persistent.h"
#include "cuda/staging.h"
#include "cuda/waves.h"
#include "runtime/call.h"
#include "runtime/float_environment.h"
#include "runtime/launch.h"
#include "runtime/memory_need.h"
#include "runtime/process_lock.h"

namespace tilestitch::cuda {
namespace {

using runtime::Engine;

/// Each holds hundreds of megabytes of the device.
constexpr std::size_t kMostIdleStations = 2;

/// Hold the process lock. As the host's engines, they are not destroyed at exit.
std::vector<std::unique_ptr<Engine>>& idle_engines(const Gpu& gpu, bool persistent) {
  static auto* const engines =
      new std::map<std::pair<int, bool>, std::vector<std::unique_ptr<Engine>>>();
  return (*engines)[{gpu.ordinal, persistent}];
}

std::unique_ptr<Engine> acquire_engine(Stream& stream, bool persistent) {
  std::unique_ptr<Engine> engine;
  auto lock = runtime::lock_process();
  if (auto& idle = idle_engines(stream.gpu(), persistent); !idle.empty()) {
    engine = std::move(idle.back());
    idle.pop_back();
  }
  lock.unlock();
  if (!engine) {
    engine = std::make_unique<Engine>(1, false);
    if (persistent) {
      engine->device = std::make_unique<Persistent>(*engine, stream);
    } else {
      engine->device = std::make_unique<Waves>(*engine, stream);
    }
    engine->graph.set_device(engine->device.get());
  }
  return engine;
}

void release_engine(std::unique_ptr<Engine> engine, const Gpu& gpu, bool persistent) {
  engine->pool.end();
  engine->recording.reset();
  const auto lock = runtime::lock_process();
  auto& idle = idle_engines(gpu, persistent);
  if (idle.size() < kMostIdleStations) idle.push_back(std::move(engine));
}

}  // namespace

Runner::Runner(Gpu& gpu, Executable executable, std::string cubin, std::vector<int> steering_arrays,
               const std::vector<Constant>& constants)
    : gpu_(gpu),
      signature_(executable.signature),
      executable_(std::make_shared<Executable>(std::move(executable))),
      cubin_(std::move(cubin)),
      steering_arrays_(std::move(steering_arrays)) {
  for (const Constant& constant : constants) constants_to_copy_.push_back(constant.parameter);
  // The runtime cannot read a scalar from the device, so it hands it over as an array.
  for (ResultType& result : executable_->signature.results) result.rank = result.rank.value_or(0);
}

const Module& Runner::module() {
  const std::lock_guard lock(mutex_);
  return module_ ? *module_ : module_.emplace(gpu_, cubin_);
}

bool Runner::can_load() try {
  const Gpu::Context context(gpu_);
  module();
  return true;
} catch (const Error&) {
  return false;
}

const Resident& Runner::resident(const Arguments& arguments, Stream& stream) {
  const std::lock_guard lock(mutex_);
  for (; !constants_to_copy_.empty(); constants_to_copy_.pop_back()) {
    const int parameter = constants_to_copy_.back();
    resident_[parameter] = to_device(arguments.arrays[parameter], stream);
  }
  return resident_;
}

void Runner::check_call(const Arguments& arguments, const RunOptions& options) const {
  runtime::check_options(options);
  if (!(options.watchdog > 0))
    throw Error(ErrorKind::Value, "watchdog must be more than 0 seconds");
  for (std::size_t i = 0; i < arguments.arrays.size(); ++i) {
    const int device = arguments.arrays[i].gpu.value_or(gpu_.ordinal);
    if (device == gpu_.ordinal) continue;
    throw Error(ErrorKind::Value,
                "argument " + signature_.arrays[i].name + " is on cuda:" + std::to_string(device) +
                    ", but the program was compiled for cuda:" + std::to_string(gpu_.ordinal));
  }
  int capturing = kNotCapturing;
  api().cuStreamIsCapturing(options.stream, &capturing);
  if (capturing != kNotCapturing) {
    throw Error(ErrorKind::Value,
                "a call cannot be captured in a CUDA graph, because the host takes part in it");
  }
}

std::vector<Result> Runner::run(const Arguments& arguments, const RunOptions& options, Stats* stats,
                                runtime::Ranks* /*ranks*/) {
  const Gpu::Context context(gpu_);
  check_call(arguments, options);
  const runtime::DefaultFloatEnvironment environment;
  RunOptions used = options;
  used.replay = options.replay && options.persistent;
  Stream& stream = gpu_.stream(options.stream);
  const Module& code = module();
  const Staging staging(signature_, arguments, steering_arrays_, resident(arguments, stream),
                        stream);

  Stream::CallHeap heap(stream);
  std::unique_ptr<runtime::CallLog> log;
  if (options.trace != nullptr) log = options.trace->state().begin(executable_, options);
  std::unique_ptr<Engine> engine = acquire_engine(stream, options.persistent);
  engine->pool.set_heap(heap);
  auto& station = static_cast<Station&>(*engine->device);
  station.begin(
      {executable_.get(), &code, &stream, staging.scalars(), options.watchdog, log.get()});
  engine->walk.set_scalars(arguments);
  Stats unwanted;
  if (stats == nullptr) stats = &unwanted;
  runtime::Call call(*executable_, staging.on_device(), used, cache_, *engine, log.get());
  call.set_readable(staging.readable());
  std::vector<Result> results = call.run(*stats);
  station.end();
  const std::exception_ptr error = engine->failure.take();
  release_engine(std::move(engine), gpu_, options.persistent);
  if (log) options.trace->state().end(std::move(log), *stats, error);

  staging.write_back();
  if (error) std::rethrow_exception(error);
  staging.deliver(results);
  return results;
}

std::optional<std::int64_t> Runner::memory_needed(const Arguments& arguments) const {
  std::vector<ArrayRef> arrays(arguments.arrays.begin(), arguments.arrays.end());
  for (ArrayRef& array : arrays) array.data = array.gpu ? nullptr : array.data;
  const runtime::DefaultFloatEnvironment environment;
  runtime::WalkState state;
  state.set_scalars(arguments);
  const auto need = runtime::measure_memory(*executable_, {arrays, arguments.scalars}, state,
                                            [] { return true; });
  return need ? std::optional(need->bytes) : std::nullopt;
}

}  // namespace tilestitch::cuda
