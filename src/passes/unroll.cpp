// Loops too short to be worth counting become copies of their body, and array operations too small
// for vectors become such loops.
#include <algorithm>

#include "ir/clone.h"
#include "passes/build.h"
#include "passes/scalar_nests.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

constexpr i64 kLongestUnrolledLoop = 8;
constexpr i64 kMostUnrolledStatements = 128;
constexpr i64 kMostSpelledPoints = 16;

bool is_worth_unrolling(const For& loop) {
  const i64 count = loop.count.constant().value_or(kLongestUnrolledLoop + 1);
  if (count > kLongestUnrolledLoop || has_loop(loop.body)) return false;
  i64 statements = 0;
  for_each_stmt(loop.body, [&](const Stmt& /*stmt*/) { ++statements; });
  return count * statements <= kMostUnrolledStatements;
}

bool has_few_points(const Stmt& stmt, const ExprSet& assumed_short) {
  constexpr i64 kAssumedLength = 4;
  const auto* compute = stmt.as<Compute>();
  i64 points = 1;
  for (const Axis& axis : all_axes(stmt)) {
    points *= assumed_short.contains(axis.extent)
                  ? kAssumedLength
                  : std::min(axis.extent->range.high, kMostSpelledPoints + 1);
    if (points > kMostSpelledPoints) return false;
  }
  return !compute || compute->kind == Compute::Kind::Map ||
         compute->kind == Compute::Kind::Reduce || compute->kind == Compute::Kind::Matmul;
}

Writer loop_over(const std::vector<Axis>& axes, Stmt& stmt, const Writer& outer, Block& block) {
  Block* body = &block;
  for (const Axis& axis : axes) {
    For& loop = outer.in(*body).loop(axis.var->low, axis.extent);
    substitute_in(stmt, {{axis.var->expr, loop.var->expr}});
    body = &loop.body;
  }
  return outer.in(*body);
}

/// Reads each element into a variable, as the user's own scalar code does.
Expr read_first(Expr e, Writer& writer) {
  return transform(e,
                   [&](Expr node) { return node->op == Op::Load ? writer.let("", node) : node; });
}

void spell_out(Function& function, Stmt stmt, Block& out) {
  const Writer outer(function, out, stmt.place);
  if (auto* check = stmt.as<Check>()) {
    Writer point = loop_over(std::exchange(check->axes, {}), stmt, outer, out);
    for_each_expr(stmt, [&](Expr& e) { e = read_first(e, point); });
    return point.append(std::move(stmt));
  }
  Compute& compute = *stmt.as<Compute>();
  Writer point = loop_over(std::exchange(compute.axes, {}), stmt, outer, out);
  if (compute.kind == Compute::Kind::Map) {
    return point.map({}, compute.target, read_first(compute.operands[0], point));
  }
  const Expr start = function.pool.constant(identity_of(compute.combine, compute.target->dtype));
  const Expr total = point.materialise({}, "total", start);
  Block sum;
  Writer step = loop_over(std::exchange(compute.inner, {}), stmt, outer, sum);
  const bool multiplies = compute.kind == Compute::Kind::Matmul;
  const Expr term = multiplies ? apply(Op::Multiply, compute.operands) : compute.operands[0];
  step.map({}, total, read_first(apply(compute.combine, {total, term}), step));
  for (Stmt& part : sum) point.append(std::move(part));
  point.map({}, compute.target, point.let("total", total));
}

}  // namespace

void unroll_short_loops(Function& function, Block& outermost) {
  for_each_block(outermost, [&](Block& block, bool /*in_kernel*/) {
    Block result;
    for (Stmt& stmt : block) {
      const auto* loop = stmt.as<For>();
      if (!loop || !is_worth_unrolling(*loop)) {
        result.push_back(std::move(stmt));
        continue;
      }
      Scope copies{loop->label, {}};
      for (i64 i = 0; i < loop->count.constant(); ++i) {
        Cloner cloner(function);
        cloner.replace(loop->var->expr, loop->start + loop->step * i);
        std::ranges::move(cloner.copy(loop->body), std::back_inserter(copies.body));
      }
      result.push_back({std::move(copies), stmt.place, stmt.caller});
    }
    block = std::move(result);
  });
}

bool spell_out_small_arrays(Function& function, Block& outermost, const ExprSet& assumed_short) {
  const auto is_array_operation = [](const Stmt& stmt) {
    return !all_axes(stmt).empty() || (stmt.as<Compute>() && !scalar_store(stmt));
  };
  bool possible = true;
  for_each_stmt(outermost, [&](const Stmt& stmt) {
    possible &= !is_array_operation(stmt) || has_few_points(stmt, assumed_short);
  });
  if (!possible) return false;
  for_each_block(outermost, [&](Block& block, bool /*in_kernel*/) {
    Block result;
    for (Stmt& stmt : block) {
      if (is_array_operation(stmt)) {
        spell_out(function, std::move(stmt), result);
      } else {
        result.push_back(std::move(stmt));
      }
    }
    block = std::move(result);
  });
  return true;
}

}  // namespace tilestitch::passes
