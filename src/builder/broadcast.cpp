#include "builder/broadcast.h"

#include <algorithm>
#include <iterator>

namespace tilestitch::builder {
namespace {

Expr is_one(Expr length) { return ir::same(length, length->pool->integer(1)); }

/// Whether an axis may turn out, at run time, to have length 1 and to be stretched. Of slices, only
/// those that can be no longer may, such as `x[:1]`.
bool may_stretch(const State& state, Expr length) {
  if (length->range.high == 1) return true;
  return !state.slice_lengths.contains(length) && !is_one(length).is(0);
}

Expr preferred(Expr a, Expr b) {
  if (a.constant() || b.constant()) return a.constant() ? a : b;
  if (a->range.high != b->range.high) return a->range.high < b->range.high ? a : b;
  return std::min(a, b);
}

Expr fits(const State& state, Expr length, Expr result) {
  const Expr equal = ir::same(length, result);
  return may_stretch(state, length) ? ir::either(equal, is_one(length)) : equal;
}

std::vector<Expr> members_of(const State& state, Expr length) {
  const auto found = state.broadcast_members.find(length);
  return found == state.broadcast_members.end() ? std::vector{length} : found->second;
}

/// Notes that the program goes on only if the lengths are equal, or one is 1.
void note_compared(State& state, Expr a, Expr b) {
  if (a == b || a->range.high == 1 || b->range.high == 1) return;
  state.compared_lengths[a].insert(b);
  state.compared_lengths[b].insert(a);
}

/// A result length, and what must hold for it to be one.
struct Combined {
  Expr length, valid;
};

// The same set of lengths always gives the same expression, so that a chain of operations on them
// has one shape and can be fused.
Combined combine_stretchable(State& state, Expr a, Expr b) {
  const std::vector<Expr> first = members_of(state, a);
  const std::vector<Expr> second = members_of(state, b);
  std::vector<Expr> members;
  std::set_union(first.begin(), first.end(), second.begin(), second.end(),
                 std::back_inserter(members));
  if (members == first || members == second) {
    return {members == first ? a : b, state.pool().boolean(true)};
  }
  Expr length = members.front();
  for (std::size_t i = 1; i < members.size(); ++i) {
    length = ir::choice(is_one(length), members[i], length);
  }
  length = ir::extent(length);
  state.broadcast_members[length] = members;
  note_compared(state, length, a);
  return {length, ir::either(ir::same(a, b), ir::either(is_one(a), is_one(b)))};
}

Combined combine(State& state, Expr a, Expr b) {
  if (a == b || a.is(1) || b.is(1)) return {a.is(1) ? b : a, state.pool().boolean(true)};
  note_compared(state, a, b);
  const bool first = may_stretch(state, a);
  const bool second = may_stretch(state, b);
  if (first && second) return combine_stretchable(state, a, b);
  if (first) return {b, fits(state, a, b)};
  return {second ? a : preferred(a, b), fits(state, b, a)};
}

}  // namespace

Expr equal_length(State& state, Expr a, Expr b, const Message& error) {
  state.require(ir::same(a, b), ErrorKind::Value, error);
  note_compared(state, a, b);
  return preferred(a, b);
}

Extents broadcast(State& state, const Extents& a, const Extents& b, const Message& error,
                  ErrorKind kind) {
  Extents result = a.size() >= b.size() ? a : b;
  for (std::size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const Combined combined = combine(state, a[a.size() - back], b[b.size() - back]);
    state.require(combined.valid, kind, error);
    result[result.size() - back] = combined.length;
  }
  return result;
}

Extents broadcast(State& state, const std::vector<Value>& operands, const std::string& what,
                  ErrorKind kind) {
  Message error = what + ": shapes cannot be broadcast together";
  const char* separator = ": ";
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].ndim() == 0) continue;
    error = error + std::exchange(separator, " and ") +
            describe(operands[i], "operand " + std::to_string(i + 1));
  }
  Extents result;
  for (const Value& operand : operands) {
    result = broadcast(state, result, extents_of(operand), error, kind);
  }
  return result;
}

void require_broadcast_to(State& state, const Value& value, const Extents& extents,
                          const Message& target) {
  const Extents own = extents_of(value);
  const Message error =
      "shapes cannot be broadcast: " + describe(value, "the value") + " but " + target;
  if (own.size() > extents.size()) state.fail(ErrorKind::Value, error);
  for (std::size_t back = 1; back <= own.size(); ++back) {
    const Expr length = own[own.size() - back];
    const Expr result = extents[extents.size() - back];
    if (length.is(1) || std::ranges::count(members_of(state, result), length) > 0) continue;
    state.require(fits(state, length, result), ErrorKind::Value, error);
  }
}

Expr broadcast_step(const State& state, Expr length, Expr result) {
  ir::Pool& pool = state.pool();
  if (length == result || !may_stretch(state, length)) return pool.integer(1);
  if (length->range.high == 1) return pool.integer(0);
  return ir::choice(is_one(length), pool.integer(0), pool.integer(1));
}

Position broadcast_position(const State& state, const Extents& own, const Extents& result,
                            const Position& at) {
  const std::size_t missing = result.size() - own.size();
  Position position;
  for (std::size_t axis = 0; axis < own.size(); ++axis) {
    position.push_back(at[missing + axis] *
                       broadcast_step(state, own[axis], result[missing + axis]));
  }
  return position;
}

Expr broadcast_element(State& state, const Value& value, const Extents& result, const Position& at,
                       DType dtype) {
  if (value.ndim() == 0) return ir::cast(scalar_of(state, value), dtype);
  return ir::cast(element(value, broadcast_position(state, extents_of(value), result, at)), dtype);
}

}  // namespace tilestitch::builder
