// Store-to-load forwarding, and the conditions that a path implies.
//
//   a = x[i]                       a = x[i]
//   if 0 <= k < n:           ->    if 0 <= k < n:
//     check(k in range(n))           y[k] = a
//     y[k] = x[i]
#include <algorithm>

#include "ir/linear.h"
#include "passes/footprint.h"
#include "passes/scalar_nests.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// Only the latest are tried, so that the time stays linear.
constexpr std::size_t kMostFacts = 8;
constexpr std::size_t kMostKnownValues = 64;
/// Both sides of a branch that costs no more are computed, and one is chosen.
constexpr int kCheapBranch = 12;

class Forwarder {
 public:
  Forwarder(const Block& block, const Aliases& aliases) : aliases_(aliases) {
    const auto pin = [&](Expr e) {
      if (e) pinned_.insert(e->vars.begin(), e->vars.end());
    };
    const auto pin_bounds = [&](const Var* var) {
      pin(var->low);
      pin(var->high);
    };
    for_each_stmt(block, [&](const Stmt& stmt) {
      if (const auto* let = stmt.as<Let>()) pin_bounds(let->var);
      if (const auto* loop = stmt.as<For>()) pin_bounds(loop->var);
      if (const auto* local = stmt.as<Allocate>()) std::ranges::for_each(local->buffer->shape, pin);
    });
  }

  struct Knowledge {
    std::map<Expr, Expr> values;  ///< From an expression with loads to one without.
    std::vector<Linear> facts;    ///< None is negative.
  };

  void visit(Block& block, Knowledge known) {
    Block result;
    append(std::move(block), known, result);
    block = std::move(result);
  }

 private:
  void append(Block block, Knowledge& known, Block& out) {
    for (Stmt& stmt : block) {
      if (!out.empty() && out.back().as<Exit>()) return;
      for_each_expr(stmt, [&](Expr& e) { e = simplified(e, known); });
      if (stmt.as<Let>()) {
        append_let(std::move(stmt), known, out);
      } else if (scalar_store(stmt)) {
        append_store(std::move(stmt), known, out);
      } else if (stmt.as<If>()) {
        append_branch(std::move(stmt), known, out);
      } else if (auto* scope = stmt.as<Scope>();
                 scope && !Effects::of(scope->body).exits.contains(scope->label)) {
        append(std::move(scope->body), known, out);
      } else if (!stmt.as<Check>() || !stmt.as<Check>()->condition.is(1)) {
        append_other(std::move(stmt), known, out);
      }
    }
  }

  void append_other(Stmt stmt, Knowledge& known, Block& out) {
    const BufferSet written = Effects::of(stmt).written;
    if (!stmt.as<Scope>()) forget(written, known);
    for (Block* body : blocks_of(stmt)) visit(*body, known);
    forget(written, known);
    out.push_back(std::move(stmt));
  }

  /// Only a constant, a truth, or a variable plus a constant takes the place of a variable. Other
  /// arithmetic may have wrapped, and the variable is what keeps the prover from reasoning through
  /// it.
  void append_let(Stmt stmt, Knowledge& known, Block& out) {
    Let& let = *stmt.as<Let>();
    const Expr read = let.value;
    if (const auto held = known.values.find(read); held != known.values.end()) {
      let.value = held->second;
    }
    const bool is_truth = let.value->dtype == DType::Bool && !let.value->has_load;
    const bool is_step = let.value->op == Op::Sum && let.value->factors == std::vector<i64>{1} &&
                         let.value->args[0]->op == Op::Var;
    if (let.value->op == Op::Var || let.value->op == Op::Const || is_truth || is_step) {
      renamed_[let.var->expr] = let.value;
      if (!pinned_.contains(let.var)) return;
    } else if (read->has_load) {
      remember(read, let.var->expr, known);
    }
    out.push_back(std::move(stmt));
  }

  void append_store(Stmt stmt, Knowledge& known, Block& out) {
    const Expr target = stmt.as<Compute>()->target;
    const Expr value = stmt.as<Compute>()->operands[0];
    const auto held = known.values.find(target);
    if (target->args.empty() && held != known.values.end() && held->second == value) return;
    std::erase_if(known.values, [&](const auto& entry) {
      return std::ranges::any_of(loads_in(entry.first), [&](Expr load) {
        return load->buffer == target->buffer ? !are_disjoint(load, target, {})
                                              : aliases_.may_alias(load->buffer, target->buffer);
      });
    });
    if (!value->has_load && loads_in(target).size() == 1) remember(target, value, known);
    if (!value->has_load && is_cell(target->buffer, aliases_)) drop_earlier_store(target, out);
    out.push_back(std::move(stmt));
  }

  static void drop_earlier_store(Expr cell, Block& out) {
    for (std::size_t at = out.size(); at-- > 0 && out.size() - at <= kMostKnownValues;) {
      if (!blocks_of(out[at]).empty() || std::ranges::count(reads_of(out[at]), cell) > 0) return;
      if (const Compute* store = scalar_store(out[at]); store && store->target == cell) {
        out.erase(out.begin() + static_cast<std::ptrdiff_t>(at));
        return;
      }
    }
  }

