#include "passes/cost.h"

#include <algorithm>

namespace tilestitch::passes {
namespace {

using namespace ir;

/// So many operations of a vector loop take about as long as moving one element.
constexpr int kOperationsPerUnit = 3;
/// The same for the multiply-adds of a matrix product, which are blocked in registers.
constexpr i64 kMultiplyAddsPerUnit = 16;
constexpr int kScalarWeight = 4;
constexpr int kSortWeight = 48;
constexpr int kFourierWeight = 8;
constexpr int kCallWeight = 16;
constexpr int kLineWeight = 48;

/// Whether neighbouring points of a Scatter are known to lie a cache line or more apart.
bool skips_lines(const Compute& scatter) {
  constexpr i64 kLineBytes = 64;
  const auto step = slope(offset_of(scatter.target), scatter.axes.back().var);
  return step && (*step)->range.low >= kLineBytes / size_of(scatter.target->dtype);
}

int weight_of(const Stmt& stmt) {
  const auto* compute = stmt.as<Compute>();
  if (!compute) return kScalarWeight;
  const int vector = std::max(1, cost_of(compute->operands[0]) / kOperationsPerUnit);
  switch (compute->kind) {
    case Compute::Kind::Sort:
    case Compute::Kind::ArgSort: return kSortWeight;
    case Compute::Kind::Fourier:
    case Compute::Kind::InverseFourier: return kFourierWeight;
    case Compute::Kind::Scatter:
      // Each of its points may write a cache line of its own.
      return !compute->axes.empty() && skips_lines(*compute) ? kLineWeight + vector : vector;
    case Compute::Kind::Call: return kCallWeight;
    case Compute::Kind::Scan: return kScalarWeight + vector - 1;
    default: return vector;
  }
}

}  // namespace

Expr work_of(const Stmt& stmt, const AxisLength& length) {
  const auto* compute = stmt.as<Compute>();
  Pool& pool = *(compute ? compute->target : stmt.as<Check>()->condition)->pool;
  std::vector<Expr> lengths;
  for (const Axis& axis : all_axes(stmt)) lengths.push_back(length(axis));
  if (compute && compute->kind == Compute::Kind::Compress) lengths.erase(lengths.begin());
  if (compute && compute->is_fourier()) lengths.resize(compute->axes.size() + 1);
  if (!compute || compute->kind != Compute::Kind::Matmul) {
    return product(pool, lengths) * weight_of(stmt);
  }
  // Each operand is loaded once, which is all that counts when there are few rows or columns.
  const auto rows = lengths.end() - 3;
  const Expr m = rows[0];
  const Expr n = rows[1];
  lengths.erase(rows, rows + 2);
  return product(pool, lengths) * (quotient(m * n, pool.integer(kMultiplyAddsPerUnit)) + m + n);
}

Expr work_of(const Stmt& stmt) {
  return work_of(stmt, [](const Axis& axis) { return axis.extent; });
}

}  // namespace tilestitch::passes
