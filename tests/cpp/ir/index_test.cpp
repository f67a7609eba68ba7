// Random index expressions: simplifying keeps their value, and every kind of bound holds it.
#include "ir/index.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

#include "ir/printer.h"
#include "ir/range.h"

namespace tilestitch::ir {
namespace {

/// An expression, and the value of its unsimplified form.
struct Sample {
  Expr expr;
  i64 value;
};

/// Variables with values: a size, a free integer, and the counters of two nested loops.
class World {
 public:
  explicit World(unsigned seed) : random_(seed) {
    const Sample size = add("n", between(1, 40), pool.integer(0), {});
    const Sample start = add("x", between(-30, 30), {}, {});
    const Sample outer =
        add("i", start.value + between(0, size.value - 1), start.expr, start.expr + size.expr - 1);
    add("j", between(0, 7), pool.integer(0), pool.integer(7));
    add("k", outer.value + between(0, 3), outer.expr, outer.expr + 3);
  }

  i64 between(i64 low, i64 high) { return std::uniform_int_distribution(low, high)(random_); }

  Sample sample(int depth) {
    if (depth == 0 || between(0, 9) == 0) {
      const i64 constant = between(-9, 16);
      return between(0, 2) == 0 ? Sample{pool.integer(constant), constant} : vars[between(0, 4)];
    }
    const auto [a, x] = sample(depth - 1);
    const auto [b, y] = sample(static_cast<int>(between(0, depth - 1)));
    const i64 floored = y == 0 ? 0 : floor_divide(x, y);
    switch (between(0, 11)) {
      case 0: return {a * b, x * y};
      case 1: return {quotient(a, b), floored};
      case 2: return {modulo(a, b), y == 0 ? 0 : x - floored * y};
      case 3: return {least(a, b), std::min(x, y)};
      case 4: return {greatest(a, b), std::max(x, y)};
      case 5: return {extent(a), std::max<i64>(x, 0)};
      case 6: return {choice(below(a, b), a + 1, b), x < y ? x + 1 : y};
      case 7: return {choice(same(a, b), a * 2, -b), x == y ? 2 * x : -y};
      case 8: return {choice(in_range(a, extent(b)), a, b), x >= 0 && x < y ? x : y};
      case 9: return {a - b, x - y};
      default: return {a + b, x + y};
    }
  }

  i64 value_of(Expr e) {
    ExprMap<Expr> values;
    for (const Sample& var : vars) values[var.expr] = pool.integer(var.value);
    return substitute(e, values).constant().value();
  }

  Pool pool;
  std::vector<Sample> vars;

 private:
  Sample add(const char* name, i64 value, Expr low, Expr high) {
    return vars.emplace_back(Sample{pool.local(name, DType::Int64, low, high)->expr, value});
  }

  std::mt19937 random_;
};

TEST(Index, RandomExpressionsKeepTheirValueAndLieInTheirBounds) {
  // With --gtest_shuffle, each repetition has other expressions.
  constexpr unsigned kCount = 4000;
  const unsigned round =
      GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed() : 0;
  for (unsigned seed = round * kCount; seed < (round + 1) * kCount; ++seed) {
    World world(seed);
    const auto [expr, value] = world.sample(4);
    SCOPED_TRACE(to_string(expr));
    ASSERT_EQ(world.value_of(expr), value);
    const Range proved = prove_range(expr);
    ASSERT_LE(proved.low, value);
    ASSERT_GE(proved.high, value);

    const Sample& j = world.vars[3];
    const Var* k = world.vars[4].expr->var;
    const Interval around_j{world.pool.integer(world.between(0, j.value)),
                            world.pool.integer(world.between(j.value, 7))};
    const auto [low, high] = bounds(expr, {{j.expr->var, around_j}, {k, {k->low, k->high}}});
    ASSERT_TRUE(!low || (!uses(low, k) && world.value_of(low) <= value));
    ASSERT_TRUE(!high || (!uses(high, k) && world.value_of(high) >= value));
  }
}

TEST(Index, EqualSumsAreOneNode) {
  Pool pool;
  const Expr a = pool.local("a")->expr;
  const Expr b = pool.local("b")->expr;
  EXPECT_EQ((a + b) * 2 - a, b + a + b);
  EXPECT_EQ(a * b * 3, b * (a * 3));
}

TEST(Index, ABlockOfALoopHasABoundedLength) {
  Pool pool;
  const Expr last = pool.local("last")->expr;
  const Expr i = pool.local("i", DType::Int64, {}, last - 1)->expr;
  const Range length = prove_range(least(i + 64, last) - i);
  EXPECT_EQ(length.low, 1);
  EXPECT_EQ(length.high, 64);
}

TEST(Index, AFlattenedIndexIsContiguousAgain) {
  Pool pool;
  const Expr rows = pool.local("rows", DType::Int64, pool.integer(0))->expr;
  const Expr columns = pool.local("columns", DType::Int64, pool.integer(0))->expr;
  const Buffer* x = pool.temporary("x", DType::Float32, {rows, columns});
  const Expr flat = pool.axis(0, rows * columns).index();
  EXPECT_EQ(offset_of(pool.load(x, {quotient(flat, columns), modulo(flat, columns)})), flat);
}

}  // namespace
}  // namespace tilestitch::ir
