#include "passes/privatise.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "ir/overflow.h"
#include "passes/reduction_forms.h"
#include "passes/scalar_nests.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// A total within the first, and up to 256 copies that are sums of two within the second, fit
/// int64.
constexpr int kTotalBits = 61;
constexpr int kCopyBits = 52;

Expr is_within_bits(Expr e, int bits) {
  Pool& pool = *e->pool;
  if (reach_of(e).magnitude() < std::ldexp(1.0, bits)) return pool.boolean(true);
  const auto power = [&](int n) { return cast(pool.integer(i64{1} << n), DType::UInt64); };
  return apply(Op::Less, {apply(Op::Add, {cast(e, DType::UInt64), power(bits)}), power(bits + 1)});
}

Expr start_of_total(Op combine, DType dtype, Pool& pool) {
  if (combine == Op::And) return cast(pool.integer(-1), dtype);
  if (combine == Op::Or || combine == Op::Xor) return cast(pool.integer(0), dtype);
  return pool.constant(identity_of(combine, dtype));
}

/// The variables and scalars that a scalar's value may flow into.
class Flow {
 public:
  using Passes = std::function<std::span<const Expr>(Expr)>;

  /// `passes` gives the operands whose value an operation may hand on.
  Flow(const Block& body, Expr source, Passes passes)
      : reached_{source}, passes_(std::move(passes)) {
    for (std::size_t known = 0; known != reached_.size();) {
      known = reached_.size();
      for_each_stmt(body, [&](const Stmt& stmt) {
        const Compute* store = scalar_store(stmt);
        if (store && store->target->args.empty() && reaches(store->operands[0]))
          reached_.insert(store->target);
        if (const auto* let = stmt.as<Let>(); let && reaches(let->value))
          reached_.insert(let->var->expr);
      });
    }
  }

  bool holds(Expr name) const { return reached_.contains(name); }

  bool reaches(Expr value) const {
    ExprSet seen;
    const auto search = [&](const auto& self, Expr e) -> bool {
      return holds(e) || (seen.insert(e).second && std::ranges::any_of(passes_(e), [&](Expr arg) {
                            return self(self, arg);
                          }));
    };
    return search(search, value);
  }

 private:
  ExprSet reached_;
  Passes passes_;
};

std::span<const Expr> sides_of(Expr e) {
  const bool chooses = e->op == Op::Where || e->op == Op::Choice;
  return chooses ? std::span(e->args).subspan(1) : std::span<const Expr>();
}

/// Gives each variable and scalar that holds the selection a shadow, which holds its stamp.
class Stamper {
 public:
  Stamper(Function& function, const Block& body, Expr selection, Expr stamp, Expr number)
      : function_(function),
        flow_(body, selection, sides_of),
        number_(number),
        shadows_{{selection, stamp}} {}

  void stamp(Block& body) {
    // Another scalar from outside may hold the selection too, but only within one iteration.
    Block start;
    Writer writer(function_, start, body[0].place);
    const Effects effects = Effects::of(body);
    for (const Buffer* buffer : effects.written) {
      if (!buffer->shape.empty() || effects.declared.contains(buffer)) continue;
      const Expr cell = function_.pool.load(buffer, {});
      if (flow_.holds(cell) && !shadows_.contains(cell))
        shadows_[cell] = writer.materialise({}, "stamp", number_);
    }
    visit(body);
    body.insert(body.begin(), start.begin(), start.end());
  }

 private:
  void visit(Block& block) {
    Block result;
    for (Stmt& stmt : block) {
      for (Block* inner : blocks_of(stmt)) visit(*inner);
      Writer writer(function_, result, stmt.place);
      const Compute* store = scalar_store(stmt);
      if (const auto* let = stmt.as<Let>(); let && flow_.holds(let->var->expr)) {
        const Expr shadow = writer.let("stamp", stamp_of(let->value));
        shadows_[let->var->expr] = shadow;
      } else if (store && flow_.holds(store->target)) {
        writer.map({}, shadows_.at(store->target), stamp_of(store->operands[0]));
      } else if (const auto* local = stmt.as<Allocate>(); local && local->buffer->shape.empty()) {
        const Expr cell = function_.pool.load(local->buffer, {});
        if (flow_.holds(cell)) shadows_[cell] = writer.allocate_over({}, "stamp", DType::Int64);
      }
      result.push_back(std::move(stmt));
    }
    block = std::move(result);
  }

  Expr stamp_of(Expr value) {
    if (const auto found = shadows_.find(value); found != shadows_.end()) return found->second;
    if (!flow_.reaches(value)) return number_;
    const Expr stamp =
        apply(Op::Where, {value->args[0], stamp_of(value->args[1]), stamp_of(value->args[2])});
    return shadows_[value] = stamp;
  }

  Function& function_;
  const Flow flow_;
  const Expr number_;
  ExprMap<Expr> shadows_;
};

void make_cautious(Block& body, Expr total) {
  const Flow flow(body, total, [](Expr e) { return std::span(e->args); });
  for_each_block(body, [&](Block& block, bool /*in_kernel*/) {
    for (Stmt& stmt : block) {
      auto* check = stmt.as<Check>();
      if (!check || check->condition->op != Op::SumFits || !flow.reaches(check->condition))
        continue;
      const std::vector<Expr>& args = check->condition->args;
      check->condition =
          both(is_within_bits(args[0], kCopyBits), is_within_bits(args[1], kCopyBits));
    }
  });
}

}  // namespace

