#include "passes/loop_search.h"

#include <algorithm>

#include "ir/clone.h"
#include "passes/parts.h"
#include "passes/scalar_nests.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

constexpr i64 kGrainsInAProbe = 2;
/// A round looks this share further than all before it, so no more than that is wasted.
constexpr i64 kShareOfARound = 4;
constexpr i64 kFewestProbes = 4;
constexpr i64 kMostProbes = 256;

/// Replaces each way out of the loop, by an Exit or by an error, with what `stop` gives.
void replace_endings(For& loop, const std::function<Block()>& stop) {
  const std::set<Label> outer = Effects::of(loop.body).exits;
  for_each_block(loop.body, [&](Block& block, bool /*in_kernel*/) {
    const auto* exit = block.empty() ? nullptr : block.back().as<Exit>();
    if (exit && outer.contains(exit->label)) {
      block = stop();
      return;
    }
    for (Stmt& stmt : block) {
      if (const auto* check = stmt.as<Check>())
        stmt.node = If{negation(check->condition), stop(), {}};
    }
  });
}

}  // namespace

bool only_searches(const Stmt& stmt) {
  For loop = *stmt.as<For>();
  if (has_array_operation(loop.body) || Effects::of(loop.body).exits.empty()) return false;
  replace_endings(loop, [] { return Block(); });
  bool ends = true;
  for_each_stmt(loop.body, [&](const Stmt& inner) { ends &= !inner.as<Loop>(); });
  const Effects effects = Effects::of(loop.body);
  return ends && effects.rebound.empty() &&
         std::ranges::includes(effects.declared, effects.written, ById());
}

Expr write_search(Function& function, const Stmt& stmt, const LoopWork& work, const Target& target,
                  const Aliases& aliases, Writer& writer) {
  Pool& pool = function.pool;
  const For& loop = *stmt.as<For>();
  const Expr zero = pool.integer(0);
  const Expr none = pool.integer(Range::kHighest);
  target.note_loop(stmt,
                   "if it is long, rounds of tasks look ahead for the iteration that ends it");
  const Expr size = writer.let(
      "part", greatest(quotient(pool.integer(kGrainsInAProbe * target.grain), work.each), 1),
      pool.integer(1));
  const Expr skipped = writer.materialise({}, "skipped", zero);
  Loop rounds{function.new_label(), {}};
  Writer round = writer.in(rounds.body);
  const auto leave_if = [&](Expr condition, Block last) {
    last.push_back({Exit{rounds.label}, stmt.place});
    round.add(If{condition, std::move(last), {}});
  };
  const Expr first = round.let("first", skipped, zero);
  const Expr left = quotient(loop.count - first, size);
  leave_if(below(left, pool.integer(kFewestProbes)), {});
  const Expr growing =
      greatest(quotient(quotient(first, size), pool.integer(kShareOfARound)), kFewestProbes);
  const Expr probes =
      choice(same(first, zero), pool.integer(1), least(least(growing, left), kMostProbes));
  const Axis probe = pool.axis(0, round.let("probes", probes, pool.integer(1)));
  const Expr hits = round.allocate_over({probe}, "hits", DType::Int64);
  add_launch(round, probe.extent, size * work.each, "looks for the iteration that ends a loop",
             aliases, [&](Expr tile, Writer& body) {
               const Expr hit = pool.load(hits->buffer, {tile});
               Stmt part = Cloner(function).copy(part_of(stmt, first + tile * size, size));
               For& own = *part.as<For>();
               replace_endings(own, [&] {
                 Block stop;
                 body.in(stop).map(
                     {}, hit,
                     iteration_number({.var = own.var, .start = loop.start, .step = loop.step}));
                 body.in(stop).add(Exit{own.label});
                 return stop;
               });
               body.map({}, hit, none);
               body.append(std::move(part));
             });
  const Expr earliest = round.allocate_over({}, "hit", DType::Int64);
  round.add(Compute{Compute::Kind::Reduce, {}, {probe}, earliest, {hits}, Op::Minimum});
  const Expr hit = round.let("hit", earliest);
  Block found;
  round.in(found).map({}, skipped, hit);
  leave_if(apply(Op::Less, {hit, none}), std::move(found));
  round.map({}, skipped, first + probe.extent * size);
  writer.add(std::move(rounds));
  return writer.let("skipped", skipped, zero);
}

}  // namespace tilestitch::passes
