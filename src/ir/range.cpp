#include "ir/range.h"

#include <algorithm>

#include "ir/index.h"

namespace tilestitch::ir {
namespace {

// Bounds are computed in a wider type, where "no bound" is far outside int64 and stays there.
using Wide = long double;
constexpr Wide kFar = 1e60L;

struct WideRange {
  Wide low, high;
};

WideRange widen(Range range) {
  return {range.low == Range::kLowest ? -kFar : static_cast<Wide>(range.low),
          range.high == Range::kHighest ? kFar : static_cast<Wide>(range.high)};
}

Range narrow(WideRange range) {
  // Every whole number up to here is exact, even where long double is only a double.
  constexpr Wide kExact = 9007199254740992.0L;
  const auto exact = [](Wide bound) { return bound > -kExact && bound < kExact; };
  return {exact(range.low) ? static_cast<i64>(range.low) : Range::kLowest,
          exact(range.high) ? static_cast<i64>(range.high) : Range::kHighest};
}

WideRange times(WideRange a, WideRange b) {
  const auto corners = {a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high};
  return {std::min(corners), std::max(corners)};
}

Range range_of(DType dtype) {
  if (dtype == DType::Bool) return {0, 1};
  const int bits = 8 * size_of(dtype);
  if (!is_integer(dtype) || bits == 64) return {};
  if (is_unsigned(dtype)) return {0, (i64{1} << bits) - 1};
  return {-(i64{1} << (bits - 1)), (i64{1} << (bits - 1)) - 1};
}

Range range_of_var(const Var& var, DType dtype) {
  Range range = range_of(dtype);
  if (var.low) range.low = std::max(range.low, var.low->range.low);
  if (var.high) range.high = std::min(range.high, var.high->range.high);
  // The variable of an empty loop has no value, so any range is true of it.
  range.high = std::max(range.high, range.low);
  return range;
}

Range range_of_sum(const Node& node) {
  const auto constant = static_cast<Wide>(node.value.integer);
  WideRange total{constant, constant};
  for (std::size_t i = 0; i < node.args.size(); ++i) {
    const auto factor = static_cast<Wide>(node.factors[i]);
    const WideRange term = times(widen(node.args[i]->range), {factor, factor});
    const Range exact = narrow(term);
    total.low += exact.low == Range::kLowest ? -kFar : term.low;
    total.high += exact.high == Range::kHighest ? kFar : term.high;
  }
  return narrow(total);
}

Range range_of_quotient(Range a, Range b) {
  if (b.low < 0) return {};
  if (b.low != b.high || b.low == 0) return {std::min<i64>(a.low, 0), std::max<i64>(a.high, 0)};
  return {a.low == Range::kLowest ? a.low : floor_divide(a.low, b.low),
          a.high == Range::kHighest ? a.high : floor_divide(a.high, b.low)};
}

Range range_of_modulo(Range b) {
  if (b.low < 0) return {};
  return {0, b.high == Range::kHighest ? b.high : std::max<i64>(b.high - 1, 0)};
}

Range range_of_cast(Expr from, DType to) {
  const Range limits = range_of(to);
  const bool fits = !is_float(from->dtype) && from->dtype != DType::UInt64 &&
                    from->range.low >= limits.low && from->range.high <= limits.high;
  return fits ? from->range : limits;
}

/// An index that counts from the end is `x <= -1 ? x + size : x`, and so stays below the size.
Range range_of_choice(Expr condition, Expr yes, Expr no) {
  Range first = yes->range;
  if (condition->op == Op::AtMost && yes->op == Op::Sum && yes->factors == std::vector<i64>{1} &&
      yes->args[0] == condition->args[0]) {
    const Wide limit = widen(condition->args[1]->range).high + yes->value.integer;
    first.high = std::min(first.high, narrow({limit, limit}).high);
  }
  return {std::min(first.low, no->range.low), std::max(first.high, no->range.high)};
}

}  // namespace

Range range_of(const Node& node) {
  if (is_float(node.dtype) || node.dtype == DType::UInt64) return {};
  const auto arg = [&](int i) { return node.args[i]->range; };
  switch (node.op) {
    case Op::Const: return {node.value.integer, node.value.integer};
    case Op::Var: return range_of_var(*node.var, node.dtype);
    case Op::Cast: return range_of_cast(node.args[0], node.dtype);
    case Op::Sum: return range_of_sum(node);
    case Op::Product: return narrow(times(widen(arg(0)), widen(arg(1))));
    case Op::Quotient: return range_of_quotient(arg(0), arg(1));
    case Op::Modulo: return range_of_modulo(arg(1));
    case Op::Least:
    case Op::Minimum: return {std::min(arg(0).low, arg(1).low), std::min(arg(0).high, arg(1).high)};
    case Op::Greatest:
    case Op::Maximum: return {std::max(arg(0).low, arg(1).low), std::max(arg(0).high, arg(1).high)};
    case Op::Choice: return range_of_choice(node.args[0], node.args[1], node.args[2]);
    case Op::Where: return {std::min(arg(1).low, arg(2).low), std::max(arg(1).high, arg(2).high)};
    case Op::Extent: {
      const Range proved = prove_range(node.args[0]);
      return {std::max<i64>(proved.low, 0), std::max<i64>(proved.high, 0)};
    }
    default: return range_of(node.dtype);
  }
}

}  // namespace tilestitch::ir