  static void remember(Expr read, Expr value, Knowledge& known) {
    known.values[read] = value;
    if (known.values.size() > kMostKnownValues) known.values.erase(known.values.begin());
  }

  void append_branch(Stmt stmt, Knowledge& known, Block& out) {
    If& branch = *stmt.as<If>();
    const Expr condition = branch.condition;
    if (condition.constant()) {
      return append(std::move(condition.is(1) ? branch.yes : branch.no), known, out);
    }
    visit(branch.yes, assuming(condition, known));
    visit(branch.no, assuming(negation(condition), known));
    if (std::optional<Block> choices = as_choices(branch, known)) {
      for (Stmt& store : *choices) append_store(std::move(store), known, out);
      return;
    }
    forget(Effects::of(stmt).written, known);
    if (!branch.yes.empty() && branch.yes.back().as<Exit>()) {
      known = assuming(negation(condition), known);
    } else if (!branch.no.empty() && branch.no.back().as<Exit>()) {
      known = assuming(condition, known);
    }
    out.push_back(std::move(stmt));
  }

  /// The stores of a branch that only sets scalars, each with a choice of values.
  std::optional<Block> as_choices(const If& branch, const Knowledge& known) const {
    std::map<Expr, std::array<Expr, 2>> values;
    std::map<Expr, const Stmt*> stores;
    for (const int side : {0, 1}) {
      for (const Stmt& stmt : side == 0 ? branch.yes : branch.no) {
        const Compute* store = scalar_store(stmt);
        if (!store || !is_cell(store->target->buffer, aliases_) || store->operands[0]->has_load ||
            cost_of(store->operands[0]) > kCheapBranch) {
          return std::nullopt;
        }
        values[store->target][side] = store->operands[0];
        stores[store->target] = &stmt;
      }
    }
    Block choices;
    for (auto& [cell, sides] : values) {
      for (Expr& value : sides) {
        if (!value && !known.values.contains(cell)) return std::nullopt;
        if (!value) value = known.values.at(cell);
      }
      choices.push_back(*stores.at(cell));
      choices.back().as<Compute>()->operands = {
          apply(Op::Where, {branch.condition, sides[0], sides[1]})};
    }
    return choices;
  }

  void forget(const BufferSet& written, Knowledge& known) const {
    std::erase_if(known.values, [&](const auto& entry) {
      return std::ranges::any_of(loads_in(entry.first), [&](Expr load) {
        return aliases_.may_alias(load->buffer, written);
      });
    });
  }

  static Knowledge assuming(Expr condition, Knowledge known) {
    for (const Expr part : conjuncts_of(condition)) {
      const Expr denied = part->op == Op::Invert ? part->args[0] : Expr();
      if (part->op == Op::AtMost) {
        known.facts.push_back(Linear::of(part->args[1]).add(part->args[0], -1));
      } else if (denied && denied->op == Op::AtMost) {
        const Expr one = part->pool->integer(1);
        known.facts.push_back(Linear::of(denied->args[0]).add(denied->args[1], -1).add(one, -1));
      } else if (denied && denied->op == Op::Or) {
        known = assuming(both(negation(denied->args[0]), negation(denied->args[1])), known);
      }
    }
    if (known.facts.size() > kMostFacts) {
      known.facts.erase(known.facts.begin(), known.facts.end() - kMostFacts);
    }
    return known;
  }

  /// Whether `a + gap <= b`.
  static bool implies(const Knowledge& known, Expr a, Expr b, i64 gap) {
    const Linear difference = Linear::of(b).add(a, -1);
    return prove_at_least(difference) >= gap ||
           std::ranges::any_of(known.facts, [&](const Linear& fact) {
             const Expr surplus = fact.build(*a->pool);
             return !fact.wrapped && prove_at_least(Linear(difference).add(surplus, -1)) >= gap;
           });
  }

  Expr simplified(Expr e, const Knowledge& known) const {
    return transform(e, [&](Expr node) {
      if (node->op == Op::Var) return renamed_.contains(node) ? renamed_.at(node) : node;
      if (known.facts.empty()) return node;
      const std::vector<Expr>& args = node->args;
      Pool& pool = *node->pool;
      if (node->op == Op::AtMost) {
        if (implies(known, args[0], args[1], 0)) return pool.boolean(true);
        if (implies(known, args[1], args[0], 1)) return pool.boolean(false);
      }
      const bool is_in_range = node->op == Op::InRange &&
                               implies(known, pool.integer(0), args[0], 0) &&
                               implies(known, args[0], args[1], 1);
      return is_in_range ? pool.boolean(true) : node;
    });
  }

  const Aliases& aliases_;
  VarSet pinned_;  ///< Named by the bounds of variables or by shapes, which are not rewritten.
  ExprMap<Expr> renamed_;
};

}  // namespace

void forward_scalars(Block& block, const Aliases& aliases) {
  Forwarder(block, aliases).visit(block, {});
}

}  // namespace tilestitch::passes
