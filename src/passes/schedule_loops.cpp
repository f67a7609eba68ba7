// Chooses, for each nest of scalar loops in a kernel, the loop whose iterations become lanes, and
// gives loops that stay scalar an interior with no checks.
#include "passes/schedule_loops.h"

#include <algorithm>

#include "passes/interchange.h"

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

/// Whether the user has written it element by element, but for the odd row.
bool is_mostly_scalar(const Block& body) {
  int balance = 0;
  for_each_stmt(body, [&](const Stmt& stmt) {
    const Compute* store = scalar_store(stmt);
    balance += store && !store->target->args.empty() ? 1 : 0;
    balance -= all_axes(stmt).empty() ? 0 : 1;
  });
  return balance >= 0;
}

/// The counts of the innermost loops, and the lengths of array operations.
ExprSet lengths_that_may_be_short(const Stmt& loop) {
  const VarSet changing = bound_by(loop);
  ExprSet lengths;
  const auto add = [&](Expr length) {
    if (!length.constant() && length->range.high > kLongestShortCount &&
        !uses_any(length, changing))
      lengths.insert(length);
  };
  for_each_stmt(loop.as<For>()->body, [&](const Stmt& stmt) {
    if (const auto* inner = stmt.as<For>(); inner && !has_loop(inner->body)) add(inner->count);
    for (const Axis& axis : all_axes(stmt)) add(axis.extent);
  });
  return lengths;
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
    const std::optional<Candidate> candidate = candidate_for(stmt);
    const Stmt original = candidate ? stmt : Stmt();
    const std::size_t earlier_notes = notes_.size();
    const Cost body = visit_body(*blocks_of(stmt)[0]);
    const double trips = trips_of(stmt);
    const double each = iteration_cost(stmt, body.best);
    Cost cost{trips * each, trips * iteration_cost(stmt, body.plain), body.levels + 1};
    pace_ = {};
    if (!candidate) return cost;

    if (std::optional<VectorForm> lanes = worthy_lanes(stmt, *candidate, each)) {
      if (pace_.when.is(1))
        cost.best = std::min(cost.best, lanes->fixed_cost + trips * lanes->iteration_cost);
      constexpr std::string_view kOtherwise = ", where the loop around it is not";
      for (std::size_t i = earlier_notes; i < notes_.size(); ++i) {
        if (!notes_[i].text.ends_with(kOtherwise)) notes_[i].text += kOtherwise;
      }
      write_lanes(stmt, candidate->interior, std::move(*lanes), body.levels > 0);
    } else if (candidate->suits_scalars && body.levels <= 1) {
      const auto schedule = [&](Block& fast) {
        notes_.resize(earlier_notes);
        visit_body(fast);
        pace_ = {};
      };
      if (auto form = scalar_form(function_, *original.as<For>(), candidate->interior, aliases_,
                                  schedule)) {
        stmt = original;
        split_range(function_, stmt, candidate->interior, std::move(*form), depth_ > 0);
      }
    }
    return cost;
  }

  /// Of the loop that was last visited.
  Pace pace() const { return pace_; }
  const std::vector<Note>& notes() const { return notes_; }

 private:
  struct Candidate {
    Interior interior;
    ExprSet maybe_short;  ///< The lengths inside that are the same throughout, and not yet known.
    bool needs_short;     ///< Array operations of such lengths have become loops.
    bool suits_scalars;
  };

  Cost visit_body(Block& body) {
    ScalarCost scalars(target_.machine.vector_bytes);
    ++depth_;
    const Cost cost = visit(body, scalars);
    --depth_;
    return cost;
  }

  /// Lanes that beat `each`, the cost of an iteration without them: always, or where the lengths
  /// inside turn out to be short. Sets the pace's condition.
  std::optional<VectorForm> worthy_lanes(const Stmt& stmt, const Candidate& candidate,
                                         double each) {
    if (target_.machine.vector_bytes == 0) return std::nullopt;
    auto lanes =
        vectorise(function_, candidate.interior, candidate.maybe_short, target_.machine, aliases_);
    if (!lanes) return std::nullopt;
    const Block& body = candidate.interior.loop.as<For>()->body;
    each = std::min(each, iteration_cost(stmt, plain_cost(body, {})));
    Expr when = pool_.boolean(true);
    double gain = kClearGain * each - lanes->iteration_cost;
    if (gain <= 0 || candidate.needs_short) {
      gain = kClearGain * plain_cost(body, candidate.maybe_short) - lanes->short_iteration_cost;
      if (gain <= 0 || candidate.maybe_short.empty()) return std::nullopt;
      for (const Expr length :
           std::set(candidate.maybe_short.begin(), candidate.maybe_short.end())) {
        when = both(when, at_most(length, pool_.integer(kLongestShortCount)));
      }
    } else if (!has_loop(body)) {
      lanes->shortest = std::max(
          lanes->shortest, static_cast<i64>(lanes->fixed_cost / (each - lanes->iteration_cost)));
    }
    if (stmt.as<For>()->count->range.high < lanes->shortest) return std::nullopt;
    lanes->guard = both(when, lanes->guard);
    pace_.when = when;
    return lanes;
  }

  static std::string describe(const VectorForm& form, bool is_outer) {
    const std::string vectors =
        form.vectors == 1 ? "a vector" : std::to_string(form.vectors) + " vectors";
    return "vectorised: " + vectors + " of " + std::to_string(form.lanes) +
           " iterations at a time" + (is_outer ? ", through the loops inside" : "");
  }

  void write_lanes(Stmt& stmt, const Interior& interior, VectorForm lanes, bool is_outer) {
    const std::size_t earlier_notes = notes_.size();
    const Expr when = pace_.when;
    auto swapped =
        !when.is(1) ? std::nullopt : interchange(function_, interior, aliases_, [&](Stmt& strip) {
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
      return split_range(function_, stmt, interior, std::move(*swapped), depth_ > 0);
    }
    for_each_block(lanes.code, [&](Block& block, bool /*in_kernel*/) {
      for (Stmt& each : block) {
        if (auto* loop = each.as<For>(); loop && loop->lanes)
          loop->lanes->fetches_rows = is_in_strip_;
      }
    });
    pace_ = {.at_once = lanes.lanes * lanes.vectors, .when = when};
    notes_.push_back(
        {stmt.place, describe(lanes, is_outer) + (when.is(1) ? "" : ", if those are short")});
    split_range(function_, stmt, interior, std::move(lanes), depth_ > 0);
  }

  Cost visit_other(Stmt& stmt, ScalarCost& scalars) {
    const double own = scalars.of(stmt);
    const double share = share_of(stmt);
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

  std::optional<Candidate> candidate_for(const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    if (!loop || loop->count->range.high < 2 || levels_in(loop->body) > kMostInnerLevels)
      return std::nullopt;
    Stmt scalars = stmt;
    Block& body = scalars.as<For>()->body;
    const ExprSet maybe_short = lengths_that_may_be_short(stmt);
    bool needs_short = false;
    if (!spell_out_small_arrays(function_, body)) {
      needs_short = is_mostly_scalar(body) && spell_out_small_arrays(function_, body, maybe_short);
      if (!needs_short && has_certain_arrays(body)) return std::nullopt;
    }
    unroll_short_loops(function_, body);
    Interior interior = Interior::of(function_, scalars, aliases_);
    if (has_array_operation(interior.loop.as<For>()->body)) return std::nullopt;
    return Candidate{std::move(interior), maybe_short, needs_short,
                     !needs_short && !has_certain_arrays(loop->body)};
  }

  Function& function_;
  Pool& pool_;
  const Target& target_;
  const Aliases& aliases_;
  std::vector<Note> notes_;
  Pace pace_;
  int depth_ = 0;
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
