#include "cpu/kernel_emitter.h"

#include <algorithm>
#include <utility>

#include "codegen/kernel_printer.h"
#include "codegen/nest_printer.h"
#include "codegen/rows_ahead.h"
#include "cpu/call_printer.h"
#include "cpu/lanes_printer.h"
#include "cpu/lookups_ahead.h"
#include "cpu/packed_product.h"
#include "cpu/select_printer.h"
#include "ir/lanes.h"
#include "passes/build.h"
#include "tileops/extended.h"

namespace tilestitch::cpu {
namespace {

using namespace codegen;
using namespace ir;

constexpr i64 kLargestStackBuffer = i64{32} << 10;
constexpr i64 kStackBudget = i64{256} << 10;
constexpr i64 kSortSpareBytes = 24;
static_assert(Compute::kMostRuns <= tile::kMostRuns);
static_assert(Panels::kWidth == tile::kPanelWidth && Panels::kGroupTerms == tile::kGroupTerms);

constexpr std::string_view kExtendedLibrary =
    "static_cast<const ExtendedLibrary*>(context->library)";

/// The tile library's routine for these operands, each a load or a cast of one.
std::string product_routine(Expr left, Expr right) {
  if (passes::uncast(left)->dtype == DType::BFloat16) return cat(kExtendedLibrary, "->matmul_bf16");
  const DType stored = passes::uncast(right)->dtype;
  return cat("context->library->matmul_", storage_type(right->dtype),
             stored == right->dtype     ? ""
             : stored == DType::Int8    ? "_i8"
             : stored == DType::Float16 ? "_f16"
                                        : "_bf16");
}

std::string element_type(Expr load) { return cat("Element(", static_cast<int>(load->dtype), ")"); }

class HostPrinter : public KernelPrinter {
 public:
  HostPrinter(const Launch& launch, const Machine& machine, KernelSource& source)
      : KernelPrinter(launch, source, "context->scalars"), machine_(machine) {}
  using KernelPrinter::print;

  bool streams() const { return streams_; }

 private:
  std::string stop_condition() const override { return "ask_rarely(context->cancelled, context)"; }

  void print(const Stmt& stmt) override {
    const auto* loop = stmt.as<For>();
    if (loop || stmt.as<Loop>()) {
      for (const Expr e : costly_invariants(stmt)) bind(e, define(scalar(e)));
    }
    if (loop && loop->lanes) {
      streams_ |= print_lanes(stmt, around_, *this, std::bind_front(&HostPrinter::reserve, this));
      return;
    }
    const For* outer = std::exchange(around_, loop ? loop : around_);
    KernelPrinter::print(stmt);
    around_ = outer;
  }

  void start_iteration(const For& loop) override {
    std::ranges::copy(rows_ahead(loop), std::back_inserter(rows_ahead_));
    for (const RowAhead& lookup : lookups_ahead(loop, machine_)) print_prefetch(lookup);
  }

  /// Each is fetched beside the use of this iteration's, so that memory is busy all the time.
  void print_prefetches(const Stmt& user) {
    for (const RowAhead& row : rows_ahead_) {
      if (row.user == &user) print_prefetch(row);
    }
  }

  void print_prefetch(const RowAhead& row) {
    if (scratch_.contains(row.buffer)) return;
    open(cat("if (", scalar(row.wanted), ")"));
    const std::string place = scalars({row.offset, row.length});
    line("prefetch_row(", pointer(row.buffer), ", ", place, ");");
    close();
  }

  void print_action(const Stmt& stmt) override {
    if (const auto* allocate = stmt.as<Allocate>()) {
      const Buffer* buffer = allocate->buffer;
      scratch_[buffer] = reserve(buffer->dtype, buffer->shape);
    } else if (const auto* check = stmt.as<Check>()) {
      open_suspects(*check, *this);
      print_test(*check,
                 cat("context->fail(context, parameters[0].integer + ", source_.checks.size()));
      for (std::size_t i = 0; i < check->axes.size(); ++i) close();
      source_.checks.push_back(&stmt);
    } else if (const auto* task = stmt.as<Task>()) {
      source_.schedules.push_back("call of " + task->name);
      print_task(*task, *this);
    } else if (is_call(stmt)) {
      print_call(*stmt.as<Compute>(), *this);
    } else {
      print_prefetches(stmt);
      print_compute(*stmt.as<Compute>());
    }
  }

