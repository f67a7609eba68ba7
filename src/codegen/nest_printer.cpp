#include "codegen/nest_printer.h"

#include <algorithm>

namespace tilestitch::codegen {
namespace {

using namespace ir;

class NestPrinter {
 public:
  NestPrinter(const Nest& nest, FunctionPrinter& out, const PointerName& pointer)
      : nest_(nest),
        compute_(nest.compute),
        value_(compute_.operands[0]),
        out_(out),
        pointer_(pointer) {}

  void print() {
    out_.allow_fusing(nest_.fusible);
    if (compute_.kind == Compute::Kind::Reduce) {
      print_reduce();
      return;
    }
    open_loops(compute_.axes);
    if (compute_.kind == Compute::Kind::Scatter) {
      const Expr guard = compute_.operands[1];
      const std::string condition = out_.scalar(guard);
      if (!nest_.lanes && guard->has_load && !value_->has_load) {
        const std::string value = out_.scalar(value_);
        const std::string offset = out_.scalar(offset_of(compute_.target));
        out_.line("store_if(", join({condition, pointer_(compute_.target->buffer), offset, value}),
                  ");");
        close_to(0);
        return;
      }
      open(cat("if (", condition, ")"));
    }
    if (nest_.lanes) {
      print_vector_stores();
    } else {
      store(out_.scalar(value_));
    }
    close_to(0);
  }

 private:
  void open(const std::string& head) {
    out_.open(head);
    ++depth_;
  }

  void close_to(int depth) {
    for (; depth_ > depth; --depth_) out_.close();
  }

  /// Loads are made as far out as they can be, which is safe only if no loop inside is empty.
  void open_loops(const std::vector<Axis>& axes) {
    std::vector<Axis> all = axes;
    if (nest_.lanes) all.push_back(*nest_.lanes);
    std::vector<std::string> tests;
    for (const Axis& axis : all) {
      if (axis.extent->range.low <= 0) tests.push_back(out_.scalar(axis.extent) + " > 0");
    }
    open(tests.empty() ? "" : cat("if (", join(tests, " && "), ")"));
    for (const Axis& axis : axes) {
      hoist();
      open_axis(axis, out_);
      ++depth_;
    }
  }

  void hoist() {
    ExprSet seen;
    const auto visit = [&](const auto& self, Expr e) -> void {
      if (!e->has_load || !seen.insert(e).second) return;
      const bool ready = std::ranges::all_of(e->vars, [&](const Var* var) {
        return var->kind != Var::Kind::Axis || out_.is_known(var->expr);
      });
      const std::vector<Expr> loads = loads_in(e);
      if (ready && std::ranges::find(loads, compute_.target) == loads.end()) {
        out_.scalar(e);
        return;
      }
      for (Expr arg : e->args) self(self, arg);
    };
    visit(visit, value_);
    for (Expr index : compute_.target->args) visit(visit, index);
  }

  void store(const std::string& value) {
    const std::string offset = out_.scalar(offset_of(compute_.target));
    out_.line("store(", pointer_(compute_.target->buffer), " + ", offset, ", ", value, ");");
  }

  /// Gives the length of the vector loop.
  std::string start_lanes() {
    constexpr i64 kMostLanes = 64;
    hoist();
    const i64 longest = nest_.lanes->extent->range.high;
    out_.line("constexpr int N = lanes_for(", nest_.widest_bytes,
              longest < kMostLanes ? cat(", ", longest) : "", ");");
    return out_.scalar(nest_.lanes->extent);
  }

  /// As a scalar, the axis is the position of the first lane.
  void open_lanes(const std::string& head) {
    const std::string first = out_.new_name("x");
    out_.open(cat(head, "i64 ", first, ", auto count) TILESTITCH_LAMBDA"));
    out_.bind(nest_.lanes->var->expr, first);
  }

  void print_vector_stores() {
    const std::string streams = nest_.streams ? out_.define(out_.scalar(nest_.streams)) : "";
    const std::string length = start_lanes();
    open_lanes(is_short()
                   ? cat("for_few_lanes<N, ", length, ">([&](")
                   : cat(is_trivial() ? "for_cheap_lanes<N>(" : "for_lanes<N>(", length, ", [&]("));
    const std::string value = vector(value_);
    const auto [address, stride] = strided_address(compute_.target);
    if (nest_.streams) {
      out_.line("store_final<N>(", address, ", ", value, ", count, ", streams, ");");
    } else {
      out_.line(stride.empty() ? "store<N>(" : "store_strided<N>(", address, stride, ", ", value,
                ", count);");
    }
    out_.close(");");
  }

  /// Whether the body is so cheap that the loop around it, or its accumulator, would bound it.
  bool is_cheap() const {
    constexpr int kCheap = 8;
    return cost_of(value_) <= kCheap;
  }

  /// Whether to unroll, which adds little code at a constant length.
  bool is_trivial() const {
    constexpr int kTrivial = 4;
    return nest_.lanes->extent.constant() && cost_of(value_) <= kTrivial;
  }

