#include "grad/adjoints.h"

#include <algorithm>

#include "passes/passes.h"

namespace tilestitch::autodiff {
namespace {

using namespace ir;

/// Each noted term keeps an array alive.
constexpr std::size_t kMostTerms = 8;

/// Its index is the constant 0, so no expression shows whether it moves along it.
bool is_short(const Axis& axis) { return axis.extent->range.high <= 1; }

std::string name_for(const Buffer* buffer) {
  return buffer->name.empty() ? "" : "gradient of " + buffer->name;
}

/// When the axes that an index uses are like the digits of a number. Null if it is not linear.
Expr are_digits(Expr index, const Axes& axes) {
  std::vector<std::pair<Expr, Expr>> digits;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (!uses(index, axis->var)) continue;
    const std::optional<Expr> step = slope(index, axis->var);
    const auto varies = [&](const Axis& other) { return uses(*step, other.var); };
    if (!step || (*step)->has_load || std::ranges::any_of(axes, varies)) return {};
    digits.emplace_back(greatest(*step, -*step), axis->extent);
  }
  std::ranges::stable_sort(digits, {}, [](const auto& digit) { return digit.first->range.high; });
  Expr holds = index->pool->boolean(true);
  Expr span = index->pool->integer(0);
  for (const auto& [step, length] : digits) {
    holds = both(holds, either(below(span, step), at_most(length, index->pool->integer(1))));
    span = span + step * (length - 1);
  }
  return holds;
}

Stmt reduction(const Axes& kept, Axes summed, Expr target, Expr amount) {
  Stmt stmt{Compute{Compute::Kind::Reduce, kept, std::move(summed), target, {amount}}};
  passes::find_product(stmt);
  return stmt;
}

void sum_into(Expr target, const Axes& axes, const Axes& kept, Expr amount, Writer& writer) {
  Axes summed = axes;
  std::erase_if(summed, [&](const Axis& axis) {
    return axis.extent.is(1) || std::ranges::count(kept, axis) > 0;
  });
  if (summed.empty()) return writer.map(kept, target, amount);
  if (summed.size() > 1) {
    // A product of matrices sums over one axis, so the others are a batch first.
    Axes batch(summed.begin(), summed.end() - 1);
    batch.insert(batch.end(), kept.begin(), kept.end());
    Stmt product = reduction(batch, {summed.back()}, target, amount);
    if (product.as<Compute>()->kind == Compute::Kind::Matmul) {
      amount = product.as<Compute>()->target = writer.allocate_over(batch, "", amount->dtype);
      writer.add(std::move(product.node));
      summed.pop_back();
    }
  }
  writer.add(reduction(kept, std::move(summed), target, amount).node);
}

}  // namespace

Axes axes_of(Expr e, const Axes& axes) {
  Axes kept = axes;
  std::erase_if(kept, [&](const Axis& axis) {
    return axis.extent.is(1) || !(is_short(axis) || uses(e, axis.var));
  });
  const Exprs loads = loads_in(e);
  if (loads.empty()) return kept;
  const Exprs& index = (e->op == Op::Load ? e : loads[0])->args;
  std::ranges::stable_sort(kept, {}, [&](const Axis& axis) {
    return std::ranges::find_if(index, [&](Expr at) { return uses(at, axis.var); }) - index.begin();
  });
  return kept;
}

Expr sum_over_others(const Axes& axes, const Axes& kept, Expr amount, Writer& writer) {
  const Expr sum = writer.allocate_over(kept, "", amount->dtype);
  sum_into(sum, axes, kept, amount, writer);
  return sum;
}

Expr are_distinct(Expr element, const Axes& axes) {
  Pool& pool = *element->pool;
  Exprs flat{pool.integer(0)};
  for (std::size_t dim = 0; dim < element->args.size(); ++dim)
    flat[0] = join_index(flat[0], element->buffer->shape[dim], element->args[dim]);
  for (const Exprs& index : {element->args, flat}) {
    Axes left = axes;
    std::erase_if(left, is_short);
    Expr holds = pool.boolean(true);
    for (Expr at : index) {
      const Expr condition = are_digits(at, axes);
      if (!condition) continue;
      holds = both(holds, condition);
      std::erase_if(left, [&](const Axis& axis) { return uses(at, axis.var); });
    }
    if (left.empty()) return holds;
  }
  return pool.boolean(false);
}

Expr Adjoints::element_for(Expr leaf) {
  if (leaf->op == Op::Load) return leaf;
  const Buffer*& stand_in = stores_.stand_ins[leaf->var];
  if (!stand_in) stand_in = pool_.temporary(leaf->var->name, leaf->dtype, {});
  return pool_.load(stand_in, {});
}

void Adjoints::forget(const Buffer* buffer) {
  Sum& sum = sums_[buffer];
  sum.has_store = false;
  sum.terms.clear();
}

