#include "cuda/compile/block_operations.h"

#include <algorithm>

#include "codegen/nest_printer.h"
#include "cuda/compile/block_nest.h"
#include "cuda/device/protocol.h"
#include "passes/build.h"

namespace tilestitch::cuda {
namespace {

using namespace codegen;
using namespace ir;

std::string combiner(Op combine, DType dtype) {
  const std::string_view type = register_type(dtype);
  return cat(literal(identity_of(combine, dtype)), ", [](", type, " a, ", type, " b) { return ",
             info(combine).name, "(a, b); }");
}

std::string count_points(const Compute& compute, const std::vector<Axis>& axes,
                         KernelPrinter& out) {
  return out.scalar(points_of(*compute.target->pool, axes));
}

/// Division in 64 bits takes several times the code and the registers.
std::string_view count_type(const std::vector<Axis>& axes, const std::optional<Axis>& lanes = {}) {
  double points = lanes ? static_cast<double>(lanes->extent->range.high) : 1;
  for (const Axis& axis : axes) points *= static_cast<double>(axis.extent->range.high);
  return points < 0x1p32 ? "u32" : "u64";
}

/// Opens a lambda of a point of `axes`, and then of the one position along `inner`, if it is given.
void open_point(const std::string& head, const std::vector<Axis>& axes, KernelPrinter& out,
                const Axis* inner = nullptr, std::string_view more = "") {
  const std::string point = out.new_name("q");
  const std::string x = inner ? out.new_name("x") : "";
  out.open(cat(head, "[&](i64 ", point, inner ? ", i64 " : "", x, more, ")"));
  bind_point(axes, point, out);
  if (inner) out.bind(inner->var->expr, x);
}

void print_store(Expr target, const std::string& value, KernelPrinter& out) {
  const std::string address = out.address(target);
  out.line("store(", address, ", ", value, ");");
}

/// Prints a Map or a Reduce. A thread first loads its packs, and returns a lambda for the rest.
class PackPrinter {
 public:
  PackPrinter(const Compute& compute, KernelPrinter& out)
      : nest_(
            plan_block_nest(compute, [&](const Buffer* buffer) { return out.is_scratch(buffer); })),
        compute_(nest_.compute),
        value_(compute_.operands[0]),
        out_(out),
        first_(value_->pool->local("first")->expr) {
    out_.allow_fusing(nest_.fusible);
  }

  void print_map() {
    const std::string sizes = packs_of(compute_.axes);
    open_fetch(cat("map<", nest_.depth, ">(", sizes, ", [&]("), compute_.axes);
    out_.open("return [=]");
    const std::string_view type = storage_type(compute_.target->dtype);
    out_.line("Pack<", type, ", ", nest_.pack, "> result{};");
    open_lanes();
    const std::string value = out_.scalar(value_);
    out_.line("result.put(lane, encode<", type, ">(", value, "));");
    out_.close();
    const auto [address, stride] = strided(compute_.target);
    out_.line("store_pack<", nest_.pack, ">(", address, ", result, count", stride, ");");
    out_.close(";");
    out_.close(");");
  }

  void print_reduce() {
    const std::string results = count_points(compute_, compute_.axes, out_);
    const std::string sizes = packs_of(compute_.inner);
    const std::string_view type = register_type(value_->dtype);
    out_.line("reduce<", nest_.depth, nest_.across ? ", true>(" : ", false>(", results, ", ", sizes,
              ", ", combiner(compute_.combine, value_->dtype), ",");
    open_fetch(cat("[&](i64 result, ", type, "& total, "), compute_.inner);
    out_.open("return [=, &total]");
    open_lanes();
    if (compute_.combine == Op::Add && out_.may_fuse(value_)) {
      const std::string factors = out_.scalars(value_->args);
      out_.line("total = fma(", factors, ", total);");
    } else {
      const std::string value = out_.scalar(value_);
      out_.line("total = ", info(compute_.combine).name, "(total, ", value, ");");
    }
    out_.close();
    out_.close(";");
    out_.close(",");
    open_point("", compute_.axes, out_, nullptr, cat(", ", type, " total"));
    print_store(compute_.target, "total", out_);
    out_.close(");");
  }

 private:
  std::string packs_of(const std::vector<Axis>& axes) {
    Pool& pool = *value_->pool;
    const Expr rows = points_of(pool, axes);
    const Expr length = nest_.lanes ? nest_.lanes->extent : pool.integer(1);
    const auto flag = [](bool holds) { return holds ? ", true" : ", false"; };
    const std::string sizes = out_.scalars({rows, length});
    return cat("Packs<", nest_.pack, ", ", count_type(axes, nest_.lanes),
               flag(rows->range.high <= 1), flag(modulo(length, pool.integer(nest_.pack)).is(0)),
               ">{", sizes, "}");
  }

