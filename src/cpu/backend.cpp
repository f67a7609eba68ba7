#include "cpu/backend.h"

#include "cpu/kernel_emitter.h"
#include "cpu/lower_kernels.h"
#include "ir/panels.h"
#include "os/caches.h"
#include "runtime/launch.h"
#include "tileops/library/dispatch.h"

namespace tilestitch::cpu {
namespace {

/// Two vectors keep the FMA units busy. A matrix unit splits the left operand again in each task.
ir::i64 packed_columns_of(const tile::Build& build) {
  if (build.name == "amx") return 4 * ir::Panels::kWidth;
  return std::max<ir::i64>(ir::Panels::kWidth, build.vector_bytes / 2);
}

ir::Machine host_machine() {
  const tile::Build& build = tile::chosen_build();
  const os::Caches caches = os::data_caches();
  return {.vector_bytes = build.vector_bytes,
          .vector_registers = build.vector_registers,
          .line_bytes = caches.line_bytes,
          .l1_bytes = caches.l1_bytes,
          .l2_bytes = caches.l2_bytes,
          .packed_columns = packed_columns_of(build),
          .clears_pages = true,
          .merges_runs = true};
}

std::unique_ptr<runtime::Launcher> runner_of(Executable executable) {
  executable.library = &tile::host_library();
  return std::make_unique<runtime::Runner>(
      std::make_shared<const Executable>(std::move(executable)));
}

class HostBackend final : public backend::Backend {
 public:
  std::string architecture() const override { return ""; }
  std::unique_ptr<runtime::Launcher> start(const SavedProgram& saved) const override {
    std::optional<Executable> executable = saved.code ? try_load(*saved.code) : std::nullopt;
    return executable ? runner_of(std::move(*executable)) : nullptr;
  }

  ir::Machine machine() const override { return machine_; }

  passes::Lowering lowering() const override {
    return {.kernels = {{"stage-blocks", stage_blocks},
                        {"skip-masked", skip_masked},
                        {"loop-rows", loop_rows},
                        {"lower-kernels", lower_kernels}},
            .last = {{"promote-cells", promote_cells}, {"join-reductions", join_reductions}}};
  }

  void print_tile(const ir::Launch& launch, codegen::KernelSource& source) const override {
    source.text = emit_run(launch, machine_, source);
  }

  std::unique_ptr<runtime::Launcher> executor(codegen::Emitted emitted, NativeCode host,
                                              const std::string& /*device_source*/,
                                              SavedProgram& saved,
                                              backend::Workshop& /*workshop*/) const override {
    saved.code = std::move(host);
    return runner_of(std::move(emitted.executable));
  }

 private:
  const ir::Machine machine_ = host_machine();
};

}  // namespace

std::unique_ptr<backend::Backend> make_backend() { return std::make_unique<HostBackend>(); }

}  // namespace tilestitch::cpu
