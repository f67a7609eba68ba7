#include "passes/parts.h"

#include "passes/cost.h"
#include "passes/footprint.h"

namespace tilestitch::passes {

using namespace ir;

Expr work_of_step(const Stmt& stmt, const Axis& axis) {
  const Expr one = axis.extent->pool->integer(1);
  return greatest(
      work_of(stmt, [&](const Axis& other) { return other == axis ? one : other.extent; }), 1);
}

Parts Parts::of(const Stmt& stmt, const Axis& axis, Expr work, i64 most, Writer& writer) {
  Pool& pool = *work->pool;
  const Expr step = work_of_step(stmt, axis);
  const Expr shortest = greatest(ceil_quotient(axis.extent, pool.integer(most)), 1);
  const Expr length = writer.let("part", greatest(quotient(work, step), shortest), pool.integer(1));
  return {axis, length,
          pool.axis(axis.var->axis, extent(least(ceil_quotient(axis.extent, length), most))),
          least(length, axis.extent) * step};
}

Stmt Parts::narrowed(Stmt stmt, Expr part) const {
  const Expr begin = part * length;
  narrow_axis(stmt, whole, begin, extent(least(length, whole.extent - begin)));
  return stmt;
}

Expr Parts::at(Expr element, Expr part) const {
  return substitute(element, {{number.var->expr, part}});
}

void add_launch(Writer& writer, Expr tiles, Expr cost, std::string_view why, const Aliases& aliases,
                const std::function<void(Expr, Writer&)>& write) {
  Pool& pool = *tiles->pool;
  Launch launch{
      pool.local("tile", DType::Int64, pool.integer(0), tiles - 1), tiles, cost, {}, {}, why};
  Writer body = writer.in(launch.body);
  write(launch.tile->expr, body);
  launch.accesses = accesses_of(launch.body, aliases);
  writer.add(std::move(launch));
}

void rewrite_control(Function& function, const std::function<void(Stmt, Writer&)>& rewrite) {
  for_each_block(function.body, [&](Block& block, bool in_kernel) {
    if (in_kernel) return;
    Block result;
    for (Stmt& stmt : block) {
      Writer writer(function, result, stmt.place);
      rewrite(std::move(stmt), writer);
    }
    block = std::move(result);
  });
}

}  // namespace tilestitch::passes
