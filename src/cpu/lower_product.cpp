// An operand that is not plain strided memory is computed into scratch, one tile at a time. If it
// would then be used only once or twice, it is multiplied in registers instead.
#include "cpu/lower_product.h"

#include <algorithm>

#include "cpu/packed_product.h"
#include "passes/digits.h"
#include "passes/maps.h"
#include "passes/operands.h"

namespace tilestitch::cpu {
namespace {

using namespace ir;
using namespace passes;

constexpr i64 kMostUnrolledPieces = 16;
/// Computing an operand again for each of so many uses is faster than storing it.
constexpr i64 kFewUses = 3;
constexpr i64 kShortestLaneDigit = 8;

/// The values of an expression at each value of an axis that chooses between its pieces.
struct Pieces {
  std::optional<Axis> axis;
  std::vector<ExprMap<Expr>> positions{{}};

  static Pieces of(Expr e, const std::vector<Axis>& axes) {
    Pieces pieces;
    for_each_node(e, [&](Expr node) {
      if (node->op != Op::Where || node->args[0]->has_load || node->args[0]->vars.size() != 1)
        return;
      const auto axis = std::ranges::find(axes, node->args[0]->vars[0], &Axis::var);
      const i64 count = axis == axes.end() ? 0 : axis->extent.constant().value_or(0);
      if (count == 0 || count > kMostUnrolledPieces) return;
      pieces = {*axis, {}};
      for (i64 i = 0; i < count; ++i)
        pieces.positions.push_back({{axis->var->expr, e->pool->integer(i)}});
    });
    return pieces;
  }

