#include "builder/doubts.h"

#include <algorithm>
#include <utility>

#include "builder/state.h"
#include "ir/overflow.h"

namespace tilestitch::builder {
namespace {

constexpr i64 kIntBits = 64;
/// Beyond so many, as in an unrolled hash, new doubts join the last, and take its place.
constexpr std::size_t kMostDoubts = 16;

void check_at_its_place(State& state, const Doubt& doubt, Expr condition) {
  const std::string here = std::exchange(state.place, doubt.place);
  state.check(condition, ErrorKind::Overflow, doubt.problem);
  state.place = here;
}

/// Finds the cells that only count: each store gives one a small value, or moves another's by a
/// small step. No run is long enough for those to overflow.
class Counters {
 public:
  explicit Counters(const ir::Block& body) : body_(body) {
    ir::for_each_stmt(body, [&](const ir::Stmt& stmt) {
      const auto* allocate = stmt.as<ir::Allocate>();
      const ir::Buffer* buffer = allocate != nullptr ? allocate->buffer : nullptr;
      if (buffer != nullptr && buffer->dtype == DType::Int64 && buffer->shape.empty() &&
          buffer->storage == ir::Buffer::Storage::Temporary) {
        cells_.insert(buffer);
      }
    });
    for (const ir::Buffer* buffer : ir::Effects::of(body).escaped) cells_.erase(buffer);
    // A store that is only a step where counting starts, and where it would end, does not multiply.
    for (std::size_t count = cells_.size() + 1; cells_.size() < count;) {
      count = cells_.size();
      follow(kFirstLimit);
      follow(kFirstLimit + kLongestStep * kLongestAxis);
    }
  }

  /// Knows the reach of every variable of the program.
  ir::Reaches& reaches() { return reaches_; }

 private:
  static constexpr double kFirstLimit = 16.0 * kLongestAxis;
  static constexpr double kLongestStep = 4096;

  /// Drops each cell that may pass `limit` by more than a step, when none has passed it.
  void follow(double limit) {
    reaches_ = {};
    ir::for_each_stmt(body_, [&](const ir::Stmt& stmt) {
      if (const auto* let = stmt.as<ir::Let>(); let && cells_.contains(let->value->buffer)) {
        reaches_.assume(let->var, {-limit, limit});
      } else if (const auto* loop = stmt.as<ir::For>()) {
        enter(*loop);
      } else if (const auto* exchange = stmt.as<ir::Exchange>()) {
        for (const ir::Buffer* buffer : exchange->written()) cells_.erase(buffer);
      } else if (const auto* store = stmt.as<ir::Compute>()) {
        const ir::Buffer* cell = store->target->buffer;
        if (cells_.contains(cell) &&
            (store->kind != ir::Compute::Kind::Map ||
             reaches_.of(store->operands[0]).magnitude() > limit + kLongestStep)) {
          cells_.erase(cell);
        }
      }
    });
  }

  void enter(const ir::For& loop) {
    const ir::Reach start = reaches_.of(loop.start);
    const ir::Reach step = reaches_.of(loop.step);
    const ir::Reach bounds = reaches_.of(loop.var->expr);
    reaches_.assume(loop.var,
                    {std::max(bounds.low, start.low + std::min(step.low, 0.0) * kLongestAxis),
                     std::min(bounds.high, start.high + std::max(step.high, 0.0) * kLongestAxis)});
  }

