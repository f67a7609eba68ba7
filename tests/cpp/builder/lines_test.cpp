// Statements and errors name the caller's line, and never the library's.
#include <set>

#include "ir/walk.h"
#include "running.h"
#include "tilestitch/dist.h"

namespace tilestitch {
namespace {

using Lines = OnAVector;

std::string line(int number) { return "lines_test.cpp:" + std::to_string(number); }

#define EXPECT_BLAMED(...) \
  EXPECT_EQ(error_of([&] { __VA_ARGS__; }).rfind(line(__LINE__) + ": "), 0U) << #__VA_ARGS__

TEST_F(Lines, ErrorsWhileBuilding) {
  const Value pair = zeros(b, {2});
  const Value triple = zeros(b, {3});
  EXPECT_BLAMED(pair + triple);
  EXPECT_BLAMED(any(pair == triple));
  EXPECT_BLAMED(1 << x);
  EXPECT_BLAMED(~x);
  EXPECT_BLAMED(x(0, 0));
  EXPECT_BLAMED(x.shape(1));
  EXPECT_BLAMED(sum(x, 1));
  EXPECT_BLAMED(softmax(x, 1));
  EXPECT_BLAMED(exp(Value(1)));
  EXPECT_BLAMED(call(Ufunc::Add, {x}));
  EXPECT_BLAMED(zeros(b, {1.5}));
  EXPECT_BLAMED(stack({pair, triple}));
  EXPECT_BLAMED(hstack({}));
  EXPECT_BLAMED(einsum("ij", {x}));
  EXPECT_BLAMED(dist::all_reduce(x, x));
  EXPECT_BLAMED(b.array("y", DType::Int8, {-1}));
  EXPECT_BLAMED(b.check(pair, {"text"}));
  EXPECT_BLAMED(b.break_if(never));
  EXPECT_BLAMED(b.if_then(pair, [] {}));
  EXPECT_BLAMED(b.for_range({0, 1.5}, [](const Value&) {}));
}

TEST_F(Lines, ErrorsWhileRunning) {
  const Value beyond = x(7);
  EXPECT_ERROR(line(__LINE__ - 1) + ": index 7 is out of bounds", run(beyond));
}

TEST_F(Lines, AVariableThatIsNotCarried) {
  Value y = 0;
  const int start = __LINE__;
  const auto body = [&] { y = x + 1; };
  b.if_then(never, body);
  EXPECT_ERROR(line(start + 2) + ", which assigns it (at or after " + line(start + 1), x + y);
  EXPECT_BLAMED(x + y);
}

TEST(LinesOfStatements, AreThoseOfTheirOperations) {
  Builder b;
  const Value x = b.array("x", DType::Float32, {kDynamic, 8});
  const int start = __LINE__;
  const auto helper = [](const Value& v) { return gelu(v); };
  Value y = matmul(x, transpose(helper(x)));
  const auto body = [&](const Value&) { y = 2 * y; };
  b.for_range({0, 3}, {y}, body);
  const Function function = b.finish({y});

  std::set<std::string> places;
  ir::for_each_stmt(function->body, [&](const ir::Stmt& stmt) {
    places.insert(stmt.place);
    if (stmt.as<ir::For>() != nullptr) {
      EXPECT_EQ(stmt.place, line(start + 4));
    }
    if (const auto* compute = stmt.as<ir::Compute>();
        compute && compute->kind == ir::Compute::Kind::Matmul) {
      EXPECT_EQ(stmt.place, line(start + 2));
    }
  });
  EXPECT_EQ(places, (std::set{line(start + 1), line(start + 2), line(start + 3), line(start + 4),
                              line(start + 5)}));
}

TEST(LinesOfStatements, YieldToAFrontEnd) {
  Flow flow;
  const Value x = flow.array("x", DType::Float32, {2});
  flow.set_place("model.lisp:3");
  EXPECT_EQ(error_of([&] { ~x; }).rfind("model.lisp:3: invert"), 0U);
}

TEST_F(Lines, OperationsTakeAllThatConvertsToTheirOperands) {
  const std::function<Value(const Value&)> activation = tilestitch::sqrt;
  const std::vector<Value> parts{activation(x(3)), std::cref(never), x(0, Ellipsis{})()};
  const Value joined = hstack({parts.begin(), parts.end()});
  EXPECT_EQ(run(concatenate({joined, stack(parts)})(Slice{2, 5})), (Numbers{1, 2, 0}));
}

}  // namespace
}  // namespace tilestitch
