// Runs one iteration symbolically. Each carried scalar starts as a symbol, and ends as an
// expression whose form says what it is. A symbol that reaches anything else, such as an index or
// a stored element, is observed, and so its scalar is no reduction.
#include "passes/reductions.h"

#include <algorithm>

#include "ir/overflow.h"
#include "passes/reduction_forms.h"
#include "passes/scalar_nests.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

class Tracer {
 public:
  Tracer(Pool& pool, const Aliases& aliases) : pool_(pool), aliases_(aliases) {}

  /// One way through the code.
  struct Path {
    Expr condition;
    BufferMap<Expr> cells;
  };

  /// Leaves `path` as it is when the loop has run out, in terms of what it was before.
  CarriedScalars run_loop(const Stmt& loop, Path& path) {
    for_each_expr(loop, [&](Expr e) { observe(evaluate(e, path)); });
    observe(path.condition);
    const Block& body = *blocks_of(loop)[0];
    const Effects effects = Effects::of(body);
    std::vector<Change> changes;
    Path inside{pool_.boolean(true), path.cells};
    for (const Buffer* cell : effects.written) {
      if (!is_cell(cell, aliases_) || effects.declared.contains(cell)) continue;
      const Expr start = inside.cells[cell] = unknown(cell->dtype);
      symbols_.insert(start->var);
      changes.push_back({cell, start, start});
    }
    const std::size_t earlier_exits = exits_.size();
    if (run(body, inside)) {
      for (Change& change : changes) change.end = inside.cells.at(change.cell);
    }
    for (std::size_t i = earlier_exits; i < exits_.size(); ++i) observe(exits_[i].second.condition);

    CarriedScalars carried = classify(changes);
    const ExprMap<Expr> summary = summarise(changes, carried, path);
    for (std::size_t i = earlier_exits; i < exits_.size(); ++i) {
      Path& left = exits_[i].second;
      left.condition = both(path.condition, unknown(DType::Bool));
      for (auto& [cell, value] : left.cells) value = substitute(value, summary);
    }
    return carried;
  }

 private:
  struct Term {
    double size = 0;
    const Stmt* check = nullptr;
  };

  Expr unknown(DType dtype) { return pool_.local("", dtype)->expr; }
  bool is_carried(Expr e) const { return uses_any(e, symbols_); }
  void observe(Expr e) { observed_.insert(e->vars.begin(), e->vars.end()); }

  CarriedScalars classify(const std::vector<Change>& changes) {
    std::vector<Change> changed = changes;
    std::erase_if(changed, [&](const Change& change) { return change.end == change.start; });
    CarriedScalars carried{match_reductions(changed, symbols_)};
    const auto start_of = [&](const Buffer* cell) {
      return std::ranges::find(changed, cell, &Change::cell)->start->var;
    };
    for (std::size_t known = changed.size() + 1; carried.reductions.size() < known;) {
      known = carried.reductions.size();
      for (const Change& change : changed) {
        if (reduction_of(change.cell, carried)) continue;
        if (!carried.other || uses(change.end, change.start->var)) carried.other = change.cell;
        observe(change.start);
        observe(change.end);
      }
      std::erase_if(carried.reductions, [&](const Reduction& reduction) {
        return std::ranges::any_of(reduction.cells, [&](const Buffer* cell) {
          const Var* start = start_of(cell);
          return observed_.contains(start) ||
                 (terms_.contains(start) && reduction.combine != Op::Add);
        });
      });
    }
    for (Reduction& reduction : carried.reductions) {
      const auto term = terms_.find(start_of(reduction.cells[0]));
      if (term == terms_.end()) continue;
      reduction.check = *term->second.check;
      reduction.largest_term = term->second.size;
    }
    return carried;
  }

  static const Reduction* reduction_of(const Buffer* cell, const CarriedScalars& carried) {
    const auto found = std::ranges::find_if(carried.reductions, [&](const Reduction& reduction) {
      return std::ranges::count(reduction.cells, cell) > 0;
    });
    return found == carried.reductions.end() ? nullptr : &*found;
  }

  /// Gives each scalar the form that it has after any number of iterations.
  ExprMap<Expr> summarise(const std::vector<Change>& changes, const CarriedScalars& carried,
                          Path& path) {
    BufferMap<Expr> before;
    for (const auto& [cell, start, end] : changes) {
      const auto held = path.cells.find(cell);
      const Expr old = before[cell] =
          held == path.cells.end() ? unknown(cell->dtype) : held->second;
      if (observed_.contains(start->var)) observe(old);
      if (const auto term = terms_.find(start->var); term != terms_.end())
        note_term(old, term->second);
      path.cells[cell] = end == start ? old : unknown(cell->dtype);
    }
    for (const Reduction& reduction : carried.reductions) {
      const Buffer* first = reduction.cells[0];
      if (reduction.combine) {
        path.cells[first] = apply(*reduction.combine, {before.at(first), path.cells.at(first)});
        continue;
      }
      Expr replaced = unknown(DType::Bool);
      if (reduction.keeps != Reduction::Keeps::Last) {
        replaced = both(replaced, beats(path.cells.at(first), before.at(first), reduction.keeps,
                                        reduction.first_wins));
      }
      for (const Buffer* cell : reduction.cells) {
        path.cells[cell] = apply(Op::Where, {replaced, path.cells.at(cell), before.at(cell)});
      }
    }
    ExprMap<Expr> summary;
    for (const Change& change : changes) summary[change.start] = path.cells.at(change.cell);
    return summary;
  }

  /// Whether the end of the block can be reached.
  bool run(const Block& block, Path& path) {
    return std::ranges::all_of(block, [&](const Stmt& stmt) { return run(stmt, path); });
  }

