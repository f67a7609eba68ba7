// Turns an innermost loop of scalars into array operations, which run on vectors: a Map for each
// element that moves with the counter, and a Reduce for each running total. Branches become Wheres.
// If the loop checks its ints for overflow, only strips whose ints are all far from it run so.
#include <algorithm>

#include "ir/clone.h"
#include "passes/aliases.h"
#include "passes/build.h"
#include "passes/footprint.h"
#include "passes/overflow_guard.h"
#include "passes/passes.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// Shorter loops are left as they are. Longer ones run in strips, between which they can be
/// stopped.
constexpr i64 kShortestLoop = 8;
/// Each result is computed apart from the others, and both sides of each branch are.
constexpr std::size_t kMostResults = 6;
constexpr int kLargestCost = 300;

/// The last value of each element that an iteration writes, from memory as it was before.
using Stores = std::map<Expr, Expr>;

bool reads(Expr e, Expr element) {
  const std::vector<Expr> loads = loads_in(e);
  return std::ranges::find(loads, element) != loads.end();
}

bool is_overflow_check(const Check& check) {
  return check.kind == ErrorKind::Overflow && check.values.empty() && !check.condition.is(1);
}

class Iteration {
 public:
  Iteration(const Var* counter, Expr value) : values_{{counter->expr, value}} {}

  /// Null if the block may leave, or fail but for overflow, or holds arrays.
  std::optional<Stores> run(const Block& block, Stores stores = {}) {
    BufferSet locals;
    for (const Stmt& stmt : block) {
      if (const auto* let = stmt.as<Let>()) {
        values_[let->var->expr] = evaluate(let->value, stores);
      } else if (const auto* map = stmt.as<Compute>(); map && map->kind == Compute::Kind::Map) {
        const Expr value = without_overflow(evaluate(map->operands[0], stores));
        stores[located(map->target, stores)] = value;
      } else if (const auto* local = stmt.as<Allocate>(); local && local->buffer->shape.empty()) {
        locals.insert(local->buffer);
      } else if (const auto* branch = stmt.as<If>()) {
        if (!run(*branch, stores)) return std::nullopt;
      } else if (const auto* check = stmt.as<Check>(); check && is_overflow_check(*check)) {
        conditions_.push_back(evaluate(check->condition, stores));
      } else if (!check || !check->condition.is(1)) {
        return std::nullopt;
      }
    }
    std::erase_if(stores, [&](const auto& store) { return locals.contains(store.first->buffer); });
    locals_.merge(locals);
    return stores;
  }

  const BufferSet& locals() const { return locals_; }
  /// Those of its overflow checks and flags, under whatever branch.
  const std::vector<Expr>& conditions() const { return conditions_; }

 private:
  bool run(const If& branch, Stores& stores) {
    const Expr condition = evaluate(branch.condition, stores);
    std::optional<Stores> yes = run(branch.yes, stores);
    std::optional<Stores> no = run(branch.no, stores);
    if (!yes || !no) return false;
    for (const auto& store : *no) yes->emplace(store.first, store.first);
    for (const auto& [element, value] : *yes) {
      const Expr other = no->emplace(element, element).first->second;
      stores[element] = value == other ? value : apply(Op::Where, {condition, value, other});
    }
    return true;
  }

  /// The value of a flag in a strip where nothing overflows.
  Expr without_overflow(Expr value) {
    if (value->dtype != DType::Bool) return value;
    return transform(value, [&](Expr node) {
      if (!tests_overflow(node->op)) return node;
      conditions_.push_back(node);
      return node->pool->boolean(true);
    });
  }

  Expr located(Expr element, const Stores& stores) const {
    std::vector<Expr> index = element->args;
    for (Expr& i : index) i = evaluate(i, stores);
    return element->pool->load(element->buffer, std::move(index));
  }

  Expr evaluate(Expr e, const Stores& stores) const {
    ExprMap<Expr> known;
    for (const Var* var : e->vars) {
      if (const auto value = values_.find(var->expr); value != values_.end()) known.insert(*value);
    }
    for (Expr load : loads_in(e)) {
      const Expr element = located(load, stores);
      const auto stored = stores.find(element);
      known[load] = stored == stores.end() ? element : stored->second;
    }
    return substitute(e, known);
  }