  std::vector<Axis> without(std::vector<Axis> axes) const {
    if (axis) std::erase(axes, *axis);
    return axes;
  }
};

void append_pieces(const Compute& map, Writer& writer) {
  const Pieces pieces = Pieces::of(map.operands[0], map.axes);
  for (const ExprMap<Expr>& position : pieces.positions) {
    writer.map(pieces.without(map.axes), substitute(map.target, position),
               substitute(map.operands[0], position));
  }
}

/// Stores an operand whose indices divide its axes, with no division for each element.
Expr lay_out_by_digits(Expr operand, const Compute& product, const Digits& digits, Writer& writer) {
  const Expr value = substitute(operand, {{product.inner[0].var->expr, digits.whole}});
  auto [map, element] = lay_out_factor(value, product, digits.axes, writer);
  const Axis first = map.axes[0];
  const auto is_known_in_a_row = [&](const Var* var) {
    return var == first.var || var->kind != Var::Kind::Axis;
  };
  std::vector<Expr> divisions;
  for_each_node(value, [&](Expr node) {
    if (is_division(node) && !node->has_load && uses(node, first.var) &&
        std::ranges::all_of(node->vars, is_known_in_a_row)) {
      divisions.push_back(node);
    }
  });
  if (divisions.empty()) {
    append_pieces(map, writer);
    return element;
  }
  For& rows = writer.loop(first.var->low, first.extent);
  Writer row = writer.in(rows.body);
  ExprMap<Expr> known{{first.var->expr, rows.var->expr}};
  for (const Expr division : divisions) known[division] = row.let("", substitute(division, known));
  std::erase(map.axes, first);
  map.target = substitute(map.target, known);
  map.operands[0] = substitute(map.operands[0], known);
  append_pieces(map, row);
  return element;
}

bool is_widened_bfloat16(Expr e) {
  return e->op == Op::Cast && e->dtype == DType::Float32 && e->args[0]->dtype == DType::BFloat16;
}

void call_library_on_panels(Stmt stmt, Writer writer) {
  Compute& product = *stmt.as<Compute>();
  const std::vector<Axis> axes = all_axes(stmt);
  Expr& left = product.operands[0];
  if (!PackedLeft::of(product)) {
    const bool is_half = is_widened_bfloat16(left);
    const Expr stored = is_half ? left->args[0] : left;
    left = cast(writer.materialise(storage_order(stored, axes), "operand", stored), left->dtype);
  }
  const std::vector<Axis> result_axes = product.axes;
  append_with_adjacent_target(std::move(stmt), result_axes, writer);
}

void call_library(Stmt stmt, Writer writer) {
  Compute& product = *stmt.as<Compute>();
  const std::vector<Axis> axes = all_axes(stmt);
  auto& operands = product.operands;
  if (is_narrow_operand(operands[0], axes) && product.axes[1].extent.is(1)) {
    std::swap(operands[0], operands[1]);
    std::swap(product.axes[0], product.axes[1]);
  }
  const bool in_halves = std::ranges::all_of(operands, is_widened_bfloat16);
  for (std::size_t i = 0; i < 2 && is_float(product.target->dtype); ++i) {
    Expr operand = in_halves ? operands[i]->args[0] : operands[i];
    if (is_strided_load(operand, axes) || (i == 1 && is_narrow_operand(operand, axes))) continue;
    const auto digits = Digits::of(operand, product.inner[0], stmt);
    if (digits && digits->axes.size() > 1)
      operand = lay_out_by_digits(operand, product, *digits, writer);
    if (!is_strided_load(operand, axes))
      operand = writer.materialise(storage_order(operand, axes), "operand", operand);
    operands[i] = cast(operand, operands[i]->dtype);
  }
  const std::vector<Axis> result_axes = product.axes;
  append_with_adjacent_target(std::move(stmt), result_axes, writer);
}

/// Takes bits out of narrow integers in the lanes that they have as floats, so that the pieces of
/// one element share its widening.
Expr with_wide_bit_fields(Expr e) {
  const std::function<Expr(Expr)> widened = [&](Expr field) {
    const bool takes_bits = field->op == Op::And || field->op == Op::RightShift;
    if (!takes_bits || field->args[1].constant().value_or(-1) < 0) return cast(field, DType::Int32);
    return apply(field->op, {widened(field->args[0]), cast(field->args[1], DType::Int32)});
  };
  return transform(e, [&](Expr node) {
    if (node->op != Op::Cast || node->dtype != DType::Float32) return node;
    const Expr field = node->args[0];
    const bool is_narrow = is_integer(field->dtype) && size_of(field->dtype) < 4;
    return is_narrow ? cast(widened(field), DType::Float32) : node;
  });
}

/// When operand `side` is better multiplied in registers, which is then written by `writer`.
Expr try_in_registers(const Stmt& stmt, std::size_t side, Writer writer) {
  const Compute& product = *stmt.as<Compute>();
  Pool& pool = *product.target->pool;
  const Expr is_better = at_most(product.axes[1 - side].extent, pool.integer(kFewUses));
  const auto digits = Digits::of(product.operands[side], product.inner[0], stmt);
  if (is_better.is(0) || !digits || !is_float(product.target->dtype) ||
      uncast(product.operands[side])->op == Op::Load) {
    return pool.boolean(false);
  }
  const Expr term = substitute(apply(Op::Multiply, product.operands),
                               {{product.inner[0].var->expr, digits->whole}});
  const Pieces pieces = Pieces::of(term, digits->axes);
  std::vector<Axis> summed = pieces.without(digits->axes);
  Expr terms;
  for (const ExprMap<Expr>& position : pieces.positions) {
    const Expr piece = substitute(term, position);
    terms = terms ? apply(Op::Add, {terms, piece}) : piece;
  }
  if (summed.size() < 2 || summed.back().extent->range.low < kShortestLaneDigit ||
      !has_only_strided_loads(terms, summed)) {
    return pool.boolean(false);
  }
  const Axis lanes = summed.back();
  summed.pop_back();
  const std::vector<Axis> results{product.axes[side], product.axes[1 - side], lanes};
  const Expr partial = writer.allocate_over(results, "partial sums", product.target->dtype);
  writer.add(
      Compute{Compute::Kind::Reduce, results, summed, partial, {with_wide_bit_fields(terms)}});
  writer.add(Compute{Compute::Kind::Reduce, product.axes, {lanes}, product.target, {partial}});
  return is_better;
}

}  // namespace

void lower_product(Stmt stmt, Block& out, const Writer& outer) {
  const std::vector<Axis>& axes = stmt.as<Compute>()->axes;
  Writer writer = outer.in(open_loops(stmt, std::vector(axes.begin(), axes.end() - 2), out, outer));
  if (packed_operand(*stmt.as<Compute>())) return call_library_on_panels(std::move(stmt), writer);
  for (const std::size_t side : {1, 0}) {
    If forms;
    forms.condition = try_in_registers(stmt, side, writer.in(forms.yes));
    if (forms.condition.is(0)) continue;
    if (!forms.condition.is(1)) call_library(std::move(stmt), writer.in(forms.no));
    return writer.add(std::move(forms));
  }
  call_library(std::move(stmt), writer);
}

}  // namespace tilestitch::cpu
