#include "cuda/compile/backend.h"

#include "codegen/cache.h"
#include "codegen/text.h"
#include "cuda/compile/block_emitter.h"
#include "cuda/compile/lowering.h"
#include "cuda/compile/prelude.h"
#include "cuda/device/protocol.h"
#include "cuda/nvrtc.h"
#include "cuda/runner.h"
#include "ir/walk.h"

namespace tilestitch::cuda {
namespace {

using codegen::cat;

constexpr ir::i64 kLineBytes = 128;
/// Of an H100. Tiles decide how sums are rounded, so they do not follow the device at hand.
constexpr ir::i64 kProcessors = 132;

std::string device_piece(const std::vector<std::string>& kernels) {
  std::string text;
  std::string cases;
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    text += cat("namespace k", i, " {\n", kernels[i], "}\n");
    cases += cat("    case ", i, ": k", i, "::run(tile, {parameters}, buffers); break;\n");
  }
  return cat("\nnamespace tilestitch::gpu {\n", text,
             "TILESTITCH_ROUTINE void run_tile(int kernel, i64 tile, const Word* parameters, "
             "void* const* buffers) {\n  switch (kernel) {\n",
             cases, "  }\n}\n}\n");
}

/// What of a statement only the host can do, and what to write instead; or null.
const char* obstacle_in(const ir::Stmt& stmt) {
  if (const auto* made = stmt.as<ir::Allocate>(); made && ir::is_reservation(made->buffer)) {
    return "a list, dict or set that changes at run time cannot be on a GPU; write into an array";
  }
  if (stmt.as<ir::Task>() || ir::is_call(stmt)) {
    return "print, random numbers and native functions cannot be on a GPU; call them outside";
  }
  if (const auto* compute = stmt.as<ir::Compute>(); compute && compute->is_fourier()) {
    return "np.fft cannot be on a GPU; multiply by the matrix of the transform, or call it outside";
  }
  return nullptr;
}

void refuse_host_work(ir::Function& function, const passes::Target& /*target*/) {
  ir::for_each_stmt(function.body, [](const ir::Stmt& stmt) {
    if (const char* obstacle = obstacle_in(stmt))
      throw Error(ErrorKind::Compile, cat(stmt.place, ": ", obstacle));
  });
}

class GpuBackend final : public backend::Backend {
 public:
  explicit GpuBackend(const CompileOptions& options) : options_(options) {}

  std::string architecture() const override { return cat("sm_", device().architecture); }

  std::unique_ptr<runtime::Launcher> start(const SavedProgram& saved) const override {
    const std::optional<DeviceCode>& code = saved.device_code;
    if (!code || code->device != device_name()) return nullptr;
    std::optional<Executable> executable = try_load(code->host);
    if (!executable) return nullptr;
    auto runner = runner_of(std::move(*executable), saved);
    return runner->can_load() ? std::move(runner) : nullptr;
  }

  void check(const Signature& signature) const override {
    if (signature.sites.empty()) return;
    throw Error(ErrorKind::Compile,
                cat(options_.name, " communicates between ranks, so it cannot run on a GPU"));
  }

  ir::Machine machine() const override {
    return {.line_bytes = kLineBytes,
            .l1_bytes = gpu::kArenaBytes,
            .threads_per_task = gpu::kThreads,
            .product_square = ir::ProductSquare{gpu::kSide, gpu::kFewRows, kProcessors},
            .control_shares_memory = false};
  }

  passes::Lowering lowering() const override {
    return {.kernels = {{"refuse-host-work", refuse_host_work}, {"lower-kernels", lower_products}},
            .last = {{"provide-scratch", provide_scratch}}};
  }

  void print_tile(const ir::Launch& launch, codegen::KernelSource& source) const override {
    source.device_text = emit_block_run(launch, device().shared_bytes, source);
    source.text = "constexpr abi::KernelFunction run = nullptr;\n";
  }

  std::string device_source(const codegen::Sources& sources,
                            backend::Workshop& workshop) const override {
    std::string source = device_piece(sources.device);
    workshop.offer_for_editing("device.cu", source);
    return source;
  }

  std::unique_ptr<runtime::Launcher> executor(codegen::Emitted emitted, NativeCode host,
                                              const std::string& device_source, SavedProgram& saved,
                                              backend::Workshop& workshop) const override {
    std::string cubin;
    workshop.stage("nvrtc",
                   cat("compiling ", emitted.sources.kernels.size(), " kernels with NVRTC"),
                   [&] { cubin = build(device_source, workshop); });
    saved.device_code = {std::move(host), device_name(), std::move(cubin),
                         std::move(emitted.steering_arrays)};
    return runner_of(std::move(emitted.executable), saved);
  }

 private:
  Gpu& device() const { return Gpu::at(*options_.gpu); }

  /// The prelude holds all that the host and the kernel agree on.
  std::string device_name() const {
    return cat(architecture(), "-", device().shared_bytes, "-",
               std::hash<std::string_view>()(prelude()));
  }

  std::unique_ptr<Runner> runner_of(Executable executable, const SavedProgram& saved) const {
    return std::make_unique<Runner>(device(), std::move(executable), saved.device_code->cubin,
                                    saved.device_code->steering_arrays, saved.constants);
  }

  std::string build(const std::string& source, backend::Workshop& workshop) const {
    const Nvrtc nvrtc(options_.nvrtc, device().architecture);
    const std::string unit =
        cat("constexpr int kSharedBytes = ", device().shared_bytes, ";\n", prelude(), source);
    workshop.dump("nvrtc.cu", unit);
    std::string cubin = codegen::fetch_or_make(nvrtc.identity() + unit, options_,
                                               [&] { return nvrtc.compile(unit); });
    workshop.dump("device.cubin", cubin);
    return cubin;
  }

  const CompileOptions& options_;
};

}  // namespace

std::unique_ptr<backend::Backend> make_backend(const CompileOptions& options) {
  return std::make_unique<GpuBackend>(options);
}

}  // namespace tilestitch::cuda
