#include "ir/linear.h"

#include <algorithm>

#include "ir/index.h"
#include "ir/range.h"

namespace tilestitch::ir {
namespace {

/// Adds `a * b` to `total`, and tells whether that wrapped.
bool accumulate(i64& total, i64 a, i64 b) {
  i64 term = 0;
  const bool wrapped = __builtin_mul_overflow(a, b, &term);
  return __builtin_add_overflow(total, term, &total) || wrapped;
}

void add_atom(Linear& form, Expr atom, i64 a, i64 b) {
  if (atom->range.low == atom->range.high) {
    i64 factor = 0;
    form.wrapped |= accumulate(factor, a, b);
    form.wrapped |= accumulate(form.constant, factor, atom->range.low);
    return;
  }
  auto at = std::ranges::lower_bound(form.terms, atom, std::less<>(), &Linear::Term::atom);
  if (at == form.terms.end() || at->atom != atom) at = form.terms.insert(at, {atom, 0});
  form.wrapped |= accumulate(at->factor, a, b);
  if (at->factor == 0) form.terms.erase(at);
}

/// Finds an upper bound by eliminating the newest atom, again and again. Nothing older mentions
/// that atom, so it can no longer cancel, and whatever replaces it may cancel with the rest.
class Prover {
 public:
  i64 at_most(Linear form) {
    if (form.wrapped) return Range::kHighest;
    if (form.terms.empty()) return form.constant;
    const Linear::Term term = form.terms.back();
    form.terms.pop_back();
    const i64 expanded = --steps_ > 0 ? expand(form, term) : Range::kHighest;
    const i64 limit = term.factor > 0 ? term.atom->range.high : term.atom->range.low;
    if (limit == Range::kHighest || limit == Range::kLowest) return expanded;
    form.wrapped |= accumulate(form.constant, term.factor, limit);
    return std::min(expanded, at_most(std::move(form)));
  }

 private:
  i64 with(Linear rest, Expr e, i64 factor) { return at_most(std::move(rest.add(e, factor))); }

  /// The term is `factor` times one of `a` and `b`: the smaller product, or else either.
  i64 with_one_of(const Linear& rest, Expr a, Expr b, i64 factor, bool smaller) {
    const i64 first = with(rest, a, factor);
    if (!smaller && first == Range::kHighest) return first;
    const i64 second = with(rest, b, factor);
    return smaller ? std::min(first, second) : std::max(first, second);
  }

  /// Uses a - (divisor - 1) <= divisor * (a // divisor) <= a.
  i64 with_quotient(Linear rest, Expr a, i64 divisor, i64 factor) {
    rest.scale(divisor);
    if (factor < 0) rest.wrapped |= accumulate(rest.constant, factor, 1 - divisor);
    const i64 scaled = with(std::move(rest), a, factor);
    return scaled == Range::kHighest ? scaled : floor_divide(scaled, divisor);
  }

  i64 expand(const Linear& rest, Linear::Term term) {
    const auto& args = term.atom->args;
    const i64 factor = term.factor;
    Pool& pool = *term.atom->pool;
    switch (term.atom->op) {
      case Op::Least: return with_one_of(rest, args[0], args[1], factor, factor > 0);
      case Op::Greatest: return with_one_of(rest, args[0], args[1], factor, factor < 0);
      case Op::Extent: return with_one_of(rest, args[0], pool.integer(0), factor, factor < 0);
      case Op::Choice: return with_one_of(rest, args[1], args[2], factor, false);
      case Op::Var:
        if (const Expr bound = factor > 0 ? term.atom->var->high : term.atom->var->low;
            bound && !bound.constant()) {
          return with(rest, bound, factor);
        }
        break;
      case Op::Quotient:
        if (args[1].constant() > 0) return with_quotient(rest, args[0], args[1]->range.low, factor);
        break;
      case Op::Modulo:
        if (factor > 0 && args[1]->range.low > 0) return with(rest, args[1] - 1, factor);
        break;
      default: break;
    }
    return Range::kHighest;
  }

  int steps_ = 120;
};

}  // namespace

Linear Linear::of(Expr e) {
  Linear form;
  form.add(e, 1);
  return form;
}

Linear& Linear::add(Expr e, i64 factor) {
  if (e->op != Op::Sum) {
    add_atom(*this, e, factor, 1);
    return *this;
  }
  wrapped |= accumulate(constant, e->value.integer, factor);
  for (std::size_t i = 0; i < e->args.size(); ++i) {
    add_atom(*this, e->args[i], e->factors[i], factor);
  }
  return *this;
}

Linear& Linear::scale(i64 factor) {
  wrapped |= __builtin_mul_overflow(constant, factor, &constant);
  for (Term& term : terms) wrapped |= __builtin_mul_overflow(term.factor, factor, &term.factor);
  return *this;
}

Expr Linear::build(Pool& pool) const {
  if (terms.empty()) return pool.integer(constant);
  if (terms.size() == 1 && terms[0].factor == 1 && constant == 0) return terms[0].atom;
  Node node{.op = Op::Sum, .value = Scalar::of_integer(constant)};
  for (const Term& term : terms) {
    node.args.push_back(term.atom);
    node.factors.push_back(term.factor);
  }
  return pool.intern(std::move(node));
}

i64 prove_at_most(const Linear& form) { return Prover().at_most(form); }

i64 prove_at_least(Linear form) {
  const i64 negated = prove_at_most(form.scale(-1));
  return negated == Range::kHighest || negated == Range::kLowest ? Range::kLowest : -negated;
}

Range prove_range(Expr e) {
  const Linear form = Linear::of(e);
  return {std::max(e->range.low, prove_at_least(form)),
          std::min(e->range.high, prove_at_most(form))};
}

}  // namespace tilestitch::ir
