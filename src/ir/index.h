// Index expressions: Int64 arithmetic in a linear normal form, and what can be proved of it.
#pragma once

#include <optional>
#include <span>

#include "ir/expr.h"

namespace tilestitch::ir {

Expr operator+(Expr a, Expr b);
Expr operator-(Expr a, Expr b);
Expr operator*(Expr a, Expr b);
Expr operator-(Expr a);
Expr operator+(Expr a, i64 b);
Expr operator-(Expr a, i64 b);
Expr operator*(Expr a, i64 b);

/// Python's `//` and `%`, but 0 where the divisor is 0.
Expr quotient(Expr a, Expr b);
Expr modulo(Expr a, Expr b);
/// Rounds up, for a positive divisor.
Expr ceil_quotient(Expr a, Expr b);
Expr least(Expr a, Expr b);
Expr greatest(Expr a, Expr b);
Expr least(Expr a, i64 b);
Expr greatest(Expr a, i64 b);
Expr choice(Expr condition, Expr yes, Expr no);
Expr product(Pool& pool, std::span<const Expr> factors);

/// max(e, 0), for use as the length of an axis. A length with a constant bound stays one node,
/// whose `range` holds that bound, so that a pass can give the full tile a path of its own.
Expr extent(Expr e);

// These give Bool, and are constants where the answer can be proved.
Expr at_most(Expr a, Expr b);
Expr below(Expr a, Expr b);
Expr same(Expr a, Expr b);
Expr in_range(Expr index, Expr size);

/// Constant bounds found by a bounded search through the symbolic bounds of variables. They are at
/// least as tight as `e->range`.
Range prove_range(Expr e);

/// How much `e` grows when `var` grows by 1, where that does not depend on `var`.
std::optional<Expr> slope(Expr e, const Var* var);

/// `outer * size + inner`. Undoes a split of one index into a quotient and a remainder.
Expr join_index(Expr outer, Expr size, Expr inner);

/// The distance in elements from element zero of a load's buffer to the element that it names.
Expr offset_of(Expr load);

/// Whether it has `kReservedBytes`, and so must never be copied whole.
bool is_reservation(const Buffer* buffer);
/// The name of the one element that native calls write in order to take turns.
inline constexpr std::string_view kTurnName = "the turn of native calls";
inline bool is_turn(const Buffer* buffer) { return buffer->name == kTurnName; }

/// Inclusive symbolic bounds; a null end is no bound.
struct Interval {
  Expr low, high;
  bool operator==(const Interval&) const = default;
};

/// Bounds of `e` that mention neither the variables of `ranges` nor any load.
Interval bounds(Expr e, const std::unordered_map<const Var*, Interval>& ranges);

}  // namespace tilestitch::ir
