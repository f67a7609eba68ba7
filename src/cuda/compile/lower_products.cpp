// Leaves in kernels only the products that a block computes at once. It reads either operand as it
// is stored, and writes any strided target. Its threads share a small product, batch and all,
// better as a reduction.
//
//   matmul c[b, i, j] = exp(x[b, i, k]), w[k, j]   ->   for b: map t[i, k] = exp(x[b, i, k])
//                                                              matmul c[b, i, j] = t[i, k], w[k, j]
#include "cuda/compile/lowering.h"
#include "cuda/device/protocol.h"
#include "passes/operands.h"

namespace tilestitch::cuda {
namespace {

using namespace ir;
using namespace passes;

void lower_block_matmul(Stmt stmt, Block& out, const Writer& outer) {
  constexpr i64 kSmallProduct = 1 << 14;
  Compute& compute = *stmt.as<Compute>();
  auto& operands = compute.operands;
  const Expr rows = compute.axes[compute.axes.size() - 2].extent;
  const Expr columns = compute.axes.back().extent;
  const bool small = (rows * columns * compute.inner[0].extent)->range.high <= kSmallProduct;
  const std::vector batch(compute.axes.begin(),
                          small ? compute.axes.begin() : compute.axes.end() - 2);
  Writer writer = outer.in(open_loops(stmt, batch, out, outer));
  const std::vector<Axis> axes = all_axes(stmt);
  for (Expr& operand : operands) {
    const bool as_stored = is_strided_load(operand, axes) || is_narrow_operand(operand, axes);
    if (as_stored || !is_float(operand->dtype)) continue;
    operand = writer.materialise(storage_order(operand, axes), "operand", operand);
  }
  if (small) {
    compute.kind = Compute::Kind::Reduce;
    operands = {apply(Op::Multiply, operands)};
  } else if (columns->range.high <= gpu::kFewRows && columns->range.high < rows->range.high) {
    std::swap(operands[0], operands[1]);
    std::swap(compute.axes[0], compute.axes[1]);
  }
  if (small || is_strided_load(compute.target, axes)) return writer.append(std::move(stmt));
  const std::vector<Axis> result_axes = compute.axes;
  append_with_adjacent_target(std::move(stmt), result_axes, writer);
}

}  // namespace

void lower_products(ir::Function& function, const Target& /*target*/) {
  rewrite_kernel_statements(function, [](Stmt stmt, Block& out, const Writer& writer) {
    const auto* compute = stmt.as<Compute>();
    if (compute && compute->kind == Compute::Kind::Matmul) {
      lower_block_matmul(std::move(stmt), out, writer);
    } else {
      out.push_back(std::move(stmt));
    }
  });
}

}  // namespace tilestitch::cuda
