#include "grad/statements.h"

#include <algorithm>

#include "grad/rules.h"
#include "grad/stencils.h"
#include "ir/clone.h"

namespace tilestitch::autodiff {
namespace {

using namespace ir;

/// All terms are computed before any gradient changes, since they read that of the target.
class Reversal {
 public:
  Reversal(const Stmt& stmt, const Activity& activity, Adjoints& adjoints, Kept* kept,
           Writer& writer)
      : stmt_(stmt), activity_(activity), adjoints_(adjoints), kept_(kept), writer_(writer) {}

  void of_let(const Let& let) {
    const Expr gradient = adjoints_.read(adjoints_.element_for(let.var->expr), writer_);
    pull({}, {let.value, gradient, {}, activity_.is_fragile(let.var) || has_kink(let.value)});
    finish();
  }

  /// The sum over ranks is its own transpose.
  void of_all_reduce(Exchange exchange) {
    const Buffer* source = exchange.buffers[abi::kSource];
    const Buffer* target = exchange.buffers[abi::kTarget];
    exchange.buffers[abi::kSource] = adjoints_.store(target, writer_);
    const Axes axes = axes_over(*source->shape[0]->pool, source->shape);
    const Expr sum = writer_.allocate_over(axes, "", source->dtype);
    exchange.buffers[abi::kTarget] = sum->buffer;
    writer_.add(std::move(exchange));
    adjoints_.forget(target);
    adjoints_.add({sum->pool->load(source, sum->args), axes, sum}, writer_);
  }

  void of_compute(const Compute& compute) {
    using enum Compute::Kind;
    // Python ends `x[i] += y` by storing the view in itself.
    if (compute.kind == Map && compute.operands[0] == compute.target) return;
    const auto is_empty = [](const Axis& axis) { return axis.extent.is(0); };
    const Expr term = accumulated_term(compute);
    if (std::ranges::none_of(all_axes(stmt_), is_empty)) {
      switch (compute.kind) {
        case Map:
        case Scatter: of_store(compute, term); break;
        case Reduce: of_reduce(compute); break;
        case Scan: of_running_sum(compute); break;
        case Matmul: of_product(compute); break;
        default: break;  // Activity has refused it, unless it reads nothing active.
      }
    }
    if (!term) clear_target(compute);
    finish();
  }

 private:
  void pull(const Axes& axes, const Pull& pull) {
    for (const auto& [leaf, amount] : pull_back(pull, activity_))
      terms_.push_back(adjoints_.gather(leaf, axes, amount, writer_));
  }

  void finish() {
    for (const Term& term : terms_) adjoints_.add(term, writer_);
    for (const Stencil& stencil : stencils_) add_stencil(stencil, adjoints_, writer_);
  }

  std::size_t active_leaves(Expr e) const {
    return pull_back({e, real(*e->pool, 1, widened(e->dtype))}, activity_).size();
  }
  bool is_active(Expr e) const { return active_leaves(e) > 0; }

  /// The gradient of the target as one load, for statements that read it many times.
  Expr gradient_of_target(const Compute& compute) {
    const Expr gradient = adjoints_.read(compute.target, writer_);
    return gradient->op == Op::Load ? gradient : writer_.materialise(compute.axes, "", gradient);
  }

  void of_store(const Compute& compute, Expr term) {
    const Expr value = term ? term : compute.operands[0];
    const std::size_t leaves = active_leaves(value);
    if (leaves == 0) return;
    const Buffer* buffer = compute.target->buffer;
    const bool is_map = compute.kind == Compute::Kind::Map;
    // A journal has undone the write by now.
    const bool is_kept = is_map && !reads(stmt_, buffer) && !is_reservation(buffer);
    // A stencil would store this gradient while its own amounts still name the parts of it.
    const auto is_own = [&](Expr load) { return load->buffer == buffer && load != compute.target; };
    if (is_map && std::ranges::any_of(loads_in(value), is_own)) adjoints_.store(buffer, writer_);
    // A gradient that is read more than once is added up once, and in place.
    if (is_map && (term || leaves > 1)) adjoints_.settle(buffer, writer_);
    const Pull whole{
        value, is_map ? adjoints_.read(compute.target, writer_) : scattered(compute, !term),
        is_kept ? compute.target : Expr(), activity_.is_fragile(buffer) || has_kink(value)};
    if (!is_map) return pull(compute.axes, whole);

    Axes axes = compute.axes;
    std::erase_if(axes, [](const Axis& axis) { return axis.extent.is(1); });
    std::vector<Term> terms;
    for (const auto& [leaf, amount] : pull_back(whole, activity_))
      terms.push_back({leaf, axes, amount});
    std::vector<Stencil> stencils = take_stencils(terms);
    for (const Term& own : terms)
      terms_.push_back(adjoints_.gather(own.element, compute.axes, own.amount, writer_));
    for (Stencil& stencil : stencils) {
      if (spares(stencil, compute.target)) {
        add_stencil(stencil, adjoints_, writer_);
        continue;
      }
      for (Term& own : stencil) own.amount = writer_.materialise(axes, "", own.amount);
      stencils_.push_back(std::move(stencil));
    }
  }

