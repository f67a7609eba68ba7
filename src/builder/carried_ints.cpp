#include "builder/carried_ints.h"

#include <algorithm>
#include <map>
#include <utility>

#include "builder/state.h"

namespace tilestitch::builder {
namespace {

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
      } else if (ir::is_opaque(stmt)) {
        for (const ir::Buffer* buffer : ir::buffers_written_by(stmt)) cells_.erase(buffer);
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

/// Finds the stores whose flags are checked on every path from them. It walks backwards, with the
/// set of flags and variables that are sure to be checked.
class CarriedInts::Foresight {
 public:
  Foresight(const CarriedInts& ints, const ir::Block& body) : ints_(ints) {
    for (const auto& [flag, places] : ints.culprits_) {
      if (!places.empty()) flags_.insert(flag);
    }
    for (shrinks_ = !flags_.empty(); std::exchange(shrinks_, false);) {
      checked.clear();
      before(body, {});
    }
  }

  ir::ExprSet checked;

 private:
  using Sure = std::set<const void*>;

  static Sure common(Sure a, const Sure& b) {
    std::erase_if(a, [&](const void* name) { return !b.contains(name); });
    return a;
  }

  Sure before(const ir::Block& block, Sure sure) {
    for (auto stmt = block.rbegin(); stmt != block.rend(); ++stmt) step_back(*stmt, sure);
    return sure;
  }

  void step_back(const ir::Stmt& stmt, Sure& sure) {
    if (const auto label = ir::label_of(stmt)) after_[*label] = sure;
    if (const auto* check = stmt.as<ir::Check>()) {
      if (ints_.reads_.contains(check->condition)) sure.insert(check->condition->var);
    } else if (const auto* let = stmt.as<ir::Let>()) {
      if (sure.erase(let->var) > 0) sure.insert(let->value->buffer);
    } else if (const auto* store = stmt.as<ir::Compute>()) {
      if (sure.erase(store->target->buffer) == 0) return;
      checked.insert(store->operands[0]);
      for (const Doubt& doubt : ints_.stores_.at(store->operands[0]).doubts) {
        if (ints_.reads_.contains(doubt.holds)) sure.insert(doubt.holds->var);
      }
    } else if (const auto* branch = stmt.as<ir::If>()) {
      sure = common(before(branch->yes, sure), before(branch->no, sure));
    } else if (const auto* scope = stmt.as<ir::Scope>()) {
      sure = before(scope->body, sure);
    } else if (const auto* exit = stmt.as<ir::Exit>()) {
      sure = after_.at(exit->label);
    } else if (stmt.as<ir::Return>() != nullptr) {
      sure.clear();
    } else if (stmt.as<ir::For>() != nullptr || stmt.as<ir::Loop>() != nullptr) {
      step_back_over_loop(stmt, sure);
    }
  }

  /// Assumes the most at first, and less at each walk, until the assumption bears itself out.
  void step_back_over_loop(const ir::Stmt& loop, Sure& sure) {
    const auto [entry, is_new] = at_head_.try_emplace(&loop, sure);
    Sure& assumed = entry->second;
    if (loop.as<ir::For>() == nullptr && is_new) assumed.insert(flags_.begin(), flags_.end());
    Sure found = common(before(*ir::blocks_of(loop)[0], assumed), assumed);
    if (loop.as<ir::For>() != nullptr) found = common(std::move(found), sure);
    shrinks_ |= found.size() < assumed.size();
    sure = assumed = found;
  }

  const CarriedInts& ints_;
  Sure flags_;
  std::map<ir::Label, Sure> after_;
  std::map<const ir::Stmt*, Sure> at_head_;
  bool shrinks_ = false;
};

const ir::Buffer* CarriedInts::declare(State& state) {
  const ir::Buffer* flag = state.pool().temporary("exact", DType::Bool, {});
  append_for_flag(state, ir::Allocate{flag});
  return flag;
}

void CarriedInts::store(State& state, const ir::Buffer* flag, const Doubts& doubts) {
  Doubts kept;
  for (const Doubt& doubt : doubts) {
    if (!doubt.good_bits.is(kIntBits)) {
      require_exact(state, {doubt});
    } else if (!is_dispelled(state, doubt)) {
      kept.push_back(doubt);
    }
  }
  const Expr stand_in = state.pool().local("", DType::Bool)->expr;
  stores_[stand_in] = {flag, std::move(kept)};
  append_for_flag(state,
                  ir::Compute{.target = state.pool().load(flag, {}), .operands = {stand_in}});
}

Doubts CarriedInts::read(State& state, const ir::Buffer* flag) {
  const ir::Var* is_exact = state.pool().local("", DType::Bool);
  append_for_flag(state, ir::Let{is_exact, state.pool().load(flag, {})});
  reads_[is_exact->expr] = flag;
  return {{is_exact->expr, state.pool().integer(kIntBits), state.place, overflow_text(), true}};
}

CarriedInts::Places CarriedInts::culprits_in(Expr condition) const {
  Places places;
  for (const ir::Var* var : condition->vars) {
    const auto read = reads_.find(var->expr);
    if (read == reads_.end()) continue;
    const Places& more = culprits_.at(read->second);
    places.insert(more.begin(), more.end());
  }
  return places;
}

void CarriedInts::find_culprits(const ir::ExprSet& checked) {
  for (const auto& [is_exact, flag] : reads_) culprits_[flag].clear();
  ir::BufferMap<std::vector<const Doubt*>> doubts;
  for (const auto& [stand_in, store] : stores_) {
    culprits_[store.flag].clear();
    if (checked.contains(stand_in)) continue;
    for (const Doubt& doubt : store.doubts) doubts[store.flag].push_back(&doubt);
  }
  for (bool grows = true; std::exchange(grows, false);) {
    for (const auto& [flag, stored] : doubts) {
      Places& places = culprits_.at(flag);
      const std::size_t count = places.size();
      for (const Doubt* doubt : stored) {
        places.merge(doubt->is_carried ? culprits_in(doubt->holds) : Places{doubt->place});
      }
      grows |= places.size() > count;
    }
  }
}

void CarriedInts::write_stores(ir::Block& block, const ir::ExprSet& checked) const {
  ir::Block result;
  for (ir::Stmt& stmt : block) {
    auto* store = stmt.as<ir::Compute>();
    if (store != nullptr && stores_.contains(store->operands[0])) {
      const Expr stand_in = store->operands[0];
      Expr& is_exact = store->operands[0] = stand_in->pool->boolean(true);
      for (const Doubt& doubt : stores_.at(stand_in).doubts) {
        if (checked.contains(stand_in)) {
          const ir::Check check{{}, doubt.holds, ErrorKind::Overflow, {doubt.problem}};
          result.push_back({check, doubt.place, stmt.caller});
        } else {
          is_exact = ir::both(is_exact, doubt.holds);
        }
      }
    }
    result.push_back(std::move(stmt));
  }
  block = std::move(result);
}

bool CarriedInts::is_idle(const ir::Stmt& stmt) const {
  if (const auto* check = stmt.as<ir::Check>()) return check->condition.is(1);
  const ir::Buffer* buffer = nullptr;
  if (const auto* allocate = stmt.as<ir::Allocate>()) buffer = allocate->buffer;
  if (const auto* let = stmt.as<ir::Let>()) buffer = let->value->buffer;
  if (const auto* store = stmt.as<ir::Compute>()) buffer = store->target->buffer;
  return buffer != nullptr && culprits_.contains(buffer) && culprits_.at(buffer).empty();
}

void CarriedInts::finish(ir::Block& body) {
  Counters counters(body);
  ir::ExprMap<Expr> done;
  const auto decide = [&](Expr& e) { e = decided(e, done, counters.reaches()); };
  for (auto& [stand_in, store] : stores_) {
    for (Doubt& doubt : store.doubts) decide(doubt.holds);
    std::erase_if(store.doubts, [](const Doubt& doubt) { return doubt.holds.is(1); });
  }
  find_culprits({});
  const ir::ExprSet checked = Foresight(*this, body).checked;
  find_culprits(checked);
  done.clear();
  for (const auto& [is_exact, flag] : reads_) {
    if (culprits_.at(flag).empty()) done[is_exact] = is_exact->pool->boolean(true);
  }
  ir::for_each_block(body, [&](ir::Block& block, bool /*in_kernel*/) {
    write_stores(block, checked);
    for (ir::Stmt& stmt : block) {
      if (auto* check = stmt.as<ir::Check>()) {
        decide(check->condition);
        blame(stmt, culprits_in(check->condition));
      } else if (auto* store = stmt.as<ir::Compute>();
                 store != nullptr && culprits_.contains(store->target->buffer)) {
        decide(store->operands[0]);
      }
    }
    std::erase_if(block, [&](const ir::Stmt& stmt) { return is_idle(stmt); });
  });
}

}  // namespace tilestitch::builder