  const ir::Block& body_;
  std::set<const ir::Buffer*> cells_;
  ir::Reaches reaches_;
};

/// Rebuilds only the logic of a condition, so that nothing in it is simplified anew.
Expr decided(Expr condition, ir::ExprMap<Expr>& done, ir::Reaches& reaches) {
  if (const auto found = done.find(condition); found != done.end()) return found->second;
  const std::vector<Expr>& args = condition->args;
  Expr result = condition;
  if (ir::tests_overflow(condition->op) && reaches.proves(condition->op, args[0], args[1])) {
    result = condition->pool->boolean(true);
  } else if (condition->op == ir::Op::And || condition->op == ir::Op::Or) {
    result = ir::apply(condition->op,
                       {decided(args[0], done, reaches), decided(args[1], done, reaches)});
  }
  return done[condition] = result;
}

}  // namespace

Doubts doubt_unless(const State& state, Expr fits) {
  if (fits.is(1)) return {};
  return {
      {fits, state.pool().integer(kIntBits), state.place,
       "a Python int does not fit in 64 bits; use a float, or keep its low bits with `& mask`"}};
}

void add_doubts(Doubts& doubts, const Doubts& more) {
  for (const Doubt& doubt : more) {
    const auto is_alike = [&](const Doubt& known) {
      return known.cell == doubt.cell && known.good_bits == doubt.good_bits &&
             (known.holds == doubt.holds || doubt.cell != nullptr || doubts.size() >= kMostDoubts);
    };
    const auto alike = std::find_if(doubts.rbegin(), doubts.rend(), is_alike);
    if (alike == doubts.rend()) {
      doubts.push_back(doubt);
    } else {
      alike->holds = ir::both(alike->holds, doubt.holds);
    }
  }
}

Doubts excused(Doubts doubts, Expr excuse) {
  if (excuse.is(1)) return {};
  for (Doubt& doubt : doubts) doubt.holds = ir::either(doubt.holds, excuse);
  return doubts;
}

Value with_doubts(const Value& scalar, Doubts doubts) {
  if (doubts.empty() && scalar.data().doubts.empty()) return scalar;
  ValueData data = scalar.data();
  data.doubts = std::move(doubts);
  return Value(std::make_shared<ValueData>(std::move(data)));
}

void require_exact(State& state, const Doubts& doubts) {
  for (const Doubt& doubt : doubts) {
    if (doubt.cell != nullptr) {
      state.carried_ints.require(doubt.cell, doubt.holds);
    } else {
      check_at_its_place(state, doubt, doubt.holds);
    }
  }
}

void CarriedInts::store(State& state, const ir::Buffer* cell, const Doubts& doubts) {
  Cell& stored = cells_[cell];
  if (!stored.is_unused) stored.is_unused = state.pool().local("", DType::Bool)->expr;
  for (const Doubt& doubt : doubts) {
    const bool has_excuse = doubt.cell != nullptr && !doubt.holds.is(0);
    if (!doubt.good_bits.is(kIntBits) || has_excuse) {
      require_exact(state, {doubt});
    } else if (doubt.cell != nullptr) {
      stored.sources.insert(doubt.cell);
    } else {
      check_at_its_place(state, doubt, ir::either(doubt.holds, stored.is_unused));
    }
  }
}

Doubts CarriedInts::read(const State& state, const ir::Buffer* cell) {
  return {{state.pool().boolean(false), state.pool().integer(kIntBits), "", "", cell}};
}

void CarriedInts::require(const ir::Buffer* cell, Expr excuse) {
  // Only the arguments have the same values at the stores as they have here.
  const bool holds_everywhere = std::ranges::none_of(
      excuse->vars, [](const ir::Var* var) { return var->kind == ir::Var::Kind::Local; });
  cells_[cell].excuses.insert(holds_everywhere ? excuse : excuse->pool->boolean(false));
}

void CarriedInts::finish(ir::Block& body) {
  std::vector<const ir::Buffer*> pending;
  for (const auto& entry : cells_) pending.push_back(entry.first);
  while (!pending.empty()) {
    const Cell& cell = cells_.at(pending.back());
    pending.pop_back();
    for (const ir::Buffer* source : cell.sources) {
      std::set<Expr>& excuses = cells_[source].excuses;
      for (const Expr excuse : cell.excuses) {
        if (excuses.insert(excuse).second) pending.push_back(source);
      }
    }
  }
  ir::ExprMap<Expr> done;
  for (const auto& [buffer, cell] : cells_) {
    if (!cell.is_unused) continue;
    Expr& is_unused = done[cell.is_unused] = cell.is_unused->pool->boolean(true);
    for (const Expr excuse : cell.excuses) is_unused = ir::both(is_unused, excuse);
  }
  Counters counters(body);
  ir::for_each_block(body, [&](ir::Block& block, bool /*in_kernel*/) {
    for (ir::Stmt& stmt : block) {
      if (auto* check = stmt.as<ir::Check>()) {
        check->condition = decided(check->condition, done, counters.reaches());
      }
    }
    std::erase_if(block, [](const ir::Stmt& stmt) {
      return stmt.as<ir::Check>() != nullptr && stmt.as<ir::Check>()->condition.is(1);
    });
  });
}

}  // namespace tilestitch::builder
