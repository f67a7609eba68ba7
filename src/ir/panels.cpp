#include "ir/panels.h"

#include <algorithm>

namespace tilestitch::ir {
namespace {

/// Reads the matrix that `load` is in, whose own axes are the last of the buffer.
Panels::Reader reader_beside(Expr load) {
  return [load](const std::vector<Expr>& place) {
    std::vector<Expr> index = load->args;
    std::ranges::copy(place, index.end() - std::ssize(place));
    return load->pool->load(load->buffer, std::move(index));
  };
}

/// Whether it is dense, and each panel has these lengths.
bool has_panels_of(Expr load, const std::vector<i64>& lengths) {
  const std::vector<Expr>& shape = load->buffer->shape;
  return load->buffer->layout.dense && shape.size() > lengths.size() &&
         std::equal(lengths.rbegin(), lengths.rend(), shape.rbegin(),
                    [](i64 length, Expr extent) { return extent.is(length); });
}

}  // namespace

Expr Panels::element(Expr column, Expr position) const {
  Pool& pool = *column->pool;
  const auto divided = [&](Expr e, i64 by) { return quotient(e, pool.integer(by)); };
  const auto within = [&](Expr e, i64 by) { return modulo(e, pool.integer(by)); };
  const Expr panel = divided(column, kWidth);
  const Expr lane = within(column, kWidth);
  Expr value =
      term({panel, divided(position, terms_in_word()), lane, within(position, 4 / size_of(dtype))});
  if (is_float(dtype)) return value;
  if (dtype == DType::UInt8) {
    const auto constant = [&](i64 n) { return pool.constant(Scalar::of_integer(n, DType::Int32)); };
    const Expr shift = cast(within(divided(position, 4), 2) * 4, DType::Int32);
    value = apply(Op::RightShift, {cast(value, DType::Int32), shift});
    value = apply(Op::Subtract, {apply(Op::And, {value, constant(15)}), constant(8)});
  }
  const Expr factor = scale({panel, divided(position, kGroupTerms), lane});
  return apply(Op::Multiply, {cast(value, DType::Float32), cast(factor, DType::Float32)});
}

std::optional<PackedOperand> packed_operand(const Compute& product) {
  if (product.kind != Compute::Kind::Matmul || product.target->dtype != DType::Float32) return {};
  std::vector<Expr> loads = loads_in(product.operands[1]);
  if (loads.size() == 2 && is_float(loads[0]->dtype)) std::swap(loads[0], loads[1]);
  const Axis& columns = product.axes.back();
  const Axis& summed = product.inner[0];
  if (loads.empty() || !summed.extent.constant()) return {};

  const DType dtype = loads[0]->dtype;
  const bool has_scales = dtype == DType::Int8 || dtype == DType::UInt8;
  const Panels panels{dtype, reader_beside(loads[0]), reader_beside(loads.back())};
  const i64 groups = (summed.extent->range.high + Panels::kGroupTerms - 1) / Panels::kGroupTerms;
  if (!(has_scales || is_half(dtype) || dtype == DType::Float32) ||
      !has_panels_of(loads[0], {groups * Panels::kGroupTerms / panels.terms_in_word(),
                                Panels::kWidth, 4 / size_of(dtype)}) ||
      (has_scales && (loads.back()->dtype != DType::BFloat16 ||
                      !has_panels_of(loads.back(), {groups, Panels::kWidth})))) {
    return {};
  }
  Pool& pool = *product.target->pool;
  const auto place = loads[0]->args.end() - 4;
  const Expr column = join_index(place[0], pool.integer(Panels::kWidth), place[2]);
  const Expr zero = pool.integer(0);
  const PackedOperand found{panels.term({zero, zero, zero, zero}),
                            has_scales ? panels.scale({zero, zero, zero}) : Expr(),
                            column - columns.index()};
  const auto moves = [&](Expr e) { return e && (uses(e, columns.var) || uses(e, summed.var)); };
  if (moves(found.panels) || moves(found.scales) || moves(found.first) ||
      cast(panels.element(column, summed.index()), DType::Float32) != product.operands[1]) {
    return {};
  }
  return found;
}

}  // namespace tilestitch::ir
