#include "passes/interior.h"

#include <algorithm>

#include "ir/clone.h"
#include "ir/overflow.h"
#include "passes/footprint.h"
#include "passes/scalar_nests.h"
#include "passes/typical.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

class InteriorFinder {
 public:
  explicit InteriorFinder(Interior& interior)
      : interior_(interior),
        loop_(*interior.loop.as<For>()),
        pool_(*loop_.count->pool),
        number_(pool_.local("n")),
        whole_{{loop_.var, span_of(loop_.start, loop_.step, loop_.count)}},
        counters_{loop_.var} {}

  /// A block that is `certain` runs in every iteration, so a check in it holds unless the program
  /// is about to fail.
  void visit(Block& block, bool certain) {
    for (Stmt& stmt : block) {
      for_each_expr(stmt, [&](Expr& e) { e = decided(e); });
      if (auto* check = stmt.as<Check>())
        check->condition = left_to_check(check->condition, certain);
      if (const auto* let = stmt.as<Let>()) data_.insert(let->var);
      if (const auto* inner = stmt.as<For>()) enter(*inner);
      auto* branch = stmt.as<If>();
      if (branch && branch->condition.constant())
        (branch->condition.is(1) ? branch->no : branch->yes).clear();
      const bool is_taken = !branch || branch->condition.constant();
      for (Block* body : blocks_of(stmt)) visit(*body, certain && is_taken);
      certain &= Effects::of(stmt).exits.empty();
    }
  }

 private:
  void enter(const For& inner) {
    counters_.insert(inner.var);
    // The variable's own bounds name start and stop apart, which interval arithmetic needs.
    const Expr low = inner.var->low ? decided(inner.var->low) : Expr();
    const Expr high = inner.var->high ? decided(inner.var->high) : Expr();
    const Interval span = low && high ? Interval{bounds(low, inner_).low, bounds(high, inner_).high}
                                      : span_of(inner.start, inner.step, inner.count, inner_);
    if (!span.low || !span.high || is_data(span.low) || is_data(span.high)) {
      data_.insert(inner.var);
    } else {
      inner_[inner.var] = span;
    }
  }

  bool is_data(Expr e) const { return e->has_load || uses_any(e, data_); }
  bool moves(Expr e) const { return uses_any(e, counters_); }

  Expr decided(Expr e) {
    return transform(e, [&](Expr node) {
      if (!is_index_op(node->op) || is_data(node)) return node;
      if (!moves(node) && !tests_overflow(node->op)) return node;
      if (!decided_.contains(node)) {
        const Expr usual = usual_value(node);
        decided_[node] = usual;
      }
      return decided_.at(node);
    });
  }

  /// Narrows the interior to where `node` has the value that it gives.
  Expr usual_value(Expr node) {
    const Expr zero = pool_.integer(0);
    const Expr a = node->args[0];
    const Expr b = node->args.size() > 1 ? node->args[1] : zero;
    switch (node->op) {
      case Op::AtMost:
        if (assume({{a, b, 0}})) return pool_.boolean(true);
        return assume({{b, a, 1}}) ? pool_.boolean(false) : node;
      case Op::Same:
        return assume({{a, b, 1}}) || assume({{b, a, 1}}) ? pool_.boolean(false) : node;
      case Op::InRange: return assume({{zero, a, 0}, {a, b, 1}}) ? pool_.boolean(true) : node;
      case Op::Least:
      case Op::Greatest:
      case Op::Extent:
        if (assume({{b, a, 0}})) return node->op == Op::Least ? b : a;
        if (assume({{a, b, 0}})) return node->op == Op::Least ? a : b;
        return node;
      case Op::Modulo:
        if (assume({{zero, a, 0}, {a, b, 1}})) return a;
        return assume({{b, a, 0}, {a, b * 2, 1}}) ? a - b : node;
      case Op::SumFits:
      case Op::ProductFits: {
        const Expr size = joined(node->op == Op::SumFits ? Op::Add : Op::Multiply, a, b);
        if (!size || !holds_typically(is_far_from_overflow(size), loop_)) return node;
        require(is_far_from_overflow(size));
        return pool_.boolean(true);
      }
      default: return node;
    }
  }

  Expr left_to_check(Expr condition, bool certain) {
    Expr rest = pool_.boolean(true);
    for (const Expr part : conjuncts_of(condition)) {
      if (is_data(part) || !assume_passes(part, certain)) rest = both(rest, part);
    }
    return rest;
  }

  bool assume_passes(Expr condition, bool certain) {
    if (condition.constant()) return false;
    if (!moves(condition)) {
      if (!certain && !holds_typically(condition, loop_)) return false;
      require(condition);
      return true;
    }
    const std::vector<Expr>& args = condition->args;
    if (condition->op == Op::AtMost) return assume({{args[0], args[1], 0}}, certain);
    return condition->op == Op::InRange &&
           assume({{pool_.integer(0), args[0], 0}, {args[0], args[1], 1}}, certain);
  }

  /// `low + gap <= high`.
  struct Inequality {
    Expr low, high;
    i64 gap;
  };

