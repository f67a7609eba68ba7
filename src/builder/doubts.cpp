#include "builder/doubts.h"

#include <algorithm>
#include <utility>

#include "builder/state.h"

namespace tilestitch::builder {
namespace {

/// Beyond so many, as in an unrolled hash, new doubts join the last, and take its place.
constexpr std::size_t kMostDoubts = 16;

bool is_checked(const State& state, Expr condition) {
  const auto is_enough = [&](Expr side) { return is_checked(state, side); };
  return state.has_checked(condition) ||
         (condition->op == ir::Op::Or && std::ranges::any_of(condition->args, is_enough));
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
    if (is_dispelled(state, doubt)) continue;
    const std::string here = std::exchange(state.place, doubt.place);
    state.check(doubt.holds, ErrorKind::Overflow, doubt.problem);
    state.place = here;
  }
}

bool is_dispelled(const State& state, const Doubt& doubt) { return is_checked(state, doubt.holds); }

std::string overflow_text(const std::string& where) {
  return "a Python int does not fit in 64 bits" + where +
         "; use a float, or keep its low bits with `& mask`";
}

}  // namespace tilestitch::builder
