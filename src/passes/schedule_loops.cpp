// Chooses, for each nest of scalar loops in a kernel, the loop whose iterations become lanes, and
// gives innermost loops that stay scalar an interior with no checks. The loop as it was runs the
// iterations that the fast form leaves:
//
//   for i in range(n): body     ->     for i in range(first): body
//                                      done = the fast form, from first
//                                      for i in range(first + done, n): body
#include "passes/schedule_loops.h"

#include <algorithm>

#include "ir/clone.h"
#include "passes/build.h"
#include "passes/interchange.h"
#include "passes/invariants.h"
#include "passes/loop_cost.h"
#include "passes/scalar_nests.h"
#include "passes/vectorise.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// A loop with more levels of loops inside is not tried as lanes.
constexpr int kMostInnerLevels = 3;
/// Estimates are rough, so lanes must promise a clear gain.
constexpr double kClearGain = 0.85;

/// Memory delivers shorter pieces of rows at less than its full speed.
constexpr i64 kShortestRunBytes = 768;
constexpr i64 kFewestColumns = 4;

bool has_certain_arrays(const Block& body) {
  return std::ranges::any_of(
      body, [](const Stmt& stmt) { return !stmt.as<If>() && has_array_operation({stmt}); });
}

/// Of a statement, as it is best run, and as plain scalars.
struct Cost {
  double best = 0;
  double plain = 0;
  int levels = 0;  ///< Of loops.
};

class Scheduler {
 public:
  Scheduler(Function& function, const Target& target, const Aliases& aliases)
      : function_(function), pool_(function.pool), target_(target), aliases_(aliases) {}

  Cost visit(Block& block, ScalarCost& scalars) {
    Cost total;
    for (Stmt& stmt : block) {
      const Cost own =
          stmt.as<For>() || stmt.as<Loop>() ? visit_loop(stmt) : visit_other(stmt, scalars);
      total = {total.best + own.best, total.plain + own.plain, std::max(total.levels, own.levels)};
    }
    return total;
  }

  Cost visit_loop(Stmt& stmt) {
    if (stmt.as<For>() && stmt.as<For>()->is_rare) return {.levels = kMostInnerLevels + 1};
    const std::optional<Interior> interior = interior_of(stmt);
    const std::size_t earlier_notes = notes_.size();
    ScalarCost scalars(target_.machine.vector_bytes);
    const Cost body = visit(*blocks_of(stmt)[0], scalars);
    const double trips = trips_of(stmt);
    Cost cost{trips * iteration_cost(stmt, body.best), trips * iteration_cost(stmt, body.plain),
              body.levels + 1};
    pace_ = {};
    if (!interior) return cost;

    const bool has_lanes = target_.machine.vector_bytes > 0;
    auto lanes =
        has_lanes ? vectorise(function_, *interior, target_.machine, aliases_) : std::nullopt;
    if (lanes && lanes->cost < kClearGain * cost.best &&
        stmt.as<For>()->count->range.high >= lanes->shortest) {
      cost.best = lanes->cost;
      for (std::size_t i = earlier_notes; i < notes_.size(); ++i)
        notes_[i].text += ", where the loop around it is not";
      write_lanes(stmt, *interior, std::move(*lanes), body.levels > 0);
    } else if (!has_loop(interior->loop.as<For>()->body) &&
               !has_certain_arrays(stmt.as<For>()->body)) {
      simplify_scalars(stmt, *interior);
    }
    return cost;
  }

  /// Of the loop that was last visited.
  Pace pace() const { return pace_; }
  const std::vector<Note>& notes() const { return notes_; }

 private:
  static std::string describe(const VectorForm& form, bool is_outer) {
    const std::string vectors =
        form.vectors == 1 ? "a vector" : std::to_string(form.vectors) + " vectors";
    return "vectorised: " + vectors + " of " + std::to_string(form.lanes) +
           " iterations at a time" + (is_outer ? ", through the loops inside" : "");
  }

  void write_lanes(Stmt& stmt, const Interior& interior, VectorForm lanes, bool is_outer) {
    const std::size_t earlier_notes = notes_.size();
    auto swapped = interchange(function_, interior, aliases_, [&](Stmt& strip) {
      const bool was = std::exchange(is_in_strip_, true);
      visit_loop(strip);
      is_in_strip_ = was;
    });
    notes_.resize(earlier_notes);
    if (swapped) {
      pace_ = {lanes.lanes, lanes.lanes * kShortestRunBytes / target_.machine.vector_bytes};
      notes_.push_back(
          {stmt.place, "interchanged with the loop inside, and vectorised along the rows"});
      swapped->shortest = kFewestColumns;
      return combine(stmt, interior, std::move(*swapped));
    }
    for_each_block(lanes.code, [&](Block& block, bool /*in_kernel*/) {
      for (Stmt& each : block) {
        if (auto* loop = each.as<For>(); loop && loop->lanes)
          loop->lanes->fetches_rows = is_in_strip_;
      }
    });
    pace_ = {lanes.lanes * lanes.vectors};
    notes_.push_back({stmt.place, describe(lanes, is_outer)});
    combine(stmt, interior, std::move(lanes));
  }