  /// Narrows the interior to where all hold, if that can be worked out and seems to leave most of
  /// it.
  bool assume(const std::vector<Inequality>& inequalities, bool certain = false) {
    Expr guard = pool_.boolean(true);
    Expr first = interior_.first;
    Expr end = interior_.end;
    for (const auto& [low, high, gap] : inequalities) {
      const Expr room = high - low - gap;
      const Expr least_room = bounds(room, inner_).low;
      if (!magnitude(low) || !magnitude(high) || !least_room) return false;
      const Expr by_number =
          substitute(least_room, {{loop_.var->expr, loop_.start + loop_.step * number_->expr}});
      const auto rate = slope(by_number, number_);
      const i64 step = rate ? rate->constant().value_or(0) : 0;
      const Expr throughout = step == 0 ? bounds(least_room, whole_).low : least_room;
      if (!throughout) return false;
      const Expr holds = at_most(pool_.integer(0), throughout);
      // Interval arithmetic may be too cautious, unless there is only one variable, or none.
      const bool is_tight = rate && least_room == room;
      if (holds.is(0) || !((certain && is_tight) || holds_typically(holds, loop_))) return false;
      guard = both(guard, both(cannot_wrap(low), cannot_wrap(high)));
      const Expr at_first = substitute(by_number, {{number_->expr, pool_.integer(0)}});
      if (step == 0) guard = both(guard, holds);
      if (step > 0) first = greatest(first, ceil_quotient(-at_first, pool_.integer(step)));
      if (step < 0) end = least(end, quotient(at_first, pool_.integer(-step)) + 1);
    }
    interior_.first = first;
    interior_.end = end;
    require(guard);
    return true;
  }

  void require(Expr condition) {
    interior_.is_simpler = true;
    for (const Expr part : conjuncts_of(condition)) {
      if (required_.insert(part).second) interior_.guard = both(interior_.guard, part);
    }
  }

  /// When `e` is so small in all iterations that sums of a few like it are exact.
  Expr cannot_wrap(Expr e) const {
    const Expr size = reach_of(e).is_small() ? Expr() : magnitude(e);
    return size ? is_far_from_overflow(size) : pool_.boolean(true);
  }

  Expr is_far_from_overflow(Expr size) const {
    return apply(Op::Less, {size, pool_.constant(Scalar::of_real(0x1p60))});
  }

  /// A Float64 that no iteration's `e` exceeds in size, even if `e` would wrap; or null.
  Expr magnitude(Expr e) const {
    const Reach reach = reach_of(e);
    if (e->op != Op::Sum && e->op != Op::Product && reach.is_small() &&
        reach.magnitude() < 0x1p28) {
      return pool_.constant(Scalar::of_real(reach.magnitude()));
    }
    if (e->op == Op::Var && moves(e)) {
      const auto [low, high] = e->var == loop_.var ? whole_.at(e->var) : inner_.at(e->var);
      return joined(Op::Add, low, high);
    }
    if (e->op == Op::Product) return joined(Op::Multiply, e->args[0], e->args[1]);
    if (e->op == Op::Sum) return magnitude_of_sum(e);
    if (!moves(e)) return apply(Op::Absolute, {cast(e, DType::Float64)});
    switch (e->op) {
      case Op::Extent:
      case Op::Quotient: return magnitude(e->args[0]);
      case Op::Modulo:
      case Op::Least:
      case Op::Greatest: return joined(Op::Add, e->args[0], e->args[1]);
      case Op::Choice: return joined(Op::Add, e->args[1], e->args[2]);
      default: return {};
    }
  }

  Expr magnitude_of_sum(Expr e) const {
    const auto real = [&](i64 n) {
      return pool_.constant(Scalar::of_real(std::abs(static_cast<double>(n))));
    };
    Expr total = real(e->value.integer);
    for (std::size_t i = 0; i < e->args.size(); ++i) {
      const Expr size = magnitude(e->args[i]);
      if (!size) return {};
      const bool is_unit = e->factors[i] == 1 || e->factors[i] == -1;
      total = apply(Op::Add,
                    {total, is_unit ? size : apply(Op::Multiply, {size, real(e->factors[i])})});
    }
    return total;
  }

  Expr joined(Op op, Expr a, Expr b) const {
    const Expr first = magnitude(a);
    const Expr second = magnitude(b);
    return first && second ? apply(op, {first, second}) : Expr();
  }

  Interior& interior_;
  const For& loop_;
  Pool& pool_;
  const Var* number_;  ///< Of an iteration.
  const Ranges whole_;
  Ranges inner_;
  VarSet counters_;
  VarSet data_;  ///< What the loop reads, and the counters that depend on that.
  ExprMap<Expr> decided_;
  ExprSet required_;
};

}  // namespace

Interior Interior::of(Function& function, const Stmt& loop, const Aliases& aliases) {
  Pool& pool = function.pool;
  const Expr count = loop.as<For>()->count;
  Interior interior{Cloner(function).copy(loop), pool.boolean(true), pool.integer(0), count};
  Block& body = interior.loop.as<For>()->body;
  InteriorFinder(interior).visit(body, true);
  if (has_array_operation(body)) return interior;
  unroll_short_loops(function, body);
  normalise(function, body, aliases);
  return interior;
}

std::pair<Expr, Expr> Interior::clamped() const {
  const Expr count = loop.as<For>()->count;
  const Expr zero = count->pool->integer(0);
  const Expr begin = least(greatest(first, 0), count);
  return {choice(guard, begin, zero),
          choice(guard, greatest(least(end, count), begin) - begin, zero)};
}

Expr Interior::covers_all() const {
  const Expr count = loop.as<For>()->count;
  return both(guard, both(at_most(first, count->pool->integer(0)), at_most(count, end)));
}

}  // namespace tilestitch::passes
