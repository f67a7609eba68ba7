#include "grad/stencils.h"

#include <algorithm>

namespace tilestitch::autodiff {
namespace {

using namespace ir;

/// Fewer terms are added one by one, in no more statements than the borders would take.
constexpr std::size_t kFewestTerms = 3;
constexpr i64 kWidestBorder = 16;
/// In a smaller array the borders are most of the work.
constexpr i64 kFewestPoints = 64;

bool moves(Expr index) {
  const auto is_axis = [](const Var* var) { return var->kind == Var::Kind::Axis; };
  return index->has_load || std::ranges::any_of(index->vars, is_axis);
}

/// The axis of the array that follows an axis of the Map step for step.
std::optional<std::size_t> dim_of(Expr element, const Axis& axis) {
  const auto found = std::ranges::find_if(
      element->args, [&](Expr index) { return moves(index) && !moves(index - axis.var->expr); });
  if (found == element->args.end()) return std::nullopt;
  return found - element->args.begin();
}

bool is_box(const Term& term) {
  const auto follows = [&](const Axis& axis) { return dim_of(term.element, axis).has_value(); };
  return term.element->op == Op::Load && std::ranges::all_of(term.axes, follows) &&
         std::ranges::count_if(term.element->args, moves) == std::ssize(term.axes) &&
         point_count(*term.element->pool, term.axes)->range.high >= kFewestPoints;
}

bool lie_near(Expr a, Expr b) {
  return a->buffer == b->buffer && std::ranges::equal(a->args, b->args, [](Expr x, Expr y) {
           const std::optional<i64> distance = (x - y).constant();
           return distance && std::abs(*distance) <= (moves(x) ? kWidestBorder : 0);
         });
}

/// Where the terms lie along one axis of the Map.
struct Spread {
  Axis axis;
  std::size_t dim;
  Expr first;               ///< The least index of any term.
  std::vector<i64> shifts;  ///< Of each term, from there.
  i64 width;                ///< The largest shift.

  static Spread of(const Stencil& stencil, const Axis& axis) {
    const std::size_t dim = dim_of(stencil[0].element, axis).value_or(0);
    const Expr model = stencil[0].element->args[dim];
    std::vector<i64> shifts;
    for (const Term& term : stencil)
      shifts.push_back((term.element->args[dim] - model).constant().value_or(0));
    const auto [low, high] = std::ranges::minmax(shifts);
    for (i64& shift : shifts) shift -= low;
    return {axis, dim, model - axis.var->expr + low, std::move(shifts), high - low};
  }
};

/// Adds to `length` places from `begin` along the last of `spreads`, and to all along the others.
void add_strip(const Stencil& stencil, const std::vector<Spread>& spreads, const Buffer* store,
               Expr begin, Expr length, bool is_border, Writer& writer) {
  Pool& pool = *begin->pool;
  Axes axes;
  Exprs places;
  Exprs index = stencil[0].element->args;
  for (const Spread& spread : spreads) {
    const bool is_last = &spread == &spreads.back();
    const Expr all = spread.axis.extent + spread.width;
    axes.push_back(pool.axis(static_cast<int>(axes.size()), is_last ? length : all));
    places.push_back(is_last ? begin + axes.back().index() : axes.back().index());
    index[spread.dim] = spread.first + places.back();
  }
  Expr sum;
  for (std::size_t k = 0; k < stencil.size(); ++k) {
    ExprMap<Expr> point;
    Expr exists = pool.boolean(true);
    for (std::size_t i = 0; i < spreads.size(); ++i) {
      const Axis& axis = spreads[i].axis;
      Expr from = places[i] - spreads[i].shifts[k];
      if (is_border || i + 1 < spreads.size()) {
        exists = both(exists, in_range(from, axis.extent));
        from = greatest(least(from, axis.extent - 1), 0);
      }
      point[axis.var->expr] = from;
    }
    const Expr amount = substitute(stencil[k].amount, point);
    sum = added(sum, where(exists, amount, like(amount, 0)));
  }
  const Expr target = pool.load(store, std::move(index));
  writer.map(axes, target, added(target, sum));
}

}  // namespace

std::vector<Stencil> take_stencils(std::vector<Term>& terms) {
  std::vector<Stencil> groups;
  for (const Term& term : terms) {
    const auto near = std::ranges::find_if(groups, [&](const Stencil& group) {
      return is_box(term) && is_box(group[0]) && lie_near(group[0].element, term.element);
    });
    (near == groups.end() ? groups.emplace_back() : *near).push_back(term);
  }
  terms.clear();
  std::vector<Stencil> stencils;
  for (Stencil& group : groups) {
    if (group.size() < kFewestTerms) {
      terms.insert(terms.end(), group.begin(), group.end());
    } else {
      stencils.push_back(std::move(group));
    }
  }
  return stencils;
}

bool spares(const Stencil& stencil, Expr target) {
  const auto is_row = [](Expr index) {
    return index->op == Op::Var && index->var->name == kRowOfName;
  };
  const auto may_meet = [&](Expr a, Expr b) {
    return a == b || moves(a) || moves(b) || !(is_row(a) || is_row(b) || same(a, b).is(0));
  };
  const Expr element = stencil[0].element;
  return element->buffer != target->buffer ||
         !std::ranges::equal(element->args, target->args, may_meet);
}

void add_stencil(const Stencil& stencil, Adjoints& adjoints, Writer& writer) {
  Pool& pool = *stencil[0].element->pool;
  // Terms that waited for later would need copies of the gradient that now changes.
  adjoints.settle_all_but(stencil[0].element->buffer, writer);
  const Buffer* store = adjoints.store(stencil[0].element->buffer, writer);
  const Expr zero = pool.integer(0);
  std::vector<Spread> spreads;
  If has_points{pool.boolean(true), {}, {}};
  for (const Axis& axis : stencil[0].axes) {
    spreads.push_back(Spread::of(stencil, axis));
    has_points.condition = both(has_points.condition, below(zero, axis.extent));
  }
  std::ranges::sort(spreads, {}, &Spread::dim);

  const Expr length = spreads.back().axis.extent;
  const Expr width = pool.integer(spreads.back().width);
  Writer inner = has_points.condition.is(1) ? writer : writer.in(has_points.yes);
  add_strip(stencil, spreads, store, width, extent(length - width), false, inner);
  if (!width.is(0)) {
    add_strip(stencil, spreads, store, zero, width, true, inner);
    add_strip(stencil, spreads, store, greatest(length, width), least(length, width), true, inner);
  }
  if (!has_points.yes.empty()) writer.add(std::move(has_points));
}

}  // namespace tilestitch::autodiff
