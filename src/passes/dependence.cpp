#include "passes/dependence.h"

#include <algorithm>

#include "passes/footprint.h"
#include "passes/reductions.h"
#include "passes/scalar_nests.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// Beyond this, pairs are too many to test, and the loop is taken to conflict with itself.
constexpr std::size_t kMostTouches = 96;
constexpr i64 kLargestSkew = 4;

struct Touch {
  Expr element;
  bool writes;
  /// The first and last place at which it is made, counting statements of the loop's own body, and
  /// a statement's reads before its write.
  std::size_t first, last;
};

/// The elements of the arrays that a body writes, in program order.
std::vector<Touch> touches_of(const Block& body, const Aliases& aliases) {
  const Effects effects = Effects::of(body);
  std::vector<Touch> touches;
  std::size_t place = 0;
  const auto add = [&](Expr element, bool writes, std::size_t at) {
    const Buffer* buffer = element->buffer;
    if (effects.declared.contains(buffer) || is_cell(buffer, aliases) ||
        !aliases.may_alias(buffer, effects.written) || touches.size() > kMostTouches) {
      return;
    }
    const auto twin = std::ranges::find_if(touches, [&](const Touch& touch) {
      return touch.element == element && touch.writes == writes;
    });
    if (twin == touches.end()) return touches.push_back({element, writes, at, at});
    twin->last = at;
  };
  for (const Stmt& outer : body) {
    const bool is_simple = blocks_of(outer).empty();
    for_each_stmt(outer, [&](const Stmt& stmt) {
      for (const Expr load : reads_of(stmt)) add(load, false, place);
      if (const auto* compute = stmt.as<Compute>())
        add(compute->target, true, place + (is_simple ? 1 : 0));
    });
    place += 2;
  }
  return touches;
}

class PairTest {
 public:
  PairTest(const For& loop, i64 lanes)
      : loop_(loop),
        pool_(*loop.count->pool),
        lanes_(lanes),
        whole_{{loop.var, span_of(loop.start, loop.step, loop.count)}} {
    add_ranges(loop.body, {}, inner_);
  }

  /// Elements differ if they do along any one axis.
  Expr apart_if(const Touch& written, const Touch& other) const {
    Expr apart = pool_.boolean(false);
    if (written.element->buffer != other.element->buffer) return apart;
    for (std::size_t axis = 0; axis < written.element->args.size(); ++axis) {
      const Interval a = bounds(written.element->args[axis], inner_);
      const Interval b = bounds(other.element->args[axis], inner_);
      apart = either(apart, either(move_apart(a, b, written, other),
                                   either(stays_below(a, b), stays_below(b, a))));
    }
    return apart;
  }

 private:
  Expr stays_below(const Interval& a, const Interval& b) const {
    const Expr high = a.high ? bounds(a.high, whole_).high : Expr();
    const Expr low = b.low ? bounds(b.low, whole_).low : Expr();
    return high && low ? below(high, low) : pool_.boolean(false);
  }

  /// Both move by `step` in an iteration. Then `b` meets `a` after `n` iterations, or before if `n`
  /// is negative, only where `low <= n * step <= high`.
  Expr move_apart(const Interval& a, const Interval& b, const Touch& written,
                  const Touch& other) const {
    const Expr never = pool_.boolean(false);
    if (!a.low || !a.high || !b.low || !b.high) return never;
    const auto rate = slope(a.low, loop_.var);
    const auto differs = [&](Expr end) { return slope(end, loop_.var) != rate; };
    if (!rate || rate->is(0) || differs(a.high) || differs(b.low) || differs(b.high)) return never;
    const Expr step = *rate * loop_.step;
    const Expr size = greatest(step, -step);
    const Expr low = a.low - b.high;
    const Expr high = a.high - b.low;
    if (low == high && low.constant() && size.constant() > 0 && !modulo(low, size).is(0)) {
      return pool_.boolean(true);
    }
    const Expr only_within = both(below(-size, low), below(high, size));
    if (lanes_ == 0) return only_within;
    // Lanes run an earlier statement for all of their iterations before a later one.
    const Expr zero = pool_.integer(0);
    Expr in_order = never;
    if (step.constant() && (other.last < written.first || written.last < other.first)) {
      const bool other_is_later = written.last < other.first;
      in_order = other_is_later == (step->range.low > 0) ? at_most(zero, low) : at_most(high, zero);
    }
    const Expr far = either(at_most(size * lanes_, low), at_most(high, -size * lanes_));
    return either(only_within, either(in_order, both(below(zero, size), far)));
  }

  const For& loop_;
  Pool& pool_;
  const i64 lanes_;
  const Ranges whole_;
  Ranges inner_;
};

/// How many iterations after `a` is written `b` names it, if one axis says so.
std::optional<i64> distance_along(const Var* counter, Expr a, Expr b, const VarSet& changing) {
  for (std::size_t axis = 0; axis < a->args.size(); ++axis) {
    const Expr offset = a->args[axis] - counter->expr;
    if (!offset->has_load && !uses_any(offset, changing)) {
      if (const auto distance = (a->args[axis] - b->args[axis]).constant()) return distance;
    }
  }
  return std::nullopt;
}

