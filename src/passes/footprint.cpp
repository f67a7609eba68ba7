#include "passes/footprint.h"

#include <algorithm>

#include "ir/overflow.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

void add_axis_ranges(const std::vector<Axis>& axes, Ranges& ranges) {
  for (const Axis& axis : axes) {
    if (ranges.contains(axis.var)) continue;
    ranges[axis.var] = {axis.var->low, bounds(axis.var->high, ranges).high};
  }
}

std::vector<Interval> box_of(Expr load, const Ranges& ranges) {
  std::vector<Interval> box;
  for (Expr index : load->args) box.push_back(bounds(index, ranges));
  return box;
}

/// Whether the loop may be one like `range(sys.maxsize)`, which is left long before its end. An
/// index at that end may wrap, and then says nothing of the iterations that do run.
bool may_be_endless(const For& loop) {
  const auto is_local = [](const Var* var) { return var->kind == Var::Kind::Local; };
  const Expr stop = loop.step->range.low > 0 ? loop.var->high : loop.var->low;
  const Expr end = stop ? stop : loop.count;
  return std::ranges::none_of(end->vars, is_local) && !reach_of(end).is_small() &&
         !Effects::of(loop.body).exits.empty();
}

}  // namespace

Interval span_of(Expr start, Expr step, Expr count, const Ranges& ranges) {
  const Expr last = start + step * (count - 1);
  if (step->range.low > 0) return {bounds(start, ranges).low, bounds(last, ranges).high};
  if (step->range.high < 0) return {bounds(last, ranges).low, bounds(start, ranges).high};
  return {bounds(least(start, last), ranges).low, bounds(greatest(start, last), ranges).high};
}

void add_ranges(const Block& block, const VarSet& known, Ranges& ranges) {
  for_each_stmt(block, [&](const Stmt& stmt) {
    add_axis_ranges(all_axes(stmt), ranges);
    if (const auto* let = stmt.as<Let>(); let && !known.contains(let->var)) {
      ranges[let->var] = bounds(let->value, ranges);
    } else if (const auto* loop = stmt.as<For>()) {
      // The variable's own bounds name start and stop apart, which interval arithmetic needs.
      const Var* var = loop->var;
      ranges[var] = var->low && var->high
                        ? Interval{bounds(var->low, ranges).low, bounds(var->high, ranges).high}
                        : span_of(loop->start, loop->step, loop->count, ranges);
      if (may_be_endless(*loop)) ranges[var] = {};
    }
  });
}

std::vector<Access> accesses_of(const Block& block, const Aliases& aliases, const VarSet& known,
                                Ranges ranges) {
  add_ranges(block, known, ranges);
  const BufferSet local = Effects::of(block).declared;
  std::vector<Access> accesses;
  const auto add = [&](Expr load, bool write) {
    if (local.contains(load->buffer) || aliases.is_constant(load->buffer)) return;
    Access access{load->buffer, write, box_of(load, ranges)};
    const auto twin = std::ranges::find_if(accesses, [&](const Access& other) {
      return other.buffer == access.buffer && other.box == access.box;
    });
    if (twin == accesses.end()) {
      accesses.push_back(std::move(access));
    } else {
      twin->write |= write;
    }
  };
  for_each_stmt(block, [&](const Stmt& stmt) {
    for (Expr load : reads_of(stmt)) add(load, false);
    if (const auto* compute = stmt.as<Compute>()) add(compute->target, true);
  });
  return accesses;
}

bool are_apart(const Interval& a, const Interval& b) {
  const auto precedes = [](const Interval& x, const Interval& y) {
    return x.high && y.low && below(x.high, y.low).is(1);
  };
  return precedes(a, b) || precedes(b, a);
}

bool are_disjoint(Expr a, Expr b, const std::vector<Axis>& axes) {
  Ranges ranges;
  add_axis_ranges(axes, ranges);
  for (std::size_t i = 0; i < a->args.size(); ++i) {
    if (are_apart(bounds(a->args[i], ranges), bounds(b->args[i], ranges))) return true;
  }
  return false;
}

}  // namespace tilestitch::passes