  void print_compute(const Compute& compute) {
    if (const auto packed = packed_operand(compute)) {
      print_packed_matmul(compute, *packed);
    } else if (compute.kind == Compute::Kind::Matmul) {
      print_matmul(compute);
    } else if (compute.kind == Compute::Kind::Sort || compute.kind == Compute::Kind::ArgSort) {
      print_sort(compute);
    } else if (compute.is_fourier()) {
      print_transform(compute);
    } else if (compute.kind == Compute::Kind::Merge) {
      print_merge(compute);
    } else if (compute.kind == Compute::Kind::Compress) {
      print_compress(compute, *this);
    } else if (compute.clears) {
      const Buffer* buffer = compute.target->buffer;
      const Expr bytes = product(*compute.target->pool, buffer->shape) * size_of(buffer->dtype);
      const std::string size = scalar(bytes);
      line("clear_lazily(", pointer(buffer), ", ", size, ");");
    } else if (compute.joins_next) {
      joined_.push_back(compute);
    } else if (runs_across_inner(compute) || !try_print_search(compute, *this)) {
      joined_.push_back(compute);
      const Nest nest = plan_nest(std::exchange(joined_, {}), machine_);
      streams_ |= static_cast<bool>(nest.streams);
      if (nest.has_loops()) source_.schedules.push_back(describe(nest));
      print_nest(nest, *this, [&](const Buffer* buffer) { return pointer(buffer); });
    }
  }

  /// Small scratch goes on the stack, where the C++ compiler may keep it in registers.
  std::string reserve(DType dtype, const std::vector<Expr>& shape) {
    i64 most = 1;
    for (Expr length : shape) {
      most = std::min(most * std::clamp<i64>(length->range.high, 1, kStackBudget), kStackBudget);
    }
    const i64 bytes = most * size_of(dtype);
    std::string name = new_name("s");
    const std::string_view type = storage_type(dtype);
    if (bytes <= kLargestStackBuffer && stack_bytes_ + bytes <= kStackBudget) {
      stack_bytes_ += bytes;
      line(bytes >= 16 ? "alignas(64) " : "", type, " ", name, "[", most, "];");
      return name;
    }
    const std::string size =
        cat("checked_product(", size_of(dtype), shape.empty() ? "" : ", ", scalars(shape), ")");
    line("auto* ", name, " = static_cast<", type, "*>(context->scratch(context, ", sites_++, ", ",
         size, "));");
    line("if (!", name, ") return Status::Stop;");
    return name;
  }

  void print_matmul(const Compute& compute) {
    const Axis& m = compute.axes[0];
    const Axis& n = compute.axes[1];
    const Axis& k = compute.inner[0];
    const Expr left = compute.operands[0];
    const Expr right = compute.operands[1];
    const std::string sizes = scalars({m.extent, n.extent, k.extent});
    const std::string a = corner(passes::uncast(left), compute, {m, k});
    const std::string b = corner(passes::uncast(right), compute, {k, n});
    const std::string c = corner(compute.target, compute, {m});
    source_.schedules.emplace_back("product by the tile library");
    line(product_routine(left, right), "(");
    line("    {", sizes, ", {", a, "}, {", b, "},");
    line("     ", c, "}, context->workspace);");
  }

  void print_packed_matmul(const Compute& compute, const PackedOperand& right) {
    const Axis& m = compute.axes[0];
    const Axis& k = compute.inner[0];
    const PackedLeft left = PackedLeft::of(compute).value();
    const std::string sizes = scalars({m.extent, compute.axes[1].extent, k.extent});
    const std::string a = corner(left.terms, compute, {m, k});
    std::string a_scales;
    if (left.scale) {
      a_scales = corner(left.scale, compute, {m});
      a_scales += ", " + scalar(left.group_stride);
    }
    const std::string panels = corner(right.panels, compute, {});
    const std::string scales = right.scales ? corner(right.scales, compute, {}) : "nullptr";
    const std::string first = scalar(right.first);
    const std::string c = corner(compute.target, compute, {m});
    source_.schedules.emplace_back("product on packed weights");
    line(kExtendedLibrary, "->matmul_packed(");
    line("    {", sizes, ", ", element_type(left.terms), ", {", a, "}, {", a_scales, "},");
    line("     ", element_type(right.panels), ", ", panels, ", ", scales, ", ", first, ", ", c,
         "}, context->workspace);");
  }

