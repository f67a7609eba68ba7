#include "passes/vectorise.h"

#include <algorithm>
#include <cmath>

#include "ir/clone.h"
#include "ir/overflow.h"
#include "passes/dependence.h"
#include "passes/footprint.h"
#include "passes/invariants.h"
#include "passes/loop_cost.h"
#include "passes/privatise.h"
#include "passes/scalar_nests.h"
#include "passes/typical.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// The C++ compiler decides the width of vectors, so room is left for the widest.
constexpr i64 kWidestVectorBytes = 64;
/// Iterations that touch one element are this far apart, or they do not run as lanes.
constexpr i64 kMostDependentLanes = 64;
/// Sizes of a body, in the unit of `code_size`.
constexpr double kTinyBody = 16;
constexpr double kSmallBody = 48;
constexpr double kMediumBody = 160;
constexpr double kLargestBody = 4000;
constexpr double kEntryCost = 24;
constexpr double kMergeOfATotal = 8;
constexpr double kMergeOfALane = 10;

class Vectoriser {
 public:
  Vectoriser(Function& function, const Interior& interior, const Machine& machine,
             const Aliases& aliases)
      : function_(function),
        pool_(function.pool),
        machine_(machine),
        aliases_(aliases),
        stmt_(Cloner(function).copy(interior.loop)),
        loop_(*stmt_.as<For>()) {}

  std::optional<VectorForm> run(const ExprSet& maybe_short) {
    if (code_size(loop_.body) > kLargestBody) return std::nullopt;
    reduce_exits_to_a_jump();
    assume_no_overflow();
    pack_rows(function_, loop_, aliases_);
    hoist_inner_invariants(function_, loop_.body, aliases_);
    Hoisted hoisted = hoist_invariants(function_, stmt_, aliases_, !leaves_);
    if (leaves_ && !hoisted.after.empty()) return std::nullopt;
    forward_scalars(loop_.body, aliases_);
    find_scatters();
    defer_stores();

    CarriedScalars carried = CarriedScalars::of(stmt_, aliases_);
    if (carried.other || !can_start_again() || !has_even_arrays()) return std::nullopt;
    const Expr apart = all_apart(conflicts(kMostDependentLanes), pool_);
    if (!holds_typically(apart, loop_)) return std::nullopt;
    has_dependences_ = !conflicts(0).empty();

    VectorForm form{FastForm::start(function_, loop_)};
    form.reads = std::move(hoisted.reads);
    form.guard = both(hoisted.guard, apart);
    form.code = std::move(hoisted.before);
    if (!write_loop(std::move(carried.reductions), maybe_short, form)) return std::nullopt;
    std::ranges::move(hoisted.after, std::back_inserter(form.code));
    return form;
  }

 private:
  bool is_leaving(const Stmt& stmt) const {
    return stmt.as<Exit>() && stmt.as<Exit>()->label == loop_.label;
  }

  /// What an iteration does on its way out of the loop is left to the scalars.
  void reduce_exits_to_a_jump() {
    const std::set<Label> outer = Effects::of(loop_.body).exits;
    leaves_ = !outer.empty();
    for_each_block(loop_.body, [&](Block& block, bool /*in_kernel*/) {
      const auto* exit = block.empty() ? nullptr : block.back().as<Exit>();
      if (exit && outer.contains(exit->label)) block = {{Exit{loop_.label}, block.back().place}};
    });
  }

  /// A flag that says whether a Python int is exact is taken to stay set. That is checked.
  void assume_no_overflow() {
    for_each_block(loop_.body, [&](Block& block, bool /*in_kernel*/) {
      Block result;
      for (Stmt& stmt : block) {
        const Compute* store = scalar_store(stmt);
        if (store && store->target->dtype == DType::Bool && has_overflow_test(store->operands[0])) {
          stmt.as<Compute>()->operands[0] = transform(store->operands[0], [&](Expr node) {
            if (!tests_overflow(node->op)) return node;
            result.push_back({Check{{}, node, ErrorKind::Overflow, {""}}, stmt.place});
            return pool_.boolean(true);
          });
        }
        result.push_back(std::move(stmt));
      }
      block = std::move(result);
    });
  }

