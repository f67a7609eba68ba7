#include "tilestitch/program.h"

#include <fstream>
#include <optional>

#include "codegen/cache.h"
#include "codegen/prelude.h"
#include "ir/interpreter.h"
#include "ir/printer.h"
#include "ir/verifier.h"
#include "passes/pipeline.h"
#include "program/arguments.h"
#include "runtime/launch.h"
#include "tileops/library.h"

namespace tilestitch {
namespace {

/// Writes each stage to `CompileOptions::dump_dir`, if that is set.
class Dump {
 public:
  explicit Dump(std::filesystem::path folder) : folder_(std::move(folder)) {
    if (!folder_.empty()) std::filesystem::create_directories(folder_);
  }

  passes::Observer observer() {
    if (folder_.empty()) return nullptr;
    return
        [this](std::string_view pass, const ir::Function& function, std::chrono::nanoseconds took) {
          write(std::string(pass) + ".ir", "# took " + std::to_string(took.count() / 1000) +
                                               " us\n" + ir::to_string(function));
        };
  }

  void write_sources(const codegen::Sources& sources) {
    if (folder_.empty()) return;
    std::string text(codegen::prelude());
    for (const std::string& kernel : sources.kernels) text += kernel;
    write("program.cpp", text + sources.control);
  }

 private:
  void write(const std::string& name, const std::string& text) {
    const std::string number = std::to_string(100 + stage_++).substr(1);
    std::ofstream(folder_ / (number + "-" + name)) << text;
  }

  std::filesystem::path folder_;
  int stage_ = 0;
};

runtime::Runner compile_natively(const ir::Function& function, const CompileOptions& options) {
  Dump dump(options.dump_dir);
  auto [sources, executable] =
      codegen::emit(passes::lower(function, options.grain, dump.observer()));
  dump.write_sources(sources);
  codegen::LoadedCode code = codegen::load_or_build(sources, options);
  executable.control = code.control;
  executable.code = std::move(code.handle);
  executable.library = &tile::host_library();
  return runtime::Runner(std::make_shared<const Executable>(std::move(executable)));
}

}  // namespace

struct Program::State {
  Signature signature;
  Function function;  ///< Kept only to be interpreted.
  std::optional<runtime::Runner> runner;
};

const Signature& Program::signature() const { return state_->signature; }

std::vector<Result> Program::run(const Arguments& arguments, const RunOptions& options,
                                 Stats* stats) const {
  check_arguments(state_->signature, arguments);
  if (state_->runner) return state_->runner->run(arguments, options, stats);
  if (stats) *stats = {};
  return ir::interpret(*state_->function, arguments, options.interrupted);
}

std::optional<std::int64_t> Program::memory_needed(const Arguments& arguments) const {
  check_arguments(state_->signature, arguments);
  return state_->runner ? state_->runner->memory_needed(arguments) : std::nullopt;
}

Program compile(const Function& function, const CompileOptions& options) {
  constexpr std::int64_t kLargestGrain = std::int64_t{1} << 40;
  if (options.grain < 1 || options.grain > kLargestGrain) {
    throw Error(ErrorKind::Value,
                "grain is " + std::to_string(options.grain) + ", but must be from 1 to 2**40");
  }
  ir::verify(*function);
  auto state = std::make_shared<Program::State>();
  state->signature = passes::signature_of(*function);
  if (options.interpret) {
    state->function = function;
  } else {
    state->runner = compile_natively(*function, options);
  }
  return Program(std::move(state));
}

}  // namespace tilestitch