  bool is_short() const {
    constexpr i64 kFewBytes = 256;
    const auto length = nest_.lanes->extent.constant();
    return length && *length <= kFewBytes / nest_.widest_bytes && is_cheap();
  }

  /// Whether it adds up so many floats along `axes` that their order matters.
  bool is_long_sum(const std::vector<Axis>& axes, i64 at_once = 1) const {
    constexpr double kFewSteps = 128;
    double terms = 1;
    for (const Axis& axis : axes) terms *= static_cast<double>(axis.extent->range.high);
    return compute_.combine == Op::Add && is_float(value_->dtype) &&
           terms > kFewSteps * static_cast<double>(at_once);
  }

  void print_reduce() {
    open("");
    for (const Axis& axis : compute_.axes) {
      open_axis(axis, out_);
      ++depth_;
    }
    const int outer = depth_;
    const std::string_view combine = info(compute_.combine).name;
    const std::string start = literal(identity_of(compute_.combine, value_->dtype));
    // The loops outside the lanes add one term after another, which needs more than float32.
    const bool widens = value_->dtype == DType::Float32 && is_long_sum(compute_.inner);
    out_.line(widens ? "f64" : "auto", " total = ", start, ";");
    open_loops(compute_.inner);
    std::string part = nest_.lanes ? fold_lanes(combine, start) : out_.scalar(value_);
    if (widens) part = cat("f64(", part, ")");
    if (nest_.lanes && compute_.inner.empty()) {
      out_.line("total = ", part, ";");
    } else {
      out_.line("total = ", combine, "(total, ", part, ");");
    }
    close_to(outer);
    store(widens ? "f32(total)" : "total");
    close_to(0);
  }

  std::string fold_lanes(std::string_view combine, const std::string& start) {
    const std::string length = start_lanes();
    constexpr i64 kPartialSums = 32;
    const char* fold =
        is_long_sum({*nest_.lanes}, kPartialSums) ? "fold_lanes_pairwise" : "fold_lanes";
    open_lanes(cat("const auto lanes = ", fold, "<N, ", is_cheap() ? "true" : "false", ">(", length,
                   ", splat<N>(", start, "), [&](auto so_far, "));
    const auto padded = [&](Expr e) {
      return cat("first_lanes(", vector(e), ", count, ", start, ")");
    };
    if (compute_.combine == Op::Add && out_.may_fuse(value_)) {
      const std::string left = padded(value_->args[0]);
      out_.line("return fma(", left, ", ", padded(value_->args[1]), ", so_far);");
    } else {
      out_.line("return ", combine, "(so_far, ", padded(value_), ");");
    }
    out_.close(cat(", [](auto a, auto b) TILESTITCH_LAMBDA { return ", combine, "(a, b); });"));
    return cat("reduce_", combine, "(lanes)");
  }

  /// The address of the first lane and, unless lanes are adjacent, a comma and their stride.
  std::pair<std::string, std::string> strided_address(Expr element) {
    const Expr offset = offset_of(element);
    const Expr stride = *slope(offset, nest_.lanes->var);
    std::string address = cat(pointer_(element->buffer), " + ", out_.scalar(offset));
    return {std::move(address), stride.is(1) ? "" : cat(", ", out_.scalar(stride))};
  }

  std::string vector_load(Expr element) {
    const Expr offset = offset_of(element);
    if (!slope(offset, nest_.lanes->var)) {
      const std::string offsets = vector(offset);
      return cat("gather<N>(", pointer_(element->buffer), ", ", offsets, ", count)");
    }
    const auto [address, stride] = strided_address(element);
    return cat(stride.empty() ? "load<N>(" : "load_strided<N>(", address, stride, ", count)");
  }

  std::string vector(Expr e) {
    if (const auto found = vectors_.find(e); found != vectors_.end()) return found->second;
    if (!uses(e, nest_.lanes->var)) return cat("splat<N>(", out_.scalar(e), ")");
    std::string text;
    if (e->op == Op::Var) {
      text = cat("iota<N>() + ", out_.scalar(e));
    } else if (e->op == Op::Load) {
      text = vector_load(e);
    } else {
      text = out_.operation(e, [&](Expr operand) { return vector(operand); });
    }
    return vectors_[e] = out_.define(text);
  }

  const Nest& nest_;
  const Compute& compute_;
  const Expr value_;
  FunctionPrinter& out_;
  const PointerName& pointer_;
  ExprMap<std::string> vectors_;
  int depth_ = 0;
};

}  // namespace

void print_nest(const Nest& nest, FunctionPrinter& out, const PointerName& pointer) {
  NestPrinter(nest, out, pointer).print();
}

void open_axis(const Axis& axis, FunctionPrinter& out) {
  const std::string length = out.scalar(axis.extent);
  const std::string i = out.new_name("x");
  out.open(cat("for (i64 ", i, " = 0; ", i, " < ", length, "; ++", i, ")"));
  out.bind(axis.var->expr, i);
}

}  // namespace tilestitch::codegen
