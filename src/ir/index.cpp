#include "ir/index.h"

#include <algorithm>
#include <array>

#include "ir/linear.h"
#include "ir/range.h"
#include "program/limits.h"
#include "tilestitch/errors.h"

namespace tilestitch::ir {
namespace {

/// A length that may be greater than this is not worth a path of its own.
constexpr i64 kLongestTile = 4096;

Linear linear(Expr e) {
  if (e->dtype != DType::Int64) throw InternalError("an index must be an int64");
  return Linear::of(e);
}

Expr make(Op op, std::vector<Expr> args, DType dtype = DType::Int64) {
  Pool& pool = *args[0]->pool;
  return pool.intern({.op = op, .dtype = dtype, .args = std::move(args)});
}

Expr make_commutative(Op op, Expr a, Expr b, DType dtype = DType::Int64) {
  return make(op, {std::min(a, b), std::max(a, b)}, dtype);
}

bool proves_at_most(Expr a, Expr b, i64 slack = 0) {
  if (slack == 0 && a->range.high <= b->range.low) return true;
  if (a.constant() && b.constant()) return slack == -1 && a->range.high < b->range.low;
  return prove_at_most(linear(a).add(b, -1)) <= slack;
}

bool proves_below(Expr a, Expr b) { return proves_at_most(a, b, -1); }

/// Appends the factors of a monomial to `atoms`, and returns its constant factor.
i64 factorise(Expr e, std::vector<Expr>& atoms) {
  if (e->op == Op::Sum && e->args.size() == 1 && e->value.integer == 0) {
    factorise(e->args[0], atoms);
    return e->factors[0];
  }
  if (e->op == Op::Product) {
    for (Expr arg : e->args) factorise(arg, atoms);
  } else {
    atoms.push_back(e);
  }
  return 1;
}

/// `factor * atom / divisor`, where that is exact.
std::optional<Expr> divide_term(Linear::Term term, Expr divisor) {
  std::vector<Expr> have;
  std::vector<Expr> need;
  factorise(term.atom, have);
  const i64 constant = divisor.constant() ? *divisor.constant() : factorise(divisor, need);
  if (constant <= 0 || term.factor % constant != 0) return std::nullopt;
  for (Expr atom : need) {
    const auto found = std::ranges::find(have, atom);
    if (found == have.end()) return std::nullopt;
    have.erase(found);
  }
  return product(*divisor->pool, have) * (term.factor / constant);
}

/// a = whole * b + rest. If `reduced`, 0 <= rest < b.
struct Division {
  Expr whole, rest;
  bool reduced;
};

Division divide(Expr a, Expr b) {
  Pool& pool = *a->pool;
  Linear rest = linear(a);
  Expr whole = pool.integer(0);
  // A value that was read and then scaled may well have wrapped, as in a hash.
  const bool may_wrap = std::ranges::any_of(rest.terms, [](Linear::Term term) {
    return term.factor != 1 && term.atom->range.low == Range::kLowest &&
           term.atom->range.high == Range::kHighest;
  });
  if (may_wrap) return {whole, a, false};
  std::erase_if(rest.terms, [&](Linear::Term term) {
    const auto part = divide_term(term, b);
    if (part) whole = whole + *part;
    return part.has_value();
  });
  const Expr remainder = rest.build(pool);
  const Range range = prove_range(remainder);
  if (const auto divisor = b.constant(); divisor > 0) {
    const i64 first = floor_divide(range.low, *divisor);
    if (range.low == Range::kLowest || range.high == Range::kHighest ||
        first != floor_divide(range.high, *divisor)) {
      return {whole, remainder, false};
    }
    return {whole + first, remainder - b * first, true};
  }
  if (range.low >= 0 && proves_below(remainder, b)) return {whole, remainder, true};
  return {pool.integer(0), a, false};
}

Expr fold(Op op, Expr a, Expr b) {
  return a->pool->constant(evaluate(op, DType::Int64, std::array{a->value, b->value}));
}

}  // namespace

Expr operator+(Expr a, Expr b) { return linear(b).add(a, 1).build(*a->pool); }
Expr operator-(Expr a, Expr b) { return linear(a).add(b, -1).build(*a->pool); }
Expr operator-(Expr a) { return a * -1; }
Expr operator+(Expr a, i64 b) { return a + a->pool->integer(b); }
Expr operator-(Expr a, i64 b) { return a - a->pool->integer(b); }
Expr operator*(Expr a, i64 b) { return Linear().add(a, b).build(*a->pool); }

Expr operator*(Expr a, Expr b) {
  if (const auto factor = b.constant()) return a * *factor;
  if (const auto factor = a.constant()) return b * *factor;
  std::vector<Expr> atoms;
  const i64 first = factorise(a, atoms);
  const i64 second = factorise(b, atoms);
  std::ranges::sort(atoms, std::less<>());
  Expr result = atoms[0];
  for (std::size_t i = 1; i < atoms.size(); ++i) result = make(Op::Product, {result, atoms[i]});
  return result * first * second;
}

Expr quotient(Expr a, Expr b) {
  if (a.constant() && b.constant()) return fold(Op::Quotient, a, b);
  if (b.is(1) || a.is(0)) return a;
  const Division division = divide(a, b);
  if (division.reduced) return division.whole;
  return division.whole + make(Op::Quotient, {division.rest, b});
}

Expr modulo(Expr a, Expr b) {
  if (a.constant() && b.constant()) return fold(Op::Modulo, a, b);
  if (b.is(1) || a.is(0)) return a->pool->integer(0);
  const Division division = divide(a, b);
  return division.reduced ? division.rest : make(Op::Modulo, {division.rest, b});
}

Expr ceil_quotient(Expr a, Expr b) { return quotient(a + b - 1, b); }

Expr least(Expr a, Expr b) {
  if (proves_at_most(a, b)) return a;
  return proves_at_most(b, a) ? b : make_commutative(Op::Least, a, b);
}

Expr greatest(Expr a, Expr b) {
  if (proves_at_most(b, a)) return a;
  return proves_at_most(a, b) ? b : make_commutative(Op::Greatest, a, b);
}

Expr least(Expr a, i64 b) { return least(a, a->pool->integer(b)); }
Expr greatest(Expr a, i64 b) { return greatest(a, a->pool->integer(b)); }

Expr choice(Expr condition, Expr yes, Expr no) {
  if (condition.is(0)) return no;
  if (condition.is(1) || yes == no) return yes;
  return make(Op::Choice, {condition, yes, no});
}

Expr product(Pool& pool, std::span<const Expr> factors) {
  Expr result = pool.integer(1);
  for (Expr factor : factors) result = result * factor;
  return result;
}

Expr extent(Expr e) {
  if (e->op == Op::Extent) return e;
  const Range range = prove_range(e);
  if (range.high <= 0 || range.low == range.high) {
    return e->pool->integer(std::max<i64>(range.high, 0));
  }
  // Where the node's own range is weaker than the proof, only a new node can keep the proof.
  const bool plain = e->range.low >= 0 && range.high > kLongestTile;
  return plain ? e : make(Op::Extent, {e});
}

Expr at_most(Expr a, Expr b) {
  if (proves_at_most(a, b)) return a->pool->boolean(true);
  return proves_below(b, a) ? a->pool->boolean(false) : make(Op::AtMost, {a, b}, DType::Bool);
}

Expr below(Expr a, Expr b) {
  if (proves_below(a, b)) return a->pool->boolean(true);
  if (proves_at_most(b, a)) return a->pool->boolean(false);
  // Stepping by one must not wrap, whatever values the user's integers have.
  if (b->range.low != Range::kLowest) return make(Op::AtMost, {a, b - 1}, DType::Bool);
  if (a->range.high != Range::kHighest) return make(Op::AtMost, {a + 1, b}, DType::Bool);
  return make(Op::Invert, {make(Op::AtMost, {b, a}, DType::Bool)}, DType::Bool);
}

Expr same(Expr a, Expr b) {
  if (proves_below(a, b) || proves_below(b, a)) return a->pool->boolean(false);
  if (proves_at_most(a, b) && proves_at_most(b, a)) return a->pool->boolean(true);
  return make_commutative(Op::Same, a, b, DType::Bool);
}

Expr in_range(Expr index, Expr size) {
  const Range range = prove_range(index);
  if (range.high < 0 || proves_at_most(size, index)) return index->pool->boolean(false);
  if (range.low >= 0 && proves_below(index, size)) return index->pool->boolean(true);
  return make(Op::InRange, {index, size}, DType::Bool);
}

std::optional<Expr> slope(Expr e, const Var* var) {
  Pool& pool = *e->pool;
  if (!uses(e, var)) return pool.integer(0);
  if (e->op == Op::Var) return pool.integer(1);
  if (e->op == Op::Product) {
    const int moving = uses(e->args[0], var) ? 0 : 1;
    const auto inner = slope(e->args[moving], var);
    if (!inner || uses(e->args[1 - moving], var)) return std::nullopt;
    return *inner * e->args[1 - moving];
  }
  if (e->op != Op::Sum) return std::nullopt;
  Expr total = pool.integer(0);
  for (std::size_t i = 0; i < e->args.size(); ++i) {
    const auto part = slope(e->args[i], var);
    if (!part) return std::nullopt;
    total = total + *part * e->factors[i];
  }
  return total;
}

Expr join_index(Expr outer, Expr size, Expr inner) {
  for (const auto& [atom, factor] : linear(inner).terms) {
    if (atom->op != Op::Modulo || atom->args[1] * factor != size) continue;
    const Expr rest = outer - quotient(atom->args[0], atom->args[1]);
    if (linear(rest).terms.size() < linear(outer).terms.size()) {
      return rest * size + inner + (atom->args[0] - atom) * factor;
    }
  }
  return outer * size + inner;
}

bool is_reservation(const Buffer* buffer) {
  const std::vector<Expr>& shape = buffer->shape;
  const int parts = shape.size() == 2 && shape[1].is(2) ? 2 : 1;  // Of a complex number.
  return std::ssize(shape) == parts && shape[0].is(kReservedBytes / size_of(buffer->dtype) / parts);
}

Expr offset_of(Expr load) {
  const Buffer* buffer = load->buffer;
  Expr offset = load->pool->integer(0);
  for (int axis = 0; axis < std::ssize(load->args); ++axis) {
    const Expr index = load->args[axis];
    offset = buffer->layout.dense ? join_index(offset, buffer->shape[axis], index)
                                  : offset + index * load->pool->stride(buffer, axis);
  }
  return offset;
}

}  // namespace tilestitch::ir