  bool varies(Expr e) const { return nest_.lanes && uses(e, nest_.lanes->var); }

  /// The address of the first lane and, unless lanes are adjacent, a comma and their stride.
  std::pair<std::string, std::string> strided(Expr element) {
    if (!nest_.lanes) return {out_.address(element), ""};
    const Expr offset = offset_of(element);
    const Expr stride = *slope(offset, nest_.lanes->var);
    const std::string first = out_.scalar(substitute(offset, {{nest_.lanes->var->expr, first_}}));
    std::string address = cat(out_.pointer(element->buffer), " + ", first);
    return {std::move(address), stride.is(1) ? "" : cat(", ", out_.scalar(stride))};
  }

  /// Loads all but the gathers whose index differs between lanes.
  void open_fetch(const std::string& head, const std::vector<Axis>& rows) {
    out_.open(cat(head, "i64 row, i64 first, int count)"));
    if (compute_.kind == Compute::Kind::Reduce) bind_point(compute_.axes, "result", out_);
    bind_point(rows, "row", out_);
    out_.bind(first_, "first");
    for (Expr load : loads_in(value_)) {
      if (!varies(load)) {
        out_.scalar(load);
      } else if (slope(offset_of(load), nest_.lanes->var)) {
        const auto [address, stride] = strided(load);
        packs_.emplace_back(load, out_.define(cat("load_pack<", nest_.pack, ">(", address,
                                                  ", count", stride, ")")));
      }
    }
  }

  void open_lanes() {
    out_.line("TILESTITCH_UNROLL");
    out_.open(cat("for (int lane = 0; lane < ", nest_.pack, "; ++lane)"));
    out_.line("if (lane >= count) continue;");
    if (nest_.lanes) out_.bind(nest_.lanes->var->expr, "(first + lane)");
    for (const auto& [load, name] : packs_) out_.bind(load, name + "[lane]");
  }

