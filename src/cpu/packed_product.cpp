#include "cpu/packed_product.h"

#include "passes/build.h"

namespace tilestitch::cpu {

using namespace ir;

std::optional<PackedLeft> PackedLeft::of(const Compute& product) {
  const Axis& rows = product.axes.end()[-2];
  const Axis& summed = product.inner[0];
  const auto stored_as = [&](Expr e, DType dtype) {
    const Expr load = e->op == Op::Cast ? e->args[0] : e;
    return load->dtype == dtype && passes::is_strided_load(load, {rows, summed}) ? load : Expr();
  };
  const Expr left = product.operands[0];
  for (const DType dtype : {DType::Float32, DType::BFloat16}) {
    if (const Expr terms = stored_as(left, dtype)) return PackedLeft{terms};
  }
  if (left->op != Op::Multiply || !packed_operand(product).value().scales) return std::nullopt;
  Pool& pool = *left->pool;
  const Expr size = pool.integer(Panels::kGroupTerms);
  const int unused = summed.var->axis + rows.var->axis + 1;
  const Axis group = pool.axis(unused, ceil_quotient(summed.extent, size));
  const Axis within = pool.axis(unused + 1, size);
  for (const int side : {0, 1}) {
    const Expr terms = stored_as(left->args[side], DType::Int8);
    const Expr scale = substitute(left->args[1 - side],
                                  {{summed.var->expr, group.index() * size + within.index()}});
    if (terms && passes::is_strided_load(scale, {rows, group}) && !uses(scale, within.var)) {
      return PackedLeft{terms, substitute(scale, {{group.var->expr, pool.integer(0)}}),
                        slope(offset_of(scale), group.var).value()};
    }
  }
  return std::nullopt;
}

}  // namespace tilestitch::cpu