  /// The gradient of each point of a Scatter. Of those that `overwrite` one element, the last wins.
  Expr scattered(const Compute& scatter, bool overwrite) {
    Pool& pool = *scatter.target->pool;
    const Buffer* buffer = scatter.target->buffer;
    const Expr safe = guarded_target(scatter);
    Expr counts = scatter.operands[1];
    if (overwrite && !are_distinct(scatter.target, scatter.axes).is(1)) {
      const Buffer* last = is_reservation(buffer) ? reservation(pool, "", DType::Int64)
                                                  : pool.temporary("", DType::Int64, buffer->shape);
      const Expr number = point_number(pool, scatter.axes);
      Compute mark = scatter;
      mark.target = pool.load(last, scatter.target->args);
      mark.operands[0] = number;
      writer_.add(Allocate{last});
      writer_.add(std::move(mark));
      counts = both(counts, same(pool.load(last, safe->args), number));
    }
    const Expr found = adjoints_.read(safe, writer_);
    const Expr gradient = where(counts, found, like(found, 0));
    if (scatter.operands[1].is(1)) return gradient;
    // An empty array has no first element to read where the guard fails.
    const Expr result = writer_.allocate_over(scatter.axes, "", found->dtype);
    If has_elements{below(pool.integer(0), product(pool, buffer->shape)), {}, {}};
    writer_.in(has_elements.yes).map(scatter.axes, result, gradient);
    writer_.in(has_elements.no).map(scatter.axes, result, like(found, 0));
    writer_.add(std::move(has_elements));
    return result;
  }

  Expr reduced(const Compute& reduce, Op combine, Expr value) {
    Compute other = reduce;
    other.combine = combine;
    const Expr result = other.target = writer_.allocate_over(reduce.axes, "", value->dtype);
    other.operands = {value};
    writer_.add(std::move(other));
    return result;
  }

  void of_reduce(const Compute& reduce) {
    const Expr x = reduce.operands[0];
    if (!is_active(x)) return;
    Expr gradient = gradient_of_target(reduce);
    const Expr zero = like(x, 0);
    const Expr one = like(x, 1);
    if (reduce.combine == Op::Multiply) {
      // The product of the others, without a division by zero.
      const Expr is_zero = apply(Op::Equal, {x, zero});
      const Expr safe = where(is_zero, one, x);
      const Expr zeros = reduced(reduce, Op::Add, where(is_zero, one, zero));
      const Expr others = apply(Op::Divide, {reduced(reduce, Op::Multiply, safe), safe});
      gradient = where(apply(Op::Equal, {zeros, where(is_zero, one, zero)}),
                       apply(Op::Multiply, {gradient, others}), zero);
    } else if (reduce.combine != Op::Add) {
      // Equal extremes share it. A NaN is the extreme if there is one.
      const Expr wins = either(apply(Op::Equal, {x, reduce.target}), apply(Op::NotEqual, {x, x}));
      const Expr ties = reduced(reduce, Op::Add, where(wins, one, zero));
      const Expr share = writer_.materialise(reduce.axes, "", apply(Op::Divide, {gradient, ties}));
      gradient = where(wins, share, zero);
    }
    // A sum of products for each result may be a product of matrices, and must stay one.
    const bool absorbs = activity_.is_fragile(reduce.target->buffer) && reduce.axes.size() < 2;
    pull(all_axes(stmt_), {x, gradient, {}, absorbs || has_kink(x)});
  }

  void of_running_sum(const Compute& scan) {
    if (!is_active(scan.operands[0])) return;
    const Axis& along = scan.inner[0];
    const auto backwards = [&](Expr e) {
      return substitute(e, {{along.var->expr, along.extent - 1 - along.index()}});
    };
    Compute sums = scan;
    sums.operands = {backwards(adjoints_.read(scan.target, writer_))};
    const Expr sum = sums.target = writer_.allocate_over(all_axes(stmt_), "", scan.target->dtype);
    writer_.add(std::move(sums));
    pull(all_axes(stmt_), {scan.operands[0], backwards(sum)});
  }

