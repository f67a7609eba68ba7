#include "cpu/select_printer.h"

#include <algorithm>

#include "codegen/lane_printer.h"
#include "ir/search.h"

namespace tilestitch::cpu {
namespace {

using namespace ir;
using codegen::cat;
using codegen::KernelPrinter;

/// The tile library tests so many elements at once, so a shorter search cannot stop early.
constexpr i64 kTestedAtOnce = 64;

/// Prints `head`, a lambda that gives `e` in vectors along `axis`, and `tail`.
void print_lanes_of(Expr e, const Axis& axis, const std::string& head, const std::string& tail,
                    KernelPrinter& out) {
  const std::string first = out.new_name("x");
  out.open(cat(head, "[&](i64 ", first, ", auto count) TILESTITCH_LAMBDA"));
  out.bind(axis.var->expr, first);
  out.line("constexpr int N = lanes_for(", codegen::widest_lane_bytes(e, axis), ");");
  codegen::LanePrinter lanes(axis, "N", out,
                             [&](const Buffer* buffer) { return out.pointer(buffer); });
  const std::string value = lanes.vector(e);
  out.line("return ", value, ";");
  out.close(tail);
}

std::string lanes_of(Expr e, const Axis& axis) {
  return cat("lanes_for(", codegen::widest_lane_bytes(e, axis), ")");
}

/// Binds `axis` to the first position where `hit` holds, and opens a block that runs if one does.
void open_first_hit(Expr hit, const Axis& axis, KernelPrinter& out) {
  const std::string length = out.scalar(axis.extent);
  const std::string at = out.new_name("x");
  print_lanes_of(hit, axis,
                 cat("const i64 ", at, " = find_first<", lanes_of(hit, axis), ">(", length, ", "),
                 ");", out);
  out.open(cat("if (", at, " < ", length, ")"));
  out.bind(axis.var->expr, at);
}

/// Gives the one axis that runs through all of `axes`, and rewrites `search` for it, if memory is
/// laid out so that this needs no division.
std::optional<Axis> flatten(Search& search, const std::vector<Axis>& axes) {
  if (axes.size() == 1) return axes[0];
  Pool& pool = *search.hit->pool;
  const Axis& last = axes.back();
  Expr points = pool.integer(1);
  bool runs_on = true;
  ExprMap<Expr> moved;
  ExprMap<Expr> without_loads;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    for (Expr load : loads_in(search.hit)) {
      const auto step = slope(offset_of(load), last.var);
      runs_on &= step && slope(offset_of(load), axis->var) == *step * points;
      without_loads[load] = pool.local("element", load->dtype)->expr;
    }
    runs_on &= !uses(substitute(search.hit, without_loads), axis->var);
    moved[axis->var->expr] = pool.integer(0);
    points = points * axis->extent;
  }
  if (!runs_on) return std::nullopt;
  const Axis flat = pool.axis(last.var->axis, points);
  moved[last.var->expr] = flat.var->expr;
  search.hit = substitute(search.hit, moved);
  search.found = substitute(search.found, moved);
  return flat;
}

bool has_vector_form(Expr e) {
  bool has = true;
  for_each_node(e,
                [&](Expr node) { has &= node->op != Op::SumFits && node->op != Op::ProductFits; });
  return has;
}

}  // namespace

bool try_print_search(const Compute& reduce, KernelPrinter& out) {
  std::optional<Search> search = as_search(reduce);
  const std::optional<Axis> axis = search ? flatten(*search, reduce.inner) : std::nullopt;
  if (!axis || axis->extent->range.high <= kTestedAtOnce) return false;
  out.open("");
  for (const Axis& outer : reduce.axes) codegen::open_axis(outer, out);
  out.line("auto result = ", out.scalar(search->missing), ";");
  open_first_hit(search->hit, *axis, out);
  const std::string found = out.scalar(search->found);
  out.line("result = ", found, ";");
  out.close();
  const std::string target = out.address(reduce.target);
  out.line("store(", target, ", result);");
  for (std::size_t i = 0; i <= reduce.axes.size(); ++i) out.close();
  return true;
}

void print_compress(const Compute& compress, KernelPrinter& out) {
  const Axis& kept = compress.inner[0];
  const Axis& source = compress.inner[1];
  const Expr value = compress.operands[0];
  const Expr mask = compress.operands[1];
  out.open("");
  const std::string length = out.scalar(source.extent);
  const std::string target = out.corner(compress.target, compress, {});
  const std::string room = out.scalar(kept.extent);
  out.line("compress<", lanes_of(mask, source), ", ", lanes_of(value, source), ">(", length, ", ",
           target, ", ", room, ",");
  print_lanes_of(mask, source, "", ",", out);
  print_lanes_of(value, source, "", ");", out);
  out.close();
}

void open_suspects(const Check& check, KernelPrinter& out) {
  for (const Axis& axis : check.axes) {
    if (axis == check.axes.back() && axis.extent->range.high > kTestedAtOnce &&
        has_vector_form(check.condition)) {
      open_first_hit(negation(check.condition), axis, out);
    } else {
      codegen::open_axis(axis, out);
    }
  }
}

}  // namespace tilestitch::cpu