  void print_sort(const Compute& compute) {
    const Expr count = compute.inner[0].extent;
    open("");
    const std::string spare = reserve(DType::UInt8, {count * kSortSpareBytes});
    const std::string keys = corner(compute.operands[0], compute, {});
    const std::string length = scalar(count);
    const std::string out = corner(compute.target, compute, {});
    source_.schedules.emplace_back("sort by the tile library");
    line("if (!context->library->", compute.kind == Compute::Kind::Sort ? "sort({" : "argsort({",
         keys, ", ", element_type(compute.operands[0]), ", ", length, ", ", out, ", ", spare, ", ",
         compute.kept, ", context->cancelled, context})) return Status::Stop;");
    close();
  }

  void print_transform(const Compute& compute) {
    const std::vector<Axis>& inner = compute.inner;
    const bool to_real = inner.size() == 2;
    const auto laid_out = [&](Expr element, const Axis& along) {
      const std::string rows = corner(element, compute, compute.axes);
      return cat(rows, compute.axes.empty() ? ", 0, " : ", ",
                 scalar(*slope(offset_of(element), along.var)));
    };
    const std::string rows = compute.axes.empty() ? "1" : scalar(compute.axes[0].extent);
    const std::string sizes =
        scalars({inner[to_real ? 1 : 0].extent, inner[1].extent, compute.operands[2]});
    const std::string re = laid_out(compute.operands[0], inner[0]);
    const std::string im =
        compute.operands[1]->op == Op::Load ? laid_out(compute.operands[1], inner[0]) : "";
    const std::string out = laid_out(compute.target, inner[1]);
    const std::string part =
        to_real ? "0" : scalar(*slope(offset_of(compute.target), inner[2].var));
    const char* form = compute.kind == Compute::Kind::Fourier ? "Forward" : "Inverse";
    source_.schedules.emplace_back("Fourier transform by the tile library");
    line("if (!", kExtendedLibrary, "->transform(");
    line("    {Transform::Form::", to_real ? "ToReal" : form, ", ", element_type(compute.target),
         ", ", rows, ", ", sizes, ",");
    line("     {", re, "}, {", im, "}, ", out, ", ", part, ",");
    line("     context->workspace, context->scratch, context, ", sites_++,
         "})) return Status::Stop;");
  }

  void print_merge(const Compute& compute) {
    const Axis& window = compute.axes[0];
    const std::vector<Expr>& operands = compute.operands;
    const Expr first = substitute(operands[2], {{window.var->expr, window.var->low}});
    open("");
    const std::string spare = reserve(DType::UInt8, {window.extent * kSortSpareBytes});
    const std::string keys = corner(operands[0], compute, {});
    const std::string labels = operands.size() > 3 ? corner(operands[3], compute, {}) : "nullptr";
    const std::string sizes = scalars({compute.inner[0].extent, operands[1], first, window.extent});
    const std::string out = corner(compute.target, compute, {});
    source_.schedules.emplace_back("merge by the tile library");
    line(kExtendedLibrary, "->merge({", keys, ", ", labels, ", ", element_type(operands[0]), ", ",
         sizes, ", ", out, ", ", spare, "});");
    close();
  }

  const Machine& machine_;
  std::vector<Compute> joined_;  ///< Reduces that wait for the last of their tuple.
  std::vector<RowAhead> rows_ahead_;
  const For* around_ = nullptr;
  i64 stack_bytes_ = 0;
  int sites_ = 0;
  bool streams_ = false;
};

}  // namespace

std::string emit_run(const Launch& launch, const Machine& machine, KernelSource& source) {
  HostPrinter printer(launch, machine, source);
  printer.print(launch.body);
  // Only a slot can hold the memory of another buffer.
  const bool apart = std::ranges::none_of(source.buffers, [](const Buffer* buffer) {
    return buffer->storage == Buffer::Storage::Slot;
  });
  std::string declared;
  std::string passed;
  for (std::size_t i = 0; i < source.buffers.size(); ++i) {
    const std::string_view type = storage_type(source.buffers[i]->dtype);
    declared += cat(", ", type, apart ? "* __restrict b" : "* b", i);
    passed += cat(", static_cast<", type, "*>(buffers[", i, "])");
  }
  return cat("static Status body(i64 tile, const Word* parameters, Context* context", declared,
             ") {\n  i64 budget = kPollBudget;\n", printer.body(), "  return Status::Ok;\n}\n",
             "static Status run(i64 tile, const Word* parameters, void* const* buffers, "
             "Context* context) {\n  const Status status = body(tile, parameters, context",
             passed, ");\n", printer.streams() ? "  finish_streaming();\n" : "",
             "  return status;\n}\n");
}

}  // namespace tilestitch::cpu
