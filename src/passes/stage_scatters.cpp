// A Scatter runs point by point. Where its index or its value takes work, that is done on vectors
// first, for a strip that stays in the cache.
//
//                                          for each strip of i < n:
//   scatter {i < n} h[f(x[i])] += 1   =>     map {j in strip} index[j] = f(x[j])
//                                            scatter {j in strip} h[index[j]] += 1
#include <algorithm>

#include "passes/build.h"
#include "passes/passes.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

constexpr i64 kScatterStrip = 256;
/// Less work hides behind the scatter's own loads and stores, unless it is the wrapping of an
/// index, which delays them.
constexpr int kWorthStaging = 4;

/// The largest costly parts of a Scatter's index and value that do not read its target.
std::vector<Expr> costly_parts(const Compute& scatter) {
  std::vector<Expr> parts;
  ExprSet seen;
  const auto visit = [&](const auto& self, Expr e) -> void {
    if (!uses(e, scatter.axes[0].var) || !seen.insert(e).second) return;
    if (std::ranges::count(loads_in(e), scatter.target) > 0) {
      for (Expr arg : e->args) self(self, arg);
    } else if (cost_of(e) >= kWorthStaging || e->op == Op::Choice) {
      parts.push_back(e);
    }
  };
  visit(visit, scatter.target);
  visit(visit, scatter.operands[0]);
  return parts;
}

void write_strips(Stmt stmt, Writer writer) {
  const Axis whole = stmt.as<Compute>()->axes[0];
  Pool& pool = *whole.extent->pool;
  const Expr longest = pool.integer(kScatterStrip);
  For& strips = writer.loop(pool.integer(0), ceil_quotient(whole.extent, longest));
  Writer strip = writer.in(strips.body);
  const Expr begin = strips.var->expr * kScatterStrip;
  narrow_axis(stmt, whole, begin, extent(least(longest, whole.extent - begin)));
  const Compute& scatter = *stmt.as<Compute>();
  ExprMap<Expr> staged;
  for (Expr part : costly_parts(scatter))
    staged[part] = strip.materialise(scatter.axes, "staged", part);
  substitute_in(stmt, staged);
  strip.append(std::move(stmt));
}

}  // namespace

void stage_scatters(Function& function, const Target& target) {
  if (target.machine.vector_bytes == 0) return;
  for_each_block(function.body, [&](Block& block, bool in_kernel) {
    if (!in_kernel) return;
    Block result;
    for (Stmt& stmt : block) {
      const auto* scatter = stmt.as<Compute>();
      if (scatter && scatter->kind == Compute::Kind::Scatter && scatter->axes.size() == 1 &&
          !costly_parts(*scatter).empty()) {
        const Writer writer(function, result, stmt.place);
        write_strips(std::move(stmt), writer);
      } else {
        result.push_back(std::move(stmt));
      }
    }
    block = std::move(result);
  });
}

}  // namespace tilestitch::passes
