// Gives each innermost loop of scalars a second copy, taken when the indices of all its iterations
// are in range and not negative. With no checks in it, the C++ compiler can vectorise that copy.
#include <algorithm>

#include "ir/clone.h"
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
      if (const auto* check = stmt.as<Check>()) hoist(check->condition);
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

  void assume(Expr condition, bool value, Expr if_so) {
    cloner_.replace(condition, pool_.boolean(value));
    safe_ = both(safe_, if_so);
    found_ = true;
  }

  void hoist(Expr condition) {
    if (is_invariant(condition)) return assume(condition, true, condition);
    if (condition->op != Op::InRange || !is_invariant(condition->args[1])) return;
    const Expr size = condition->args[1];
    const Expr wrapped = condition->args[0];
    const bool wraps =
        wrapped->op == Op::Choice && wrapped->args[0] == below(wrapped->args[2], pool_.integer(0));
    const Expr index = wraps ? wrapped->args[2] : wrapped;
    const auto [low, high] = bounds(index, ranges_);
    if (!is_linear(index) || !low || !high) return;
    assume(condition, true, both(in_range(low, size), in_range(high, size)));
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
