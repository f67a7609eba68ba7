#include "passes/typical.h"

#include <algorithm>

#include "ir/walk.h"

namespace tilestitch::passes {
namespace {

using namespace ir;

/// Stand for a length that a loop runs over, and for a width or an offset.
constexpr i64 kLongSample = 256;
constexpr i64 kShortSample = 8;
constexpr i64 kLargestUsefulBound = i64{1} << 30;

class Sample {
 public:
  /// Other arrays may be as long as the one that the loop runs over, or as short as a filter.
  Sample(const For& loop, i64 other_sizes, i64 quarter) : other_sizes_(other_sizes) {
    const Var* var = loop.var;
    const bool is_bounded = var->low && var->high;
    const Expr low = is_bounded ? var->low : loop.start;
    const Expr span = is_bounded ? var->high - low : (loop.count - 1) * loop.step;
    Pool& pool = *span->pool;
    for (const Var* part : span->vars) {
      if (part->expr->dtype == DType::Int64 && !has_bounds(part))
        values_[part->expr] = pool.integer(kLongSample);
    }
    // What shortens the loop, as `w` does in `range(n - w)`, is a width.
    const ExprMap<Expr> lengths = values_;
    for (const Var* part : span->vars) {
      if (!lengths.contains(part->expr)) continue;
      Sample trial = *this;
      trial.values_[part->expr] = pool.integer(kShortSample);
      if (trial.of(span).constant() > Sample(*this).of(span).constant())
        values_[part->expr] = pool.integer(kShortSample);
    }
    values_[var->expr] = of(low) + quotient(of(span) * quarter, pool.integer(4));
  }

  Expr of(Expr e) {
    for (const Var* var : e->vars) {
      if (values_.contains(var->expr)) continue;
      const Expr value = guess(var);
      values_[var->expr] = value;
    }
    return substitute(e, values_);
  }

 private:
  static bool has_bounds(const Var* var) {
    return var->kind == Var::Kind::Local && var->low && var->high &&
           var->high.constant().value_or(0) < kLargestUsefulBound;
  }

  Expr guess(const Var* var) {
    Pool& pool = *var->expr->pool;
    if (var->kind == Var::Kind::Size) return pool.integer(other_sizes_);
    if (has_bounds(var)) return quotient(of(var->low) + of(var->high), pool.integer(2));
    return cast(pool.integer(kShortSample), var->expr->dtype);
  }

  const i64 other_sizes_;
  ExprMap<Expr> values_;
};

}  // namespace

bool holds_typically(Expr condition, const For& loop) {
  return std::ranges::any_of(std::array{kLongSample, kShortSample}, [&](i64 other_sizes) {
    return std::ranges::all_of(std::array{1, 2, 3}, [&](i64 quarter) {
      return Sample(loop, other_sizes, quarter).of(condition).is(1);
    });
  });
}

}  // namespace tilestitch::passes
