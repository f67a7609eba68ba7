// Array operations through the C++ interface, run by the interpreter.
#include <gtest/gtest.h>

#include <functional>
#include <numeric>

#include "ir/interpreter.h"
#include "ir/verifier.h"
#include "tilestitch/builder.h"

namespace tilestitch {
namespace {

using Numbers = std::vector<double>;
using Expression = std::function<Value(const Value&)>;

/// The elements of `expression(x)`, where x is [[0, 1, 2], [3, 4, 5]] and its rows are dynamic.
Numbers evaluate(const Expression& expression) {
  Builder b;
  const Value result = expression(b.array("x", DType::Float32, {kDynamic, 3}));
  const Function function = b.finish({ravel(astype(result, DType::Float64))});
  ir::verify(*function);

  std::array<float, 6> data{};
  std::iota(data.begin(), data.end(), 0.0F);
  const ArrayRef x{.data = data.data(), .rank = 2, .shape = {2, 3}, .strides = {3, 1}};
  const auto array = std::get<Array>(ir::interpret(*function, {.arrays = {&x, 1}}).front());
  const auto* first = static_cast<const double*>(array.data);
  return {first, first + array.shape[0]};
}

void expect_error(const Expression& expression, ErrorKind kind, const std::string& text) {
  try {
    evaluate(expression);
    ADD_FAILURE() << "no error, but expected: " << text;
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), kind);
    EXPECT_NE(std::string(error.what()).find(text), std::string::npos) << error.what();
  }
}

TEST(Ops, OperatorsTakeLiterals) {
  EXPECT_EQ(evaluate([](auto x) { return 1 - x(0) / 2.0; }), (Numbers{1, 0.5, 0}));
  EXPECT_EQ(evaluate([](auto x) { return (x > 1) & (x % 2 == 0); }), (Numbers{0, 0, 1, 0, 1, 0}));
  EXPECT_EQ(evaluate([](auto x) { return -x.shape(0) % 5; }), Numbers{3});
}

TEST(Ops, LiteralsAreWeak) {
  Builder b;
  const Value small = b.array("small", DType::Int8, {2});
  EXPECT_EQ((small + 1).dtype(), DType::Int8);
  EXPECT_EQ((small + 1.5).dtype(), DType::Float64);
  EXPECT_EQ((small + Value(Scalar::of_integer(1, DType::UInt8))).dtype(), DType::Int16);
  EXPECT_EQ((small.shape(0) * 3).constant().value().integer, 6);
}

TEST(Ops, SubscriptsTakeEveryKindOfItem) {
  EXPECT_EQ(evaluate([](auto x) { return x(-1, Slice{.step = -2}); }), (Numbers{5, 3}));
  EXPECT_EQ(evaluate([](auto x) { return x(Ellipsis{}, NewAxis{}, 1); }), (Numbers{1, 4}));
  EXPECT_EQ(evaluate([](auto x) { return x(x > 3); }), (Numbers{4, 5}));
  EXPECT_EQ(evaluate([](auto x) { return x(1, argsort(-x(0))); }), (Numbers{5, 4, 3}));
}

TEST(Ops, AStoreReadsItsSourceFirst) {
  const auto shift = [](const Value& x) {
    assign(ravel(x), {Slice{1}}, ravel(x)(Slice{0, -1}));
    return x;
  };
  EXPECT_EQ(evaluate(shift), (Numbers{0, 0, 1, 2, 3, 4}));
}

TEST(Ops, ReductionsAndProducts) {
  EXPECT_EQ(evaluate([](auto x) { return x - mean(x, 1, true); }), (Numbers{-1, 0, 1, -1, 0, 1}));
  EXPECT_EQ(evaluate([](auto x) { return argmax(x % 4); }), Numbers{3});
  EXPECT_EQ(evaluate([](auto x) { return cumsum(x, 0); }), (Numbers{0, 1, 2, 3, 5, 7}));
  EXPECT_EQ(evaluate([](auto x) { return matmul(x, transpose(x)); }), (Numbers{5, 14, 14, 50}));
}

TEST(Ops, ErrorsGiveNamesAndValues) {
  expect_error([](auto x) { return x(2); }, ErrorKind::Index,
               "index 2 is out of bounds for axis 0 of x with size 2");
  expect_error([](auto x) { return matmul(x, x); }, ErrorKind::Value,
               "x is [2, 3] but x is [2, 3]");
  expect_error([](auto x) { return ~x; }, ErrorKind::Type, "invert is not supported for float32");
  expect_error([](auto x) { return 1 / (x.shape(0) - 2); }, ErrorKind::ZeroDivision, "by zero");
}

TEST(Ops, ValuesMustBelongToOneProgram) {
  Builder other;
  const Value foreign = other.scalar("n", DType::Int64);
  expect_error([&](auto x) { return x + foreign; }, ErrorKind::Compile, "different programs");
  expect_error([&](auto x) { return x(Slice{foreign}); }, ErrorKind::Compile, "different programs");
  expect_error([](auto) { return exp(Value(1)); }, ErrorKind::Compile, "adopt");
}

}  // namespace
}  // namespace tilestitch
