#include "codegen/kernel_source.h"

#include "codegen/kernel_printer.h"

namespace tilestitch::codegen {
namespace {

using namespace ir;

/// A footprint is only expressions, and always runs on the host.
class FootprintPrinter : public KernelPrinter {
 public:
  FootprintPrinter(const Launch& launch, KernelSource& source)
      : KernelPrinter(launch, source, "") {}

 private:
  std::string stop_condition() const override { throw InternalError("a loop in a footprint"); }
  void print_action(const Stmt&) override { throw InternalError("a statement in a footprint"); }
};

std::string emit_footprint(const Launch& launch, KernelSource& source) {
  FootprintPrinter printer(launch, source);
  std::string table;
  int position = 0;
  for (const Access& access : launch.accesses) {
    table += cat("{", position_in(source.buffers, access.buffer), ", ", access.box.size(),
                 access.write ? ", true}, " : ", false}, ");
    for (const auto& [low, high] : access.box) {
      const std::string begin = low ? printer.scalar(low) : "0";
      const std::string end = high ? printer.scalar(high + 1) : "kWholeAxis";
      printer.line("boxes[", position++, "] = {", begin, ", ", end, "};");
    }
  }
  return cat("static void footprint(i64 tile, const Word* parameters, Range* boxes) {\n",
             printer.body(), "}\nstatic const Access accesses[] = {", table, "{}};\n");
}

}  // namespace

KernelSource emit_kernel(const Launch& launch, const TilePrinter& print_tile) {
  KernelSource source;
  print_tile(launch, source);
  source.text += emit_footprint(launch, source);
  source.text += cat("extern const Kernel kernel{run, footprint, ", source.parameters.size() + 1,
                     ", ", source.buffers.size(), ", ", launch.accesses.size(), ", accesses};\n");
  return source;
}

}  // namespace tilestitch::codegen