  ExprMap<Expr> values_;
  BufferSet locals_;
  std::vector<Expr> conditions_;
};

/// The term for which `value` is `combine(total, term)`, or null.
Expr term_of(Expr value, Expr total, Op combine) {
  const Expr identity = total->pool->constant(identity_of(combine, total->dtype));
  if (value == total) return identity;
  const std::vector<Expr>& args = value->args;
  if (value->op == Op::Where || value->op == Op::Choice) {
    const Expr yes = term_of(args[1], total, combine);
    const Expr no = yes ? term_of(args[2], total, combine) : Expr();
    return no ? apply(Op::Where, {args[0], yes, no}) : Expr();
  }
  if (value->op == Op::Sum && combine == Op::Add) return value - total;
  const bool subtracts = value->op == Op::Subtract && combine == Op::Add;
  const Op op = value->op == Op::Greatest ? Op::Maximum
                : value->op == Op::Least  ? Op::Minimum
                                          : value->op;
  if (op != combine && !subtracts) return {};
  const int side = subtracts || reads(args[0], total) ? 0 : 1;
  const Expr earlier = term_of(args[side], total, combine);
  if (!earlier) return {};
  const Expr term = subtracts ? apply(Op::Negative, {args[1]}) : args[1 - side];
  return earlier == identity ? term : apply(combine, {earlier, term});
}

bool is_kept_or_cleared(Expr value, Expr flag) {
  if (value->op == Op::And) {
    const int side = reads(value->args[0], flag) ? 0 : 1;
    return is_kept_or_cleared(value->args[side], flag) && !reads(value->args[1 - side], flag);
  }
  if (value->op != Op::Where) return value == flag || value.is(0);
  return !reads(value->args[0], flag) && is_kept_or_cleared(value->args[1], flag) &&
         is_kept_or_cleared(value->args[2], flag);
}

class Raiser {
 public:
  Raiser(const For& loop, const Aliases& aliases, Expr first, Expr length)
      : aliases_(aliases),
        axis_(first->pool->axis(0, extent(length))),
        iteration_(loop.var, loop.start + (first + axis_.var->expr) * loop.step),
        stores_(iteration_.run(loop.body)) {
    if (!stores_) return;
    std::erase_if(*stores_, [](const auto& store) {
      return store.first->dtype == DType::Bool && store.first == store.second;
    });
  }

  bool write(Writer writer) const {
    if (!stores_ || stores_->empty() || stores_->size() > kMostResults) return false;
    return std::ranges::all_of(*stores_, [&](const auto& store) {
      const auto& [element, value] = store;
      if (cost_of(value) > kLargestCost || !is_apart(element, value)) return false;
      return uses(element, axis_.var) ? write_map(element, value, writer)
                                      : write_total(element, value, writer);
    });
  }

  /// Whether no check can fail in this strip, found ahead of it on vectors. Null if that cannot be.
  Expr write_guard(Writer writer) const {
    OverflowGuard guard(axis_);
    for (const Expr condition : iteration_.conditions()) {
      std::vector<Expr> totals;
      for (const Expr load : loads_in(condition)) {
        if (!stores_->contains(load) && !is_apart(load, load)) return {};
        if (!stores_->contains(load) || uses(load, axis_.var)) continue;
        if (load == condition && stores_->at(load).is(1)) continue;
        if (load->dtype != DType::Int64 || !term_of(stores_->at(load), load, Op::Add)) return {};
        totals.push_back(load);
      }
      if (!guard.cover(condition, totals)) return {};
    }
    return guard.write(std::move(writer));
  }

 private:
  /// Whether it touches nothing that another result, or another iteration of its own, writes.
  bool is_apart(Expr element, Expr value) const {
    if (std::ranges::any_of(element->args, [](Expr index) { return index->has_load; }))
      return false;
    std::vector<Expr> touched = loads_in(value);
    touched.push_back(element);
    return std::ranges::all_of(touched, [&](Expr load) {
      return !iteration_.locals().contains(load->buffer) &&
             std::ranges::all_of(*stores_, [&](const auto& store) {
               const Expr written = store.first;
               if (load == written) return load == element;
               if (load->buffer == written->buffer) return are_disjoint(load, written, {axis_});
               return !aliases_.may_alias(load->buffer, written->buffer);
             });
    });
  }

