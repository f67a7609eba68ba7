#include "passes/reduction_forms.h"

#include <algorithm>

#include "passes/scalar_nests.h"

namespace tilestitch::passes {
namespace {

using namespace ir;
using Keeps = Reduction::Keeps;

bool is_choice(Expr e) { return e->op == Op::Where || e->op == Op::Choice; }

Op as_element_op(Op op) {
  if (op == Op::Sum || op == Op::Subtract) return Op::Add;
  if (op == Op::Greatest) return Op::Maximum;
  return op == Op::Least ? Op::Minimum : op;
}

/// Whether a sum may pass through it: it drops no bits that the total has.
bool keeps_sums(Expr cast, DType total) {
  return std::ranges::all_of(std::array{cast->dtype, cast->args[0]->dtype}, [&](DType dtype) {
    return is_float(dtype) == is_float(total) && dtype != DType::Bool && !is_half(dtype) &&
           size_of(dtype) >= size_of(total);
  });
}

/// The ways to spell that `a` is below `b`, or at most `b`.
std::vector<Expr> spellings(Expr a, Expr b, bool strictly) {
  std::vector<Expr> all;
  if (a->dtype == DType::Bool || is_half(a->dtype)) return all;
  all.push_back(apply(strictly ? Op::Less : Op::LessEqual, {a, b}));
  if (is_float(a->dtype)) return all;
  all.push_back(negation(apply(strictly ? Op::LessEqual : Op::Less, {b, a})));
  if (a->dtype != DType::Int64) return all;
  if (!strictly) all.insert(all.end(), {at_most(a, b), negation(below(b, a))});
  if (strictly) all.insert(all.end(), {below(a, b), at_most(a + 1, b), at_most(a, b - 1)});
  return all;
}

class Selections {
 public:
  Selections(const Change& change, const VarSet& carried) : change_(change), carried_(carried) {}

  /// When the scalar is replaced, or null if it is not simply kept or replaced.
  Expr replaced_if(Expr value) {
    Pool& pool = *value->pool;
    if (value == change_.start || !is_carried(value)) return pool.boolean(value != change_.start);
    if (!is_choice(value)) return {};
    if (const auto found = replaced_if_.find(value); found != replaced_if_.end())
      return found->second;
    const Expr yes = replaced_if(value->args[1]);
    const Expr no = replaced_if(value->args[2]);
    return replaced_if_[value] = yes && no ? apply(Op::Where, {value->args[0], yes, no}) : Expr();
  }

  /// Whether it is replaced only by values that beat it in this way.
  bool is_extremum(Keeps keeps, bool first_wins) {
    keeps_ = keeps;
    first_wins_ = first_wins;
    improved_.clear();
    return improves(change_.end);
  }

 private:
  bool is_carried(Expr e) const { return uses_any(e, carried_); }

  bool improves(Expr value) {
    if (value == change_.start || improved_.contains(value)) return true;
    if (!is_choice(value)) return false;
    const std::vector<Expr>& args = value->args;
    const bool holds = is_carried(args[0]) ? takes_better(args[0], args[1], args[2]) ||
                                                 takes_better(negation(args[0]), args[2], args[1])
                                           : improves(args[1]) && improves(args[2]);
    if (holds) improved_.insert(value);
    return holds;
  }

  /// Whether `condition` compares a new value with `held`, and `taken` is one of those two.
  bool takes_better(Expr condition, Expr taken, Expr held) {
    while (is_choice(taken) && is_carried(taken) && !is_carried(taken->args[0]) &&
           (taken->args[1] == held || taken->args[2] == held)) {
      taken = taken->args[taken->args[1] == held ? 2 : 1];
    }
    std::vector<Expr> tests = conjuncts_of(condition);
    std::erase_if(tests, [&](Expr test) { return !is_carried(test); });
    if (is_carried(taken) || tests.size() != 1) return false;
    const std::vector<Expr> better = keeps_ == Keeps::Largest ? spellings(held, taken, first_wins_)
                                                              : spellings(taken, held, first_wins_);
    return std::ranges::count(better, tests[0]) > 0 && improves(held);
  }

