// A reduction or a product that has few results but much work is cut along its inner axis: each
// tile makes a partial result, and a second reduction combines them.
#include <algorithm>

#include "ir/lanes.h"
#include "passes/aliases.h"
#include "passes/build.h"
#include "passes/cost.h"
#include "passes/footprint.h"
#include "passes/passes.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

constexpr i64 kFewResults = 16;
constexpr i64 kSmallProduct = i64{128} * 128;
/// A tile takes at least so many steps along the axis, so that partial results are few beside it.
constexpr i64 kShortestPart = 64;

/// The inner axis to cut, if any.
std::optional<Axis> axis_to_cut(const Stmt& stmt, const Target& target) {
  const auto* compute = stmt.as<Compute>();
  const bool matmul = compute && compute->kind == Compute::Kind::Matmul;
  if (!compute || (!matmul && compute->kind != Compute::Kind::Reduce)) return std::nullopt;
  if (work_of(stmt)->range.high <= 2 * target.grain) return std::nullopt;

  Expr results = compute->target->pool->integer(1);
  for (const Axis& axis : compute->axes) results = results * axis.extent;
  const bool few = results->range.high < (matmul ? kSmallProduct : kFewResults);
  if (!few && (matmul || !runs_across_inner(*compute))) return std::nullopt;
  const i64 longest_whole = std::min(target.grain, matmul ? target.grain / 8 : 4 * kShortestPart);
  const auto axis = std::ranges::find_if(compute->inner, [&](const Axis& inner) {
    return inner.extent->range.high > (few && !matmul ? 1 : longest_whole);
  });
  return axis == compute->inner.end() ? std::nullopt : std::optional(*axis);
}

void combine_parts(const Compute& whole, const Axis& part, Expr partial, Writer& writer) {
  const Op combine = whole.kind == Compute::Kind::Matmul ? Op::Add : whole.combine;
  Compute total{Compute::Kind::Reduce, whole.axes, {part}, whole.target, {partial}, combine};
  // Parts that are added one after another would drift. Those of column sums may: so do NumPy's.
  const bool drifts = partial->dtype == DType::Float32 && combine == Op::Add &&
                      part.extent->range.high > kShortestPart && runs_across_inner(total) &&
                      whole.kind == Compute::Kind::Reduce && !runs_across_inner(whole);
  if (!drifts) return writer.add(std::move(total));
  const Expr wide = writer.allocate_over(whole.axes, whole.target->buffer->name, DType::Float64);
  total.target = wide;
  total.operands = {cast(partial, DType::Float64)};
  writer.add(std::move(total));
  writer.map(whole.axes, whole.target, cast(wide, DType::Float32));
}

void split(Function& function, Stmt stmt, const Axis& axis, const Target& target,
           const Aliases& aliases, Block& out) {
  Pool& pool = function.pool;
  Writer writer(function, out, stmt.place);
  const Compute whole = *stmt.as<Compute>();
  const Expr one = pool.integer(1);
  const Expr step_work = greatest(
      work_of(stmt, [&](const Axis& other) { return other == axis ? one : other.extent; }), 1);
  const bool dense = whole.kind == Compute::Kind::Matmul || runs_across_inner(whole);
  const i64 shortest = dense ? std::min(kShortestPart, target.grain + 1) : 1;
  const Expr size =
      writer.let("part", greatest(quotient(pool.integer(target.grain), step_work), shortest), one);
  const Axis part = pool.axis(axis.var->axis, extent(ceil_quotient(axis.extent, size)));

  std::vector<Axis> axes = whole.axes;
  axes.insert(axes.begin(), part);
  const Expr partial = writer.allocate_over(axes, whole.target->buffer->name, whole.target->dtype);

  const Var* tile = pool.local("tile", DType::Int64, pool.integer(0), part.extent - 1);
  const Expr begin = tile->expr * size;
  narrow_axis(stmt, axis, begin, extent(least(size, axis.extent - begin)));
  stmt.as<Compute>()->target = substitute(partial, {{part.var->expr, tile->expr}});
  Launch launch{tile, part.extent, size * step_work, {}, {std::move(stmt)}};
  launch.why = "has few results, so it is cut along its inner axis; the next kernel adds the parts";
  launch.accesses = accesses_of(launch.body, aliases);
  writer.add(std::move(launch));
  combine_parts(whole, part, partial, writer);
}

}  // namespace

void split_reductions(Function& function, const Target& target) {
  const Aliases aliases(function);
  for_each_block(function.body, [&](Block& block, bool in_kernel) {
    if (in_kernel) return;
    Block result;
    for (Stmt& stmt : block) {
      if (const auto axis = axis_to_cut(stmt, target)) {
        split(function, std::move(stmt), *axis, target, aliases, result);
      } else {
        result.push_back(std::move(stmt));
      }
    }
    block = std::move(result);
  });
}

}  // namespace tilestitch::passes