  void of_product(const Compute& product) {
    const Axes axes = all_axes(stmt_);
    const Expr gradient = gradient_of_target(product);
    for (const std::size_t own : {0, 1}) {
      const Expr factor = product.operands[own];
      if (!is_active(factor)) continue;
      Expr other = product.operands[1 - own];
      if (!passes::is_strided_load(passes::uncast(other), axes))
        other = writer_.materialise(axes_of(other, axes), "", other);
      const Expr amount = apply(Op::Multiply, {gradient, other});
      if (factor->op == Op::Load && kept_ && kept_->can_defer(factor, axes, gradient, other)) {
        kept_->defer(adjoints_.stored(factor, writer_), axes, gradient, other, writer_);
      } else if (factor->op == Op::Load) {
        pull(axes, {factor, amount});
      } else {
        const Axes kept = axes_of(factor, axes);
        pull(kept, {factor, sum_over_others(axes, kept, amount, writer_)});
      }
    }
  }

  /// What it overwrote had no effect.
  void clear_target(const Compute& compute) {
    using enum Compute::Kind;
    if (covers_target(compute)) return adjoints_.forget(compute.target->buffer);
    Compute clear{
        compute.kind == Scatter ? Scatter : Map, target_axes(compute), {}, {}, compute.operands};
    clear.target = adjoints_.stored(compute.target, writer_);
    clear.operands.resize(compute.kind == Scatter ? 2 : 1);
    clear.operands[0] = like(clear.target, 0);
    writer_.add(std::move(clear));
  }

  const Stmt& stmt_;
  const Activity& activity_;
  Adjoints& adjoints_;
  Kept* kept_;
  Writer& writer_;
  std::vector<Term> terms_;
  std::vector<Stencil> stencils_;
};

}  // namespace

void reverse_statement(const Stmt& stmt, const Activity& activity, Adjoints& adjoints, Kept* kept,
                       Writer& writer) {
  const auto matters = [&](const Buffer* buffer) {
    return is_float(buffer->dtype) && activity.has(buffer) && !adjoints.is_zero(buffer);
  };
  Reversal reversal(stmt, activity, adjoints, kept, writer);
  if (const auto* let = stmt.as<Let>()) {
    const Expr var = let->var->expr;
    if (activity.has(var) && !adjoints.is_zero(adjoints.element_for(var)->buffer))
      reversal.of_let(*let);
  } else if (const auto* compute = stmt.as<Compute>()) {
    if (matters(compute->target->buffer)) reversal.of_compute(*compute);
  } else if (const auto* exchange = stmt.as<Exchange>();
             exchange && activity.has(exchange->buffers[abi::kSource])) {
    if (matters(exchange->buffers[abi::kTarget])) reversal.of_all_reduce(*exchange);
  } else if (is_opaque(stmt) && std::ranges::any_of(buffers_written_by(stmt), matters)) {
    refuse(stmt, "a write by other code into an array that has a gradient",
           "let it write an array of its own");
  }
}

void reverse_rule(Function& function, const Block& rule, const Activity& activity,
                  Adjoints& adjoints, Writer& writer) {
  Block body = Cloner(function).copy(rule);
  const auto copy_to = [](Stmt& stmt, std::string_view name) {
    auto* copy = stmt.as<Compute>();
    return copy && copy->target->buffer->name == name ? copy : nullptr;
  };
  const auto matters = [&](Stmt& stmt) {
    const Compute* copy = copy_to(stmt, kCotangent);
    return copy && activity.has(copy->operands[0]) && !adjoints.is_zero(copy->operands[0]->buffer);
  };
  if (std::ranges::none_of(body, matters)) return;

  BufferSet marked;
  std::vector<Term> terms;
  for (Stmt& stmt : body) {
    if (Compute* copy = copy_to(stmt, kCotangent)) {
      marked.insert(copy->target->buffer);
      Expr& result = copy->operands[0];
      result = matters(stmt) ? cast(adjoints.read(result, writer), result->dtype) : like(result, 0);
    }
    const Compute* link = copy_to(stmt, kGradient);
    if (!link || !marked.insert(link->target->buffer).second) {
      writer.append(std::move(stmt));
    } else if (activity.has(link->operands[0])) {
      terms.push_back({link->operands[0], link->axes, link->target});
    }
  }
  // The copy may now stand in another rule, which must not take these for its own.
  for (const Buffer* buffer : marked) function.pool.edit(buffer).name.clear();
  for (const auto& [argument, axes, gradient] : terms) {
    const Expr amount = cast(gradient, widened(gradient->dtype));
    adjoints.add(adjoints.gather(argument, axes, amount, writer), writer);
  }
}

}  // namespace tilestitch::autodiff
