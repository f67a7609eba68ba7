#include "codegen/nest_printer.h"

#include <algorithm>

#include "codegen/lane_printer.h"

namespace tilestitch::codegen {
namespace {

using namespace ir;

class NestPrinter {
 public:
  NestPrinter(const Nest& nest, FunctionPrinter& out, const PointerName& pointer)
      : nest_(nest),
        compute_(nest.computes[0]),
        value_(compute_.operands[0]),
        out_(out),
        pointer_(pointer) {}

  void print() {
    out_.allow_fusing(nest_.fusible);
    if (compute_.kind == Compute::Kind::Reduce) {
      return nest_.band ? print_bands() : print_reduce();
    }
    open_loops(compute_.axes);
    if (compute_.kind == Compute::Kind::Scan) {
      nest_.band ? print_scan_bands() : print_scan();
      return close_to(0);
    }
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
      store(compute_, out_.scalar(value_));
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
    for (const Compute& compute : nest_.computes) {
      visit(visit, compute.operands[0]);
      for (Expr index : compute.target->args) visit(visit, index);
    }
  }

  void store(const Compute& compute, const std::string& value) {
    const std::string offset = out_.scalar(offset_of(compute.target));
    out_.line("store(", pointer_(compute.target->buffer), " + ", offset, ", ", value, ");");
  }

  /// Gives the length of the vector loop.
  std::string declare_lanes() {
    constexpr i64 kMostLanes = 64;
    const i64 longest = nest_.lanes->extent->range.high;
    out_.line("constexpr int N = lanes_for(", nest_.widest_bytes,
              longest < kMostLanes ? cat(", ", longest) : "", ");");
    return out_.scalar(nest_.lanes->extent);
  }

  /// As a scalar, the axis is the position of the first lane.
  LanePrinter open_lanes(const std::string& head) {
    const std::string first = out_.new_name("x");
    out_.open(cat(head, "i64 ", first, ", auto count) TILESTITCH_LAMBDA"));
    out_.bind(nest_.lanes->var->expr, first);
    return {*nest_.lanes, "N", out_, pointer_};
  }

  LanePrinter open_vector_loop(const std::string& length) {
    switch (nest_.unrolling) {
      case Nest::Unrolling::Whole: return open_lanes(cat("for_few_lanes<N, ", length, ">([&]("));
      case Nest::Unrolling::ByFour: return open_lanes(cat("for_cheap_lanes<N>(", length, ", [&]("));
      default: return open_lanes(cat("for_lanes<N>(", length, ", [&]("));
    }
  }

  void store_lanes(LanePrinter& lanes, const Compute& compute, const std::string& value) {
    const auto [address, stride] = lanes.strided_address(compute.target);
    out_.line(stride.empty() ? "store<N>(" : "store_strided<N>(", address, stride, ", ", value,
              ", count);");
  }

  void print_vector_stores() {
    const std::string streams = nest_.streams ? out_.define(out_.scalar(nest_.streams)) : "";
    hoist();
    LanePrinter lanes = open_vector_loop(declare_lanes());
    const std::string value = lanes.vector(value_);
    if (nest_.streams) {
      const std::string address = lanes.strided_address(compute_.target).first;
      out_.line("store_final<N>(", address, ", ", value, ", count, ", streams, ");");
    } else {
      store_lanes(lanes, compute_, value);
    }
    out_.close(");");
  }

  static std::string_view combine_of(const Compute& compute) { return info(compute.combine).name; }
  static std::string start_of(const Compute& compute) {
    return literal(identity_of(compute.combine, compute.target->dtype));
  }

  void print_scan() {
    const std::string_view combine = combine_of(compute_);
    hoist();
    const std::string length = declare_lanes();
    out_.line("auto carry = splat<N>(", start_of(compute_), ");");
    LanePrinter lanes = open_vector_loop(length);
    const std::string terms = lanes.vector(value_);
    const std::string running =
        out_.define(cat("scan_lanes(", terms, ", [](auto a, auto b) TILESTITCH_LAMBDA { return ",
                        combine, "(a, b); })"));
    store_lanes(lanes, compute_, cat(combine, "(carry, ", running, ")"));
    out_.line("carry = ", combine, "(carry, last_in_all_lanes(", running, "));");
    out_.close(");");
  }

  /// Spells `total` with one more vector of terms. If `padded`, lanes that are off add nothing.
  std::string accumulate(LanePrinter& lanes, const Compute& compute, const std::string& total,
                         bool padded) {
    const auto terms = [&](Expr e) {
      const std::string vector = lanes.vector(e);
      return padded ? cat("first_lanes(", vector, ", count, ", start_of(compute), ")") : vector;
    };
    const Expr value = compute.operands[0];
    if (compute.combine != Op::Add || !out_.may_fuse(value)) {
      return cat(combine_of(compute), "(", total, ", ", terms(value), ")");
    }
    const std::string left = terms(value->args[0]);
    return cat("fma(", left, ", ", terms(value->args[1]), ", ", total, ")");
  }

  /// What `spell` makes of each Reduce and its number.
  template <class Spell>
  std::vector<std::string> for_each_total(const Spell& spell) const {
    std::vector<std::string> texts;
    texts.reserve(nest_.computes.size());
    for (const Compute& compute : nest_.computes) texts.push_back(spell(compute, texts.size()));
    return texts;
  }

  void open_results() {
    open("");
    for (const Axis& axis : compute_.axes) {
      open_axis(axis, out_);
      ++depth_;
    }
  }

