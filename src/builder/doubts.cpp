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

std::string overflow_text(const std::string& where = "") {
  return "a Python int does not fit in 64 bits" + where +
         "; use a float, or keep its low bits with `& mask`";
}

void blame(ir::Stmt& check, const std::set<std::string>& places) {
  if (places.empty()) return;
  check.place = *places.begin();
  std::string others;
  for (const std::string& place : places) {
    if (place != check.place) others += " or at " + place;
  }
  check.as<ir::Check>()->text = {overflow_text(others.empty() ? "" : ", here" + others)};
}

/// Flags are no operations of the user's, and nothing else reads them.
void append_for_flag(State& state, decltype(ir::Stmt::node) node) {
  state.block().push_back({std::move(node), state.place, state.caller});
}

bool is_checked(const State& state, Expr condition) {
  const auto is_enough = [&](Expr side) { return is_checked(state, side); };
  return state.has_checked(condition) ||
         (condition->op == ir::Op::Or && std::ranges::any_of(condition->args, is_enough));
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
      follow(kLastLimit);
    }
    // A cell holds only what is stored in it, which after `% m` or `& mask` is far less.
    held_ = std::move(stored_);
    follow(kLastLimit);
  }

  /// Knows the reach of every variable of the program.
  ir::Reaches& reaches() { return reaches_; }

 private:
  static constexpr double kFirstLimit = 16.0 * kLongestAxis;
  static constexpr double kLongestStep = 4096;
  static constexpr double kLastLimit = kFirstLimit + kLongestStep * kLongestAxis;

  /// Drops each cell that may pass `limit` by more than a step, when none has passed it.
  void follow(double limit) {
    reaches_ = {};
    stored_ = {};
    ir::for_each_stmt(body_, [&](const ir::Stmt& stmt) {
      if (const auto* let = stmt.as<ir::Let>(); let && cells_.contains(let->value->buffer)) {
        const auto held = held_.find(let->value->buffer);
        reaches_.assume(let->var, held != held_.end() ? held->second : ir::Reach{-limit, limit});
      } else if (const auto* loop = stmt.as<ir::For>()) {
        enter(*loop);
      } else if (const auto* exchange = stmt.as<ir::Exchange>()) {
        for (const ir::Buffer* buffer : exchange->written()) cells_.erase(buffer);
      } else if (const auto* store = stmt.as<ir::Compute>()) {
        const ir::Buffer* cell = store->target->buffer;
        if (!cells_.contains(cell)) return;
        const ir::Reach value = reaches_.of(store->operands[0]);
        ir::Reach& all = stored_.try_emplace(cell, value).first->second;
        all = {std::min(all.low, value.low), std::max(all.high, value.high)};
        if (store->kind != ir::Compute::Kind::Map || value.magnitude() > limit + kLongestStep) {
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
  ir::BufferMap<ir::Reach> stored_, held_;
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
  return {{fits, state.pool().integer(kIntBits), state.place, overflow_text()}};
}

void add_doubts(Doubts& doubts, const Doubts& more) {
  for (const Doubt& doubt : more) {
    const auto is_alike = [&](const Doubt& known) {
      return known.is_carried == doubt.is_carried && known.good_bits == doubt.good_bits &&
             (known.holds == doubt.holds || doubts.size() >= kMostDoubts);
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
    if (is_checked(state, doubt.holds)) continue;
    const std::string here = std::exchange(state.place, doubt.place);
    state.check(doubt.holds, ErrorKind::Overflow, doubt.problem);
    state.place = here;
  }
}

const ir::Buffer* CarriedInts::declare(State& state) {
  const ir::Buffer* flag = state.pool().temporary("exact", DType::Bool, {});
  append_for_flag(state, ir::Allocate{flag});
  flags_[flag] = {};
  return flag;
}

void CarriedInts::store(State& state, const ir::Buffer* flag, const Doubts& doubts) {
  Expr is_exact = state.pool().boolean(true);
  for (const Doubt& doubt : doubts) {
    if (!doubt.good_bits.is(kIntBits)) {
      require_exact(state, {doubt});
    } else if (!is_checked(state, doubt.holds)) {
      is_exact = ir::both(is_exact, doubt.holds);
      flags_.at(flag).stored.push_back(doubt);
    }
  }
  append_for_flag(state,
                  ir::Compute{.target = state.pool().load(flag, {}), .operands = {is_exact}});
}

Doubts CarriedInts::read(State& state, const ir::Buffer* flag) {
  const ir::Var* is_exact = state.pool().local("", DType::Bool);
  append_for_flag(state, ir::Let{is_exact, state.pool().load(flag, {})});
  reads_[is_exact->expr] = flag;
  return {{is_exact->expr, state.pool().integer(kIntBits), state.place, overflow_text(), true}};
}

std::set<std::string> CarriedInts::culprits_in(Expr condition) const {
  std::set<std::string> places;
  for (const ir::Var* var : condition->vars) {
    const auto read = reads_.find(var->expr);
    if (read == reads_.end()) continue;
    const std::set<std::string>& more = flags_.at(read->second).culprits;
    places.insert(more.begin(), more.end());
  }
  return places;
}

ir::ExprMap<Expr> CarriedInts::settle(ir::Reaches& reaches) {
  ir::ExprMap<Expr> known;
  for (bool grows = true; std::exchange(grows, false);) {
    for (auto& [buffer, flag] : flags_) {
      const std::size_t count = flag.culprits.size();
      for (const Doubt& doubt : flag.stored) {
        if (doubt.is_carried) {
          flag.culprits.merge(culprits_in(doubt.holds));
        } else if (!decided(doubt.holds, known, reaches).is(1)) {
          flag.culprits.insert(doubt.place);
        }
      }
      grows |= flag.culprits.size() > count;
    }
  }
  known.clear();
  for (const auto& [is_exact, flag] : reads_) {
    if (flags_.at(flag).culprits.empty()) known[is_exact] = is_exact->pool->boolean(true);
  }
  return known;
}

void CarriedInts::finish(ir::Block& body) {
  Counters counters(body);
  ir::ExprMap<Expr> done = settle(counters.reaches());
  const auto is_idle = [&](const ir::Stmt& stmt) {
    if (const auto* check = stmt.as<ir::Check>()) return check->condition.is(1);
    const ir::Buffer* buffer = nullptr;
    if (const auto* allocate = stmt.as<ir::Allocate>()) buffer = allocate->buffer;
    if (const auto* let = stmt.as<ir::Let>()) buffer = let->value->buffer;
    if (const auto* store = stmt.as<ir::Compute>()) buffer = store->target->buffer;
    return buffer != nullptr && flags_.contains(buffer) && flags_.at(buffer).culprits.empty();
  };
  ir::for_each_block(body, [&](ir::Block& block, bool /*in_kernel*/) {
    for (ir::Stmt& stmt : block) {
      if (auto* check = stmt.as<ir::Check>()) {
        check->condition = decided(check->condition, done, counters.reaches());
        blame(stmt, culprits_in(check->condition));
      } else if (auto* store = stmt.as<ir::Compute>();
                 store != nullptr && flags_.contains(store->target->buffer)) {
        store->operands[0] = decided(store->operands[0], done, counters.reaches());
      }
    }
    std::erase_if(block, is_idle);
  });
}

}  // namespace tilestitch::builder
