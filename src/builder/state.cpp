#include "builder/state.h"

#include <algorithm>

#include "ir/walk.h"

namespace tilestitch::builder {
namespace {

/// Compiling more would take many minutes.
constexpr i64 kMostOperations = 50'000;

bool may_alias(const ir::Buffer* a, const ir::Buffer* b) {
  using enum ir::Buffer::Storage;
  return a == b || ((a->storage == Slot || b->storage == Slot) && a->dtype == b->dtype &&
                    a->shape.size() == b->shape.size());
}

std::string placed(const std::string& place, const std::string& text) {
  return place.empty() ? text : place + ": " + text;
}

}  // namespace

Message::Message(Expr number) {
  if (const auto constant = number.constant()) {
    text_ = {std::to_string(*constant)};
  } else {
    text_.emplace_back();
    values_.push_back(number);
  }
}

Message operator+(Message a, const Message& b) {
  a.text_.back() += b.text_.front();
  a.text_.insert(a.text_.end(), b.text_.begin() + 1, b.text_.end());
  a.values_.insert(a.values_.end(), b.values_.begin(), b.values_.end());
  return a;
}

std::string Message::str() const {
  std::string result = text_.front();
  for (std::size_t i = 1; i < text_.size(); ++i) result += "?" + text_[i];
  return result;
}

State::State() : function_(std::make_shared<ir::Function>()), open_(1) {}

void State::append(decltype(ir::Stmt::node) node) {
  ir::Stmt stmt{std::move(node), place, caller};
  if (stmt.as<ir::Compute>() != nullptr && ++operations_ > kMostOperations) {
    fail(ErrorKind::Compile,
         "unrolled, the program has more than " + std::to_string(kMostOperations) +
             " operations; put the data in an array, and loop over `range(len(...))`");
  }
  ir::for_each_stmt(stmt, [&](const ir::Stmt& inner) {
    for (const ir::Buffer* buffer : ir::buffers_written_by(inner)) forget_loads(buffer);
    if (const auto* rebind = inner.as<ir::Rebind>()) {
      for (const ir::Buffer* slot : rebind->slots) forget_loads(slot);
    }
  });
  block().push_back(std::move(stmt));
}

void State::forget_loads(const ir::Buffer* changed) {
  const auto is_stale = [&](Expr load) { return may_alias(load->buffer, changed); };
  for (OpenBlock& level : open_) {
    std::erase_if(level.lets, [&](const auto& entry) {
      return std::ranges::any_of(ir::loads_in(entry.first), is_stale);
    });
  }
}

const ir::Buffer* State::allocate(DType dtype, std::vector<Expr> shape) {
  if (std::ssize(shape) > kMaxRank) {
    fail(ErrorKind::Value, "an array may have at most " + std::to_string(kMaxRank) + " axes");
  }
  const ir::Buffer* buffer = pool().temporary("", dtype, std::move(shape));
  append(ir::Allocate{buffer});
  return buffer;
}

Expr State::let(Expr e) {
  if (!e->has_load) return e;
  for (auto level = open_.rbegin(); level != open_.rend(); ++level) {
    if (const auto known = level->lets.find(e); known != level->lets.end()) {
      return known->second.value;
    }
    if (!level->sees_outer_loads) break;
  }
  Expr low, high;
  if (e->dtype == DType::Int64) {
    if (e->range.low != ir::Range::kLowest) low = pool().integer(e->range.low);
    if (e->range.high != ir::Range::kHighest) high = pool().integer(e->range.high);
  }
  const ir::Var* var = pool().local("", e->dtype, low, high);
  open_.back().lets[e] = {var->expr, block().size()};
  append(ir::Let{var, e});
  return var->expr;
}

void State::fail(ErrorKind kind, const Message& message) const {
  throw Error(kind, placed(place, message.str()));
}

bool State::has_checked(Expr condition) const {
  const auto has_it = [&](const OpenBlock& level) { return level.checked.contains(condition); };
  return condition.is(1) || std::ranges::any_of(open_, has_it);
}

void State::check(Expr condition, ErrorKind kind, const Message& message,
                  std::vector<ir::Axis> axes) {
  if (has_checked(condition)) return;
  if (axes.empty() && !condition->has_load) {
    open_.back().checked[condition] = {condition, block().size()};
  }
  ir::Check check{std::move(axes), condition, kind, message.text(), message.values()};
  if (std::ranges::count(handled, kind) > 0) {
    check.kind = ErrorKind::Runtime;
    check.text.back() +=
        ". A compiled `try` catches only what is known while compiling; test for this with `if`.";
  }
  append(std::move(check));
}

void State::require(Expr condition, ErrorKind kind, const Message& message) {
  if (condition.is(0)) fail(kind, message);
  check(condition, kind, message);
}

void State::open(BlockKind kind, ir::Block statements) {
  // Statements that are already there may have changed what the outer blocks have read since.
  const bool sees_outer_loads = kind == BlockKind::Once && statements.empty();
  open_.push_back({sees_outer_loads, std::move(statements)});
}

ir::Block State::close() {
  ir::Block statements = std::move(block());
  open_.pop_back();
  return statements;
}

State::Mark State::mark() const { return {open_.size(), open_.back().statements.size()}; }

void State::roll_back(const Mark& mark) {
  open_.resize(mark.depth);
  block().resize(mark.statements);
  const auto is_dropped = [&](const auto& entry) {
    return entry.second.statement >= mark.statements;
  };
  std::erase_if(open_.back().lets, is_dropped);
  std::erase_if(open_.back().checked, is_dropped);
}

void State::assume_copy(const ir::Buffer* source, const ir::Buffer* copy, std::string what,
                        bool lasts) {
  copies_.push_back({source, copy, placed(place, what), lasts});
}

std::shared_ptr<ir::Function> State::finish() {
  for (const AssumedCopy& copy : copies_) check_unobserved(copy, block(), numpy_orders.views());
  numpy_orders.finish(block());
  carried_ints.finish(block());
  for (const auto& [group, order] : order_buffers) {
    block().insert(block().begin(), {ir::Allocate{order}});
  }
  function_->body = std::exchange(block(), {});
  if (!regions.empty() || is_differentiated) autodiff::expand(*function_, regions);
  return function_;
}

}  // namespace tilestitch::builder