  void print_reduce() {
    open_results();
    const int outer = depth_;
    const auto widens = [&](const Compute& compute) {
      return nest_.widens && compute.combine == Op::Add && compute.target->dtype == DType::Float32;
    };
    const auto totals = for_each_total([&](const Compute& compute, std::size_t i) {
      out_.line(widens(compute) ? "f64" : "auto", " total", i, " = ", start_of(compute), ";");
      return cat("total", i);
    });
    open_loops(compute_.inner);
    if (nest_.lanes) fold_lanes();
    for (std::size_t i = 0; i < totals.size(); ++i) {
      const Compute& compute = nest_.computes[i];
      std::string part = nest_.lanes ? cat("reduce_", combine_of(compute), "(lanes.v", i, ")")
                                     : out_.scalar(compute.operands[0]);
      if (widens(compute)) part = cat("f64(", part, ")");
      if (!nest_.lanes || !compute.inner.empty()) {
        part = cat(combine_of(compute), "(", totals[i], ", ", part, ")");
      }
      out_.line(totals[i], " = ", part, ";");
    }
    close_to(outer);
    for (std::size_t i = 0; i < totals.size(); ++i) {
      store(nest_.computes[i], widens(nest_.computes[i]) ? cat("f32(", totals[i], ")") : totals[i]);
    }
    close_to(0);
  }

  /// Defines `lanes`, which holds a vector for each total.
  void fold_lanes() {
    hoist();
    const std::string length = declare_lanes();
    const auto starts = for_each_total([](const Compute& compute, std::size_t) {
      return cat("splat<N>(", start_of(compute), ")");
    });
    const auto fields = for_each_total(
        [&](const Compute&, std::size_t i) { return cat("decltype(", starts[i], ") v", i, ";"); });
    out_.line("struct Totals { ", join(fields, " "), " };");
    LanePrinter lanes =
        open_lanes(cat("const auto lanes = ", nest_.pairwise ? "fold_lanes_pairwise" : "fold_lanes",
                       "<N, ", nest_.interleaves ? "true" : "false", ">(", length, ", Totals{",
                       join(starts), "}, [&](Totals so_far, "));
    const auto steps = for_each_total([&](const Compute& compute, std::size_t i) {
      return accumulate(lanes, compute, cat("so_far.v", i), true);
    });
    out_.line("return Totals{", join(steps), "};");
    const auto merges = for_each_total([](const Compute& compute, std::size_t i) {
      return cat(combine_of(compute), "(a.v", i, ", b.v", i, ")");
    });
    out_.close(
        cat(", [](Totals a, Totals b) TILESTITCH_LAMBDA { return Totals{", join(merges), "}; });"));
  }

  void open_bands(const std::string& count) {
    const std::string rows = out_.scalar(nest_.band);
    open(cat("for (i64 band = 0; band < ", count, "; band += ", rows, ")"));
    out_.line("const i64 band_end = minimum(band + ", rows, ", ", count, ");");
  }

  /// A band starts from the last row that the one before it stored.
  void print_scan_bands() {
    const Axis& rows = compute_.inner[0];
    const std::string length = declare_lanes();
    open_bands(out_.scalar(rows.extent));
    LanePrinter before = open_vector_loop(length);
    out_.line("auto total = splat<N>(", start_of(compute_), ");");
    out_.open("if (band > 0)");
    out_.bind(rows.var->expr, "(band - 1)");
    const std::string last = before.vector(compute_.target);
    out_.line("total = ", last, ";");
    out_.close();
    out_.open("for (i64 row = band; row < band_end; ++row)");
    out_.bind(rows.var->expr, "row");
    LanePrinter lanes(*nest_.lanes, "N", out_, pointer_);
    const std::string terms = lanes.vector(value_);
    out_.line("total = ", combine_of(compute_), "(total, ", terms, ");");
    store_lanes(lanes, compute_, "total");
    out_.close();
    out_.close(");");
  }

  void print_bands() {
    open_results();
    const std::string length = declare_lanes();
    LanePrinter clearing = open_vector_loop(length);
    for (const Compute& compute : nest_.computes) {
      store_lanes(clearing, compute, cat("splat<N>(", start_of(compute), ")"));
    }
    out_.close(");");

    const Axis& rows = compute_.inner.back();
    const std::string count = out_.scalar(rows.extent);
    open(cat("if (", count, " > 0)"));
    open_loops({compute_.inner.begin(), compute_.inner.end() - 1});
    hoist();
    open_bands(count);
    LanePrinter results = open_vector_loop(length);
    const auto totals = for_each_total([&](const Compute& compute, std::size_t i) {
      out_.line("auto total", i, " = splat<N>(", start_of(compute), ");");
      return cat("total", i);
    });
    out_.open("for (i64 row = band; row < band_end; ++row)");
    out_.bind(rows.var->expr, "row");
    LanePrinter terms(*nest_.lanes, "N", out_, pointer_);
    for (std::size_t i = 0; i < totals.size(); ++i) {
      const std::string next = accumulate(terms, nest_.computes[i], totals[i], false);
      out_.line(totals[i], " = ", next, ";");
    }
    out_.close();
    for (std::size_t i = 0; i < totals.size(); ++i) {
      const Compute& compute = nest_.computes[i];
      const std::string so_far = results.vector(compute.target);
      store_lanes(results, compute, cat(combine_of(compute), "(", so_far, ", ", totals[i], ")"));
    }
    out_.close(");");
    close_to(0);
  }

  const Nest& nest_;
  const Compute& compute_;
  const Expr value_;
  FunctionPrinter& out_;
  const PointerName& pointer_;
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
