// Takes a function through the passes, the emitters and the C++ compiler.
#include <map>

#include "api/state.h"
#include "codegen/cache.h"
#include "codegen/text.h"
#include "cuda/device/protocol.h"
#include "cuda/nvrtc.h"
#include "cuda/runner.h"
#include "dist/in_order.h"
#include "driver/contents.h"
#include "driver/dump.h"
#include "driver/explain.h"
#include "driver/ir_format.h"
#include "ir/interpreter.h"
#include "ir/verifier.h"
#include "passes/pipeline.h"
#include "program/tree.h"

namespace tilestitch {

using codegen::cat;

/// One compilation. It fills in a program's state.
class Driver {
 public:
  static Program compile(const Function& function, const CompileOptions& options) {
    ir::verify(*function);
    auto state = std::make_shared<Program::State>(
        SavedProgram{.name = options.name,
                     .grain = options.grain,
                     .fuse = options.fuse,
                     .signature = passes::signature_of(*function)});
    state->encode_ir = [function] { return driver::encode_ir(*function); };
    Driver(*state, *function, options).run(*function);
    return Program(std::move(state));
  }

  static Program load(const std::filesystem::path& path, CompileOptions options) {
    auto state = std::make_shared<Program::State>(read_program(path));
    const bool opened =
        options.interpret || !options.dump_dir.empty() || !options.stop_after.empty();
    if (!opened && !options.gpu && !state->start_saved_code()) return Program(std::move(state));

    const SavedProgram& saved = state->contents;
    options.name = saved.name;
    options.grain = saved.grain;
    options.fuse = saved.fuse;
    const ir::Function function = read_ir(path, saved);
    Driver(*state, function, options).run(function);
    return Program(std::move(state));
  }

  static SavedProgram contents_of(const Program& program) {
    SavedProgram saved = program.state_->contents;
    if (program.state_->encode_ir) saved.ir = program.state_->encode_ir();
    return saved;
  }

 private:
  using Clock = std::chrono::steady_clock;

  Driver(Program::State& state, const ir::Function& function, const CompileOptions& options)
      : state_(state), options_(options), dump_(function, options) {
    constexpr std::int64_t kLargestGrain = std::int64_t{1} << 40;
    if (options.grain < 1 || options.grain > kLargestGrain) {
      throw Error(ErrorKind::Value,
                  cat("grain is ", options.grain, ", but must be from 1 to 2**40"));
    }
    if (options.gpu && !function.signature.sites.empty()) {
      throw Error(ErrorKind::Compile,
                  cat(options.name, " communicates between ranks, so it cannot run on a GPU"));
    }
    if (options.gpu) gpu_ = &cuda::Gpu::at(*options.gpu);
  }

  static ir::Function read_ir(const std::filesystem::path& path, const SavedProgram& saved) {
    try {
      return driver::decode_ir(saved.ir, saved.signature);
    } catch (const FormatError& error) {
      throw Error(ErrorKind::Value, cat(path.string(), " cannot be rebuilt: ", error.what()));
    }
  }

  void run(const ir::Function& function) {
    state_.contents.code.reset();
    explanation_ = cat(options_.name, ", at a grain of ", options_.grain,
                       gpu_ ? cat(", for sm_", gpu_->architecture) : "", "\n");
    if (options_.interpret) {
      interpret(function, "No pass has run");
    } else {
      const ir::Function lowered = lower(function);
      if (!stopped_) emit_and_build(lowered);
      if (stopped_) interpret(lowered, "Stopped after " + options_.stop_after);
      explanation_ += driver::explain_times(times_);
    }
    dump_.write("explain.txt", explanation_);
    state_.contents.explanation = std::move(explanation_);
  }

  ir::Function lower(const ir::Function& function) {
    announce("fusing and forming tasks");
    std::vector<passes::Note> notes;
    std::map<std::string_view, int> runs;
    passes::Target target{options_.grain, options_.fuse, &notes};
    if (gpu_) target.block = {gpu::kSide, gpu::kFewRows, gpu::kArenaBytes, gpu::kSortBytes};
    ir::Function lowered = passes::lower(
        function, target,
        [&](std::string_view pass, const ir::Function& so_far, std::chrono::nanoseconds took) {
          const int run = ++runs[pass];
          const std::string stage = run == 1 ? cat(pass) : cat(pass, "-", run);
          dump_.write_ir(stage, so_far);
          return passed(stage, took);
        });
    explanation_ += driver::explain_loops(notes);
    return lowered;
  }