  bool write_map(Expr element, Expr value, Writer& writer) const {
    const auto step = slope(offset_of(element), axis_.var);
    if (!step || ((*step)->range.low <= 0 && (*step)->range.high >= 0)) return false;
    writer.add(with_rounding({Compute::Kind::Map, {axis_}, {}, element, {value}}));
    return true;
  }

  bool write_total(Expr total, Expr value, Writer& writer) const {
    if (total->dtype == DType::Bool) return write_flag(total, value, writer);
    if (is_half(total->dtype)) return false;
    for (const Op combine : {Op::Add, Op::Multiply, Op::Maximum, Op::Minimum}) {
      const Expr term = term_of(value, total, combine);
      // Terms can overflow, or vanish, when multiplied together where the running product does not.
      if (!term || reads(term, total) || (combine == Op::Multiply && is_float(total->dtype)))
        continue;
      const Expr part = writer.allocate_over({}, total->buffer->name, total->dtype);
      writer.add(with_rounding({Compute::Kind::Reduce, {}, {axis_}, part, {term}, combine}));
      writer.map({}, total, apply(combine, {total, part}));
      return true;
    }
    return false;
  }

  /// A bool that iterations can only clear, or that each one sets.
  bool write_flag(Expr flag, Expr value, Writer& writer) const {
    Pool& pool = *flag->pool;
    if (!value.is(1) && !is_kept_or_cleared(value, flag)) return false;
    const Expr stays = substitute(value, {{flag, pool.boolean(true)}});
    if (!uses(stays, axis_.var)) {
      writer.map({}, flag, value);
      return true;
    }
    const Expr part = writer.allocate_over({}, flag->buffer->name, DType::Int32);
    writer.add(with_rounding(
        {Compute::Kind::Reduce, {}, {axis_}, part, {cast(stays, DType::Int32)}, Op::Minimum}));
    writer.map({}, flag, both(flag, cast(part, DType::Bool)));
    return true;
  }

  Compute with_rounding(Compute compute) const {
    const auto is_flag = [](const auto& store) { 
 return store.second.is(0) || (store.second->dtype == DType::Bool && store.second.is(1)); };
    compute.shares_products = std::ssize(*stores_) - std::ranges::count_if(*stores_, is_flag) > 1;
    return compute;
  }

  const Aliases& aliases_;
  const Axis axis_;
  Iteration iteration_;
  std::optional<Stores> stores_;
};

void raise(Function& function, Stmt& stmt, const Aliases& aliases) {
  const For& loop = *stmt.as<For>();
  Pool& pool = function.pool;
  If forms{at_most(pool.integer(kShortestLoop), loop.count), {}, {stmt}};
  if (forms.condition.is(0)) return;
  Writer writer(function, forms.yes, stmt.place);
  Block* body = &forms.yes;
  Expr first = pool.integer(0);
  Expr length = loop.count;
  if (loop.count->range.high > kStripLength) {
    For& strips = writer.loop(first, ceil_quotient(loop.count, pool.integer(kStripLength)));
    first = strips.var->expr * kStripLength;
    length = least(loop.count - first, kStripLength);
    body = &strips.body;
  }
  const Raiser raiser(loop, aliases, first, length);
  Block vectors;
  if (!raiser.write(writer.in(vectors))) return;
  const Expr is_safe = raiser.write_guard(writer.in(*body));
  if (!is_safe) return;
  If strip{is_safe, std::move(vectors), {}};
  if (!is_safe.is(1)) {
    Stmt scalars = Cloner(function).copy(stmt);
    scalars.as<For>()->start = loop.start + first * loop.step;
    scalars.as<For>()->count = length;
    strip.no.push_back(std::move(scalars));
  }
  writer.in(*body).add(std::move(strip));
  stmt.node = std::move(forms);
}

}  // namespace

void raise_loops(Function& function, const Target& /*target*/) {
  const Aliases aliases(function);
  for_each_block(function.body, [&](Block& block, bool in_kernel) {
    for (Stmt& stmt : block) {
      const auto* loop = stmt.as<For>();
      if (in_kernel && loop && is_scalar_code(loop->body)) raise(function, stmt, aliases);
    }
  });
}

}  // namespace tilestitch::passes
