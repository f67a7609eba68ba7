// Two ways to carry less from one iteration to the next.
//
// Coalescing:    b = a; for ...: b += x      ->    for ...: a += x
//                a = b
// Inductions:    for i: f(k); k += 3         ->    for i: f(k0 + 3 * i)
//                                                  k = k0 + 3 * n
#include <algorithm>

#include "passes/build.h"
#include "passes/scalar_nests.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

class Coalescer {
 public:
  Coalescer(Block& block, const Aliases& aliases) : block_(block), aliases_(aliases) {
    for (const Stmt& stmt : block) effects_.push_back(Effects::of(stmt));
  }

  void run() {
    std::map<const Var*, std::size_t> lets;
    for (std::size_t at = 0; at < block_.size(); ++at) {
      if (const auto* let = block_[at].as<Let>()) lets[let->var] = at;
      if (const auto* local = block_[at].as<Allocate>()) allocations_[local->buffer] = at;
      const Compute* store = scalar_store(block_[at]);
      if (store && lets.contains(store->operands[0]->var)) {
        try_to_coalesce(lets.at(store->operands[0]->var), at);
      }
    }
    Block kept;
    for (std::size_t at = 0; at < block_.size(); ++at) {
      if (!gone_.contains(at)) kept.push_back(std::move(block_[at]));
    }
    block_ = std::move(kept);
  }

 private:
  bool mentions(std::size_t at, const Buffer* buffer) const {
    const Effects& effects = effects_[at];
    return effects.read.contains(buffer) || effects.written.contains(buffer) ||
           effects.declared.contains(buffer) || effects.escaped.contains(buffer);
  }

  void try_to_coalesce(std::size_t read, std::size_t written) {
    const Expr original = block_[written].as<Compute>()->target;
    const Expr copy = block_[read].as<Let>()->value;
    if (copy->op != Op::Load || copy == original || !allocations_.contains(copy->buffer) ||
        !is_cell(copy->buffer, aliases_) || !is_cell(original->buffer, aliases_)) {
      return;
    }
    const std::size_t first = allocations_.at(copy->buffer);
    for (std::size_t at = first; at < block_.size(); ++at) {
      const bool is_seen = mentions(at, original->buffer) || !effects_[at].exits.empty();
      if ((at < written && is_seen) || (at > read && mentions(at, copy->buffer))) return;
    }
    for (std::size_t at = first + 1; at <= read; ++at) {
      if (!mentions(at, copy->buffer)) continue;
      rewrite(block_[at], [&](Expr node) { return node == copy ? original : node; });
      effects_[at] = Effects::of(block_[at]);
    }
    gone_.insert({first, written});
  }

  Block& block_;
  const Aliases& aliases_;
  std::vector<Effects> effects_;
  BufferMap<std::size_t> allocations_;
  std::set<std::size_t> gone_;
};

/// Replaces the induction that the store at `at` of the loop's body steps, if it steps one.
void replace_induction(Stmt& stmt, std::size_t at, Writer before, Writer after,
                       const Aliases& aliases) {
  For& loop = *stmt.as<For>();
  const Compute* store = scalar_store(loop.body[at]);
  if (!store || store->operands[0]->op != Op::Sum || store->operands[0]->has_load ||
      !is_cell(store->target->buffer, aliases)) {
    return;
  }
  const Expr cell = store->target;
  std::vector<const Stmt*> users;
  for (const Stmt& inner : loop.body) {
    const Effects effects = Effects::of(inner);
    if (!effects.exits.empty() || effects.declared.contains(cell->buffer)) return;
    if (effects.touched().contains(cell->buffer)) users.push_back(&inner);
  }
  const Let* read = users.size() == 2 ? users[0]->as<Let>() : nullptr;
  if (!read || read->value != cell) return;
  const Expr old = read->var->expr;
  const Expr step = store->operands[0] - old;
  if (uses_any(step, bound_by(stmt))) return;

  const Expr first = before.let(cell->buffer->name, cell);
  after.map({}, cell, first + step * loop.count);
  const Expr now = first + step * iteration_number(loop);
  const auto position = users[0] - loop.body.data();
  loop.body.erase(loop.body.begin() + static_cast<std::ptrdiff_t>(at));
  for (Stmt& inner : loop.body) rewrite(inner, [&](Expr node) { return node == old ? now : node; });
  loop.body[position].as<Let>()->value = now;
}

}  // namespace

void coalesce_scalars(Block& outermost, const Aliases& aliases) {
  for_each_block(outermost,
                 [&](Block& block, bool /*in_kernel*/) { Coalescer(block, aliases).run(); });
}

void replace_inductions(Function& function, Block& block, const Aliases& aliases) {
  Block result;
  for (Stmt& stmt : block) {
    for (Block* inner : blocks_of(stmt)) replace_inductions(function, *inner, aliases);
    Block after;
    const Writer before(function, result, stmt.place);
    for (std::size_t at = stmt.as<For>() ? stmt.as<For>()->body.size() : 0; at-- > 0;) {
      replace_induction(stmt, at, before, before.in(after), aliases);
    }
    result.push_back(std::move(stmt));
    std::ranges::move(after, std::back_inserter(result));
  }
  block = std::move(result);
}

}  // namespace tilestitch::passes
