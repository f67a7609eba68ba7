#include "ir/search.h"

namespace tilestitch::ir {
namespace {

/// Whether `position` goes up from each point of `axes` to the next, in row-major order.
bool counts_points(Expr position, const std::vector<Axis>& axes) {
  Expr points = position->pool->integer(1);
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (slope(position, axis->var) != points) return false;
    points = points * axis->extent;
  }
  return !position->has_load;
}

}  // namespace

std::optional<Search> as_search(const Compute& compute) {
  if (compute.kind != Compute::Kind::Reduce || compute.inner.empty()) return std::nullopt;
  if (compute.combine != Op::Maximum && compute.combine != Op::Minimum) return std::nullopt;
  const Expr term = compute.operands[0];
  Pool& pool = *term->pool;
  if (term->op == Op::Cast && term->args[0]->dtype == DType::Bool && term->dtype == DType::UInt8) {
    const bool any = compute.combine == Op::Maximum;
    const Expr truth = term->args[0];
    return Search{any ? truth : negation(truth), cast(pool.boolean(any), term->dtype),
                  cast(pool.boolean(!any), term->dtype)};
  }
  if (compute.combine == Op::Minimum && term->op == Op::Where && term->dtype == DType::Int64 &&
      term->args[2].is(kNoPosition) && counts_points(term->args[1], compute.inner)) {
    return Search{term->args[0], term->args[1], term->args[2]};
  }
  return std::nullopt;
}

bool is_search(const Stmt& stmt) {
  const auto* compute = stmt.as<Compute>();
  return compute && as_search(*compute);
}

Expr position_if(Expr hit, Expr position) {
  return apply(Op::Where, {hit, position, hit->pool->integer(kNoPosition)});
}

}  // namespace tilestitch::ir