bool is_added_to(const Block& block, const Buffer* array, std::map<const Var*, int>& uses) {
  // Holds an element that has been read, and is yet to be written back.
  const Let* pending = nullptr;
  Expr element;
  for (const Stmt& stmt : block) {
    if (!Effects::of(stmt).touched().contains(array)) continue;
    const auto* let = stmt.as<Let>();
    const auto* map = stmt.as<Compute>();
    if (let && !pending) {
      const std::vector<Expr> loads = loads_in(let->value);
      if (loads.size() != 1 || uses[let->var] != 1) return false;
      pending = let;
      element = loads[0];
    } else if (map && map->kind == Compute::Kind::Map && map->target->buffer == array) {
      Expr value = map->operands[0];
      if (pending && (element != map->target || !ir::uses(value, pending->var))) return false;
      if (pending) value = substitute(value, {{pending->var->expr, pending->value}});
      pending = nullptr;
      const auto reads_array = [&](Expr e) {
        return std::ranges::any_of(loads_in(e), [&](Expr load) { return load->buffer == array; });
      };
      if (std::ranges::any_of(map->target->args, reads_array) ||
          !accumulates(value, map->target, Op::Add, reads_array)) {
        return false;
      }
    } else if (pending || blocks_of(stmt).empty() ||
               !std::ranges::all_of(blocks_of(stmt), [&](const Block* inner) {
                 return is_added_to(*inner, array, uses);
               })) {
      return false;
    }
  }
  return !pending;
}

}  // namespace

std::vector<Conflict> conflicts_of(const Stmt& stmt, const Aliases& aliases, i64 lanes) {
  const For& loop = *stmt.as<For>();
  const std::vector<Touch> touches = touches_of(loop.body, aliases);
  if (touches.empty()) return {};
  if (touches.size() > kMostTouches) {
    return {{touches[0].element, touches[0].element, loop.count->pool->boolean(false)}};
  }
  const PairTest test(loop, lanes);
  std::vector<Conflict> conflicts;
  for (const Touch& written : touches) {
    for (const Touch& other : touches) {
      if (!written.writes || (other.writes && &other < &written) ||
          !aliases.may_alias(written.element->buffer, other.element->buffer)) {
        continue;
      }
      const Expr apart = test.apart_if(written, other);
      if (!apart.is(1)) conflicts.push_back({written.element, other.element, apart});
    }
  }
  return conflicts;
}

Expr all_apart(const std::vector<Conflict>& conflicts, Pool& pool) {
  Expr all = pool.boolean(true);
  ExprSet seen;
  for (const Conflict& conflict : conflicts) {
    if (seen.insert(conflict.apart_if).second) all = both(all, conflict.apart_if);
  }
  return all;
}

bool only_accumulates(const Block& body, const Buffer* array) {
  std::map<const Var*, int> uses;
  for_each_stmt(body, [&](const Stmt& stmt) {
    for (const Var* var : vars_of(stmt)) ++uses[var];
  });
  return !is_half(array->dtype) && array->dtype != DType::Bool && is_added_to(body, array, uses);
}

const Stmt* sole_inner_loop(const For& outer) {
  if (outer.body.empty() || !outer.body.back().as<For>()) return nullptr;
  const bool is_sole = std::all_of(outer.body.begin(), outer.body.end() - 1, [](const Stmt& stmt) {
    return stmt.as<Let>() || stmt.as<Check>();
  });
  return is_sole ? &outer.body.back() : nullptr;
}

std::optional<i64> skew_of(const Stmt& stmt, const Aliases& aliases) {
  const For& outer = *stmt.as<For>();
  const Stmt* nested = sole_inner_loop(outer);
  if (!nested || !outer.step.is(1) || !nested->as<For>()->step.is(1)) return std::nullopt;
  // A `break` would end only one tile's part of its row.
  if (!Effects::of(nested->as<For>()->body).exits.empty()) return std::nullopt;
  const std::vector<Touch> touches = touches_of(outer.body, aliases);
  if (touches.size() > kMostTouches) return std::nullopt;
  const VarSet changing = bound_by(stmt);
  i64 skew = 0;
  for (const Touch& a : touches) {
    for (const Touch& b : touches) {
      if (!a.writes || !aliases.may_alias(a.element->buffer, b.element->buffer)) continue;
      if (a.element->buffer != b.element->buffer) return std::nullopt;
      const auto rows = distance_along(outer.var, a.element, b.element, changing);
      const auto columns = distance_along(nested->as<For>()->var, a.element, b.element, changing);
      if (!rows || !columns) return std::nullopt;
      if (*rows == 0) continue;
      const i64 backwards = *rows > 0 ? -*columns : *columns;
      skew = std::max(skew, (backwards + std::abs(*rows) - 1) / std::abs(*rows));
    }
  }
  return skew <= kLargestSkew ? std::optional(skew) : std::nullopt;
}

}  // namespace tilestitch::passes
