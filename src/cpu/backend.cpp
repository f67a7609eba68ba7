#include "cpu/backend.h"

#include "cpu/kernel_emitter.h"
#include "cpu/lower_kernels.h"
#include "os/caches.h"
#include "runtime/launch.h"
#include "tileops/library/dispatch.h"

namespace tilestitch::cpu {
namespace {

ir::Machine host_machine() {
  const tile::Build& build = tile::chosen_build();
  const os::Caches caches = os::data_caches();
  return {.vector_bytes = build.vector_bytes,
          .vector_registers = build.vector_registers,
          .line_bytes = caches.line_bytes,
          .l1_bytes = caches.l1_bytes,
          .l2_bytes = caches.l2_bytes,
          .clears_pages = true,
          .merges_runs = true};
}

class HostBackend final : public backend::Backend {
 public:
  std::string architecture() const override { return ""; }
  bool saves_code() const override { return true; }

  ir::Machine machine() const override { return machine_; }

  passes::Lowering lowering() const override {
    return {.kernels = {{"skip-masked", skip_masked},
                        {"loop-rows", loop_rows},
                        {"lower-kernels", lower_kernels}},
            .last = {{"promote-cells", promote_cells}, {"join-reductions", join_reductions}}};
  }

  void print_tile(const ir::Launch& launch, codegen::KernelSource& source) const override {
    source.text = emit_run(launch, machine_, source);
  }

  std::unique_ptr<runtime::Launcher> executor(codegen::Emitted emitted,
                                              const std::string& /*device_source*/,
                                              backend::Workshop& /*workshop*/) const override {
    emitted.executable.library = &tile::host_library();
    return std::make_unique<runtime::Runner>(
        std::make_shared<const Executable>(std::move(emitted.executable)));
  }

 private:
  const ir::Machine machine_ = host_machine();
};

}  // namespace

std::unique_ptr<backend::Backend> make_backend() { return std::make_unique<HostBackend>(); }

}  // namespace tilestitch::cpu