  void emit_and_build(const ir::Function& lowered) {
    announce("writing C++");
    auto start = Clock::now();
    auto [sources, executable, steering_arrays] =
        codegen::emit(lowered, gpu_ ? codegen::Processor::Gpu : codegen::Processor::Host);
    passed("emit", Clock::now() - start);
    explanation_ += driver::explain_kernels(lowered, executable);
    dump_.write_sources(sources);
    if (stopped_) return;
    if (!options_.stop_after.empty()) refuse_stage();

    announce(cat("compiling ", sources.kernels.size(), " kernels with ", options_.compiler));
    start = Clock::now();
    sources.control += feature_probe();
    codegen::LoadedCode code = codegen::load_or_build(sources, options_);
    passed("native", Clock::now() - start);
    executable.name = options_.name;
    executable.control = code.control;
    executable.code = std::move(code.handle);
    if (gpu_) {
      state_.gpu_runner = std::make_unique<cuda::Runner>(
          *gpu_, std::move(executable), build_for_gpu(sources), std::move(steering_arrays));
      return;
    }
    state_.contents.code = describe_code(std::move(code.library), executable);
    state_.start(std::move(executable));
  }

  std::string build_for_gpu(const codegen::Sources& sources) {
    announce(cat("compiling ", sources.kernels.size(), " kernels with NVRTC"));
    const auto start = Clock::now();
    const cuda::Nvrtc nvrtc(options_.nvrtc, gpu_->architecture);
    const std::string unit = codegen::device_unit(sources, gpu_->shared_bytes);
    dump_.write("nvrtc.cu", unit);
    std::string cubin = codegen::fetch_or_make(nvrtc.identity() + unit, options_,
                                               [&] { return nvrtc.compile(unit); });
    dump_.write("device.cubin", cubin);
    passed("nvrtc", Clock::now() - start);
    return cubin;
  }

  void interpret(const ir::Function& function, const std::string& reason) {
    explanation_ += cat("\n", reason, ", so the interpreter runs the program.\n");
    state_.interpret = [function](const Arguments& arguments, const InterruptCheck& interrupted,
                                  dist::Session* session) {
      dist::InOrder exchanges(session, function.signature);
      return ir::interpret(function, arguments, interrupted,
                           [&](const ir::Exchange& exchange, auto buffers, auto values) {
                             exchanges.run(exchange.site, exchange.grain, buffers, values);
                           });
    };
  }

  /// Says whether to go on.
  bool passed(const std::string& stage, std::chrono::nanoseconds took) {
    if (options_.interrupted && options_.interrupted()) {
      throw Error(ErrorKind::Interrupt, "interrupted while compiling");
    }
    times_.emplace_back(stage, took);
    stopped_ = stage == options_.stop_after;
    return !stopped_;
  }

  void announce(const std::string& step) const {
    if (options_.progress) options_.progress(step);
  }

  [[noreturn]] void refuse_stage() const {
    std::vector<std::string> stages;
    for (const auto& [stage, took] : times_) stages.push_back(stage);
    throw Error(ErrorKind::Value, cat("stop_after is '", options_.stop_after,
                                      "', but the stages are ", codegen::join(stages)));
  }

  Program::State& state_;
  const CompileOptions& options_;
  cuda::Gpu* gpu_ = nullptr;
  driver::Dump dump_;
  std::vector<driver::StageTime> times_;
  std::string explanation_;
  bool stopped_ = false;
};

Program compile(const Function& function, const CompileOptions& options) {
  if (!function) throw Error(ErrorKind::Value, "the function is empty; Builder::finish gives one");
  return Driver::compile(function, options);
}

SavedProgram driver::contents_of(const Program& program) { return Driver::contents_of(program); }

Program Program::load(const std::filesystem::path& path, const CompileOptions& options) {
  return Driver::load(path, options);
}

}  // namespace tilestitch
