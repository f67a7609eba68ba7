// Takes a function through the passes, the emitters and the C++ compiler.
#include <map>

#include "api/state.h"
#include "codegen/cache.h"
#include "codegen/text.h"
#include "cpu/backend.h"
#include "cuda/compile/backend.h"
#include "driver/contents.h"
#include "driver/dump.h"
#include "driver/explain.h"
#include "driver/interpreting.h"
#include "driver/ir_format.h"
#include "driver/retired_stages.h"
#include "ir/verifier.h"
#include "passes/pipeline.h"
#include "program/real_form.h"
#include "program/tree.h"
#include "tileops/library/dispatch.h"

namespace tilestitch {

using codegen::cat;

/// One compilation. It fills in a program's state.
class Driver final : backend::Workshop {
 public:
  static Program compile(const Function& function, const CompileOptions& options) {
    Function real = function;
    if (has_complex(function->signature)) {
      real = std::make_shared<ir::Function>(*function);
      real->signature = real_form(function->signature);
    }
    ir::verify(*real);
    auto state = std::make_shared<Program::State>(
        SavedProgram{.name = options.name,
                     .grain = options.grain,
                     .fuse = options.fuse,
                     .signature = passes::signature_of(*function)});
    state->bind_closures(function->closures);
    state->encode_ir = [real] { return driver::encode_ir(*real); };
    Driver(*state, *real, options, *backend_for(options)).run(*real);
    return Program(std::move(state));
  }

  static Program load(const std::filesystem::path& path, CompileOptions options) {
    auto state = std::make_shared<Program::State>(read_program(path));
    const bool opened =
        options.interpret || !options.dump_dir.empty() || !options.stop_after.empty();
    const auto backend = backend_for(options);
    if (!opened) state->launcher = backend->start(state->contents);
    if (state->launcher) return Program(std::move(state));

    const SavedProgram& saved = state->contents;
    options.name = saved.name;
    options.grain = saved.grain;
    options.fuse = saved.fuse;
    const ir::Function function = read_ir(path, saved);
    Driver(*state, function, options, *backend).run(function);
    return Program(std::move(state));
  }

  static SavedProgram contents_of(const Program& program) {
    SavedProgram saved = program.state_->contents;
    if (program.state_->encode_ir) saved.ir = program.state_->encode_ir();
    return saved;
  }

 private:
  using Clock = std::chrono::steady_clock;

  static std::unique_ptr<backend::Backend> backend_for(const CompileOptions& options) {
    return options.gpu ? cuda::make_backend(options) : cpu::make_backend();
  }

  Driver(Program::State& state, const ir::Function& function, const CompileOptions& options,
         const backend::Backend& backend)
      : state_(state), options_(options), backend_(backend), dump_(function, options) {
    constexpr std::int64_t kLargestGrain = std::int64_t{1} << 40;
    if (options.grain < 1 || options.grain > kLargestGrain) {
      throw Error(ErrorKind::Value,
                  cat("grain is ", options.grain, ", but must be from 1 to 2**40"));
    }
    backend_.check(function.signature);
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
    state_.contents.device_code.reset();
    const std::string architecture = backend_.architecture();
    explanation_ = cat(options_.name, ", at a grain of ", options_.grain,
                       architecture.empty() ? "" : ", for ", architecture, "\n");
    if (options_.interpret) {
      interpret(function, "No pass has run");
    } else {
      const ir::Function lowered = lower(function);
      if (!stopped_) emit_and_build(lowered);
      if (stopped_) interpret(lowered, "Stopped after " + times_.back().first);
      explanation_ += driver::explain_times(times_);
    }
    dump_.write("explain.txt", explanation_);
    state_.contents.explanation = std::move(explanation_);
  }

  ir::Function lower(const ir::Function& function) {
    announce("fusing and forming tasks");
    std::vector<passes::Note> notes;
    std::map<std::string_view, int> runs;
    const passes::Target target{options_.grain, options_.fuse, &notes, backend_.machine()};
    ir::Function lowered = passes::lower(
        function, target, backend_.lowering(),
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
    codegen::Emitted emitted;
    driver::Schedules schedules;
    stage("emit", "writing C++", [&] {
      emitted =
          codegen::emit(lowered, [&](const ir::Launch& launch, codegen::KernelSource& source) {
            backend_.print_tile(launch, source);
            schedules[&launch] = source.schedules;
          });
    });
    explanation_ += driver::explain_kernels(lowered, emitted.executable, schedules);
    explanation_ += driver::explain_temporaries(lowered);
    dump_.write_sources(emitted.sources);
    const std::string device_source = backend_.device_source(emitted.sources, *this);
    if (stopped_) return;
    if (!options_.stop_after.empty()) refuse_stage();

    emitted.sources.control += feature_probe();
    codegen::LoadedCode code;
    stage("native",
          cat("compiling ", emitted.sources.kernels.size(), " kernels with ", options_.compiler),
          [&] {
            code = codegen::load_or_build(emitted.sources, options_,
                                          tile::chosen_build().compiler_flag);
          });
    Executable& executable = emitted.executable;
    executable.name = options_.name;
    executable.control = code.control;
    executable.code = std::move(code.handle);
    NativeCode host = describe_code(std::move(code.library), executable);
    state_.launcher = backend_.executor(std::move(emitted), std::move(host), device_source,
                                        state_.contents, *this);
  }

  void stage(const std::string& name, const std::string& announcement,
             const std::function<void()>& work) override {
    announce(announcement);
    const auto start = Clock::now();
    work();
    passed(name, Clock::now() - start);
  }

  void dump(const std::string& name, std::string_view text) override { dump_.write(name, text); }

  void offer_for_editing(const std::string& name, std::string& source) override {
    dump_.offer_for_editing(name, source);
  }

  void interpret(const ir::Function& function, const std::string& reason) {
    explanation_ += cat("\n", reason, ", so the interpreter runs the program.\n");
    state_.launcher = std::make_unique<driver::Interpreting>(function);
  }

  /// Says whether to go on.
  bool passed(const std::string& stage, std::chrono::nanoseconds took) {
    if (options_.interrupted && options_.interrupted()) {
      throw Error(ErrorKind::Interrupt, "interrupted while compiling");
    }
    times_.emplace_back(stage, took);
    stopped_ = stage == driver::current_stage(options_.stop_after);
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
  const backend::Backend& backend_;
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
