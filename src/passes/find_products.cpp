// Turns a sum of products into a Matmul where it is one: a product of int8 matrices, or one that
// the user has spelled by broadcasting.
#include <algorithm>

#include "passes/build.h"
#include "passes/passes.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// Below these sizes, a call of the tile library costs more than it saves.
constexpr i64 kShortestSum = 16;
constexpr i64 kFewestRows = 4;

bool suits_library(Expr factor, const std::vector<Axis>& axes) {
  const Expr load = factor->op == Op::Cast ? factor->args[0] : factor;
  return is_strided_load(load, axes) &&
         (is_float(factor->dtype) || (factor->dtype == DType::Int32 && load->dtype == DType::Int8));
}

/// The last axis that `own` uses and `other` does not, if it may be long enough.
std::optional<Axis> own_axis(const Compute& sum, Expr own, Expr other) {
  const auto found = std::find_if(sum.axes.rbegin(), sum.axes.rend(), [&](const Axis& axis) {
    return axis.extent->range.high >= kFewestRows && uses(own, axis.var) && !uses(other, axis.var);
  });
  return found == sum.axes.rend() ? std::nullopt : std::optional(*found);
}

/// A batch of single rows that share their right operand, as in `x[:, None] @ w`, is one matrix.
void stack_single_rows(Stmt& stmt) {
  auto* product = stmt.as<Compute>();
  if (!product || product->kind != Compute::Kind::Matmul) return;
  std::vector<Axis>& axes = product->axes;
  while (axes.size() > 2 && axes.end()[-2].extent.is(1) &&
         !uses(product->operands[1], axes.end()[-3].var)) {
    axes.erase(axes.end() - 2);
  }
}

}  // namespace

void find_product(Stmt& stmt) {
  auto* sum = stmt.as<Compute>();
  if (!sum || sum->kind != Compute::Kind::Reduce || sum->combine != Op::Add ||
      sum->inner.size() != 1 || sum->inner[0].extent->range.high < kShortestSum ||
      sum->operands[0]->op != Op::Multiply) {
    return;
  }
  std::vector<Expr> factors = sum->operands[0]->args;
  const auto suits = [&](Expr factor) { return suits_library(factor, all_axes(stmt)); };
  auto rows = own_axis(*sum, factors[0], factors[1]);
  auto columns = own_axis(*sum, factors[1], factors[0]);
  if (!rows || !columns || !std::ranges::all_of(factors, suits)) return;
  if (is_contiguous(sum->target, *rows)) {
    std::swap(rows, columns);
    std::swap(factors[0], factors[1]);
  }
  for (const Axis& axis : {*rows, *columns}) {
    std::erase(sum->axes, axis);
    sum->axes.push_back(axis);
  }
  sum->kind = Compute::Kind::Matmul;
  sum->operands = std::move(factors);
}

void find_products(Function& function, const Target& /*target*/) {
  for_each_block(function.body, [](Block& block, bool /*in_kernel*/) {
    std::ranges::for_each(block, find_product);
    std::ranges::for_each(block, stack_single_rows);
  });
}

}  // namespace tilestitch::passes
