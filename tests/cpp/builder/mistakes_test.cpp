// Mistakes that C++ would let pass.
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <stdexcept>
#include <type_traits>

#include "ir/op.h"
#include "running.h"

namespace tilestitch {
namespace {

using Mistakes = OnAVector;

// `x(0) = 9.0` does not compile.
static_assert(!std::is_assignable_v<Value, double> && !std::is_assignable_v<Value, Value>);
static_assert(std::is_assignable_v<Value&, double>);

constexpr std::uint64_t kAllOnes = std::numeric_limits<std::uint64_t>::max();

TEST(Scalars, ConvertToTheirDtype) {
  EXPECT_EQ(Scalar::of_integer(2, DType::Float64).real, 2.0);
  EXPECT_EQ(Scalar::of_integer(2049, DType::Float16).real, 2048.0);
  EXPECT_EQ(Scalar::of_integer(kAllOnes, DType::Float32).real, 0x1p64);
  EXPECT_EQ(Scalar::of_integer(2.5, DType::Float64).real, 2.5);
  EXPECT_EQ(Scalar::of_integer(2, DType::Bool).integer, 1);
  EXPECT_EQ(Scalar::of_integer(-128, DType::Int8).integer, -128);
  EXPECT_EQ(Scalar::of_integer(-1, DType::UInt64).integer, -1);
  EXPECT_EQ(Scalar::of_real(-3.0, DType::Int32).integer, -3);
  EXPECT_EQ(Scalar::of_real(0.5, DType::Bool).integer, 1);
  EXPECT_EQ(Scalar::of_real(0x1p63, DType::UInt64).integer, INT64_MIN);
  EXPECT_EQ(Scalar::of_real(INT64_MAX, DType::Int64).integer, INT64_MAX);
  EXPECT_EQ(Scalar::of_real(0.1, DType::Float32).real, 0.1F);
}

TEST(Scalars, RefuseWhatTheyCannotHold) {
  EXPECT_ERROR("a scalar of int8 cannot hold 128", Scalar::of_integer(128, DType::Int8));
  EXPECT_ERROR("uint32 cannot hold -1", Scalar::of_integer(-1, DType::UInt32));
  EXPECT_ERROR("int64 cannot hold 18446744073709551615", Scalar::of_integer(kAllOnes));
  EXPECT_ERROR("int64 cannot hold 2.5", Scalar::of_integer(2.5));
  EXPECT_ERROR("uint8 cannot hold 256", Scalar::of_real(256.0, DType::UInt8));
  EXPECT_ERROR("uint64 cannot hold -1", Scalar::of_real(-1.0, DType::UInt64));
  for (const double real : {0.5, 0x1p63, HUGE_VAL, std::nan("")}) {
    EXPECT_ERROR("int64 cannot hold", Scalar::of_real(real, DType::Int64));
  }
}

TEST(Scalars, RoundAsACastDoes) {
  std::vector<double> reals{0.0, 65519.9, 65520, 0x1p-25, 0x1.8p-24, 0x1.ffp127, 1e300, HUGE_VAL};
  std::mt19937 random(0);
  for (int i = 0; i < 10'000; ++i) {
    reals.push_back(std::ldexp(random() % 8192, static_cast<int>(random() % 290) - 160));
  }
  for (const DType dtype : {DType::Float16, DType::BFloat16, DType::Float32}) {
    for (const double real : reals) {
      const Scalar wide = Scalar::of_real(-real);
      ASSERT_EQ(Scalar::of_real(-real, dtype).real,
                ir::evaluate(ir::Op::Cast, dtype, {&wide, 1}).real);
    }
  }
}

TEST_F(Mistakes, AnUnsignedLiteralKeepsItsValue) {
  EXPECT_EQ(run(x(0) * kAllOnes), Numbers{0x1p64});
}

TEST_F(Mistakes, KindsThatANumberCannotHave) {
  EXPECT_ERROR("Kind::Array", Value(Scalar(), Value::Kind::Array));
  EXPECT_ERROR("Kind::Array", Flow().scalar("n", DType::Int64, Value::Kind::Array));
  const Value weak(Scalar::of_integer(1, DType::Int8), Value::Kind::Weak);
  EXPECT_EQ(weak.dtype(), DType::Int64);
}

TEST_F(Mistakes, ALayoutNamesAnAxisThatExists) {
  EXPECT_ERROR("unit_axis", b.array("y", DType::Int8, {4}, {.dense = false, .unit_axis = 1}));
  EXPECT_ERROR("unit_axis", b.array("y", DType::Int8, {4}, {.dense = false, .unit_axis = -1}));
}

TEST_F(Mistakes, NoOptionOfAReductionIsIgnored) {
  EXPECT_ERROR("take an initial", reduce(Reduction::Mean, x, {.initial = 1}));
  EXPECT_ERROR("take ddof", reduce(Reduction::Mean, x, {.ddof = 1}));
  EXPECT_ERROR("take a dtype", reduce(Reduction::Max, x, {.dtype = DType::Int8}));
  const Value total = reduce(Reduction::Sum, x, {.initial = 5});
  const Value product = reduce(Reduction::Prod, x, {.initial = 2});
  EXPECT_EQ(run(stack({total, product})), (Numbers{15, 48}));
}

TEST_F(Mistakes, AValueIsNoFunction) {
  Value y = x;
  EXPECT_ERROR("must be a function", b.if_then(never, y, [&] { y = out; }));
  EXPECT_ERROR("pass a function", b.while_loop(never, {}, [] {}));
}

TEST_F(Mistakes, AFinishedProgramTakesNoMore) {
  const Function function = b.finish({out});
  EXPECT_ERROR("the program is finished", assign(out, 1));
  EXPECT_ERROR("the program is finished", b.scalar("late", DType::Int64));
  EXPECT_ERROR("the program is finished", b.finish({out}));
  EXPECT_TRUE(function->signature.scalars.empty());
}

TEST_F(Mistakes, AProgramCannotEndInsideABody) {
  EXPECT_ERROR("finish is called inside", b.if_then(never, [&] { b.finish(); }));
}

TEST_F(Mistakes, AnExceptionLeavesABodyHalfBuilt) {
  const auto fails = [] { throw std::range_error("of the user's"); };
  EXPECT_ERROR("half built", b.for_range(all, [&](const Value&) {
    EXPECT_THROW(b.if_then(never, fails), std::range_error);
  }));
  EXPECT_ERROR("half built", b.finish());
}

TEST_F(Mistakes, AnArrayOfAnotherProgram) {
  Builder other;
  Value foreign = other.array("y", DType::Float64, {4});
  EXPECT_ERROR("different programs", b.finish({foreign}));
  EXPECT_ERROR("different programs", b.for_range(all, {foreign}, [](const Value&) {}));
}

TEST_F(Mistakes, LiteralsAloneNeedAdopting) {
  EXPECT_ERROR("adopt", sqrt(Value(4)));
  EXPECT_EQ(run(sqrt(b.adopt(4))), Numbers{2});
}

}  // namespace
}  // namespace tilestitch