  std::vector<Conflict> conflicts(i64 lanes) const {
    std::vector<Conflict> all = conflicts_of(stmt_, aliases_, lanes);
    std::erase_if(all,
                  [&](const Conflict& each) { return scattered_.contains(each.written->buffer); });
    return all;
  }

  /// Lanes may share an element of an array that is only added to, if each adds in its turn.
  void find_scatters() {
    for (const auto& [written, other, apart_if] : conflicts(kMostDependentLanes)) {
      const Buffer* array = written->buffer;
      if (apart_if.is(0) && aliases_.partners(array).empty() && only_accumulates(loop_.body, array))
        scattered_.insert(array);
    }
    const auto is_scattered = [&](Expr element) { return scattered_.contains(element->buffer); };
    ExprMap<Expr> reads;
    for_each_block(loop_.body, [&](Block& block, bool /*in_kernel*/) {
      Block result;
      for (Stmt& stmt : block) {
        if (const auto* let = stmt.as<Let>();
            let && std::ranges::any_of(loads_in(let->value), is_scattered)) {
          reads[let->var->expr] = let->value;
          continue;
        }
        if (auto* store = stmt.as<Compute>(); store && is_scattered(store->target)) {
          const Expr zero = cast(pool_.integer(0), store->target->dtype);
          const Expr term =
              substitute(substitute(store->operands[0], reads), {{store->target, zero}});
          store->kind = Compute::Kind::Scatter;
          store->operands = {apply(Op::Add, {store->target, term}), pool_.boolean(true)};
        }
        result.push_back(std::move(stmt));
      }
      block = std::move(result);
    });
  }

  bool may_stop(const Stmt& stmt) const {
    bool stops = false;
    for_each_stmt(stmt,
                  [&](const Stmt& inner) { stops |= inner.as<Check>() || is_leaving(inner); });
    return stops;
  }

  /// Moves stores past the last place at which the lanes may stop, where nothing can tell.
  void defer_stores() {
    Block& body = loop_.body;
    const auto last =
        std::find_if(body.rbegin(), body.rend(), [&](const Stmt& s) { return may_stop(s); });
    auto end = last.base();
    for (auto at = end; at != body.begin();) {
      const auto* store = (--at)->as<Compute>();
      if (!store || is_cell(store->target->buffer, aliases_)) continue;
      const bool adds = scattered_.contains(store->target->buffer);
      if (reads_of(*at).size() > (adds ? 1 : 0)) continue;
      bool is_seen = false;
      const auto sees = [&](Expr e) {
        for (const Expr load : loads_in(e)) {
          is_seen |= load->buffer == store->target->buffer
                         ? !are_disjoint(load, store->target, {})
                         : aliases_.may_alias(load->buffer, store->target->buffer);
        }
      };
      std::for_each(at + 1, end, [&](const Stmt& later) {
        for_each_stmt(later, [&](const Stmt& inner) { for_each_expr(inner, sees); });
      });
      if (adds || !is_seen) std::rotate(at, at + 1, end--);
    }
  }

  /// Whether scalars may run an iteration that lanes have begun. They may repeat a store to an
  /// array that the loop never reads, but an iteration after the loop's last must have stored
  /// nothing.
  bool can_start_again() const {
    const Effects effects = Effects::of(loop_.body);
    Stored stored;
    bool stops_at_all = false;
    for (const Stmt& stmt : loop_.body) stops_at_all |= may_stop(stmt);
    const auto note_stores = [&](const Stmt& stmt) {
      for (const Buffer* buffer : Effects::of(stmt).written) {
        if (is_cell(buffer, aliases_) || effects.declared.contains(buffer)) continue;
        stored.any = true;
        stored.for_good |= aliases_.may_alias(buffer, effects.read);
      }
    };
    bool can = true;
    for_each_stmt(loop_.body, [&](const Stmt& stmt) {
      // Lanes may also give up in a loop, whose later statements come before its earlier ones too.
      const bool repeats = stmt.as<For>() || stmt.as<Loop>();
      if (repeats || stmt.as<Compute>()) note_stores(stmt);
      can &= !((stmt.as<Check>() || (repeats && stops_at_all)) && stored.for_good);
      can &= !((is_leaving(stmt) || (repeats && leaves_)) && stored.any);
    });
    return can;
  }