bool Adjoints::is_zero(const Buffer* buffer) const {
  const auto found = sums_.find(buffer);
  return found != sums_.end() && !found->second.has_store && found->second.terms.empty();
}

Expr Adjoints::total(const Sum& sum, Expr element, Expr from_store) const {
  Expr terms;
  for (Expr term : sum.terms)
    terms = added(terms, element->args.empty() ? term : pool_.load(term->buffer, element->args));
  terms = added(from_store, terms);
  return terms ? terms : real(pool_, 0, widened(element->dtype));
}

Expr Adjoints::read(Expr element, Writer& writer) {
  Sum& sum = sums_[element->buffer];
  if (!sum.has_store) return total(sum, element, {});
  const Expr load = pool_.load(stores_.of.at(element->buffer), element->args);
  if (!element->args.empty()) return total(sum, element, load);
  if (!sum.loaded) sum.loaded = writer.let("", load);
  return total(sum, element, sum.loaded);
}

Term Adjoints::gather(Expr leaf, const Axes& axes, Expr amount, Writer& writer) {
  const Expr element = element_for(leaf);
  const Buffer* buffer = element->buffer;
  if (buffer->shape.empty()) {
    if (!axes.empty()) amount = sum_over_others(axes, {}, amount, writer);
    return {element, {}, amount->op == Op::Var ? amount : writer.let("", amount)};
  }
  if (axes.empty() && !is_whole(element, {})) return {element, {}, writer.let("", amount)};
  const Axes kept = axes_of(element, axes);
  const Expr sum = is_whole(element, kept)
                       ? pool_.load(writer.allocate(name_for(buffer), amount->dtype, buffer->shape),
                                    element->args)
                       : writer.allocate_over(kept, name_for(buffer), amount->dtype);
  sum_into(sum, axes, kept, amount, writer);
  return {element, kept, sum};
}

void Adjoints::add(const Term& term, Writer& writer) {
  const Buffer* buffer = term.element->buffer;
  Sum& sum = sums_[buffer];
  if (is_whole(term.element, term.axes)) {
    if (sum.terms.size() == kMostTerms) store(buffer, writer);
    return sum.terms.push_back(term.amount);
  }
  if (!sum.has_store) store(buffer, writer);
  const Expr target = pool_.load(stores_.of.at(buffer), term.element->args);
  const Expr more = added(target, term.amount);
  If way{are_distinct(target, term.axes), {}, {}};
  const bool is_known = way.condition.constant().has_value();
  if (!way.condition.is(0)) writer.in(way.yes).map(term.axes, target, more);
  if (!way.condition.is(1)) {
    writer.in(way.no).add(
        Compute{Compute::Kind::Scatter, term.axes, {}, target, {more, pool_.boolean(true)}});
  }
  if (!is_known) return writer.add(std::move(way));
  writer.append(std::move(way.condition.is(1) ? way.yes[0] : way.no[0]));
}

const Buffer* Adjoints::store(const Buffer* buffer, Writer& writer) {
  Sum& sum = sums_[buffer];
  const Buffer*& store = stores_.of[buffer];
  if (!store) store = writer.allocate(name_for(buffer), widened(buffer->dtype), buffer->shape);
  if (!sum.has_store || !sum.terms.empty()) {
    // A total that only passed through is there already, and what was added is added to it.
    const auto own = std::ranges::find(sum.terms, sum.loaded);
    if (!sum.has_store && own != sum.terms.end()) {
      sum.terms.erase(own);
      sum.has_store = true;
    }
    const Axes axes = axes_over(pool_, buffer->shape);
    const Expr target = pool_.load(store, index_of(axes));
    const Expr value = total(sum, target, sum.has_store ? target : Expr());
    if (value != target) writer.map(axes, target, value);
  }
  sum = {};
  return store;
}

Expr Adjoints::stored(Expr element, Writer& writer) {
  return pool_.load(store(element->buffer, writer), element->args);
}

void Adjoints::settle(const Buffer* buffer, Writer& writer) {
  const Sum& sum = sums_[buffer];
  if (sum.terms.size() > (sum.has_store ? 0 : 1) && !buffer->shape.empty()) store(buffer, writer);
}

void Adjoints::settle_all_but(const Buffer* buffer, Writer& writer) {
  for (const auto& [other, sum] : sums_) {
    if (other != buffer && sum.has_store) settle(other, writer);
  }
}

void Adjoints::store_all_but(const BufferSet& own, Writer& writer) {
  for (const auto& [buffer, sum] : sums_) {
    if (!own.contains(buffer)) store(buffer, writer);
  }
}

void Adjoints::adopt(const Buffer* buffer, const Buffer* store) {
  stores_.of[buffer] = store;
  sums_[buffer] = {};
}

}  // namespace tilestitch::autodiff
