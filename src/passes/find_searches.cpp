// A count of which only "is it zero?" is ever asked becomes a search, which stops at the first hit.
//
//   reduce add {i < n} total[] = int64(mask[i])        reduce maximum {i < n} any[] =
//   uint8(mask[i]) let count = total[]                           =>   let count = int64(any[]) if 0
//   < count: ...                                  if 0 < count: ...
#include <algorithm>
#include <span>

#include "passes/build.h"
#include "passes/passes.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

bool counts_a_mask(const Compute& reduce) {
  const Expr term = reduce.operands[0];
  return reduce.kind == Compute::Kind::Reduce && reduce.combine == Op::Add && reduce.axes.empty() &&
         term->op == Op::Cast && term->dtype == DType::Int64 && term->args[0]->dtype == DType::Bool;
}

/// Whether a statement does the same for every positive `count`, and leaves `total` alone.
bool ignores_size(const Stmt& stmt, const Var* count, const Buffer* total) {
  bool ignores = !Effects::of(stmt).touched().contains(total);
  Pool& pool = *count->expr->pool;
  const Var* positive = pool.local("positive", DType::Int64, pool.integer(1));
  for_each_stmt(stmt, [&](const Stmt& inner) {
    if (!ignores || !vars_of(inner).contains(count)) return;
    Stmt probe = inner;
    substitute_in(probe, {{count->expr, positive->expr}});
    if (probe.as<Check>() && probe.as<Check>()->condition.is(1)) return;
    const VarSet left = vars_of(probe);
    ignores = !left.contains(positive) && !left.contains(count);
  });
  return ignores;
}

void find_searches_in(Function& function, Block& block) {
  for (std::size_t i = 1; i + 1 < block.size(); ++i) {
    auto* allocate = block[i - 1].as<Allocate>();
    auto* reduce = block[i].as<Compute>();
    auto* let = block[i + 1].as<Let>();
    if (!allocate || !reduce || !let || !counts_a_mask(*reduce) || let->value != reduce->target ||
        allocate->buffer != reduce->target->buffer) {
      continue;
    }
    const auto ignores = [&](const Stmt& stmt) {
      return ignores_size(stmt, let->var, allocate->buffer);
    };
    if (!std::ranges::all_of(std::span(block).subspan(i + 2), ignores)) continue;
    allocate->buffer = function.pool.temporary("any", DType::UInt8, {});
    reduce->target = function.pool.load(allocate->buffer, {});
    reduce->combine = Op::Maximum;
    reduce->operands = {cast(reduce->operands[0]->args[0], DType::UInt8)};
    let->value = cast(reduce->target, DType::Int64);
  }
}

}  // namespace

void find_searches(Function& function, const Target& /*target*/) {
  for_each_block(function.body,
                 [&](Block& block, bool /*in_kernel*/) { find_searches_in(function, block); });
}

}  // namespace tilestitch::passes
