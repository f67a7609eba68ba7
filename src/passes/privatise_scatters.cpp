// A scatter that accumulates into a target which is small beside its work runs in parallel: each
// part has a private copy, and the copies are combined afterwards. Sizes alone fix the parts.
//
//                                         launch p: copies[p] = 0
//   scatter {i < n} h[b[i]] += w[i]  =>             scatter {i in part p} copies[p, b[i]] += w[i]
//                                         h += the sum of copies over p
#include <algorithm>
#include <optional>

#include "passes/cost.h"
#include "passes/parts.h"
#include "passes/passes.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// A part's work is at least so many times its copy, which must be cleared, stored and read again.
constexpr i64 kWorkPerCopiedElement = 8;
constexpr i64 kMostCopies = 64;

bool loads_element(Expr e, Expr element) { return std::ranges::count(loads_in(e), element) > 0; }

/// How partial results of a Scatter combine, if they do.
std::optional<Op> accumulation_of(const Compute& scatter) {
  const Expr target = scatter.target;
  const Expr stored = scatter.operands[0];
  const Expr step = stored->op == Op::Cast ? stored->args[0] : stored;
  if (step->args.size() != 2 || target->dtype == DType::Bool || is_half(target->dtype) ||
      step->args[0] != cast(target, step->dtype) || loads_element(step->args[1], target) ||
      loads_element(scatter.operands[1], target)) {
    return std::nullopt;
  }
  // Narrowing each step wraps or rounds a sum as the sum itself does. It would reorder integers.
  if (step->op == Op::Add || step->op == Op::Subtract) {
    return is_float(step->dtype) == is_float(target->dtype) ? std::optional(Op::Add) : std::nullopt;
  }
  const bool keeps_order = step == stored || is_float(target->dtype);
  const bool extreme = step->op == Op::Maximum || step->op == Op::Minimum;
  return extreme && keeps_order ? std::optional(step->op) : std::nullopt;
}

/// The elements that a Scatter may write: all of each axis along which its target moves.
struct ScatterReach {
  std::vector<Axis> axes;
  Expr element;             ///< Of the target, over `axes`.
  std::vector<Expr> index;  ///< Of the Scatter's target, along each of `axes`.
  Expr size;

  explicit ScatterReach(const Compute& scatter) {
    Pool& pool = *scatter.target->pool;
    const Buffer* buffer = scatter.target->buffer;
    std::vector<Expr> at = scatter.target->args;
    size = pool.integer(1);
    for (std::size_t i = 0; i < at.size(); ++i) {
      const auto moves = [&](const Axis& axis) { return uses(at[i], axis.var); };
      if (!at[i]->has_load && std::ranges::none_of(scatter.axes, moves)) continue;
      // Position 0 is left for the parts.
      axes.push_back(pool.axis(static_cast<int>(i) + 1, buffer->shape[i]));
      index.push_back(std::exchange(at[i], axes.back().index()));
      size = size * buffer->shape[i];
    }
    element = pool.load(buffer, at);
  }
};

void write_private_parts(const Stmt& stmt, Op combine, const ScatterReach& reach, Expr part_work,
                         const Aliases& aliases, Writer writer) {
  const Compute& scatter = *stmt.as<Compute>();
  Pool& pool = *scatter.target->pool;
  const DType dtype = scatter.target->dtype;
  const std::string& name = scatter.target->buffer->name;
  const Expr identity = pool.constant(identity_of(combine, dtype));
  Parts parts = Parts::of(stmt, scatter.axes[0], part_work, kMostCopies, writer);
  parts.number = pool.axis(0, parts.number.extent);
  std::vector<Axis> axes = reach.axes;
  axes.insert(axes.begin(), parts.number);
  const Expr copies = writer.allocate_over(axes, name, dtype);
  add_launch(writer, parts.number.extent, parts.cost,
             "accumulates each part in a private copy; the next kernel combines the copies",
             aliases, [&](Expr tile, Writer& body) {
               // In scratch, which shares no cache line with another part's copy.
               const Expr own = body.materialise(reach.axes, name, identity);
               Stmt part = stmt;
               substitute_in(part, {{scatter.target, pool.load(own->buffer, reach.index)}});
               body.append(parts.narrowed(std::move(part), tile));
               body.map(reach.axes, parts.at(copies, tile), own);
             });
  const Expr total = writer.allocate_over(reach.axes, name, dtype);
  writer.add(Compute{Compute::Kind::Reduce, reach.axes, {parts.number}, total, {copies}, combine});
  // An element that nothing was added to keeps its bits, such as the sign of a zero.
  writer.map(reach.axes, reach.element,
             apply(Op::Where, {apply(Op::Equal, {total, identity}), reach.element,
                               apply(combine, {reach.element, total})}));
}

}  // namespace

void privatise_scatters(Function& function, const Target& target) {
  const Aliases aliases(function);
  Pool& pool = function.pool;
  rewrite_control(function, [&](Stmt stmt, Writer& writer) {
    const auto* scatter = stmt.as<Compute>();
    const bool scatters =
        scatter && scatter->kind == Compute::Kind::Scatter && !scatter->axes.empty();
    const std::optional<Op> combine = scatters ? accumulation_of(*scatter) : std::nullopt;
    if (!combine) return writer.append(std::move(stmt));
    const ScatterReach reach(*scatter);
    // The copies have one more axis than the target.
    if (std::ssize(reach.axes) >= kMaxRank) return writer.append(std::move(stmt));
    Expr points = pool.integer(1);
    for (const Axis& axis : scatter->axes) points = points * axis.extent;
    // Counted in points, so that a costly index does not make the copies outgrow the input.
    const Expr part_points = greatest(reach.size * kWorkPerCopiedElement, target.grain / 4 + 1);
    const Expr point_work = work_of(stmt, [&](const Axis&) { return pool.integer(1); });
    If forms{at_most(part_points * 2, points), {}, {stmt}};
    if (forms.condition.is(0)) return writer.append(std::move(stmt));
    write_private_parts(stmt, *combine, reach, part_points * point_work, aliases,
                        writer.in(forms.yes));
    writer.add(std::move(forms));
  });
}

}  // namespace tilestitch::passes