Privatiser::Privatiser(Function& function, std::vector<Reduction> reductions, Writer before)
    : function_(function),
      reductions_(std::move(reductions)),
      has_headroom_(function.pool.boolean(true)) {
  Pool& pool = function.pool;
  for (Reduction& reduction : reductions_) {
    const Buffer* first = reduction.cells[0];
    // Equal ints cannot be told apart, so it does not matter which was first.
    if (reduction.keeps != Reduction::Keeps::Last && reduction.cells.size() == 1 &&
        is_integer(first->dtype)) {
      reduction.combine = reduction.keeps == Reduction::Keeps::Largest ? Op::Maximum : Op::Minimum;
    }
    if (reduction.check) {
      const Expr total = before.let(first->name, pool.load(first, {}));
      has_headroom_ = both(has_headroom_, is_within_bits(total, kTotalBits));
    }
    if (reduction.combine) {
      starts_[first] = start_of_total(*reduction.combine, first->dtype, pool);
      continue;
    }
    for (const Buffer* cell : reduction.cells) {
      const bool is_extremum = cell == first && reduction.keeps != Reduction::Keeps::Last;
      starts_[cell] = is_extremum ? before.let(cell->name, pool.load(cell, {}))
                                  : cast(pool.integer(0), cell->dtype);
    }
    const Expr never = pool.integer(-1);
    reduction.cells.push_back(before.materialise({}, "stamp", never)->buffer);
    starts_[reduction.cells.back()] = never;
  }
}

void Privatiser::redirect(Block& body, const BufferMap<Expr>& copies, Expr number,
                          bool cautious) const {
  Pool& pool = function_.pool;
  for (const Reduction& reduction : reductions_) {
    const Expr first = pool.load(reduction.cells[0], {});
    if (reduction.check && cautious) make_cautious(body, first);
    if (reduction.combine) continue;
    Stamper(function_, body, first, pool.load(reduction.cells.back(), {}), number).stamp(body);
  }
  for (Stmt& stmt : body) {
    rewrite(stmt, [&](Expr node) {
      return node->op == Op::Load && copies.contains(node->buffer) ? copies.at(node->buffer) : node;
    });
  }
}

void Privatiser::merge(const BufferMap<Expr>& copies, Writer writer) const {
  for (const Reduction& reduction : reductions_) {
    if (reduction.combine) {
      merge_total(reduction, copies.at(reduction.cells[0]), reduction.check.has_value(), writer);
    } else {
      merge_selection(reduction, copies, writer);
    }
  }
}

void Privatiser::merge_along(const Axis& axis, const BufferMap<Expr>& copies, Writer writer) const {
  for (const Reduction& reduction : reductions_) {
    const Buffer* first = reduction.cells[0];
    const bool is_flag = first->dtype == DType::Bool &&
                         (reduction.combine == Op::And || reduction.combine == Op::Or);
    const bool is_bitwise = reduction.combine >= Op::And;
    if (reduction.combine && (is_flag || !is_bitwise)) {
      const Expr term = cast(copies.at(first), is_flag ? DType::UInt8 : first->dtype);
      const Op extreme = reduction.combine == Op::And ? Op::Minimum : Op::Maximum;
      const Expr part = writer.allocate_over({}, first->name, term->dtype);
      writer.add(Compute{
          Compute::Kind::Reduce, {}, {axis}, part, {term}, is_flag ? extreme : *reduction.combine});
      merge_total(reduction, cast(part, first->dtype), false, writer);
      continue;
    }
    For& each = writer.loop(axis.var->low, axis.extent);
    Writer step = writer.in(each.body);
    BufferMap<Expr> own = copies;
    for (auto& [cell, copy] : own) copy = substitute(copy, {{axis.var->expr, each.var->expr}});
    if (is_bitwise) {
      merge_total(reduction, own.at(first), false, step);
    } else {
      merge_selection(reduction, own, step);
    }
  }
}

void Privatiser::merge_total(const Reduction& total, Expr part, bool checks, Writer& writer) const {
  const Expr cell = function_.pool.load(total.cells[0], {});
  const Expr so_far = writer.let(cell->buffer->name, cell);
  const Expr more = writer.let("part", part);
  if (checks) {
    Stmt check = *total.check;
    check.as<Check>()->condition = sum_fits(so_far, more);
    writer.append(std::move(check));
  }
  writer.map({}, cell, apply(*total.combine, {so_far, more}));
}

void Privatiser::merge_selection(const Reduction& selection, const BufferMap<Expr>& copies,
                                 Writer& writer) const {
  std::vector<Expr> held;
  std::vector<Expr> offered;
  for (const Buffer* cell : selection.cells) {
    held.push_back(writer.let(cell->name, function_.pool.load(cell, {})));
    offered.push_back(writer.let("part", copies.at(cell)));
  }
  // Of two parts with one stamp, the one that is merged later comes later in the program.
  const Expr is_earlier = apply(Op::Less, {offered.back(), held.back()});
  Expr wins = selection.first_wins ? is_earlier : negation(is_earlier);
  if (selection.keeps != Reduction::Keeps::Last) {
    const Expr ties = apply(Op::Equal, {offered[0], held[0]});
    wins = either(beats(offered[0], held[0], selection.keeps, true), both(ties, wins));
  }
  wins = both(wins, apply(Op::LessEqual, {function_.pool.integer(0), offered.back()}));
  for (std::size_t i = 0; i < held.size(); ++i) {
    writer.map({}, function_.pool.load(selection.cells[i], {}),
               apply(Op::Where, {wins, offered[i], held[i]}));
  }
}

}  // namespace tilestitch::passes