  bool run(const Stmt& stmt, Path& path) {
    const Compute* store = scalar_store(stmt);
    if (const auto* let = stmt.as<Let>()) {
      const Expr value = evaluate(let->value, path);
      if (is_carried(value)) values_[let->var->expr] = value;
    } else if (store && is_cell(store->target->buffer, aliases_)) {
      const Expr value = evaluate(store->operands[0], path);
      path.cells[store->target->buffer] = value;
    } else if (const auto* branch = stmt.as<If>()) {
      return run_branch(*branch, path);
    } else if (const auto* exit = stmt.as<Exit>()) {
      exits_.emplace_back(exit->label, path);
      return false;
    } else if (const auto label = label_of(stmt)) {
      const Expr condition = path.condition;
      bool goes_on = stmt.as<For>() != nullptr;
      if (const auto* scope = stmt.as<Scope>()) {
        goes_on = run(scope->body, path);
      } else {
        run_loop(stmt, path);
      }
      goes_on = gather_exits(*label, path, goes_on);
      if (Effects::of(stmt).exits.empty()) path.condition = condition;
      return goes_on;
    } else {
      run_effect(stmt, path);
    }
    return true;
  }

  void run_effect(const Stmt& stmt, Path& path) {
    if (const auto* allocate = stmt.as<Allocate>(); allocate && allocate->buffer->shape.empty())
      return;
    observe(path.condition);
    const auto* check = stmt.as<Check>();
    if (check && check->condition->op == Op::SumFits && check->values.empty()) {
      const Expr a = evaluate(check->condition->args[0], path);
      const Expr b = evaluate(check->condition->args[1], path);
      if (is_carried(a) != is_carried(b)) {
        return note_term(is_carried(a) ? a : b,
                         {reach_of(is_carried(a) ? b : a).magnitude(), &stmt});
      }
    }
    for (const Var* var : vars_of(stmt)) observe(evaluate(var->expr, path));
    const Effects effects = Effects::of(stmt);
    for (const BufferSet* buffers : {&effects.read, &effects.escaped, &effects.written}) {
      for (const Buffer* buffer : *buffers) {
        if (path.cells.contains(buffer)) observe(path.cells.at(buffer));
      }
    }
    for (const Buffer* buffer : effects.written) path.cells.erase(buffer);
    for (const Buffer* buffer : effects.written) {
      if (is_cell(buffer, aliases_)) path.cells[buffer] = unknown(buffer->dtype);
    }
  }

  /// A check of `total + term` observes the total, but only to fail where it is near overflow.
  void note_term(Expr total, Term term) {
    for (const Var* var : total->vars) {
      if (!symbols_.contains(var)) continue;
      if (!accumulates(total, var->expr, Op::Add, [&](Expr e) { return is_carried(e); }))
        observe(total);
      if (term.size >= terms_[var].size) terms_[var] = term;
    }
  }

  bool run_branch(const If& branch, Path& path) {
    const Expr before = path.condition;
    const Expr condition = evaluate(branch.condition, path);
    const std::size_t earlier_exits = exits_.size();
    Path yes{both(before, condition), path.cells};
    path.condition = both(before, negation(condition));
    const bool yes_goes_on = run(branch.yes, yes);
    const bool no_goes_on = run(branch.no, path);
    if (yes_goes_on && no_goes_on) merge(condition, yes, path);
    if (yes_goes_on && !no_goes_on) path = std::move(yes);
    if (exits_.size() == earlier_exits) path.condition = before;
    return yes_goes_on || no_goes_on;
  }

  static void merge(Expr condition, const Path& taken, Path& otherwise) {
    otherwise.condition = either(taken.condition, otherwise.condition);
    for (const auto& [cell, value] : taken.cells) {
      Expr& other = otherwise.cells.try_emplace(cell, value).first->second;
      other = apply(Op::Where, {condition, value, other});
    }
  }

  bool gather_exits(Label label, Path& path, bool goes_on) {
    for (std::size_t i = exits_.size(); i-- > 0;) {
      if (exits_[i].first != label) continue;
      const Path& left = exits_[i].second;
      if (std::exchange(goes_on, true)) {
        merge(left.condition, left, path);
      } else {
        path = left;
      }
      exits_.erase(exits_.begin() + static_cast<std::ptrdiff_t>(i));
    }
    return goes_on;
  }

  Expr evaluate(Expr e, const Path& path) {
    ExprMap<Expr> known;
    for (const Var* var : e->vars) {
      if (const auto value = values_.find(var->expr); value != values_.end()) known.insert(*value);
    }
    for (const Expr load : loads_in(e)) {
      for (const Expr index : load->args) observe(substitute(index, known));
      const auto held = path.cells.find(load->buffer);
      known[load] = held == path.cells.end() ? unknown(load->dtype) : held->second;
    }
    return known.empty() ? e : substitute(e, known);
  }

  Pool& pool_;
  const Aliases& aliases_;
  VarSet symbols_, observed_;
  std::map<const Var*, Term, ById> terms_;  ///< The largest that a checked sum adds to a symbol.
  ExprMap<Expr> values_;                    ///< Of the variables that depend on a symbol.
  std::vector<std::pair<Label, Path>> exits_;
};

}  // namespace

CarriedScalars CarriedScalars::of(const Stmt& loop, const Aliases& aliases) {
  const Effects effects = Effects::of(*blocks_of(loop)[0]);
  const auto carried = std::ranges::find_if(effects.written, [&](const Buffer* buffer) {
    return is_cell(buffer, aliases) && !effects.declared.contains(buffer);
  });
  if (carried == effects.written.end()) return {};
  Pool& pool = *loop.as<For>()->count->pool;
  Tracer::Path path{pool.boolean(true), {}};
  return Tracer(pool, aliases).run_loop(loop, path);
}

}  // namespace tilestitch::passes