  struct Stored {
    bool any = false;
    bool for_good = false;
  };

  /// Whether the arrays of the body have one shape for all lanes.
  bool has_even_arrays() const {
    const VarSet changing = bound_by(stmt_);
    return std::ranges::all_of(Effects::of(loop_.body).declared, [&](const Buffer* buffer) {
      return std::ranges::none_of(buffer->shape,
                                  [&](Expr length) { return uses_any(length, changing); });
    });
  }

  /// Turns each check and exit into the one way in which lanes stop. False if there is none.
  bool write_stops(Expr done) {
    bool stops = false;
    for_each_block(loop_.body, [&](Block& block, bool /*in_kernel*/) {
      const auto stop = [&](const std::string& place) {
        stops = true;
        Block jump;
        Writer writer(function_, jump, place);
        writer.map({}, done, iteration_number(loop_));
        writer.add(Exit{loop_.label});
        return jump;
      };
      if (!block.empty() && is_leaving(block.back())) block = stop(block.back().place);
      Block result;
      Expr suspected;
      for (Stmt& stmt : block) {
        const auto* check = stmt.as<Check>();
        const Expr suspicion = check ? suspicion_of(check->condition) : Expr();
        if (check) stmt.node = If{negation(check->condition), stop(stmt.place), {}};
        if (!suspicion || suspicion == stmt.as<If>()->condition) {
          suspected = {};
          result.push_back(std::move(stmt));
          continue;
        }
        if (std::exchange(suspected, suspicion) != suspicion)
          result.push_back({If{suspicion, {}, {}}, stmt.place});
        result.back().as<If>()->yes.push_back(std::move(stmt));
      }
      block = std::move(result);
    });
    return stops;
  }

  /// An iteration works on scalars of its own, and hands them on only at its end.
  BufferMap<Expr> give_lanes_partials(const Privatiser& privatiser, Lanes& lanes) {
    BufferMap<Expr> partials;
    BufferMap<Expr> working;
    Block body;
    Block last;
    Writer start(function_, body, stmt_.place);
    Writer end = start.in(last);
    for (const auto& [cell, initial] : privatiser.starts()) {
      lanes.partials.push_back(pool_.temporary(cell->name, cell->dtype, {pool_.integer(1)}));
      partials[cell] = pool_.load(lanes.partials.back(), {pool_.integer(0)});
      working[cell] = start.materialise({}, cell->name, start.let("", partials[cell]));
      end.map({}, partials[cell], end.let("", working[cell]));
    }
    // Any other that it writes ends as it began.
    const Effects effects = Effects::of(loop_.body);
    for (const Buffer* cell : effects.written) {
      if (is_cell(cell, aliases_) && !effects.declared.contains(cell) && !working.contains(cell))
        working[cell] = start.materialise({}, cell->name, start.let("", pool_.load(cell, {})));
    }
    privatiser.redirect(loop_.body, working, iteration_number(loop_), true);
    std::ranges::move(loop_.body, std::back_inserter(body));
    std::ranges::move(last, std::back_inserter(body));
    loop_.body = std::move(body);
    return partials;
  }

  /// Vectors run side by side only where each would wait for its own last result.
  int choose_vectors(bool reduces, i64 element_bytes, double trips) const {
    const double size = code_size(loop_.body) * 32 / static_cast<double>(machine_.vector_registers);
    int vectors = 1;
    if (has_loop(loop_.body)) {
      vectors = size <= kSmallBody ? 4 : size <= kMediumBody ? 2 : 1;
    } else if (reduces) {
      vectors = size <= kTinyBody ? 4 : size <= kSmallBody ? 2 : 1;
    }
    const auto too_many = [&] {
      return static_cast<double>(vectors * machine_.vector_bytes) >
                 trips * static_cast<double>(element_bytes) ||
             (has_dependences_ &&
              vectors * kWidestVectorBytes > kMostDependentLanes * element_bytes);
    };
    while (vectors > 1 && too_many()) vectors /= 2;
    return vectors;
  }

