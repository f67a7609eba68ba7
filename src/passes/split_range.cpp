#include "passes/split_range.h"

#include <algorithm>

#include "ir/clone.h"
#include "passes/build.h"
#include "passes/invariants.h"
#include "passes/scalar_nests.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// Fewer iterations of plain scalars do not pay for finding their interior.
constexpr i64 kShortestInterior = 6;

/// The interior of a loop has no fewer checks in a `while` inside it.
bool has_counted_loop(const Block& block) {
  bool found = has_array_operation(block);
  for_each_stmt(block, [&](const Stmt& stmt) { found |= stmt.as<For>() != nullptr; });
  return found;
}

}  // namespace

FastForm FastForm::start(Function& function, const For& loop) {
  Pool& pool = function.pool;
  const Expr zero = pool.integer(0);
  const i64 most = loop.count->range.high;
  const Expr high = most == Range::kHighest ? Expr() : pool.integer(most);
  return {.first = pool.local("first", DType::Int64, zero, high)->expr,
          .count = pool.local("count", DType::Int64, zero, high)->expr,
          .guard = pool.boolean(true),
          .done = pool.load(pool.temporary("done", DType::Int64, {}), {})};
}

void split_range(Function& function, Stmt& stmt, const Interior& interior, FastForm form,
                 bool is_nested) {
  Pool& pool = function.pool;
  Stmt border = stmt;
  const Expr count = border.as<For>()->count;
  const Expr zero = pool.integer(0);
  const Expr shortest = pool.integer(form.shortest);
  // A `break` leaves all the pieces.
  Scope whole{std::exchange(border.as<For>()->label, function.new_label()), {}};
  Writer outer(function, whole.body, stmt.place);
  const auto [first, length] = interior.clamped();
  const Expr is_long =
      is_nested && form.shortest > 1 ? at_most(shortest, count) : pool.boolean(true);
  outer.add(Allocate{form.done->buffer});
  outer.map({}, form.done, zero);

  If prepared{is_long, {}, {}};
  Writer writer = outer.in(prepared.yes);
  writer.add(Let{form.first->var, first});
  writer.add(Let{form.count->var, length});
  If fast{at_most(shortest, form.count), std::move(form.reads), {}};
  writer.in(fast.yes).add(If{form.guard, std::move(form.code), {}});
  if (first.is(0)) {
    writer.add(std::move(fast));
    outer.add(std::move(prepared));
    const Expr done = outer.let("done", form.done, zero);
    outer.append(part_of(std::move(border), done, count - done));
  } else {
    if (!is_long.is(1)) prepared.no.push_back(Cloner(function).copy(border));
    // Both borders share one copy of the loop, which a loop of two rounds runs.
    For& rounds = writer.loop(zero, pool.integer(2));
    Writer round = writer.in(rounds.body);
    const Expr is_first = same(rounds.var->expr, zero);
    const Expr next = form.first + round.let("done", form.done, zero);
    round.append(part_of(std::move(border), choice(is_first, zero, next),
                         choice(is_first, form.first, count - next)));
    fast.condition = both(is_first, fast.condition);
    round.add(std::move(fast));
    outer.add(std::move(prepared));
  }
  stmt.node = std::move(whole);
}

std::optional<FastForm> scalar_form(Function& function, const For& original,
                                    const Interior& interior, const Aliases& aliases,
                                    const std::function<void(Block&)>& schedule) {
  Stmt loop = interior.loop;
  For& fast = *loop.as<For>();
  Hoisted hoisted = hoist_invariants(function, loop, aliases, true);
  if (!interior.is_simpler && hoisted.after.empty()) return std::nullopt;
  FastForm form = FastForm::start(function, fast);
  form.shortest = has_counted_loop(fast.body) ? 1 : kShortestInterior;
  form.reads = std::move(hoisted.reads);
  form.guard = hoisted.guard;
  form.code = std::move(hoisted.before);
  for_each_block(fast.body, [&](Block& block, bool /*in_kernel*/) {
    auto* exit = block.empty() ? nullptr : block.back().as<Exit>();
    if (!exit || exit->label != fast.label) return;
    exit->label = original.label;
    const Block stores = Cloner(function).copy(hoisted.after);
    block.insert(block.end() - 1, stores.begin(), stores.end());
  });
  schedule(fast.body);
  Writer writer(function, form.code, loop.place);
  writer.append(part_of(std::move(loop), form.first, form.count));
  writer.map({}, form.done, form.count);
  std::ranges::move(hoisted.after, std::back_inserter(form.code));
  return form;
}

}  // namespace tilestitch::passes
