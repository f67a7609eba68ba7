// Gives each innermost loop of scalars a second copy, taken when the indices of all its iterations
// are in range and not negative, and its ints far from overflow. With no checks in it, the C++
// compiler can vectorise that copy.
#include <algorithm>

#include "ir/clone.h"
#include "ir/overflow.h"
#include "passes/footprint.h"
#include "passes/passes.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

class CheckHoister {
 public:
  CheckHoister(Function& function, const For& loop)
      : pool_(function.pool), cloner_(function), safe_(pool_.boolean(true)) {
    ranges_[loop.var] = span_of(loop.start, loop.step, loop.count);
    add_ranges(loop.body, {}, ranges_);
    // A check under a branch may be one that only the branch makes true.
    for (const Stmt& stmt : loop.body) {
      if (const auto* check = stmt.as<Check>()) {
        hoist(check->kind == ErrorKind::Overflow ? usual_case(check->condition) : check->condition);
      } else if (const auto* store = stmt.as<Compute>();
                 store && has_overflow_test(store->operands[0])) {
        hoist_flag(store->operands[0]);
      }
    }
  }

  void apply(Stmt& stmt) {
    if (!found_ || safe_.is(0)) return;
    If forms{safe_, {cloner_.copy(stmt)}, {stmt}};
    stmt.node = std::move(forms);
  }

 private:
  bool is_invariant(Expr e) const {
    return !e->has_load &&
           std::ranges::none_of(e->vars, [&](const Var* var) { return ranges_.contains(var); });
  }

  /// Whether `index` is linear in the loop's counter alone, so that its bounds are exact.
  bool is_linear(Expr index) const {
    return !index->has_load && std::ranges::all_of(index->vars, [&](const Var* var) {
      return !ranges_.contains(var) || (ranges_.at(var).low && slope(index, var));
    });
  }

  /// A Float64 that no iteration's `e` exceeds in size, even if `e` would wrap; or null.
  Expr magnitude(Expr e) const {
    const auto size = [](Expr x) { return ir::apply(Op::Absolute, {cast(x, DType::Float64)}); };
    if (is_invariant(e)) return size(e);
    if (e->op == Op::Var) {
      const auto [low, high] = ranges_.at(e->var);
      return low && high ? ir::apply(Op::Maximum, {size(low), size(high)}) : Expr();
    }
    if (e->op == Op::Product) return joined(Op::Multiply, e->args[0], e->args[1]);
    if (e->op != Op::Sum) return {};
    Expr total = size(pool_.integer(e->value.integer));
    for (std::size_t i = 0; i < e->args.size(); ++i) {
      const Expr term = joined(Op::Multiply, e->args[i], pool_.integer(e->factors[i]));
      if (!term) return {};
      total = ir::apply(Op::Add, {total, term});
    }
    return total;
  }

  Expr joined(Op op, Expr a, Expr b) const {
    const Expr first = magnitude(a);
    const Expr second = magnitude(b);
    return first && second ? ir::apply(op, {first, second}) : Expr();
  }

  Expr is_far_from_overflow(Expr size) const {
    return size ? ir::apply(Op::Less, {size, pool_.constant(Scalar::of_real(0x1p62))}) : Expr();
  }

  /// When an index that is in range at both ends cannot have wrapped between them; or null.
  Expr stays_between_ends(Expr index) const {
    if (reach_of(index).is_small()) return pool_.boolean(true);
    const auto varies = [&](const Var* var) { return ranges_.contains(var); };
    if (std::ranges::count_if(index->vars, varies) > 1)
      return is_far_from_overflow(magnitude(index));
    const Var* var = *std::ranges::find_if(index->vars, varies);
    const Expr step = *slope(index, var);
    const auto [low, high] = ranges_.at(var);
    if (!high) return {};
    return step.is(1) || step.is(-1) ? pool_.boolean(true) : product_fits(step, high - low);
  }

  /// An alternative of the condition that does not change in the loop, if it has one.
  Expr usual_case(Expr condition) const {
    if (condition->op != Op::Or || is_invariant(condition)) return condition;
    const auto found =
        std::ranges::find_if(condition->args, [&](Expr e) { return is_invariant(e); });
    return found == condition->args.end() ? condition : *found;
  }

  /// For a flag that says whether a carried int is exact.
  void hoist_flag(Expr value) {
    ExprSet seen;
    for (std::vector pending{value}; !pending.empty();) {
      const Expr part = pending.back();
      pending.pop_back();
      if (!seen.insert(part).second) continue;
      if (part->op == Op::And) {
        pending.insert(pending.end(), part->args.begin(), part->args.end());
      } else {
        hoist(usual_case(part));
      }
    }
  }

  void hoist_overflow_test(Expr test) {
    const Op op = test->op == Op::SumFits ? Op::Add : Op::Multiply;
    const Expr is_safe = is_far_from_overflow(joined(op, test->args[0], test->args[1]));
    if (is_safe) assume(test, true, is_safe);
  }

  void assume(Expr condition, bool value, Expr if_so) {
    cloner_.replace(condition, pool_.boolean(value));
    safe_ = both(safe_, if_so);
    found_ = true;
  }

  void hoist(Expr condition) {
    if (is_invariant(condition)) return assume(condition, true, condition);
    if (tests_overflow(condition->op)) return hoist_overflow_test(condition);
    if (condition->op != Op::InRange || !is_invariant(condition->args[1])) return;
    const Expr size = condition->args[1];
    const Expr wrapped = condition->args[0];
    const bool wraps =
        wrapped->op == Op::Choice && wrapped->args[0] == below(wrapped->args[2], pool_.integer(0));
    const Expr index = wraps ? wrapped->args[2] : wrapped;
    const auto [low, high] = bounds(index, ranges_);
    if (!is_linear(index) || !low || !high) return;
    const Expr is_monotonic = is_invariant(index) ? pool_.boolean(true) : stays_between_ends(index);
    if (!is_monotonic) return;
    assume(condition, true, both(is_monotonic, both(in_range(low, size), in_range(high, size))));
    if (wraps) assume(wrapped->args[0], false, pool_.boolean(true));
  }

  Pool& pool_;
  Cloner cloner_;
  Ranges ranges_;
  Expr safe_;
  bool found_ = false;
};

}  // namespace

void hoist_checks(Function& function, const Target& /*target*/) {
  for_each_block(function.body, [&](Block& block, bool in_kernel) {
    for (Stmt& stmt : block) {
      const auto* loop = stmt.as<For>();
      if (in_kernel && loop && is_scalar_code(loop->body))
        CheckHoister(function, *loop).apply(stmt);
    }
  });
}

}  // namespace tilestitch::passes