  const BlockNest nest_;
  const Compute& compute_;
  const Expr value_;
  KernelPrinter& out_;
  const Expr first_;  ///< Stands for the position of the first lane.
  std::vector<std::pair<Expr, std::string>> packs_;
};

void print_guarded_store(const Compute& scatter, KernelPrinter& out) {
  out.open(cat("if (", out.scalar(scatter.operands[1]), ")"));
  print_store(scatter.target, out.scalar(scatter.operands[0]), out);
  out.close();
}

/// The threads find out at run time which points collide.
void print_colliding_scatter(const Compute& scatter, KernelPrinter& out) {
  const Expr guard = scatter.operands[1];
  const std::vector<Expr> read = loads_in(guard);
  open_point(cat("scatter(", count_points(scatter, scatter.axes, out), ", "), scatter.axes, out);
  if (std::ranges::find(read, scatter.target) == read.end()) {
    out.line("if (!", out.scalar(guard), ") return kNowhere;");
  }
  out.line("return ", out.scalar(offset_of(scatter.target)), ";");
  out.close(",");
  open_point("", scatter.axes, out);
  print_guarded_store(scatter, out);
  out.close(");");
}

/// Threads share the axes along which points cannot collide, unless those are too few, and each
/// walks the others in order.
void print_scatter(const Compute& scatter, KernelPrinter& out) {
  const std::vector<Axis> shared = passes::independent_axes(scatter);
  std::vector<Axis> walked = scatter.axes;
  for (const Axis& axis : shared) std::erase(walked, axis);
  const auto range = points_of(*scatter.target->pool, shared)->range;
  if (!walked.empty() && range.high < gpu::kWarp) return print_colliding_scatter(scatter, out);
  const std::string points = count_points(scatter, shared, out);
  i64 fewest = 1;  // Unless there are none.
  for (const Axis& axis : shared) fewest *= std::clamp<i64>(axis.extent->range.low, 1, gpu::kWarp);
  const bool may_be_few = !walked.empty() && fewest < gpu::kWarp;
  if (may_be_few) {
    out.open(cat("if (", points, " < kWarp)"));
    print_colliding_scatter(scatter, out);
    out.close();
  }
  out.open(cat(may_be_few ? "else " : "", "for (i64 point = thread_index(); point < ", points,
               "; point += kThreads)"));
  bind_point(shared, "point", out);
  for (const Axis& axis : walked) open_axis(axis, out);
  print_guarded_store(scatter, out);
  for (std::size_t i = 0; i <= walked.size(); ++i) out.close();
}

/// Prints the last argument but one of a scan or a sort: its operand at a point.
void print_operand(const Compute& compute, KernelPrinter& out) {
  open_point("", compute.axes, out, compute.inner.data());
  out.line("return ", out.scalar(compute.operands[0]), ";");
  out.close(",");
}

std::string rows_and_inner(const Compute& compute, KernelPrinter& out) {
  const std::string rows = count_points(compute, compute.axes, out);
  return cat(rows, ", ", out.scalar(compute.inner[0].extent));
}

void print_scan(const Compute& scan, KernelPrinter& out) {
  const DType dtype = scan.operands[0]->dtype;
  out.line("scan(", rows_and_inner(scan, out), ", ", combiner(scan.combine, dtype), ",");
  print_operand(scan, out);
  open_point("", scan.axes, out, scan.inner.data(), cat(", ", register_type(dtype), " total"));
  print_store(scan.target, "total", out);
  out.close(");");
}

void print_sort(const Compute& sort, KernelPrinter& out, const std::string& spare) {
  out.line("const bool sorted = sort(", rows_and_inner(sort, out), ", ", spare, ",");
  print_operand(sort, out);
  open_point("", sort.axes, out, sort.inner.data(), ", i64 position");
  const Expr position = sort.target->pool->local("position")->expr;
  out.bind(position, "position");
  const Expr key = substitute(sort.operands[0], {{sort.inner[0].var->expr, position}});
  print_store(sort.target, out.scalar(sort.kind == Compute::Kind::Sort ? key : position), out);
  out.close(");");
  out.line("if (!sorted) return Status::Stop;");
}

void print_matmul(const Compute& compute, KernelPrinter& out, const std::string& room) {
  constexpr i64 kShallowSum = 128;
  const Axis& m = compute.axes[0];
  const Axis& n = compute.axes[1];
  const Axis& k = compute.inner[0];
  const auto matrix = [&](Expr e, const std::vector<Axis>& axes) {
    const Expr element = e->op == Op::Cast ? e->args[0] : e;
    const bool is_generic = e == compute.target || out.is_scratch(element->buffer);
    return cat("    Matrix<", storage_type(element->dtype), is_generic ? ", true>{" : ", false>{",
               out.corner(element, compute, axes), "}");
  };
  const std::string sizes = out.scalars({m.extent, n.extent, k.extent});
  const std::string a = matrix(compute.operands[0], {m, k});
  const std::string b = matrix(compute.operands[1], {n, k});
  const std::string c = matrix(compute.target, {m, n});
  out.line(k.extent->range.high <= kShallowSum ? "matmul<true>(" : "matmul<false>(", sizes, ",");
  out.line(a, ",");
  out.line(b, ",");
  out.line(c, ", ", room, ");");
}

}  // namespace

void bind_point(const std::vector<Axis>& axes, const std::string& number, KernelPrinter& out) {
  if (axes.empty()) return;
  const std::string rest = out.new_name("x");
  out.line("i64 ", rest, " = ", number, ";");
  for (std::size_t i = axes.size() - 1; i > 0; --i) {
    out.bind(axes[i].var->expr, out.define(cat("peel<", count_type(axes), ">(", rest, ", ",
                                               out.scalar(axes[i].extent), ")")));
  }
  out.bind(axes[0].var->expr, rest);
}

void print_block_operation(const Compute& compute, KernelPrinter& out, const std::string& room,
                           const std::string& spare) {
  switch (compute.kind) {
    case Compute::Kind::Map: return PackPrinter(compute, out).print_map();
    case Compute::Kind::Reduce: return PackPrinter(compute, out).print_reduce();
    case Compute::Kind::Scatter: return print_scatter(compute, out);
    case Compute::Kind::Scan: return print_scan(compute, out);
    case Compute::Kind::Matmul: return print_matmul(compute, out, room);
    case Compute::Kind::Sort:
    case Compute::Kind::ArgSort: return print_sort(compute, out, spare);
    case Compute::Kind::Compress: throw InternalError("a block has no vectors to compress");
    case Compute::Kind::Fourier:
    case Compute::Kind::InverseFourier:
    case Compute::Kind::Call: throw InternalError("a block cannot call the host");
    case Compute::Kind::Merge: throw InternalError("a block cannot merge runs");
  }
}

}  // namespace tilestitch::cuda