  const Change& change_;
  const VarSet& carried_;
  ExprMap<Expr> replaced_if_;
  ExprSet improved_;
  Keeps keeps_ = Keeps::Last;
  bool first_wins_ = false;
};

std::optional<Reduction> as_total(const Change& change, const VarSet& carried) {
  const DType dtype = change.cell->dtype;
  for (const Op combine :
       {Op::Add, Op::Multiply, Op::Maximum, Op::Minimum, Op::And, Op::Or, Op::Xor}) {
    // Terms can overflow, or vanish, when multiplied together where the running product does not.
    if (is_half(dtype) || (combine == Op::Multiply && is_float(dtype))) continue;
    if (accumulates(change.end, change.start, combine,
                    [&](Expr e) { return uses_any(e, carried); })) {
      return Reduction{{change.cell}, combine};
    }
  }
  return std::nullopt;
}

std::optional<Reduction> as_selection(const Change& change, const VarSet& carried) {
  Selections selections(change, carried);
  const Expr replaced = selections.replaced_if(change.end);
  if (!replaced) return std::nullopt;
  if (!uses_any(replaced, carried)) return Reduction{{change.cell}};
  for (const Keeps keeps : {Keeps::Largest, Keeps::Smallest}) {
    for (const bool first_wins : {true, false}) {
      if (!selections.is_extremum(keeps, first_wins)) continue;
      return Reduction{{change.cell}, std::nullopt, keeps, first_wins};
    }
  }
  return std::nullopt;
}

}  // namespace

bool accumulates(Expr value, Expr total, Op combine, const std::function<bool(Expr)>& is_carried) {
  ExprSet seen;
  for (std::vector pending{value}; !pending.empty();) {
    const Expr e = pending.back();
    pending.pop_back();
    // To clear a flag is to `and` it with false, and to set it is to `or` it with true.
    const bool decides = total->dtype == DType::Bool &&
                         ((combine == Op::And && e.is(0)) || (combine == Op::Or && e.is(1)));
    if (e == total || decides || !seen.insert(e).second) continue;
    if (is_choice(e) && !is_carried(e->args[0])) {
      pending.insert(pending.end(), {e->args[1], e->args[2]});
      continue;
    }
    if (std::ranges::count_if(e->args, is_carried) != 1) return false;
    const auto side = std::ranges::find_if(e->args, is_carried) - e->args.begin();
    const bool passes = e->op == Op::Cast && combine == Op::Add && keeps_sums(e, total->dtype);
    const bool is_negated =
        (e->op == Op::Subtract && side == 1) || (e->op == Op::Sum && e->factors[side] != 1);
    if (!passes && (as_element_op(e->op) != combine || is_negated)) return false;
    pending.push_back(e->args[side]);
  }
  return true;
}

std::vector<Reduction> match_reductions(const std::vector<Change>& changes, const VarSet& carried) {
  const auto replaced_if = [&](const Change& change) {
    return Selections(change, carried).replaced_if(change.end);
  };
  std::vector<Reduction> found;
  std::vector<const Change*> rest;
  std::map<Expr, std::size_t> extrema;
  for (const Change& change : changes) {
    std::optional<Reduction> reduction = as_total(change, carried);
    if (!reduction) reduction = as_selection(change, carried);
    if (!reduction) {
      rest.push_back(&change);
      continue;
    }
    if (reduction->keeps != Keeps::Last) extrema[replaced_if(change)] = found.size();
    found.push_back(std::move(*reduction));
  }
  for (const Change* change : rest) {
    const Expr replaced = replaced_if(*change);
    if (replaced && extrema.contains(replaced))
      found[extrema.at(replaced)].cells.push_back(change->cell);
  }
  return found;
}

Expr beats(Expr value, Expr held, Keeps keeps, bool first_wins) {
  const Op op = first_wins ? Op::Less : Op::LessEqual;
  return keeps == Keeps::Largest ? apply(op, {held, value}) : apply(op, {value, held});
}

}  // namespace tilestitch::passes