  /// The guard rules such a store out only by requiring that it never runs.
  bool stores_lanes_to_one_place(const Divergence& divergence, Expr done) const {
    bool found = false;
    for_each_stmt(loop_.body, [&](const Stmt& stmt) {
      const Compute* store = scalar_store(stmt);
      found |= store && store->kind == Compute::Kind::Map && store->target != done &&
               !divergence.varies(store->target) && divergence.varies(store->operands[0]);
    });
    return found;
  }

  bool write_loop(std::vector<Reduction> reductions, const ExprSet& maybe_short, VectorForm& form) {
    const double trips = trips_of(stmt_);
    const auto selections =
        std::ranges::count_if(reductions, [](const Reduction& each) { return !each.combine; });
    const auto totals = std::ssize(reductions) - selections;
    loop_.start = loop_.start + loop_.step * form.first;
    loop_.count = form.count;
    Writer writer(function_, form.code, stmt_.place);
    const Privatiser privatiser(function_, std::move(reductions), writer);
    Lanes& lanes = loop_.lanes.emplace();
    BufferMap<Expr> partials = give_lanes_partials(privatiser, lanes);
    if (write_stops(form.done)) lanes.resume = form.done->buffer;

    const Divergence divergence(loop_, lanes.partials);
    if (stores_lanes_to_one_place(divergence, form.done)) return false;
    lanes.element_bytes = divergence.element_bytes();
    lanes.vectors = form.vectors = choose_vectors(totals > 0, lanes.element_bytes, trips);
    const bool is_innermost = !has_loop(loop_.body);
    lanes.peels_tail = is_innermost && code_size(loop_.body) <= kMediumBody;
    form.lanes = machine_.vector_bytes / lanes.element_bytes;
    const i64 width = form.lanes * form.vectors;
    form.shortest = selections > 0 && is_innermost ? 2 * width : std::max<i64>(4, form.lanes / 4);
    const auto each = [&](const ExprSet& short_counts) {
      return vector_cost(loop_, divergence, form.lanes, short_counts) /
             static_cast<double>(form.lanes);
    };
    form.iteration_cost = each({});
    form.short_iteration_cost = each(maybe_short);
    // The last vector is half empty, on average.
    const i64 idle = form.lanes / 2;
    form.fixed_cost = kEntryCost + form.iteration_cost * static_cast<double>(idle) +
                      kMergeOfATotal * static_cast<double>(totals * (2 + form.vectors)) +
                      kMergeOfALane * static_cast<double>(selections * width);

    If run{privatiser.has_headroom(), {}, {}};
    Writer inside = writer.in(run.yes);
    const Axis lane =
        pool_.axis(0, pool_.integer(form.vectors * kWidestVectorBytes / lanes.element_bytes));
    for (auto& [cell, partial] : partials) {
      pool_.edit(partial->buffer).shape = {lane.extent};
      partial = pool_.load(partial->buffer, {lane.index()});
      inside.add(Allocate{partial->buffer});
      inside.map({lane}, partial, privatiser.starts().at(cell));
    }
    inside.map({}, form.done, form.count);
    inside.append(std::move(stmt_));
    privatiser.merge_along(lane, partials, inside);
    writer.add(std::move(run));
    return true;
  }

  Function& function_;
  Pool& pool_;
  const Machine& machine_;
  const Aliases& aliases_;
  Stmt stmt_;
  For& loop_;
  BufferSet scattered_;
  bool leaves_ = false;
  bool has_dependences_ = false;
};

}  // namespace

std::optional<VectorForm> vectorise(Function& function, const Interior& interior,
                                    const ExprSet& maybe_short, const Machine& machine,
                                    const Aliases& aliases) {
  return Vectoriser(function, interior, machine, aliases).run(maybe_short);
}

}  // namespace tilestitch::passes