  Cost visit_other(Stmt& stmt, ScalarCost& scalars) {
    const double own = scalars.of(stmt);
    const double share = stmt.as<If>() ? 0.6 : 1;
    Cost total{own, own};
    for (Block* block : blocks_of(stmt)) {
      const Cost part = visit(*block, scalars);
      total = {total.best + share * part.best, total.plain + share * part.plain,
               std::max(total.levels, part.levels)};
    }
    return total;
  }

  static int levels_in(const Block& block) {
    int levels = 0;
    for (const Stmt& stmt : block) {
      const int own = stmt.as<For>() || stmt.as<Loop>() ? 1 : 0;
      for (const Block* inner : blocks_of(stmt)) levels = std::max(levels, own + levels_in(*inner));
    }
    return levels;
  }

  std::optional<Interior> interior_of(const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    if (!loop || loop->count->range.high < 2 || levels_in(loop->body) > kMostInnerLevels)
      return std::nullopt;
    Stmt scalars = stmt;
    Block& body = scalars.as<For>()->body;
    if (!spell_out_small_arrays(function_, body) && has_certain_arrays(body)) return std::nullopt;
    unroll_short_loops(function_, body);
    Interior interior = Interior::of(function_, scalars, aliases_);
    if (has_array_operation(interior.loop.as<For>()->body)) return std::nullopt;
    return interior;
  }

  void simplify_scalars(Stmt& stmt, const Interior& interior) {
    Stmt loop = interior.loop;
    Hoisted hoisted = hoist_invariants(function_, loop, aliases_, true);
    if (!interior.is_simpler && hoisted.after.empty()) return;
    FastForm form = FastForm::start(function_, *loop.as<For>());
    form.reads = std::move(hoisted.reads);
    form.guard = hoisted.guard;
    form.code = std::move(hoisted.before);
    // A `break` must skip what is left of the iterations too.
    For& fast = *loop.as<For>();
    const Label own = std::exchange(fast.label, function_.new_label());
    for_each_block(fast.body, [&](Block& block, bool /*in_kernel*/) {
      auto* exit = block.empty() ? nullptr : block.back().as<Exit>();
      if (!exit || exit->label != own) return;
      exit->label = stmt.as<For>()->label;
      const Block stores = Cloner(function_).copy(hoisted.after);
      block.insert(block.end() - 1, stores.begin(), stores.end());
    });
    Writer writer(function_, form.code, stmt.place);
    writer.append(part_of(std::move(loop), form.first, form.count));
    writer.map({}, form.done, form.count);
    std::ranges::move(hoisted.after, std::back_inserter(form.code));
    combine(stmt, interior, std::move(form));
  }

  /// Both borders share one copy of the loop, which a loop of two rounds runs.
  void combine(Stmt& stmt, const Interior& interior, FastForm form) {
    Stmt border = stmt;
    const Expr count = border.as<For>()->count;
    const Expr zero = pool_.integer(0);
    Scope whole{std::exchange(border.as<For>()->label, function_.new_label()), {}};
    Writer writer(function_, whole.body, stmt.place);
    const auto [first, length] = interior.clamped();
    writer.add(Let{form.first->var, first});
    writer.add(Let{form.count->var, length});
    writer.add(Allocate{form.done->buffer});
    writer.map({}, form.done, zero);
    If fast{at_most(pool_.integer(form.shortest), form.count), std::move(form.reads), {}};
    writer.in(fast.yes).add(If{form.guard, std::move(form.code), {}});
    if (first.is(0)) {
      writer.add(std::move(fast));
      const Expr done = writer.let("done", form.done, zero);
      writer.append(part_of(std::move(border), done, count - done));
    } else {
      For& rounds = writer.loop(zero, pool_.integer(2));
      Writer round = writer.in(rounds.body);
      const Expr is_first = same(rounds.var->expr, zero);
      const Expr next = form.first + round.let("done", form.done, zero);
      round.append(part_of(std::move(border), choice(is_first, zero, next),
                           choice(is_first, form.first, count - next)));
      fast.condition = both(is_first, fast.condition);
      round.add(std::move(fast));
    }
    stmt.node = std::move(whole);
  }

  Function& function_;
  Pool& pool_;
  const Target& target_;
  const Aliases& aliases_;
  std::vector<Note> notes_;
  Pace pace_;
  bool is_in_strip_ = false;  ///< Of an interchange.
};

}  // namespace

Pace Pace::of(Function& function, const Stmt& loop, const Target& target, const Aliases& aliases) {
  Stmt trial = loop;
  Scheduler scheduler(function, target, aliases);
  const Cost cost = scheduler.visit_loop(trial);
  constexpr double kMostSpeedUp = 16;
  const double gain = std::clamp(cost.plain / std::max(cost.best, 1.0), 1.0, kMostSpeedUp);
  Pace pace = scheduler.pace();
  pace.speed_up = static_cast<i64>(gain);
  return pace;
}

void schedule_loops(Function& function, const Target& target) {
  const Aliases aliases(function);
  Scheduler scheduler(function, target, aliases);
  for_each_block(function.body, [&](Block& block, bool /*in_kernel*/) {
    for (Stmt& stmt : block) {
      ScalarCost scalars(target.machine.vector_bytes);
      if (auto* launch = stmt.as<Launch>()) scheduler.visit(launch->body, scalars);
    }
  });
  if (target.loop_notes)
    std::ranges::copy(scheduler.notes(), std::back_inserter(*target.loop_notes));
}

}  // namespace tilestitch::passes
